"""The benchmark's results as Markdown tables and as a plot."""

from __future__ import annotations

from pathlib import Path
from typing import Any

Results = dict[str, Any]

METHODS = ("stock", "tuned", "fast", "kept", "floor")
MARKERS = {"pinned": ("o", "#1f618d"), "pageable": ("s", "#d68910"), "peer": ("x", "#c0392b")}
PLOTTED_ORDER = 8192


def figure(ms: float) -> str:
    return f"{ms:.0f}" if ms >= 100 else f"{ms:.3g}"


def verdicts(row: Results) -> list[tuple[str, bool]]:
    """For each target whose two times were measured: what came out, and whether that meets it."""
    found = []
    for target in row["targets"]:
        reference, factor = target["reference"], target["factor"]
        if "fast" not in row or reference not in row:
            continue
        ratio = row["fast"]["ms"] / row[reference]["ms"]
        if reference == "stock":
            text = f"{figure(1 / ratio)} x faster than stock ({1 / factor:g})"
        else:
            text = f"{ratio:.2f} x {reference} ({factor:g})"
        found.append((text, ratio <= factor))
    return found


def other_build(row: Results, name: str) -> str:
    timing = row.get("against", {}).get(name)
    return figure(timing["ms"]) + ("" if timing["fast_calls"] else " (stock)") if timing else ""


def case_line(row: Results, others: list[str]) -> list[str]:
    cells = {method: figure(row[method]["ms"]) if method in row else "" for method in METHODS}
    if "tuned" in row:
        pinning = ", pinning" if row["tuned"]["pinning"] else ""
        cells["tuned"] += f" ({row['tuned']['block']}{pinning})"
    first = figure(row["fast"]["first_ms"]) if "fast" in row else ""
    judged = "; ".join(text if met else f"**missed: {text}**" for text, met in verdicts(row))
    return [
        row["name"],
        cells["fast"],
        first,
        cells["kept"],
        cells["floor"],
        cells["stock"],
        cells["tuned"],
        *(other_build(row, name) for name in others),
        judged,
    ]


def table(head: list[str], lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, ["---"] * len(head), *lines])


def markdown(results: Results) -> str:
    parts = []
    if machine := results.get("machine"):
        both = f", {machine['both'] / 1e9:.1f} each way at once" if "both" in machine else ""
        parts.append(
            f"{machine['gpu']}, CUDA {machine['cuda']}, cuBLAS {machine['cublas']}, "
            f"{machine['cpus']} CPUs; pinned copies {machine['up'] / 1e9:.1f} GB/s up, "
            f"{machine['down'] / 1e9:.1f} GB/s down{both}. Times are in milliseconds."
        )
    if results["cases"]:
        others = list(dict.fromkeys(k for row in results["cases"] for k in row.get("against", ())))
        head = ["Case", "Fast", "First call", "Memory kept", "Floor", "Stock", "Hand-tuned"]
        lines = [case_line(row, others) for row in results["cases"]]
        parts.append(table([*head, *others, "Result (target)"], lines))
    if blas := results.get("nvblas"):
        names = {"openblas": "OpenBLAS", "nvblas": "NVBLAS", "fast": "NVBLAS, XTFIX_FAST=1"}
        lines = [[v, figure(blas[k]["ms"]), figure(blas[k]["first_ms"])] for k, v in names.items()]
        parts.append(table([f"dgemm {blas['order']} through BLAS", "Warm", "First call"], lines))
    if overhead := results.get("overhead"):
        parts.append(overhead["table"])
    return "\n\n".join(parts)


def large_squares(results: Results) -> dict[str, dict[str, Results]]:
    """By the name without the kind of memory, and then by that kind. Families stay together."""
    found: dict[str, dict[str, Results]] = {}
    for row in sorted(results["cases"], key=lambda row: (row["routine"][1:], row["name"])):
        name, _, memory = row["name"].rpartition(", ")
        is_large = min(row["sizes"]) == max(row["sizes"]) >= PLOTTED_ORDER
        if is_large and memory in MARKERS and "fast" in row and "floor" in row:
            found.setdefault(name, {})[memory] = row
    return found


def plot(results: Results, path: Path) -> None:
    """`results["peer"]` may hold another library's `name`, and its `ms` by the name of the case."""
    import matplotlib
    from matplotlib.figure import Figure

    cases = large_squares(results)
    peer = results.get("peer", {"ms": {}})
    points: dict[str, list[tuple[float, int]]] = {kind: [] for kind in MARKERS}
    for line, rows in enumerate(cases.values()):
        for memory, row in rows.items():
            points[memory].append((row["fast"]["ms"] / row["floor"]["ms"], line))
            if row["name"] in peer["ms"]:
                points["peer"].append((peer["ms"][row["name"]] / row["floor"]["ms"], line))

    chart = Figure(figsize=(9, 1.2 + 0.24 * len(cases)), layout="constrained")
    panel = chart.subplots()
    for kind, (marker, colour) in MARKERS.items():
        if points[kind]:
            label = peer["name"] if kind == "peer" else f"XTFIX_FAST=1, {kind}"
            ratios, lines = zip(*points[kind], strict=True)
            panel.plot(ratios, lines, marker, color=colour, fillstyle="none", label=label)
    panel.axvline(1, color="#555555", linestyle="--")
    panel.set_yticks(range(len(cases)), list(cases))
    panel.invert_yaxis()
    panel.grid(alpha=0.3)
    panel.set_xlabel("time of a call over the floor; less is faster")
    panel.legend(title=results.get("machine", {}).get("gpu"))
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        chart.savefig(path)
