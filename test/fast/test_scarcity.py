"""The shim's own memory never costs a call or changes its bits; see scarcity.c."""

import pytest

FAST = {"FAST": 1}
SMALL = "call/dgemm/30/-/pageable"
CACHED = "call/dgemm/900x900x4/-/pageable"  # leaves a buffer and a cuBLAS handle


def run_steps(run, *steps, settings=FAST, **options):
    result = run("fast/scarcity", *steps, settings=settings, **options)
    assert {outcome.split()[0] for outcome in result.outcomes.values()} <= {"right", "done"}
    return result


@pytest.mark.sim_only
@pytest.mark.parametrize(
    ("threads", "free", "call"),
    [
        (1, 65, "dsyrk/600x600x4"),
        (1, 65, "dtrsm/300x900"),
        pytest.param(4, 81, "dsyrk/1200x1200x2", marks=pytest.mark.sanitize),
        (8, 82, "dsyrk/900x900x2"),
        (8, 68, "dgemm/700x700x2"),
    ],
)
def test_calls_on_a_nearly_full_device(run, threads, free, call):
    steps = [f"crew/{threads}", f"leave/{free}/legacy", SMALL, f"call/{call}/-/pageable"]
    run_steps(run, *steps, shim=False)
    assert run_steps(run, *steps).counters["xt_calls"] == 2 * threads


@pytest.mark.sim_only
@pytest.mark.parametrize(("free", "path"), [(66, "forward"), (82, "fast")])
def test_a_handle_must_leave_room_for_kernels(run, free, path):
    result = run_steps(run, "crew/1", f"leave/{free}/legacy", "call/dgemm/30/-/legacy", log=1)
    assert result.paths == [path]


@pytest.mark.sim_only
def test_a_spare_handle_makes_way_for_stock_xt(run):
    steps = ["crew/1", "call/dgemm/30/-/pool", "leave/65/legacy", "call/dgemm/600x600x2/-/pinned"]
    result = run_steps(run, *steps, settings={"POOL": "owner"}, log=1)
    assert result.paths == ["owner", "forward"]


@pytest.mark.parametrize("memory", ["legacy", "pool", "vmm"])
def test_the_program_gets_the_memory_that_the_shim_keeps(run, backend, memory):
    free = 64 if backend == "gpu" else 2  # a GPU keeps the kernels that it has loaded
    result = run_steps(run, "crew/1", CACHED, f"leave/{free}/{memory}", SMALL)
    assert result.counters["fast"] >= 1


@pytest.mark.sim_only
def test_the_program_gets_the_memory_of_a_raised_cache_limit(run):
    steps = ["crew/1", "call/zsymm/4200x1/z/pageable", "leave/2/legacy"]
    result = run_steps(run, *steps, settings=FAST | {"CACHE_LIMIT": "1G"})
    assert result.counters["fast"] == 1


@pytest.mark.sim_only
@pytest.mark.parametrize("kind", ["plain", "xt"])
def test_the_program_can_make_a_handle(run, kind):
    result = run_steps(run, "crew/1", "leave/82/legacy", SMALL, f"handle/{kind}")
    assert result.counters["fast"] == 1


@pytest.mark.parametrize("step", ["overreach", "overreach_in_capture"])
def test_giving_memory_back_harms_no_other_work(run, step):
    assert run_steps(run, "crew/1", SMALL, step, SMALL).counters["fast"] == 2


@pytest.mark.parametrize("call", ["sgemm/700x700x1500/-/pageable", "ssymm/900x500/-/pinned"])
def test_a_limit_that_is_free_gives_the_same_bits(run, backend, call):
    step, settings = f"call/{call}", FAST | {"MEMORY_LIMIT": "6M"}
    # On a GPU, cuBLAS loads its kernels too.
    tight = f"leave/{6 + (150 if backend == 'gpu' else 0)}/legacy"
    expected = run_steps(run, "crew/1", step, settings=settings).outcomes[step]
    for steps in (["crew/1", tight, SMALL], ["crew/4", SMALL, tight], ["crew/4"]):
        result = run_steps(run, *steps, step, settings=settings, log=1)
        assert result.outcomes[step] == expected
        assert set(result.paths) == {"fast"}
        assert result.calls[-1]["fast"]["method"] != "staged"


@pytest.mark.sim_only
def test_a_handle_that_cannot_be_freed_is_named(run):
    (warning,) = run_steps(run, "crew/1", SMALL, "overreach/barely").warnings
    assert "cannot free its own cuBLAS handle" in warning
