"""The fast path's caches, and its conduct when a call fails; see resources.c."""

import re

import pytest
from support.harness import program_path

MIB = 1 << 20
SMALL = "call/dgemm/30/-/pageable"
MEDIUM = "call/dgemm/900x900x20/-/pageable"
HELD = ["live_bytes", "pinned_bytes", "cublas_handles", "streams", "events"]


def run_steps(run, *steps, settings=None, **options):
    result = run("fast/resources", *steps, settings={"FAST": 1} | (settings or {}), **options)
    calls = [step for step in steps if step.startswith("call/")]
    assert [result.outcomes[call] for call in calls] == ["right"] * len(calls)
    assert not calls or result.counters["fast"] == len(calls)
    return result.outcomes


def fail_each(run, call, devices, limit, **options):
    """beta is neither 0 nor 1, so a call that applied it twice would be wrong."""
    step = f"fail_each/{call}"
    options |= {"devices": devices, "fail_from": "libxtfix.so"}
    return run_steps(run, step, settings={"MEMORY_LIMIT": limit}, **options)[step]


def figures(label):
    return [f"figure/{name}/{label}" for name in HELD]


def held(outcomes, label):
    return {name: [int(n) for n in outcomes[f"figure/{name}/{label}"].split()] for name in HELD}


@pytest.mark.sim_only
@pytest.mark.sanitize
def test_the_cache_goes_with_the_last_handle(run):
    steps = [*figures("start"), MEDIUM, "visit", *figures("used"), "destroy", *figures("end")]
    outcomes = run_steps(run, *steps, devices=2)
    used = held(outcomes, "used")
    assert min(used["live_bytes"]) > 0 and sum(used["pinned_bytes"]) > 0
    assert used["cublas_handles"] == [1, 1]
    assert held(outcomes, "end") == held(outcomes, "start")


@pytest.mark.sim_only
def test_a_second_call_reuses_the_cache(run):
    outcomes = run_steps(run, SMALL, *figures("first"), SMALL, *figures("second"))
    first, second = held(outcomes, "first"), held(outcomes, "second")
    assert [first[name] for name in HELD if name != "pinned_bytes"] == [
        second[name] for name in HELD if name != "pinned_bytes"
    ]


@pytest.mark.sim_only
@pytest.mark.parametrize("device", [0, 1])
def test_the_cache_goes_with_its_context(run, device):
    outcomes = run_steps(run, MEDIUM, f"reset/{device}", *figures("reset"), MEDIUM, devices=2)
    after = held(outcomes, "reset")
    assert (after["live_bytes"][device], after["cublas_handles"][device]) == (0, 0)
    assert after["live_bytes"][1 - device] > 0


@pytest.mark.sim_only
def test_a_large_call_leaves_little_cached(run):
    outcomes = run_steps(run, "call/zsymm/4200x1/z/pageable", "figure/peak_bytes", *figures(1))
    assert int(outcomes["figure/peak_bytes"]) > 256 * MIB
    assert 0 < held(outcomes, 1)["live_bytes"][0] <= 120 * MIB
    assert held(outcomes, 1)["pinned_bytes"][0] <= 128 * MIB


@pytest.mark.sim_only
@pytest.mark.parametrize("memory", ["pageable", "pinned"])
@pytest.mark.parametrize("devices", [1, 2])
def test_slots_in_the_cache_and_beyond_it_work_together(run, memory, devices):
    """The cache has room for a handle and for some of each call's slots."""
    shapes = ["gemm/160x160x20", "syrk/160x160x20", "symm/40x160", "trsm/40x160", "trmm/40x160"]
    calls = [f"call/d{shape}/-/{memory}" for shape in shapes]
    settings = {"CACHE_LIMIT": 136 * MIB + 32768, "MEMORY_LIMIT": "64K"}
    run_steps(run, *calls, settings=settings, devices=devices, env={"CUSIM_LATENCY_US": 300})


@pytest.mark.sim_only
def test_memory_beyond_the_cache_outlasts_the_downloads_that_have_yet_to_be_queued(run):
    call = "call/dgemm/4200x4200x1/z/pageable"
    run_steps(run, call, settings={"CACHE_LIMIT": 0}, env={"CUSIM_LATENCY_US": 3000})


@pytest.mark.sim_only
def test_the_cache_and_what_is_beyond_it_keep_the_limit_together(run):
    """The first call fills the cache, of which the second can use only a part."""
    steps = ["call/dgemm/200/-/pageable", "call/dgemm/600/-/pageable", "figure/peak_bytes"]
    outcomes = run_steps(run, *steps, settings={"MEMORY_LIMIT": "2600K", "CACHE_LIMIT": "138M"})
    assert 2 * MIB < int(outcomes["figure/peak_bytes"]) <= 2600 << 10


@pytest.mark.sim_only
@pytest.mark.parametrize(("memory", "allocations"), [("2G", 2), ("4M", 1)])
def test_a_nearly_full_device_gets_one_buffer(run, memory, allocations):
    """Each of two would be rounded up, which the device may have no room for."""
    steps = ["call/dgemm/600/-/pinned", "figure/calls"]
    settings = {"MEMORY_LIMIT": "2600K", "CACHE_LIMIT": "137M"}
    counted = {"fail_from": "libxtfix.so", "fail_named": "cuMemAlloc_v2"}
    outcomes = run_steps(run, *steps, settings=settings, memory=memory, **counted)
    assert int(outcomes["figure/calls"]) == allocations


@pytest.mark.sim_only
def test_a_higher_cache_limit_keeps_a_large_buffer_until_the_last_handle_goes(run):
    steps = [*figures("start"), "call/zsymm/4200x1/z/pageable", *figures("used"), "destroy"]
    outcomes = run_steps(run, *steps, *figures("end"), settings={"CACHE_LIMIT": "1 GiB"})
    assert 256 * MIB < held(outcomes, "used")["live_bytes"][0] <= 888 * MIB
    assert held(outcomes, "end") == held(outcomes, "start")


@pytest.mark.sim_only
def test_a_cache_limit_of_zero_keeps_no_buffer(run):
    outcomes = run_steps(run, *figures("start"), SMALL, *figures(1), settings={"CACHE_LIMIT": 0})
    assert held(outcomes, 1)["live_bytes"] == held(outcomes, "start")["live_bytes"]


@pytest.mark.sim_only
def test_the_limit_is_kept(run):
    steps = [SMALL, "call/dgemm/700/-/pageable", "figure/peak_bytes"]
    outcomes = run_steps(run, *steps, settings={"MEMORY_LIMIT": "3M"})
    assert MIB < int(outcomes["figure/peak_bytes"]) <= 3 * MIB


@pytest.mark.sim_only
def test_a_handler_does_not_wait_for_its_own_thread(run):
    result = run("fast/resources", "interrupted", settings={"FAST": 1}, timeout=30)
    assert result.outcomes == {"handler": "cleaned up"}


@pytest.mark.gpu_only
def test_a_reset_on_a_gpu(run):
    run_steps(run, MEDIUM, "reset/0", MEDIUM, "destroy")


@pytest.mark.sim_only
@pytest.mark.parametrize(
    ("call", "devices", "limit"),
    [
        ("dgemm/24/-/legacy", 1, "1M"),
        ("dtrsm/24/-/pinned", 1, "1M"),
        pytest.param("dgemm/200x200x8/-/pageable", 1, "1M", marks=pytest.mark.sanitize),
        ("dgemm/16/-/pageable,pinned,legacy", 1, "3K"),
        ("dgemm/20/-/pinned", 2, "4K"),
        ("dtrsm/12/-/pinned", 2, "1K"),
        pytest.param("dgemm/20/-/pageable", 2, "4K", marks=pytest.mark.sanitize),
    ],
)
def test_each_driver_call_fails_in_turn(run, call, devices, limit):
    outcome = fail_each(run, call, devices, limit)
    assert re.fullmatch(r"[1-9]\d* fell back, \d+ failed, 0 leaked", outcome), outcome


@pytest.mark.sim_only
def test_each_driver_call_fails_in_turn_with_slots_beyond_the_cache(run):
    """The call frees memory, and a free that the driver refuses is not safe to try again."""
    step = "fail_each/dgemm/60x60x8/-/pinned"
    settings = {"FAST": 1, "MEMORY_LIMIT": "32K", "CACHE_LIMIT": 136 * MIB + 8192}
    result = run("fast/resources", step, settings=settings, fail_from="libxtfix.so")
    refused = len(re.findall(r"failing call \d+: cuMemFreeAsync", result.stderr))
    outcome = result.outcomes[step]
    assert re.fullmatch(rf"[1-9]\d* fell back, \d+ failed, {refused} leaked", outcome), outcome


@pytest.mark.sim_only
@pytest.mark.parametrize(
    ("call", "devices", "limit", "function"),
    [
        ("dgemm/24/-/legacy", 1, "1M", "cuStreamSynchronize"),
        ("dgemm/16/-/pageable,pinned,legacy", 1, "3K", "cublasDgemm"),
        ("dgemm/20/-/pinned", 2, "4K", "cuMemcpy"),
    ],
)
def test_a_failure_after_c_is_written_is_an_error(run, call, devices, limit, function):
    """Only one function fails, since the number of polls varies and could hide the late calls."""
    outcome = fail_each(run, call, devices, limit, fail_named=function)
    assert re.fullmatch(r"\d+ fell back, [1-9]\d* failed, 0 leaked", outcome), outcome


@pytest.mark.sim_only
def test_each_heap_allocation_fails_in_turn(run):
    call = "call/dgemm/12/-/pageable"
    options = {
        "settings": {"FAST": 1, "MEMORY_LIMIT": "2K"},
        "preload": [program_path("scenarios/libfailing_heap.so")],
        "devices": 2,
    }
    total = int(run("fast/resources", call, **options).outcomes["heap_calls"])
    paths = set()
    for number in range(1, total + 1):
        result = run("fast/resources", call, env={"FAILING_HEAP_CALL": number}, **options)
        assert result.outcomes[call] == "right"
        paths.add("fast" if result.counters["fast"] else "stock")
    assert paths == {"fast", "stock"}
