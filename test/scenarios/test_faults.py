"""Each of the shim's driver calls and heap allocations fails in turn; see faults.c."""

import re

import pytest
from support.harness import program_path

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
    return run(
        "scenarios/faults",
        f"call/{failing_driver_call}",
        settings={"POOL": pool},
        devices=devices,
        memory="64M",
        fail_from="libxtfix.so",
        check=False,
        **options,
    )


def run_baseline(run, path, **options):
    result = run_call(run, path, **options)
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
    allowed = {"first": HONEST, "second": second, "context": ["kept"]}
    return [f"{k} is {outcomes[k]}" for k in allowed if outcomes[k] not in allowed[k]] + [
        f"{name} is {value}, not {baseline[name]}"
        for name, value in outcomes.items()
        if name.startswith("held_") and int(value) > int(baseline[name])
    ]


@pytest.mark.parametrize(
    "path", [pytest.param(p, marks=[pytest.mark.sanitize] * (p == "convert")) for p in PATHS]
)
def test_failing_driver_calls(run, path):
    baseline = run_baseline(run, path)
    harms, injected = {}, 0
    # A wait polls, so the number of calls varies: go on until a run makes too few to fail one.
    while True:
        result = run_call(run, path, injected + 1)
        failed = re.search(r"cusim: failing call \d+: (\w+)", result.stderr)
        if not failed:
            break
        injected += 1
        if harm := harm_done(result, baseline, second=["right"]):
            harms[f"call {injected}, {failed[1]}"] = harm
    assert injected > 5
    assert not harms, "\n".join(f"{call}: {harm}" for call, harm in harms.items())


@pytest.mark.parametrize("path", PATHS)
def test_failing_heap_allocations(run, path):
    preload = [program_path("scenarios/libfailing_heap.so")]
    baseline = run_baseline(run, path, preload=preload)
    assert int(baseline["heap_calls"]) > 0
    harms = {}
    for number in range(1, int(baseline["heap_calls"]) + 1):
        result = run_call(run, path, preload=preload, env={"FAILING_HEAP_CALL": number})
        if harm := harm_done(result, baseline, second=HONEST):
            harms[number] = harm
    assert not harms, "\n".join(f"allocation {n}: {harm}" for n, harm in harms.items())
