"""All 40 routines against the CPU reference; see property.c."""

import pytest

CASES = 320
POOL_VALUES = ["auto", "convert", "owner", "host", "grant", "legacy"]
PATHS = ["forward", "convert", "owner", "host", "grant"]


def run_property(run, seed, *args, **options):
    result = run("scenarios/property", "--seed", seed, "--cases", CASES, *args, **options)
    assert result.outcomes == {"property": f"{CASES} right of {CASES}"}
    return result.counters


def check_counters(counters, pool, reach_is_a_problem):
    assert counters["xt_calls"] == CASES
    assert sum(counters[path] for path in PATHS) == CASES
    assert counters["failed"] == 0
    if pool in ("convert", "owner", "host", "legacy"):
        assert counters[pool] > CASES // 10
    elif pool == "grant" and reach_is_a_problem:
        assert counters["grant"] > 0  # later calls on a pool that is open are forwarded
    elif reach_is_a_problem:
        assert counters["convert"] > CASES // 10


@pytest.mark.parametrize("selected", ["0", "0,0"])
def test_stock_xt_agrees_with_the_reference(run, selected):
    run_property(run, 1, "--devices", selected, shim=False)


@pytest.mark.gpu_only
@pytest.mark.parametrize("selected", ["0", "0,0"])
@pytest.mark.parametrize("pool", POOL_VALUES)
def test_on_a_gpu(run, pool, selected):
    seed = 10 * len(selected) + POOL_VALUES.index(pool)
    counters = run_property(run, seed, "--devices", selected, settings={"POOL": pool})
    check_counters(counters, pool, reach_is_a_problem=False)


@pytest.mark.sim_only
@pytest.mark.parametrize("devices", [1, pytest.param(2, marks=pytest.mark.sanitize), 4])
@pytest.mark.parametrize("pool", POOL_VALUES)
def test_on_simulated_devices(run, pool, devices):
    seed = 100 * devices + POOL_VALUES.index(pool)
    counters = run_property(run, seed, settings={"POOL": pool}, devices=devices)
    check_counters(counters, pool, reach_is_a_problem=devices > 1)


@pytest.mark.sim_only
@pytest.mark.parametrize("pool", POOL_VALUES)
def test_without_peer_access(run, pool):
    counters = run_property(run, 2, settings={"POOL": pool}, devices=2, peer="none")
    assert counters["xt_calls"] == CASES
    assert counters["grant"] == 0


@pytest.mark.sim_only
def test_with_operands_on_unselected_devices(run):
    counters = run_property(run, 3, "--devices", "3,1", devices=4)
    check_counters(counters, "auto", reach_is_a_problem=True)


@pytest.mark.sim_only
@pytest.mark.sanitize
def test_with_no_room_for_copies(run):
    counters = run_property(run, 4, settings={"MEMORY_LIMIT": "1K"}, devices=2)
    assert counters["owner"] > 0
    assert counters["host"] > 0
