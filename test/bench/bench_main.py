"""Measures the fast path against stock Xt, hand-tuned Xt and the floor, and then the shim's
overhead, on device 0.

It runs what is already built in $BUILD_DIR (default build/), and needs about 25 GB of host memory
and 15 GB on the GPU. The exit status is 1 if a result was wrong, and 3 if a target was missed.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import signal
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from bench_cases import GIB, QUICK, Case, all_cases, square
from bench_nvblas import find_openblas, measure_nvblas
from bench_report import Results, markdown, plot, verdicts
from bench_timer import PROGRAMS, SHIM, BenchError, CallFailed, Timer, start_timer

PARTS = ["fast", "kept", "floor", "stock", "tuned", "nvblas", "overhead"]
MISSED = 3  # the exit status
NVBLAS_ORDER = 8192
REPEATS = 5
STOCK_BLOCK = 1024
KEPT_BYTES = 8 * GIB  # more than any case takes
SECONDS = 0.1  # of repeats, beyond those asked for
WORTH_REPEATING_MS = 500


def measure_floor(timer: Timer, case: Case, machine: Results, known: dict[Case, float]) -> Results:
    routine = case.routine.replace("spmm", "symm")  # plain cuBLAS has no spmm
    resident = Case(routine, case.sizes, ("legacy",) * 3, (), flags=case.flags)
    if resident not in known:
        known[resident] = timer.time(resident, REPEATS, SECONDS, library="cublas")["ms"]
    up, down = case.bus_bytes()
    bounds = {
        "cublas_ms": known[resident],
        "up_ms": up / machine["up"] * 1e3,
        "down_ms": down / machine["down"] * 1e3,
    }
    return bounds | {"ms": max(bounds.values())}


def measure_xt(timer: Timer, case: Case, **options: Any) -> Results:
    """A call that takes over half a second is timed once."""
    once = timer.time(case, 0, SECONDS, **options)
    if once["calls"] > 3 or once["ms"] > WORTH_REPEATING_MS:
        return once
    return timer.time(case, 3, SECONDS, **options)


def measure_tuned(timer: Timer, case: Case) -> Results:
    """Halves the block size from the largest side until calls get clearly slower. Where calls are
    short it goes on to Xt's default, since a thin shape can have more than one minimum."""
    tried: dict[tuple[int, bool], float] = {}
    repeats = 3 if max(case.sizes) <= 2048 else 0
    for pinning in (True, False) if "pageable" in case.memory else (False,):
        block = min(1 << (max(case.sizes) - 1).bit_length(), 16384)
        while block >= min(*case.sizes, 128):
            try:
                ms = timer.time(case, repeats, SECONDS / 4, block=block, pinning=pinning)["ms"]
            except CallFailed:  # Xt's buffers for so large a block do not fit
                block //= 2
                continue
            tried[block, pinning] = ms
            costly = ms > WORTH_REPEATING_MS / 4
            if ms > 1.3 * min(tried.values()) and (costly or block <= STOCK_BLOCK):
                break
            block //= 2
    if not tried:
        raise BenchError(f"{case.name}: stock Xt failed with every block size")
    block, pinning = min(tried, key=lambda key: tried[key])
    repeats = 3 if tried[block, pinning] < WORTH_REPEATING_MS else 1
    best = timer.time(case, repeats, SECONDS, block=block, pinning=pinning)
    return best | {"block": block, "pinning": pinning}


def warm_up(timer: Timer, cases: list[Case]) -> None:
    """The first call of a process loads cuBLAS's kernels, which is no part of any case."""
    for routine in dict.fromkeys(case.routine for case in cases):
        timer.time(square(routine, min(1024, *cases[0].sizes), "pageable"), 0, 0)


def measure_without_shim(
    rows: dict[Case, Results], parts: list[str], scale: int, machine: Results
) -> None:
    with start_timer(fast=False) as timer:
        machine |= timer.ask("machine", max(2 * GIB // scale**2 // 8, 1) * 8)
        machine["cpus"] = len(os.sched_getaffinity(0))
        warm_up(timer, list(rows))
        known: dict[str, Results] = {}
        resident_times: dict[Case, float] = {}
        for case, row in rows.items():
            found = known.setdefault(replace(case, limit=None).name, {})
            if "floor" in parts and "floor" not in found:
                found["floor"] = measure_floor(timer, case, machine, resident_times)
            if "stock" in parts and "stock" not in found and case.with_xt:
                found["stock"] = measure_xt(timer, case)
            if "tuned" in parts and "tuned" not in found and case.with_xt:
                found["tuned"] = measure_tuned(timer, case)
            # Xt knows no limit, and the block size that suits it best needs more than that.
            row |= {k: v for k, v in found.items() if not (case.limit and k == "tuned")}


def measure_fast(rows: dict[Case, Results]) -> None:
    for limit in dict.fromkeys(case.limit for case in rows):
        cases = [case for case in rows if case.limit == limit]
        with start_timer(fast=True, limit=limit) as timer:
            for case in cases:
                rows[case]["fast"] = timer.time(case, REPEATS, SECONDS)


def measure_kept(rows: dict[Case, Results]) -> None:
    """The fast path, with a cache that keeps each call's device memory for the next."""
    with start_timer(fast=True, cache=KEPT_BYTES) as timer:
        for case in (case for case in rows if not case.limit):
            rows[case]["kept"] = timer.time(case, REPEATS, SECONDS)


def measure_other_build(rows: dict[Case, Results], shim: Path) -> None:
    """Under a limit, it may leave a call to stock Xt, which is slow and so is timed once."""
    for limit in dict.fromkeys(case.limit for case in rows):
        with start_timer(fast=True, limit=limit, shim=shim) as timer:
            for case in (case for case in rows if case.limit == limit):
                timing = timer.time(case, 0, 0) if limit else None
                if not timing or timing["fast_calls"]:
                    timing = timer.time(case, REPEATS, SECONDS)
                rows[case].setdefault("against", {})[shim.name] = timing


def measure_overhead() -> Results:
    """What the shim costs a program when the fast path is off."""
    command = [sys.executable, str(Path(__file__).with_name("overhead.py"))]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    return {"table": done.stdout.strip(), "status": done.returncode}


def measure(options: argparse.Namespace, results: Results) -> None:
    """Fills `results` as it goes, so that a failure loses nothing that came before it."""
    if not SHIM.exists() or not (PROGRAMS / "timer").exists():
        raise BenchError(f"{SHIM} or the benchmark's programs are missing; run scripts/build")
    if missing := [shim for shim in options.against if not shim.is_file()]:
        raise BenchError(f"there is no library {missing[0]}")
    cases = [
        case.shrunk(options.shrink)
        for case in all_cases()
        if options.cases.search(case.name) and (not options.quick or re.search(QUICK, case.name))
    ]
    if not cases:
        raise BenchError(f"no case matches '{options.cases.pattern}'")
    rows = {case: {"name": case.name} | asdict(case) for case in cases}
    if {"fast", "kept", "floor", "stock", "tuned"} & set(options.only):
        results["cases"] = list(rows.values())
    if "fast" in options.only:
        measure_fast(rows)
    if "kept" in options.only:
        measure_kept(rows)
    if {"floor", "stock", "tuned"} & set(options.only):
        measure_without_shim(rows, options.only, options.shrink, results.setdefault("machine", {}))
    for shim in options.against:
        measure_other_build(rows, shim)
    if "nvblas" in options.only:
        openblas = options.openblas or find_openblas()
        if not openblas:
            raise BenchError("found no OpenBLAS; name it with --openblas, or leave nvblas out")
        order = max(NVBLAS_ORDER // options.shrink, 1)
        results["nvblas"] = measure_nvblas(order, openblas, options.nvblas)
    if "overhead" in options.only:
        results["overhead"] = measure_overhead()
        if results["overhead"]["status"] not in (0, MISSED):
            raise BenchError("a part of the shim's overhead could not be measured")


def part_list(text: str) -> list[str]:
    if unknown := set(text.split(",")) - set(PARTS):
        raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not one of {', '.join(PARTS)}")
    return text.split(",")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r}: {error}") from error


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add("--only", type=part_list, metavar="LIST", help=f"of {','.join(PARTS)}")
    add("--cases", type=pattern, default="", metavar="REGEX", help="those whose name matches")
    add("--quick", action="store_true", help="a few cases of each kind; implies --only fast,floor")
    add(
        "--against",
        type=Path,
        action="append",
        default=[],
        metavar="LIBRARY",
        help="time the fast path of another libxtfix.so too",
    )
    add("--shrink", type=positive, default=1, metavar="N", help="divide each size by N")
    add("--json", type=Path, metavar="FILE", help="write the results there")
    add("--load", type=Path, metavar="FILE", help="show earlier results, and measure nothing")
    add("--plot", type=Path, metavar="FILE", help="draw the large squares; needs matplotlib")
    add("--openblas", metavar="LIBRARY", help="by default SciPy's copy, or else the system's")
    add("--nvblas", default="libnvblas.so.13", metavar="LIBRARY", help="by default %(default)s")
    options = parser.parse_args()
    options.only = options.only or (["fast", "floor"] if options.quick else PARTS)
    return options


def stop(number: int, _frame: object) -> None:
    raise BenchError(f"stopped by {signal.Signals(number).name}")


def main() -> int:
    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    options = parse_options()
    results: Results = {"cases": []}
    failure: Exception | None = None
    try:
        if options.load:
            results = json.loads(options.load.read_text())
        else:
            measure(options, results)
    except (BenchError, OSError, ValueError) as error:
        failure = error
    print(markdown(results), flush=True)
    try:
        if options.json:
            options.json.write_text(json.dumps(results, indent=1) + "\n")
        if options.plot and not failure:
            plot(results, options.plot)
    except (ImportError, OSError) as error:
        failure = error
    if failure:
        print(f"bench: {failure}", file=sys.stderr)
        return 1
    if not all(met for row in results["cases"] for _, met in verdicts(row)):
        return MISSED
    return int(results.get("overhead", {}).get("status", 0))


if __name__ == "__main__":
    sys.exit(main())
