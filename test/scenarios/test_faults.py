"""Each of the shim's driver calls and heap allocations fails in turn; see faults.c."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.harness import program_path, sanitizer_runtimes

pytestmark = pytest.mark.sim_only

# The counter that shows a path was taken, and the XTFIX_POOL value and devices that lead to it.
PATHS = {
    "forward": ("auto", 1),
    "convert": ("auto", 2),
    "owner": ("owner", 2),
    "host": ("host", 2),
    "grant": ("grant", 2),
    "legacy": ("legacy", 2),
}
HONEST = ("right", "error")


def run_call(run, path, failing_driver_call=0, **options):
    pool, devices = PATHS[path]
    # A sanitizer's own allocator comes first, and finds leaks itself.
    watched = [] if sanitizer_runtimes() else [program_path("scenarios/libfailing_heap.so")]
    return run(
        "scenarios/faults",
        f"call/{failing_driver_call}",
        settings={"POOL": pool},
        devices=devices,
        memory="64M",
        fail_from="libxtfix.so",
        preload=watched,
        check=False,
        **options,
    )


def run_baseline(run, path):
    result = run_call(run, path)
    assert (result.returncode, result.outcomes["first"]) == (0, "right")
    assert result.counters[path] > 0
    return result.outcomes


def harm_done(result, baseline, second):
    """What went wrong, as a list of phrases."""
    outcomes = result.outcomes
    if result.returncode:
        # One of the program's own calls, which the shim had passed on, returned the error.
        told = result.returncode == 2 and re.search(r" returned \d+\n$", result.stderr)
        return [] if told and "driver_calls" not in outcomes else [f"exit {result.returncode}"]
    allowed = {"first": HONEST, "second": second, "context": ["kept"], "lost_heap_blocks": ["0"]}
    return [
        f"{k} is {outcomes[k]}" for k in outcomes if k in allowed and outcomes[k] not in allowed[k]
    ] + [
        f"{name} is {value}, not {baseline[name]}"
        for name, value in outcomes.items()
        if name.startswith("held_") and int(value) > int(baseline[name])
    ]


def side_by_side(function, numbers):
    """Each run mostly sleeps at its gate."""
    with ThreadPoolExecutor(4) as pool:
        return dict(zip(numbers, pool.map(function, numbers), strict=True))


def assert_no_harm(results, baseline, second):
    harms = [
        f"number {number}: {harm} {result.stderr}"
        for number, result in results.items()
        if (harm := harm_done(result, baseline, second))
    ]
    if harms:
        pytest.fail("\n".join(harms), pytrace=False)


@pytest.mark.parametrize(
    "path", [pytest.param(p, marks=[pytest.mark.sanitize] * (p == "convert")) for p in PATHS]
)
def test_failing_driver_calls(run, path):
    baseline = run_baseline(run, path)
    # A wait polls, so the number of calls varies. Sanitizers start slowly, and get a sample.
    numbers = range(1, int(baseline["driver_calls"]) + 20, 5 if sanitizer_runtimes() else 1)
    results = side_by_side(lambda number: run_call(run, path, number), numbers)
    assert sum("cusim: failing call" in result.stderr for result in results.values()) > 10
    assert_no_harm(results, baseline, second=["right"])


@pytest.mark.parametrize("path", PATHS)
def test_failing_heap_allocations(run, path):
    baseline = run_baseline(run, path)
    numbers = range(1, int(baseline["heap_calls"]) + 1)
    results = side_by_side(lambda n: run_call(run, path, env={"FAILING_HEAP_CALL": n}), numbers)
    assert len(results) > 10
    assert_no_harm(results, baseline, second=HONEST)
