"""Measures what the shim costs a program, against no shim in the same run, on device 0.

It runs what is already built in $BUILD_DIR (default build/), and prints Markdown tables. The exit
status is 1 if something could not be measured, and 3 if a target was missed by more than the error.
"""

from __future__ import annotations

import argparse
import functools
import importlib.util
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from overhead_sampling import Comparison, OverheadError, Worker, compare, start_sampler
from overhead_steps import ALLOCATORS, ROW_NAMES, ROWS, SANITIZER, SHAPES, STEPS_A_SAMPLE, Steps

HERE = Path(__file__).resolve().parent
BUILD_DIR = HERE.parents[1] / os.environ.get("BUILD_DIR", "build")
PROGRAMS = BUILD_DIR / "test" / "bench"
SHIM = {"LD_PRELOAD": str(BUILD_DIR / "libxtfix.so")}


def duration(ns: float) -> str:
    for unit, size in (("ms", 1e6), ("us", 1e3)):
        if abs(ns) >= size:
            return f"{ns / size:.3g} {unit}"
    return f"{ns:.1f} ns"


@dataclass
class Limit:
    factor: float = 1
    extra_ns: float = 0

    def __str__(self) -> str:
        return f"+{duration(self.extra_ns)}" if self.extra_ns else f"{self.factor:g} x"

    def verdict(self, found: Comparison) -> str:
        excess = found.after - (found.before * self.factor + self.extra_ns)
        if abs(excess) < found.error:
            return "within the error"
        return "met" if excess <= 0 else "missed"


# Title, work, pieces a sample, the counter that must rise, limit, seconds.
CALLS = [
    ("`cuMemAllocAsync` + free", "pool_pairs", 2000, "allocations", Limit(1.15), 2),
    ("The same, 8 threads", "pool_pairs_on_threads", 2400, "allocations", Limit(1.15), 8),
    ("`cuCtxSetCurrent`", "set_context", 20000, "", Limit(extra_ns=15), 0.3),
    ("Kernel launch", "launch", 128, "", Limit(1.01), 5),
    ("Xt dgemm 512 on idle streams", "small_xt", 1, "xt_calls", Limit(1.02), 3),
]


class Bench:
    def __init__(self, stack: ExitStack, options: argparse.Namespace) -> None:
        self.stack = stack
        self.options = options
        self.quick: bool = options.quick
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.missed = False

    def count(self, full: int) -> int:
        return max(full // 100, 1) if self.quick else full

    def seconds(self, full: float) -> float:
        return 0 if self.quick else full

    def start(self, *command: object, **variables: str) -> Worker:
        return self.stack.enter_context(Worker(command, variables))

    def start_calls(self, **variables: str) -> Worker:
        orders = (16, 32) if self.quick else (512, 8192)
        return self.start(PROGRAMS / "overhead_calls", *orders, **variables)

    @functools.cached_property
    def pairs(self) -> list[tuple[Worker, Worker]]:
        """Processes without and with the shim."""
        copies = 1 if self.quick else 3
        return [(self.start_calls(), self.start_calls(**SHIM)) for _ in range(copies)]

    @functools.cached_property
    def converting(self) -> Worker:
        return self.start_calls(XTFIX_POOL="convert", **SHIM)

    @staticmethod
    def heading(*columns: str) -> None:
        head = [*columns, "Difference", "Ratio", "Rounds", "Target"]
        print(f"\n| {' | '.join(head)} |\n|{' --- |' * len(head)}")

    def row(self, title: str, found: Comparison, limit: Limit | None = None) -> None:
        verdict = limit.verdict(found) if limit else ""
        self.missed |= verdict == "missed"
        cells = [
            title,
            duration(found.before),
            duration(found.after),
            duration(found.after - found.before)
            + (f" ± {duration(found.error)}" if found.rounds > 1 else ""),
            f"{found.after / found.before:.4g}",
            str(found.rounds),
            f"{limit}: {verdict}" if limit else "",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)

    def calls(self) -> None:
        converting = self.converting  # so that it has started before anything is timed
        self.heading("Separate processes", "No shim", "Shim")
        for title, work, count, counter, limit, seconds in CALLS:
            before, after = (
                [worker.sampler(work, self.count(count), counter) for worker in side]
                for side in zip(*self.pairs, strict=True)
            )
            self.row(title, compare(before, after, self.seconds(seconds)), limit)
        before = [self.pairs[0][0].sampler("large_xt", 1)]
        after = [converting.sampler("large_xt", 1, "convert")]
        found = compare(before, after, self.seconds(4))
        self.row("Forced conversion, dgemm 8192", found, Limit(1.15))

    def entries(self) -> None:
        worker = self.pairs[0][1]
        self.heading("One process", "NVIDIA's entry point", "The shim's")
        for title, work, count, counter, limit, seconds in CALLS:
            before, after = (
                [worker.sampler(work, self.count(count), counter, route)]
                for route in ("direct", "linked")
            )
            self.row(title, compare(before, after, self.seconds(seconds)), limit)

    def least(self) -> None:
        worker = self.pairs[0][0]
        self.heading("One process, no shim", "Xt dgemm 512", "After it")
        for title, work in [
            ("`cuCtxSynchronize`", "small_xt_after_wait"),
            ("Five pointer queries and a context event", "small_xt_after_queries"),
        ]:
            before, after = [worker.sampler("small_xt", 1)], [worker.sampler(work, 1)]
            self.row(title, compare(before, after, self.seconds(2)))

    def today(self) -> None:
        self.heading("Cure", "By hand, no shim", "Shim")
        for title, by_hand, work, count in [
            ("Legacy allocation + free, against the pool's", "legacy_pairs", "pool_pairs", 32),
            ("`cuCtxSynchronize` before Xt dgemm 512", "small_xt_after_wait", "small_xt", 1),
        ]:
            before = [plain.sampler(by_hand, self.count(count)) for plain, _ in self.pairs]
            after = [shimmed.sampler(work, self.count(count)) for _, shimmed in self.pairs]
            self.row(title, compare(before, after, self.seconds(0.8)))
        before = [self.pairs[0][0].sampler("large_xt_on_copies", 1)]
        after = [self.converting.sampler("large_xt", 1, "convert")]
        self.row("Copying to legacy memory for dgemm 8192", compare(before, after, self.seconds(2)))

    def trace(self) -> None:
        logs = {name: self.folder / name for name in ("cublas", "text", "jsonl")}
        cublas = self.start_calls(CUBLAS_LOGINFO_DBG="1", CUBLAS_LOGDEST_DBG=str(logs["cublas"]))
        tracing = SHIM | {"XTFIX_LOGINFO_DBG": "3"}
        traced = {
            form: self.start_calls(
                XTFIX_LOGFORMAT=form, XTFIX_LOGDEST_DBG=str(logs[form]), **tracing
            )
            for form in ("text", "jsonl")
        }
        count = self.count(200)
        for worker in traced.values():  # so that none is still starting while another is timed
            worker.ask("empty_gemm", 1)
        self.heading("An empty `cublasDgemm`, logged to a file", "cuBLAS's log", "Level 3 trace")
        for form, worker in traced.items():
            before, after = ([w.sampler("empty_gemm", count)] for w in (cublas, worker))
            found = compare(before, after, self.seconds(0.5))
            for log in (logs[form], logs["cublas"]):
                if (
                    not log.exists()
                    or log.read_bytes().count(b"cublasDgemm") < count * found.rounds
                ):
                    raise OverheadError(f"the {log.name} log does not hold every call")
            self.row(form, found, Limit(0.2))

    def torch(self) -> None:
        if not importlib.util.find_spec("torch"):
            raise OverheadError("PyTorch is not installed; leave that part out with --only")
        for allocator in self.options.allocators:
            with ExitStack() as stack:
                steps = Steps(stack, self.options.rows, allocator, SHIM, self.folder)
                steps.await_start()
                self.training_steps(steps, allocator)

    def training_steps(self, steps: Steps, allocator: str) -> None:
        plain_ns = []
        for index, shape in enumerate(SHAPES):
            plain_ns.append(steps.plain[0].ask(shape.work, STEPS_A_SAMPLE)["ns"])
            if not steps.shimmed:
                continue
            self.heading(f"PyTorch, {allocator} allocator. {shape.title}", "No shim", "Shim")
            for name, found in steps.compare(shape, self.seconds(shape.seconds)).items():
                factor = ROWS[name].limits[index]
                self.row(steps.title(name), found, Limit(factor) if factor else None)
                plain_ns[index] = found.before
        if SANITIZER not in self.options.rows:
            return
        times = [steps.time_sanitizer(shape) for shape in SHAPES]
        self.heading(f"PyTorch, {allocator} allocator", "No tool", "compute-sanitizer")
        for shape, before, after in zip(SHAPES, plain_ns, times, strict=True):
            self.row(shape.title, Comparison(before, after, 0, 1))

    def start_up(self) -> None:
        program = shutil.which("true") or "/bin/true"
        found = compare(
            [start_sampler(program, {})], [start_sampler(program, SHIM)], self.seconds(1)
        )
        self.heading("Start-up", "No shim", "Shim")
        self.row("`true`", found, Limit(extra_ns=300_000))

    def registry(self) -> None:
        sizes = [self.count(live) for live in (100_000, 1_000_000)]
        few, many = (self.start(PROGRAMS / "overhead_registry", live) for live in sizes)
        count = self.count(200_000)
        before, after = ([worker.sampler("lookups", count)] for worker in (few, many))
        self.heading("Registry", *(f"{live:,} live" for live in sizes))
        self.row("Look-up of a random one", compare(before, after, self.seconds(1)), Limit(3))
        print(f"\nEach live allocation takes {many.ask('lookups', 1)['bytes']:.0f} bytes of heap.")


PARTS: dict[str, Callable[[Bench], None]] = {
    "start": Bench.start_up,
    "registry": Bench.registry,
    "calls": Bench.calls,
    "entries": Bench.entries,
    "least": Bench.least,
    "today": Bench.today,
    "trace": Bench.trace,
    "torch": Bench.torch,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="these parts")
    parser.add_argument(
        "--rows", nargs="+", choices=ROW_NAMES, default=ROW_NAMES, help="of the part torch"
    )
    parser.add_argument(
        "--allocators", nargs="+", choices=ALLOCATORS, default=ALLOCATORS, help="PyTorch's"
    )
    parser.add_argument("--quick", action="store_true", help="toy sizes, to try the benchmark out")
    options = parser.parse_args()
    failed = False
    with ExitStack() as stack:
        bench = Bench(stack, options)
        for part in options.only:
            try:
                PARTS[part](bench)
            except (OverheadError, OSError) as error:
                print(f"overhead: {part}: {error}", file=sys.stderr, flush=True)
                failed = True
    return 1 if failed else 3 if bench.missed else 0


if __name__ == "__main__":
    sys.exit(main())
