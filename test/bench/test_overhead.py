"""The overhead benchmark at toy sizes. Its times mean nothing here; its checks and sums do."""

import sys
from pathlib import Path

import pytest
from overhead import Limit
from overhead_sampling import Comparison, summarise

pytestmark = pytest.mark.sim_only


def overhead(run, *parts):
    script = Path(__file__).with_name("overhead.py")
    return run(Path(sys.executable), script, "--quick", "--only", *parts, shim=False, check=False)


def test_every_row_is_measured(run):
    result = overhead(run, "start", "registry", "calls", "entries", "least", "today")
    assert result.returncode in (0, 3)
    assert result.stdout.count(" ± ") == 18


def test_a_log_that_stays_empty_is_not_timed(run):
    result = overhead(run, "trace")  # the simulator's cuBLAS has no log
    assert result.returncode == 1
    assert "the cublas log does not hold every call" in result.stderr


def test_drift_cancels_out():
    assert summarise([[10, 20, 30, 40, 50]], [[11, 21, 31, 41, 51]]) == Comparison(30, 31, 0, 5)


def test_a_lasting_difference_between_processes_counts_as_error():
    assert summarise([[9] * 5, [11] * 5], [[10] * 5]) == Comparison(10, 10, 2, 5)


@pytest.mark.parametrize(
    ("after", "verdict"), [(105, "met"), (111, "within the error"), (115, "missed")]
)
def test_verdicts(after, verdict):
    assert Limit(1.1).verdict(Comparison(100, after, 2, 5)) == verdict
    assert Limit(extra_ns=10).verdict(Comparison(100, after, 2, 5)) == verdict
