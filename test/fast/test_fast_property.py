"""All 40 routines against the CPU reference, with the fast path on; see scenarios/property.c."""

import collections

import pytest

CASES = 320
# What the fast path may leave to stock Xt.
OBSTACLES = {"k is 0", "AP is not in ordinary host memory", "the call is empty, illegal or refused"}
OUT_OF_REACH = "no selected device can copy every operand directly"


def run_property(run, seed, *args, limit=None, cases=CASES, **options):
    settings = {"FAST": 1} | ({"MEMORY_LIMIT": limit} if limit else {})
    arguments = ["--seed", seed, "--cases", cases, *args]
    result = run("scenarios/property", *arguments, settings=settings, log=1, **options)
    assert result.outcomes == {"property": f"{cases} right of {cases}"}
    assert result.counters["fast"] == result.paths.count("fast")
    return result


def methods(result):
    taken = [call for call in result.calls if call["path"] == "fast"]
    return collections.Counter(call["fast"]["method"] for call in taken)


def reasons(result, method=None):
    notes = [call["fast"] for call in result.calls if "fast" in call]
    return {note["reason"] for note in notes if method in (None, note["method"])}


def check_all_routines_ran(result):
    assert len({call["fn"] for call in result.calls if call["path"] == "fast"}) == 40


def check_many_tiles(result):
    """Each of the twelve families runs out of core, and none is too large."""
    tiled = [call for call in result.calls if call.get("fast", {}).get("method") == "out-of-core"]
    assert len({call["fn"][len("cublasXtS") :] for call in tiled}) == 12
    assert reasons(result, "declined") <= OBSTACLES | {OUT_OF_REACH}


@pytest.mark.parametrize("selected", ["0", "0,0"])
def test_with_room(run, selected):
    result = run_property(run, 41, "--devices", selected)
    check_all_routines_ran(result)
    assert set(methods(result)) == {"staged", "resident"}
    assert reasons(result, "declined") <= OBSTACLES


@pytest.mark.parametrize("selected", ["0", "0,0"])
def test_with_a_small_limit(run, selected):
    check_many_tiles(run_property(run, 42, "--devices", selected, limit="2K"))


@pytest.mark.gpu_only
@pytest.mark.parametrize(("selected", "limit", "scale"), [("0", None, 40), ("0,0", "1M", 24)])
def test_with_larger_sizes(run, selected, limit, scale):
    result = run_property(run, 43, "--devices", selected, "--scale", scale, limit=limit, cases=124)
    assert methods(result)["out-of-core" if limit else "streamed"] > 0


@pytest.mark.sim_only
@pytest.mark.parametrize("devices", [pytest.param(2, marks=pytest.mark.sanitize), 4])
@pytest.mark.parametrize("limit", [None, "2K"])
def test_on_several_devices(run, devices, limit):
    result = run_property(run, 44 + devices, limit=limit, devices=devices)
    if limit:
        check_many_tiles(result)
        assert any("shared among the devices" in reason for reason in reasons(result))
    else:
        check_all_routines_ran(result)


@pytest.mark.sim_only
@pytest.mark.parametrize("peer", ["none", "broken"])
def test_without_working_peers(run, peer):
    assert run_property(run, 50, limit="4K", devices=2, peer=peer).counters["fast"] > CASES // 10


@pytest.mark.sim_only
def test_with_slow_streams(run):
    check_many_tiles(run_property(run, 51, limit="2K", env={"CUSIM_LATENCY_US": 100}))
