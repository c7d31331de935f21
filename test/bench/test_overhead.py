"""The overhead benchmark at toy sizes. Its times mean nothing here; its checks and sums do."""

import re
import sys
from pathlib import Path

import pytest
from overhead import Limit
from overhead_sampling import Comparison, summarise
from overhead_steps import SHAPES

pytestmark = pytest.mark.sim_only

# Stands in for PyTorch: it allocates once, and every other use gives the same object back.
TORCH = """
from ctypes import CDLL, byref, c_size_t, c_void_p
cuda, context = CDLL("libcuda.so.1"), c_void_p()
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(byref(context), 0), cuda.cuCtxSetCurrent(context)
assert cuda.cuMemAlloc_v2(byref(c_void_p()), c_size_t(8)) == 0
class Anything:
    __call__ = __getattr__ = lambda self, *_, **__: self
cuda = nn = optim = randn = manual_seed = Anything()
"""
SANITIZER = """#!/bin/sh
echo "========= $SANITIZER_SAYS" >"$3"
shift 3
exec "$@"
"""


def overhead(run, *parts, **options):
    command = [Path(sys.executable), Path(__file__).with_name("overhead.py"), "--quick", "--only"]
    return run(*command, *parts, shim=False, check=False, **options)


@pytest.fixture
def steps(run, tmp_path):
    (tmp_path / "torch.py").write_text(TORCH)
    (tmp_path / "compute-sanitizer").write_text(SANITIZER)
    (tmp_path / "compute-sanitizer").chmod(0o755)
    env = {"PYTHONPATH": tmp_path, "PATH": tmp_path}
    return lambda *rows, says="": overhead(
        run, "torch", "--allocators=native", "--rows", *rows, env=env | {"SANITIZER_SAYS": says}
    )


def test_the_chosen_rows_of_a_training_step_are_measured(steps):
    result = steps("level1", "check", "sanitizer")
    assert result.returncode in (0, 3)
    titles = re.findall(r"(?m)^\| (\w[^|]*) \| [\d.]+ [mun]s \|", result.stdout)
    assert titles == ["Level 1", "Check mode"] * 2 + [shape.title for shape in SHAPES]


def test_a_sanitizer_that_could_not_attach_is_not_timed(steps):
    result = steps("sanitizer", says="Error: Device not supported")
    assert (result.returncode, result.stdout) == (1, "")
    assert "Device not supported" in result.stderr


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
