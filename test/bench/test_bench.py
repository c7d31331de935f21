"""scripts/bench at toy sizes. Its times mean nothing here, so only its checks are tested."""

import json
import shutil
import subprocess

import pytest
from support.harness import ROOT, SHIM, program_path

pytestmark = pytest.mark.sim_only


def bench(run, *arguments):
    command = [ROOT / "scripts" / "bench", *map(str, arguments)]
    env = run.environment(shim=False)
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


def test_every_column_is_measured(run, tmp_path):
    file = tmp_path / "results.json"
    cases = "dgemm.*limit|dtrsm 8192, pageable|dgemm 512, device"
    parts = "fast,floor,stock,tuned"
    done = bench(run, "--shrink", 256, "--cases", cases, "--only", parts, "--json", file)
    assert done.returncode in (0, 3), done.stderr
    rows = json.loads(file.read_text())["cases"]
    assert len(rows) == 3
    for row in rows:
        assert all(row[part]["ms"] > 0 for part in ("fast", "floor", "stock"))
        assert ("tuned" in row) == (row["limit"] is None)
        assert row["name"] in done.stdout
    assert bench(run, "--load", file).stdout == done.stdout


def test_each_routine_is_checked_beside_another_build(run, tmp_path):
    file, other = tmp_path / "results.json", tmp_path / "other.so"
    shutil.copy(SHIM, other)
    options = [
        "--cases",
        r"^(.(he|tr|syr|sp)\w+ 1\d001|dsymm 10000|dgemm 15000, A.*1).*pinned$",
        "--only",
        "fast,floor",
        "--against",
        other,
    ]
    done = bench(run, "--shrink", 512, *options, "--json", file)
    assert done.returncode in (0, 3), done.stderr
    rows = json.loads(file.read_text())["cases"]
    assert {row["routine"][0] for row in rows} == set("sdcz")
    assert len({row["routine"][1:] for row in rows}) == 12
    assert all(row["against"]["other.so"]["fast_calls"] > 0 for row in rows)


def test_the_cpu_does_not_pass_for_nvblas(run):
    stand_in = program_path("bench/libcpu_blas.so")
    done = bench(run, "--shrink", 128, "--only", "nvblas", "--nvblas", stand_in)
    assert done.returncode == 1
    assert "did not send every call to the fast path" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--only", "quick"], "'quick' is not one of"),
        (["--shrink", "0"], "above 0"),
        (["--cases", "hgemm"], "no case matches"),
        (["--against", "missing.so"], "no library missing.so"),
        (["--load", "missing.json"], "missing.json"),
    ],
)
def test_bad_arguments(run, arguments, message):
    done = bench(run, *arguments)
    assert done.returncode in (1, 2)
    assert message in done.stderr
