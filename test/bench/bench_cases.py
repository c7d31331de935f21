"""What the benchmark measures, and the target of each case."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

GIB = 1 << 30
THIN = 64
LARGE = 16384


@dataclass(frozen=True)
class Target:
    """The fast path may take at most `factor` times the time of `reference`."""

    reference: Literal["floor", "stock", "tuned"]
    factor: float


@dataclass(frozen=True)
class Case:
    routine: str
    sizes: tuple[int, int, int]  # m, n, k
    memory: tuple[str, str, str]  # where A, B and C are
    targets: tuple[Target, ...]
    limit: int | None = None  # XTFIX_MEMORY_LIMIT

    @property
    def name(self) -> str:
        m, n, k = self.sizes
        shape = str(n) if m == n == k else f"{m} x {n} x {k}"
        kinds = [kind.replace("legacy", "device") for kind in self.memory]
        memory = kinds[0] if len(set(kinds)) == 1 else "/".join(kinds)
        limit = f", limit {self.limit / (1 << 20):g} MiB" if self.limit else ""
        return f"{self.routine} {shape}, {memory}{limit}"

    def bus_bytes(self) -> tuple[int, int]:
        """The bytes that must go up, and those that must come down, with beta 0."""
        m, n, k = self.sizes
        triangle = m * (m + 1) // 2
        a, b, c = {
            "gemm": (m * k, k * n, m * n),
            "syrk": (n * k, 0, triangle),
        }.get(self.routine[1:], (triangle, m * n, m * n))
        size = 4 if self.routine[0] == "s" else 8
        crosses = [size * (kind in ("pageable", "pinned")) for kind in self.memory]
        return a * crosses[0] + b * crosses[1], c * crosses[2]

    def shrunk(self, divisor: int) -> Case:
        m, n, k = (max(size // divisor, 1) for size in self.sizes)
        return replace(self, sizes=(m, n, k), limit=self.limit and self.limit // divisor**2)


def square(routine: str, order: int, memory: str, *targets: Target) -> Case:
    return Case(routine, (order,) * 3, (memory,) * 3, targets)


def faster_than_stock(times: float) -> Target:
    return Target("stock", 1 / times)


def all_cases() -> list[Case]:
    """The largest come first, so that each buffer is allocated once."""
    tuned = Target("tuned", 1.05)
    cases = [
        square("dgemm", LARGE, "pinned", Target("floor", 1.15), tuned),
        square("dgemm", LARGE, "pageable", Target("floor", 1.4), tuned),
        square("dgemm", 8192, "pinned", Target("floor", 1.6), tuned),
        square("dgemm", 8192, "pageable", Target("floor", 2.2), tuned),
        replace(square("dgemm", LARGE, "pageable", faster_than_stock(20)), limit=GIB),
        square("dgemm", 64, "legacy", faster_than_stock(8)),
        square("dgemm", 512, "legacy", faster_than_stock(8)),
        square("dgemm", 64, "pageable", faster_than_stock(15), tuned),
        square("dgemm", 64, "pinned", tuned),
    ]
    for routine in ("dsyrk", "dsymm", "dtrsm", "dtrmm"):
        cases.append(square(routine, 8192, "pageable", faster_than_stock(8)))
    for memory in ("pageable", "pinned"):
        cases += [square("dgemm", 128 << i, memory, tuned) for i in range(6)]
        for sizes in ((THIN, LARGE, LARGE), (LARGE, THIN, LARGE), (LARGE, LARGE, THIN)):
            cases.append(Case("dgemm", sizes, (memory,) * 3, (tuned,)))
    mixed = ("pageable", "pool", "pool")
    return [*cases, Case("sgemm", (40000, 4000, 40000), mixed, (Target("floor", 1.25),))]
