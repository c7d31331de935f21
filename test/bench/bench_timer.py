"""Starts the programs that do the timing, and checks what they answer."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench_cases import Case

BUILD_DIR = Path(__file__).resolve().parents[2] / os.environ.get("BUILD_DIR", "build")
PROGRAMS = BUILD_DIR / "test" / "bench"
SHIM = BUILD_DIR / "libxtfix.so"


class BenchError(Exception):
    """A measurement that cannot be trusted."""


class CallFailed(BenchError):
    """The routine returned an error."""


def environment(*preload: Path | str, **variables: str) -> dict[str, str]:
    """This process's environment without any setting of the shim's, plus the arguments."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("XTFIX_", "LD_PRELOAD"))}
    return kept | ({"LD_PRELOAD": ":".join(map(str, preload))} if preload else {}) | variables


def summarise(times: list[float]) -> dict[str, Any]:
    """The first call apart, and the median and range of the others if there are any."""
    warm = times[1:] or times
    return {
        "ms": statistics.median(warm),
        "min_ms": min(warm),
        "max_ms": max(warm),
        "first_ms": times[0],
        "calls": len(times),
    }


@dataclass
class Timer:
    """A running test/bench/timer."""

    process: subprocess.Popen[str]
    fast: bool

    def ask(self, *words: object) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        print(*words, file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line.endswith("\n"):
            raise BenchError(f"the timer ended with status {self.process.wait()} at {words}")
        return dict(json.loads(line))

    def time(
        self,
        case: Case,
        repeats: int,
        seconds: float,
        *,
        library: str = "xt",
        block: int = 0,
        pinning: bool = False,
    ) -> dict[str, Any]:
        problem = (case.routine, *case.sizes, *case.memory)
        answer = self.ask(
            library, *problem, block, int(pinning), repeats, seconds, case.flags or "-"
        )
        if answer["status"]:
            raise CallFailed(f"{case.name}: status {answer['status']}")
        if not answer["right"]:
            raise BenchError(f"{case.name}: the result is wrong")
        if self.fast and answer["fast_calls"] != len(answer["ms"]):
            raise BenchError(f"{case.name}: a call did not take the fast path")
        return summarise(answer["ms"]) | {"fast_calls": answer["fast_calls"]}


@contextmanager
def start_timer(
    *, fast: bool, limit: int | None = None, cache: int | None = None, shim: Path = SHIM
) -> Iterator[Timer]:
    """Without `fast`, the shim is not loaded at all. Another build may leave calls to stock Xt."""
    env = environment(shim.resolve(), XTFIX_FAST="1") if fast else environment()
    if limit:
        env["XTFIX_MEMORY_LIMIT"] = str(limit)
    if cache:
        env["XTFIX_CACHE_LIMIT"] = str(cache)
    pipe = subprocess.PIPE
    with subprocess.Popen([PROGRAMS / "timer"], stdin=pipe, stdout=pipe, text=True, env=env) as p:
        yield Timer(p, fast and shim == SHIM)
