"""Many threads, many allocations, and objects that vanish during a call."""

import pytest

pytestmark = pytest.mark.sim_only


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("pool", "driver", "log"),
    [
        ("auto", None, None),
        ("auto", None, 3),
        ("auto", 12040, None),
        ("owner", None, None),
        ("host", None, None),
        ("grant", None, None),
        ("legacy", None, None),
    ],
)
def test_sixteen_threads(run, pool, driver, log):
    options = {"settings": {"POOL": pool}, "driver_version": driver, "log": log}
    result = run("scenarios/threads", "crowd", devices=2, **options)
    assert result.outcomes == {"crowd": "192 of 192 right"}
    assert result.counters["xt_calls"] == 144


@pytest.mark.sanitize
def test_sixteen_threads_on_the_fast_path(run):
    result = run("scenarios/threads", "crowd", devices=2, settings={"FAST": "on"})
    assert result.outcomes == {"crowd": "192 of 192 right"}
    assert result.counters["xt_calls"] == 144
    assert result.counters["fast"] > 0


@pytest.mark.sanitize
@pytest.mark.parametrize("driver", [None, 12040])
def test_a_stream_and_a_context_are_destroyed_during_a_wait(run, driver):
    names = ["destroy_during_wait/idle", "destroy_during_wait/busy"]
    result = run("scenarios/lifetimes", *names, driver_version=driver)
    assert result.outcomes == dict.fromkeys(names, "right")
    assert (result.counters["waits"], result.counters["timeouts"]) == (2, 0)


def test_memory_stays_flat_over_ten_million_pairs(run):
    result = run("scenarios/footprint", "pairs/10000000", timeout=600)
    assert result.counters["allocations"] == 10_000_000
    assert int(result.outcomes["pairs/10000000"]) < 1 << 20


def test_a_live_allocation_costs_at_most_200_bytes(run):
    name = "live/1000000"
    stock, shimmed = (run("scenarios/footprint", name, shim=shim) for shim in (False, True))
    assert shimmed.counters["allocations"] == 1_000_000
    assert int(shimmed.outcomes[name]) - int(stock.outcomes[name]) <= 200 * 1_000_000
