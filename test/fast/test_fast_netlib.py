"""Netlib's level-3 testers, through blas_to_xt.c."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest
from support.harness import program_path

DEBIAN_FOLDER = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/blas"
TESTERS = Path(os.environ.get("NETLIB_TESTERS", DEBIAN_FOLDER))


def only_what_reaches_xt(text):
    """Error exits would test the adapter's own checks, and Xt has no GEMMTR (LAPACK 3.12.1)."""
    text, count = re.subn(r"(?m)^T(?=.*ERROR EXITS)", "F", text)
    assert count == 1
    return re.sub(r"(?m)^(\wGEMMTR +)T", r"\1F", text)


# On a GPU, stock Xt would take a minute over each tester's small calls.
@pytest.mark.parametrize("fast", ["on", pytest.param("off", marks=pytest.mark.sim_only)])
@pytest.mark.parametrize("precision", "sdcz")
def test_netlib(run, backend, tmp_path, precision, fast):
    tester = TESTERS / f"xblat3{precision}"
    if backend == "gpu" and not tester.exists():
        pytest.skip(f"no {tester}; install libblas-test, or set NETLIB_TESTERS")
    done = subprocess.run(
        [tester],
        input=only_what_reaches_xt((TESTERS / f"{precision}blat3.in").read_text()),
        env=run.environment(
            settings={"FAST": fast}, preload=[program_path("fast/libblas_to_xt.so")]
        ),
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout[-2000:]

    summary = (tmp_path / f"{precision}blat3.out").read_text()
    passed = re.findall(r"PASSED THE COMPUTATIONAL TESTS \( *(\d+) CALLS\)", summary)
    assert len(passed) == (6 if precision in "sd" else 9), summary
    figures = {k: int(v) for k, v in re.findall(r"(?m)^\w+ (\w+): (\d+)$", done.stdout)}
    assert figures["xt_calls"] == figures["calls"] == sum(map(int, passed))
    assert figures["fast"] == (figures["calls_with_work"] if fast == "on" else 0)
