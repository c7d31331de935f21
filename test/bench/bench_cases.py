"""What the benchmark measures, and the target of each case."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

GIB = 1 << 30
THIN = 64
LARGE = 16384
RANK_UPDATES = ("syrk", "herk", "syr2k", "her2k", "syrkx", "herkx")
TRIANGULAR = ("trsm", "trmm")
FLAG_WORDS = {"r": "right", "u": "upper", "a": "A transposed", "b": "B transposed"}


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
    flags: str = "z"  # as in problem.h
    with_xt: bool = True  # whether stock and hand-tuned Xt are timed too

    @property
    def name(self) -> str:
        m, n, k = self.sizes
        shape = str(n) if m == n == k else f"{m} x {n} x {k}"
        kinds = [kind.replace("legacy", "device") for kind in self.memory]
        memory = kinds[0] if len(set(kinds)) == 1 else "/".join(kinds)
        limit = f", limit {self.limit / (1 << 20):g} MiB" if self.limit else ""
        words = [word for flag, word in FLAG_WORDS.items() if flag in self.flags]
        words += [] if "z" in self.flags else ["beta 1"]
        return ", ".join([f"{self.routine} {shape}", *words, memory]) + limit

    def bus_bytes(self) -> tuple[int, int]:
        """The bytes that must go up, and those that must come down."""
        m, n, k = self.sizes
        family = self.routine[1:]
        if family == "gemm":
            a, b, c = m * k, k * n, m * n
        elif family in RANK_UPDATES:
            one_input = family in ("syrk", "herk", "herkx")  # for herkx, see problem.h
            a, b, c = n * k, 0 if one_input else n * k, n * (n + 1) // 2
        else:
            order = n if "r" in self.flags else m
            a, b, c = order * (order + 1) // 2, m * n, m * n
        size = {"s": 4, "d": 8, "c": 8, "z": 16}[self.routine[0]]
        a, b, c = (
            count * size * (kind in ("pageable", "pinned"))
            for count, kind in zip((a, b, c), self.memory, strict=True)
        )
        return a + b + (0 if "z" in self.flags or family in TRIANGULAR else c), c

    def shrunk(self, divisor: int) -> Case:
        m, n, k = (max(size // divisor, 1) for size in self.sizes)
        return replace(self, sizes=(m, n, k), limit=self.limit and self.limit // divisor**2)


def square(routine: str, order: int, memory: str, *targets: Target) -> Case:
    return Case(routine, (order,) * 3, (memory,) * 3, targets)


def faster_than_stock(times: float) -> Target:
    return Target("stock", 1 / times)


def near_floor(
    routine: str, sizes: int | tuple[int, int, int], flags: str, factor: float, memory: str
) -> Case:
    shape = (sizes,) * 3 if isinstance(sizes, int) else sizes
    return Case(routine, shape, (memory,) * 3, (Target("floor", factor),), None, flags, False)


def family_cases(memory: str) -> list[Case]:
    """Each family, mostly at sizes that are no multiple of a tile."""
    large = [
        ("dsyrk", LARGE, "z"),
        ("dtrsm", LARGE, "z"),
        ("dtrmm", LARGE, "z"),
        ("dsymm", 15001, "rz"),
        ("dsyr2k", 12001, "z"),
        ("dsyrk", 10000, "z"),
        ("dsyrk", 10000, "uaz"),
        ("dsymm", 10000, "z"),
        ("dtrsm", 10000, "z"),
        ("dtrsm", 10000, "raz"),
        ("dtrmm", 10000, "z"),
        ("dtrmm", 10000, "ruz"),
        ("zherk", 10001, "z"),
        ("ztrsm", 10001, "uz"),
        ("ctrmm", 13001, "z"),
        ("cherk", 13001, "az"),
        ("ssyrk", 15001, "z"),
        ("strsm", 15001, "rz"),
        ("zhemm", 10001, "uz"),
        ("dspmm", 12001, "z"),
        ("cher2k", 10001, "z"),
        ("dsyrkx", 12001, "z"),
        ("zherkx", 10001, "az"),
    ]
    cases = [near_floor(*row, 1.25, memory) for row in large]
    cases += [near_floor("dgemm", 15000, flags, 1.12, memory) for flags in ("z", "az", "bz", "abz")]
    cases += [near_floor("dgemm", 15000, flags, 1.2, memory) for flags in ("", "a")]
    updates = [
        ("dgemm", (15000, 15000, 64), ""),
        ("dgemm", (15000, 15000, 512), "b"),
        ("dsyrk", (15000, 15000, 256), ""),
        ("dsyrk", (1000, 1000, 250000), "az"),
    ]
    cases += [near_floor(*row, 1.5, memory) for row in updates]
    for routine in ("dsyrk", "dsyr2k", "dsymm", "dtrsm", "dtrmm"):
        cases.append(replace(near_floor(routine, 14001, "z", 2.5, memory), limit=GIB))
    return cases


# What --quick measures.
QUICK = "|".join(
    [
        r"^d(gemm|syrk|trsm) (16384|8192), p\w+$",
        r"^d(syrk|symm|trsm|trmm) 10000, .*pinned$",
        r"^dgemm 15000, (A transposed, |beta 1, )pinned",
        r"^(dtrmm 16384|dsyr2k 12001|zherk 10001|strsm 15001).*pinned$",
        r"^d(syrk|trsm) 14001, pageable, limit",
        r"^dsyrk \d+ x .*pinned",
        r"^dgemm (64|512|2048|4096), p",
        r"^dgemm 16384 x 64 x 16384, pageable",
    ]
)


def all_cases() -> list[Case]:
    """The largest come first, so that each buffer is allocated once."""
    tuned = Target("tuned", 1.05)
    cases = [
        square("dgemm", LARGE, "pinned", Target("floor", 1.12), tuned),
        square("dgemm", LARGE, "pageable", Target("floor", 1.12), tuned),
        square("dgemm", 8192, "pinned", Target("floor", 1.35), tuned),
        square("dgemm", 8192, "pageable", Target("floor", 1.5), tuned),
        replace(square("dgemm", LARGE, "pageable", faster_than_stock(20)), limit=GIB),
        square("dgemm", 64, "legacy", faster_than_stock(8)),
        square("dgemm", 512, "legacy", faster_than_stock(8)),
        square("dgemm", 64, "pageable", faster_than_stock(15), tuned),
        square("dgemm", 64, "pinned", tuned),
    ]
    for routine in ("dsyrk", "dsymm", "dtrsm", "dtrmm"):
        cases.append(square(routine, 8192, "pageable", faster_than_stock(8)))
    for routine in ("dsyrk", "dtrsm"):
        cases.append(replace(square(routine, 8192, "pinned"), with_xt=False))
    for memory in ("pageable", "pinned"):
        cases += [square("dgemm", 128 << i, memory, tuned) for i in range(6)]
        for sizes in ((THIN, LARGE, LARGE), (LARGE, THIN, LARGE), (LARGE, LARGE, THIN)):
            cases.append(Case("dgemm", sizes, (memory,) * 3, (tuned,)))
        cases += family_cases(memory)
    mixed = ("pageable", "pool", "pool")
    return [*cases, Case("sgemm", (40000, 4000, 40000), mixed, (Target("floor", 1.25),))]
