"""What a recording holds, and that making one never harms the job."""

import json
import os
import random
import shutil
import struct
import subprocess
import time
from pathlib import Path

import pytest
from recorder_tools import WORK, calls_of, command, record, snapshot, snapshots, started
from support.harness import SHIM, XTFIX, program_path

MIB = 1 << 20
THREADS = 16
STORM_CALLS = ("cuMemAllocAsync", "cuLaunchKernel", "cuMemFreeAsync", "cuStreamSynchronize")


def test_a_kill_at_any_moment_leaves_totals_within_one_call_a_thread(run, tmp_path, backend):
    """KILLS and FUZZ_SEED change the run. A GPU takes long to start each process."""
    kills = int(os.environ.get("KILLS", "200" if backend == "sim" else "10"))
    rng = random.Random(int(os.environ.get("FUZZ_SEED", "1")))
    counts_file, folder = tmp_path / "counts", tmp_path / "recordings"
    counted = {}
    for number in range(kills):
        counts_file.write_bytes(bytes(8 * THREADS))
        path = folder / f"{number}.xtr"
        settings = {"RECORDER": path, "RECORDER_SIZE": rng.choice(["0", "64K", "64K", "512K"])}
        with started(run, "recorder/storm", counts_file, settings=settings) as process:
            assert process.stdout.readline() == b"begun\n"
            # There the threads take long to get their streams, too.
            while backend == "gpu" and process.poll() is None and not any(counts_file.read_bytes()):
                time.sleep(0.01)
            time.sleep(rng.random() * (0.008 if backend == "sim" else 0.2))
        counted[str(path)] = sum(struct.unpack(f"{THREADS}Q", counts_file.read_bytes()))

    found = snapshots(folder, "--calls=0")
    assert len(found) == kills
    for each in found:
        recorded = sum(calls_of(each).get(function, 0) for function in STORM_CALLS)
        assert 0 <= recorded - counted[each["file"]] <= THREADS
        assert "damage" not in each
        assert each["process"]["recording"]["state"] == "killed"
        assert each["process"]["recording"]["torn_calls"] <= 2 * THREADS
    assert sum(counted.values()) > kills * THREADS
    assert any(each["open_calls"] for each in found)


@pytest.mark.sanitize
def test_a_busy_process_reads_as_whole(run, tmp_path):
    (tmp_path / "counts").write_bytes(bytes(8 * THREADS))
    path = tmp_path / "busy.xtr"
    settings = {"RECORDER": path, "RECORDER_SIZE": "64K"}
    with started(run, "recorder/storm", tmp_path / "counts", settings=settings) as process:
        process.stdout.readline()
        found = [snapshot(path, "--calls=0") for _ in range(2)]
        assert process.poll() is None
    assert [each.get("damage") for each in found] == [None] * 2


@pytest.mark.sanitize
@pytest.mark.parametrize(("size", "bytes_"), [(None, 4 * MIB), ("0", 16 << 10), ("64K", 64 << 10)])
def test_totals_are_those_of_the_library_at_any_size(run, size, bytes_):
    result, path = record(run, "launches/300", "products/3", "end/kill", size=size, check=False)
    assert result.stderr == ""
    status = path.stat()
    assert (status.st_size, status.st_mode & 0o777) == (bytes_, 0o600)
    found = snapshot(path)
    assert result.counters.items() <= found["counters"].items()
    assert result.counters["xt_calls"] == calls_of(found)["cublasXtDgemm"] == 3
    assert calls_of(found)["cuLaunchKernel"] == 300
    assert bool(found["newest_calls"]) == (size != "0")


def test_the_ring_has_the_newest_calls_and_no_query(run):
    _, path = record(run, "launches/500", "queries/500", "end/kill", size="64K", check=False)
    found = snapshot(path, "--calls=1000")
    calls = found["newest_calls"]
    assert 50 < len(calls) < 500
    assert [c["seq"] for c in calls] == list(range(calls[0]["seq"], calls[0]["seq"] + len(calls)))
    names = [c["fn"] for c in calls if c["class"] in ("wait", "stream")]
    assert names[-3:] == ["cuStreamSynchronize", "cuStreamCreate", "cuStreamQuery"]
    assert {c["kernel"] for c in calls if c["fn"] == "cuLaunchKernel"} == {"fill_f64"}
    assert calls_of(found)["cuStreamQuery"] == 500
    assert "cuDeviceGetCount" not in calls_of(found)


def test_the_use_of_each_pool_is_kept(run):
    _, path = record(run, "memory", "end/kill", size=0, check=False)
    use = {
        p["kind"]: (p["device"], p["allocations"], p["live_bytes"], p["peak_bytes"])
        for p in snapshot(path)["pools"]
    }
    assert use == {"pool": (0, 2, MIB, 3 * MIB), "legacy": (0, 2, 2 * MIB, 3 * MIB)}


def test_each_allocation_counts_for_its_own_pool(run):
    _, path = record(run, "two_pools", "end/kill", size=0, check=False)
    assert sorted(p["live_bytes"] for p in snapshot(path)["pools"]) == [2 * MIB, 3 * MIB]


@pytest.mark.sim_only
def test_warnings_and_hazards_keep_their_counts(run):
    result, path = record(run, "overruns/3", "end/kill", settings={"POOL": "x"}, check=False)
    warnings = [(w["kind"], w["count"]) for w in snapshot(path)["warnings"]]
    assert warnings == [("setting", 1), ("refused", 3)]
    assert len(result.warnings) == 2
    assert " (3 times)\n" in command("status", path).stdout

    job = ["cli/job", "unawaited", 3]
    run(*job, settings={"RECORDER": "job.xtr", "MODE": "check"})
    (hazard,) = json.loads(command("report", "--json", run.folder / "job.xtr").stdout)["hazards"]
    assert (hazard["kind"], hazard["count"], hazard["certain"]) == ("unawaited", 3, True)
    assert hazard["work_stack_lead"]["file"].endswith("job.c")
    assert "job.c:" in hazard["cause"]


@pytest.mark.sim_only
def test_report_and_timeline_agree_with_a_trace_of_the_same_run(run):
    scenarios = ["products/3", "memory", "launches/200", "products/2"]
    _, path = record(run, *scenarios, size="64K", devices=2, log=3)
    (trace,) = run.folder.glob("*.jsonl")
    recorded, traced = (json.loads(command("report", "--json", p).stdout) for p in (path, trace))

    def columns(table, *keys):
        return sorted(tuple(str(row[key]) for key in keys) for row in table)

    for key in ("xt_calls", "waits", "wait_ns", "contexts_restored", "incomplete_processes"):
        assert recorded[key] == traced[key]
    for table, *keys in [
        ("repairs", "path", "reason", "calls", "bytes_moved", "move_ns"),
        ("memory", "kind", "device", "pool", "origin", "allocations", "peak_bytes", "leaked_bytes"),
        ("processes", "pid", "host", "command", "xt_calls", "xt_repaired"),
    ]:
        assert columns(recorded[table], *keys) == columns(traced[table], *keys) != []
    functions = [
        set(columns(r["functions"], "fn", "origin", "calls", "failed")) for r in (recorded, traced)
    ]
    assert ("cuLaunchKernel", "None", "200", "0") in functions[0] < functions[1]
    assert columns(recorded["shapes"], "m", "options", "calls") == [("128", "N N", "2")]

    events = json.loads(command("timeline", path).stdout)["traceEvents"]
    assert [e["args"]["path"] for e in events if e["name"] == "cublasXtDgemm"] == ["convert"] * 2
    (pool,) = [m for m in traced["memory"] if m["kind"] == "pool"]
    assert [e["args"]["bytes"] for e in events if e["ph"] == "C"][-1] == pool["leaked_bytes"]


@pytest.mark.parametrize(("mode", "count"), [("check", 1), ("trace", 1), ("off", 0)])
def test_every_mode_but_off_records(run, tmp_path, mode, count):
    run(
        XTFIX,
        "run",
        "--mode",
        mode,
        "--recorder=%p.xtr",
        program_path(WORK),
        "launches/1",
        shim=False,
    )
    assert len(list(tmp_path.glob("*.xtr"))) == count


def test_a_process_without_cuda_gets_no_file(run, tmp_path):
    run(Path("/bin/sh"), "-c", "true; ls", settings={"RECORDER": "new/%p.xtr"})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.sim_only
def test_it_takes_no_thread_handler_or_descriptor(run):
    result, path = record(run, "footprint")
    assert result.outcomes == run(WORK, "footprint").outcomes
    assert result.outcomes["footprint"].startswith("errno kept")
    assert calls_of(snapshot(path))


@pytest.mark.sim_only
def test_a_forked_child_gets_its_own_file(run, tmp_path):
    result, path = record(run, "launches/2", "forks/0", "forks/5", "launches/1")
    assert result.outcomes["forks/5"] == "7"
    parent = snapshot(path)
    (child,) = [found for found in snapshots(tmp_path) if found["pid"] != parent["pid"]]
    assert child["file"] == str(path).replace(".xtr", f".{child['pid']}.xtr")
    assert list(calls_of(child).values()) == [5]
    assert [f["process"]["recording"]["exit_status"] for f in (parent, child)] == [0, 7]
    assert calls_of(parent)["cuLaunchKernel"] == 3
    assert not calls_of(child).keys() & calls_of(parent).keys()


def test_nothing_is_overwritten(run, tmp_path):
    (tmp_path / "job.xtr").write_text("earlier")
    (tmp_path / "link").symlink_to("target")
    script = 'echo earlier > job.$$.xtr; exec "$0" launches/1'
    run(Path("/bin/sh"), "-c", script, program_path(WORK), settings={"RECORDER": "job.xtr"})
    run(WORK, "launches/1", settings={"RECORDER": "link"})
    names = {
        Path(found["file"]).name.replace(str(found["pid"]), "PID") for found in snapshots(tmp_path)
    }
    assert names == {"job.PID-2.xtr", "link.PID"}
    assert (tmp_path / "job.xtr").read_text() == "earlier"
    assert not (tmp_path / "target").exists()


def test_missing_folders_are_made_for_the_log_too(run, tmp_path):
    settings = {"RECORDER": "a/%q{JOB}/", "LOGDEST_DBG": "b/c/log", "LOGINFO_DBG": 2}
    assert run(WORK, "launches/1", settings=settings, env={"JOB": 7}).stderr == ""
    found = snapshot(tmp_path / "a")
    assert found["file"] == f"{tmp_path}/a/7/{os.uname().nodename}-{found['pid']}.xtr"
    assert "cuStreamCreate" in (tmp_path / "b/c/log").read_text()


@pytest.mark.parametrize(
    ("pattern", "setup", "cause"),
    [
        ("file/x", "touch file", "Not a directory"),
        ("/proc/none/x", "true", "No such file or directory"),
        ("a%z", "true", "a % must be one of"),
        ("x", "ulimit -f 100", "it is larger than the limit on file size"),
    ],
)
def test_a_bad_path_costs_one_warning(run, tmp_path, pattern, setup, cause):
    script = f'{setup}; exec "$0" products/1'
    result = run(Path("/bin/sh"), "-c", script, program_path(WORK), settings={"RECORDER": pattern})
    assert result.outcomes == {"products/1": "right"}
    (warning,) = result.warnings
    assert warning.startswith("cannot open the recording ")
    assert cause in warning
    assert not (tmp_path / "x").exists()


def on_own_disk(run, kind, script):
    """Runs a script, whose $0 is work.c's program, in a file system of its own."""
    if subprocess.run(["unshare", "-Urm", "true"], capture_output=True, check=False).returncode:
        pytest.skip("this user cannot mount a file system")
    (run.folder / "disk").mkdir()
    script = f"mount {kind} none disk && cd disk && {script}"
    argv = ["-Urm", "sh", "-c", script, program_path(WORK)]
    return run(Path(shutil.which("unshare")), *argv, settings={"RECORDER": "x.xtr"})


@pytest.mark.sim_only
def test_a_full_disk_costs_one_warning_and_leaves_nothing(run):
    result = on_own_disk(run, "-t tmpfs -o size=1M", '"$0" launches/3000 && ls')
    assert result.outcomes == {"launches/3000": "done"}
    assert "x.xtr" not in result.stdout
    (warning,) = result.warnings
    assert warning.endswith("x.xtr: No space left on device; nothing is recorded")


@pytest.mark.sim_only
def test_a_disk_that_fills_later_does_no_harm(run):
    result = on_own_disk(run, "-t tmpfs -o size=5M", '"$0" fills launches/3000 && cp x.xtr ..')
    assert result.outcomes == {"fills": "full", "launches/3000": "done"}
    assert calls_of(snapshot(run.folder / "x.xtr"))["cuLaunchKernel"] == 3000


@pytest.mark.sim_only
def test_zeros_are_written_where_space_cannot_be_reserved(run):
    result = on_own_disk(run, "-t ramfs", '"$0" launches/3 && cp x.xtr ..')
    assert result.stderr == ""
    assert "damage" not in snapshot(run.folder / "x.xtr")


def test_a_privileged_process_takes_no_path(run, tmp_path):
    program = Path(shutil.copy(program_path("trace/privileged"), tmp_path))
    groups = [1] if os.geteuid() == 0 else [g for g in os.getgroups() if g != os.getgid()]
    if not groups:
        pytest.skip("making a set-gid program needs a second group")
    options = {"shim": False, "settings": {"RECORDER": "x.xtr", "POOL": "bad"}}
    run(program, SHIM, **options)
    (tmp_path / "x.xtr").unlink()

    os.chown(program, -1, groups[0])
    program.chmod(0o2755)
    result = run(program, SHIM, **options)
    if result.outcomes["secure"] == "0":
        pytest.skip("set-gid has no effect here")
    assert not (tmp_path / "x.xtr").exists()
    assert "a privileged process takes no path" in result.warnings[0]
