"""The public reproducer; see large.c."""

import pytest

CASES = [("pageable", "convert"), ("pool", "owner")]


def check_sgemm(run, name, step):
    result = run("scenarios/large", name, settings={"POOL": step}, log=1, timeout=200)
    assert result.outcomes[name] == "400 of 400 samples right"
    assert result.paths == [step]


@pytest.mark.gpu_only
@pytest.mark.large
@pytest.mark.parametrize(("memory_of_a", "step"), CASES)
def test_full_size(run, memory_of_a, step):
    check_sgemm(run, f"sgemm/{memory_of_a}", step)


@pytest.mark.sim_only
@pytest.mark.parametrize(("memory_of_a", "step"), CASES)
def test_a_hundredth_of_each_size(run, memory_of_a, step):
    check_sgemm(run, f"sgemm/{memory_of_a}/100", step)
