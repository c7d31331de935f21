"""One unmodified BLAS program: on OpenBLAS, under NVBLAS, and under NVBLAS with the fast path."""

from __future__ import annotations

import ctypes.util
import importlib.util
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from bench_timer import PROGRAMS, SHIM, BenchError, environment, summarise


def find_openblas() -> str | None:
    """SciPy's copy comes first: it is recent, so it knows the processor."""
    scipy = importlib.util.find_spec("scipy")
    if scipy and scipy.origin:
        for path in Path(scipy.origin).parents[1].glob("scipy.libs/lib*openblas*.so*"):
            return str(path)
    return ctypes.util.find_library("openblas")


def run_program(order: int, calls: int, env: dict[str, str], folder: Path) -> dict[str, Any]:
    command = [str(PROGRAMS / "blas_program"), str(order), str(calls)]
    done = subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True, check=False)
    lines = [line for line in done.stdout.splitlines() if line.startswith("{")]
    if done.returncode or not lines:
        raise BenchError(f"blas_program ended with status {done.returncode}: {done.stderr}")
    answer = json.loads(lines[-1])
    if not answer["right"]:
        raise BenchError("blas_program: the result is wrong")
    return summarise(answer["ms"])


def measure_nvblas(order: int, openblas: str, nvblas: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        config, log = folder / "nvblas.conf", folder / "xtfix.jsonl"
        config.write_text(f"NVBLAS_CPU_BLAS_LIB {PROGRAMS / 'libcpu_blas.so'}\nNVBLAS_GPU_LIST 0\n")
        common = {"BENCH_OPENBLAS": openblas, "NVBLAS_CONFIG_FILE": str(config)}
        shim = {"FAST": "1", "LOGINFO_DBG": "1", "LOGFORMAT": "jsonl", "LOGDEST_DBG": str(log)}
        settings = {f"XTFIX_{key}": value for key, value in shim.items()}
        fast = run_program(order, 6, environment(SHIM, nvblas, **common, **settings), folder)

        # NVBLAS falls back to the CPU without a word, and its time would then pass for the GPU's.
        records = map(json.loads, log.read_text().splitlines()) if log.exists() else ()
        paths = [record["path"] for record in records if "path" in record]
        if paths != ["fast"] * fast["calls"]:
            raise BenchError(f"NVBLAS did not send every call to the fast path: {paths}")
        return {
            "order": order,
            "openblas_library": Path(openblas).name,
            "openblas": run_program(order, 3, environment(**common), folder),
            "nvblas": run_program(order, 3, environment(nvblas, **common), folder),
            "fast": fast,
        }
