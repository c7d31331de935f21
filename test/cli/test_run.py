"""`xtfix run`, with and without --check."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from command import (
    BUILD_DIR,
    FAILED,
    HAZARD,
    JOB,
    NO_CALL,
    PLACES,
    ROOT,
    XTFIX,
    hazard,
    planted,
    rows,
    xtfix,
)
from support.harness import SHIM

pytestmark = pytest.mark.sim_only

BOTH_WAYS = pytest.mark.parametrize("flags", [[], ["--check"]], ids=["plain", "check"])
SHOW_LOADED = ["sh", "-c", "grep -o '/.*libxtfix.so' /proc/$$/maps | sort -u"]


def variables(*flags, **inherited):
    output = xtfix("run", *flags, "env", env={"PATH": os.environ["PATH"]} | inherited).stdout
    return dict(line.split("=", 1) for line in output.splitlines())


def test_the_program_is_repaired(simulated, run):
    assert run(JOB, "clean", 1, shim=False, devices=2).outcomes == {"product": "status 11"}
    assert simulated("run", "--", JOB, "clean", 1, devices=2).stdout == "outcome product: right\n"


def test_every_setting_has_a_flag():
    flags = "--mode fix --sync off --sync-timeout 1.5 --pool=Owner --fast --memory-limit 2GiB"
    flags += " --cache-limit 4G --scope all --suppressions /dev/null --on-hazard trap"
    flags += " --recorder r%p --recorder-size 0 --log-filter=-xt"
    flags += " --log-level 2 --log-dest t%p --log-format jsonl --"
    found = variables(*flags.split(), XTFIX_POOL="host")
    expected = {"MODE": "fix", "SYNC": "off", "SYNC_TIMEOUT": "1.5", "POOL": "Owner", "FAST": "on"}
    expected |= {"MEMORY_LIMIT": "2GiB", "LOGINFO_DBG": "2", "LOGDEST_DBG": "t%p"}
    expected |= {"LOGFORMAT": "jsonl", "SCOPE": "all", "SUPPRESSIONS": "/dev/null"}
    expected |= {"CACHE_LIMIT": "4G"}
    expected |= {"ON_HAZARD": "trap", "RECORDER": "r%p", "RECORDER_SIZE": "0", "LOGFILTER": "-xt"}
    assert {k[6:]: v for k, v in found.items() if k.startswith("XTFIX_")} == expected
    parser = (ROOT / "shim" / "base" / "settings.c").read_text()
    assert set(re.findall(r'\{"XTFIX_(\w+)"', parser)) == set(expected)


def test_all_is_short_for_the_scope():
    assert variables("--all", XTFIX_SCOPE="xt")["XTFIX_SCOPE"] == "all"
    assert variables("--all", "--scope=xt")["XTFIX_SCOPE"] == "xt"


def test_a_switch_takes_a_word_only_if_that_is_no_program():
    assert variables("--fast")["XTFIX_FAST"] == "on"
    assert variables("--fast", "0")["XTFIX_FAST"] == "0"
    assert variables("--fast", "false", "--")["XTFIX_FAST"] == "false"
    assert variables("--sync", "operands")["XTFIX_SYNC"] == "operands"
    xtfix("run", "--fast", "false", "argument", status=1)


def test_a_flag_that_the_mode_ignores_gets_a_warning():
    assert "--pool has no effect" in xtfix("run", "--mode=trace", "--pool=host", "true").stderr
    assert "--on-hazard has no effect" in xtfix("run", "--on-hazard=trap", "true").stderr
    assert xtfix("run", "--mode=check", "--on-hazard=trap", "true").stderr == ""


def test_options_after_the_program_are_its_own():
    assert xtfix("run", "echo", "--check", "--", "a  b").stdout == "--check -- a  b\n"


def test_other_preloads_stay_first_and_the_library_is_there_once():
    found = variables(LD_PRELOAD=f"libm.so.6 {SHIM}:libdl.so.2", XTFIX_SYNC="off")
    assert (found["LD_PRELOAD"], found["XTFIX_SYNC"]) == (f"libm.so.6:libdl.so.2:{SHIM}", "off")


@pytest.mark.parametrize(
    ("prefix", "libdir"),
    [("p", "bin"), ("p", "lib"), ("p", "lib64"), ("p", "lib/x86_64-linux-gnu"), ("my p", "lib")],
)
def test_the_library_is_found_from_the_command(prefix, libdir, tmp_path):
    for folder, file in (("bin", XTFIX), (libdir, SHIM)):
        (tmp_path / prefix / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, tmp_path / prefix / folder)
    (tmp_path / "link").symlink_to(tmp_path / prefix / "bin" / "xtfix")
    done = xtfix("run", *SHOW_LOADED, command=tmp_path / "link")
    assert (done.stdout, done.stderr) == (f"{tmp_path / prefix / libdir / SHIM.name}\n", "")


def test_a_chosen_library_survives_a_change_of_folder(tmp_path):
    shutil.copy(SHIM, tmp_path)
    done = xtfix("run", "--library", SHIM.name, "env", "-C", "/", *SHOW_LOADED, cwd=tmp_path)
    assert done.stdout == f"{tmp_path / SHIM.name}\n"


def test_an_unusable_library_stops_the_run(tmp_path):
    (tmp_path / "a:b").mkdir()
    for library, words in {
        shutil.copy(SHIM, tmp_path / "a:b"): "LD_PRELOAD cannot hold",
        tmp_path / "absent": "No such file",
        tmp_path: "Is a directory",
        JOB: "is not the xtfix library",
    }.items():
        done = xtfix("run", "--library", library, "echo", "ran", status=FAILED)
        assert words in done.stderr and done.stdout == ""


def test_a_static_program_gets_a_warning():
    assert "is not protected" in xtfix("run", BUILD_DIR / "test" / "cli" / "static").stderr


@BOTH_WAYS
def test_status_and_input_pass_through(flags, tmp_path):
    done = xtfix("run", *flags, "sh", "-c", "cat; exit 42", input=b"hello\n", status=42)
    assert done.stdout.startswith("hello\n")
    xtfix("run", *flags, "sh", "-c", "kill -TERM $$", status=-signal.SIGTERM)
    assert "cannot run" in xtfix("run", *flags, tmp_path / "absent", status=127).stderr
    assert "cannot run" in xtfix("run", *flags, tmp_path, status=126).stderr


@BOTH_WAYS
@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1", "KILL"])
def test_signals_reach_the_program(flags, name, tmp_path):
    script = (
        "trap 'echo caught; exit 9' TERM INT HUP USR1; echo ready; while sleep 0.02; do :; done"
    )
    # The test itself may have been started with signals ignored.
    argv = ["env", "--default-signal", f"TMPDIR={tmp_path}", XTFIX, "run", *flags]
    with subprocess.Popen([*argv, "sh", "-c", script], stdout=subprocess.PIPE) as started:
        assert started.stdout.readline() == b"ready\n"
        started.send_signal(signal.Signals["SIG" + name])
        rest, _ = started.communicate(timeout=60)  # which needs the program to end too
    assert (started.returncode, rest[:6]) == ((-9, b"") if name == "KILL" else (9, b"caught"))


def test_check_passes_a_correct_program(simulated):
    done = simulated("run", "--check", JOB, "clean", 3)
    assert done.stdout.endswith("xtfix: saw 3 Xt calls in 1 process, and 0 certain hazards\n")
    assert done.stderr == ""


def test_check_fails_if_it_saw_nothing(simulated):
    assert "saw 0 Xt calls" in simulated("run", "--check", JOB, "clean", 0, status=NO_CALL).stdout
    simulated("run", "--check", "true", status=NO_CALL)


def test_check_explains_a_hazard_in_children(simulated):
    script = f"cd /; {JOB} unawaited 3 & {JOB} unawaited 2; {JOB} clean 1; wait"
    text = simulated("run", "--check", "sh", "-c", script, status=HAZARD).stdout
    assert "1. unawaited: A of cublasXtDgemm (certain, 5 times in 2 processes)" in text
    assert re.search(r"cause: .*cuMemcpyDtoDAsync.*\n +cure: .+\n +at: +.*product\.c:\d+", text)
    assert text.endswith("xtfix: saw 6 Xt calls in 3 processes, and 1 certain hazard\n")


def test_check_explains_a_crash(simulated):
    text = simulated("run", "--check", JOB, "freed", 1, status=HAZARD).stdout
    assert "1. freed: A of cublasXtDgemm" in text and "Xt calls that never returned" in text
    assert "killed by signal 11" in text and "saw 2 Xt calls" in text


def test_check_counts_the_calls_of_a_killed_program(simulated):
    done = simulated("run", "--check", "--log-level=0", JOB, "killed", 2, status=-signal.SIGKILL)
    assert "saw 2 Xt calls" in done.stdout


def test_check_keeps_traces_and_judges_each_run_alone(simulated, tmp_path):
    simulated("run", "--check", "--keep", "kept", JOB, "clean", 1, devices=2, status=HAZARD)
    done = simulated("run", "--check", "--keep", "kept", JOB, "clean", 1)
    assert f"the traces are in {tmp_path}/kept/xtfix-check-" in done.stdout
    result = json.loads(xtfix("report", "--json", *tmp_path.glob("kept/*/*.jsonl")).stdout)
    assert result["xt_calls"] == 2
    assert "unreachable" in {hazard["kind"] for hazard in result["hazards"]}


def test_check_does_not_pass_on_an_incomplete_trace(run):
    limited = ["--fsize=8192", XTFIX, "run", "--check", JOB, "clean", 9]
    done = run(Path("prlimit"), *limited, shim=False, devices=1, check=False)
    assert done.returncode == FAILED and "reached the limit on file size" in done.stderr
    cut = """printf '{"v":1,"type":"haz' > "${XTFIX_LOGDEST_DBG%/*}/cut" """
    assert "cut short" in xtfix("run", "--check", "sh", "-c", cut, status=FAILED).stderr


AS_ROOT = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ("no_descriptors", "Too many open files"),
        ("closed", "Too many open files"),
        pytest.param("other_user", "Permission denied", marks=AS_ROOT),
        pytest.param("other_root", "No such file or directory", marks=AS_ROOT),
    ],
)
@pytest.mark.parametrize(("scene", "status"), [("clean", FAILED), ("unawaited", HAZARD)])
def test_check_hears_of_a_process_without_a_trace(simulated, trouble, cause, scene, status):
    script = f"{JOB} clean 1; {JOB} {scene} 1 {trouble} 2>/dev/null"
    done = simulated("run", "--check", "sh", "-c", script, status=status)
    assert re.search(rf"check is incomplete: a trace failed in pid \d+: .*{cause}", done.stderr)
    assert "0 certain hazards" not in done.stdout and "ended with status" not in done.stdout


TRACES = '"$TMPDIR"/xtfix-check-*/*'


@pytest.mark.parametrize(
    ("script", "status", "cause"),
    [
        ("JOB clean 2; sed -i '$d' TRACES", FAILED, "has no summary"),
        ("JOB clean 2; sed -i 1d TRACES", FAILED, "lacks records"),
        ("JOB clean 2; sed -i /Dgemm/d TRACES", FAILED, "lacks records"),
        ("JOB clean 2; rm TRACES", FAILED, "2 Xt calls are in no trace"),
        ("JOB unawaited 2; rm TRACES", HAZARD, "2 Xt calls are in no trace"),
        ("XTFIX_LOGDEST_DBG=/dev/null JOB clean 1", FAILED, "1 Xt call is in no trace"),
        ("XTFIX_LOGDEST_DBG=/dev/full JOB clean 1", FAILED, "No space left on device"),
        ("XTFIX_MODE=fix JOB unawaited 1", FAILED, "ran in mode fix"),
        ("XTFIX_MODE=off JOB unawaited 1", FAILED, "ran in mode off"),
        ("JOB crowded 1", FAILED, "more unawaited work than check mode can remember"),
    ],
)
def test_check_does_not_pass_what_it_could_not_see(simulated, script, status, cause):
    script = script.replace("TRACES", TRACES).replace("JOB", str(JOB))
    done = simulated("run", "--check", "sh", "-c", f"{script}; {JOB} clean 1", status=status)
    assert re.search(f"check is incomplete: .*{cause}", done.stderr)
    assert "0 certain hazards" not in done.stdout


def test_the_status_of_a_hazard_can_be_chosen(simulated):
    simulated("run", "--check", "--error-exitcode=7", JOB, "unawaited", 1, status=7)
    simulated("run", "--check", "--error-exitcode=7", JOB, "clean", 1)
    done = simulated("run", "--check", "--error-exitcode=0", JOB, "unawaited", 1)
    assert "1 certain hazard" in done.stdout
    simulated("run", "--check", "--error-exitcode=0", JOB, "freed", 1, status=-signal.SIGSEGV)


def test_a_rank_with_no_call_can_be_allowed(simulated):
    job = f'exec "$@" {JOB} clean $OMPI_COMM_WORLD_RANK'
    checked = [XTFIX, "run", "--check", "--allow-no-calls"]
    done = simulated("run", "--mode=off", *mpirun(), "-n", 2, "sh", "-c", job, "sh", *checked)
    assert "saw 0 Xt calls" in done.stdout and "saw 1 Xt call " in done.stdout
    simulated("run", "--check", "--allow-no-calls", "false", status=1)
    simulated("run", "--check", "--allow-no-calls", JOB, "unawaited", 1, status=HAZARD)


def test_possible_hazards_are_counted_and_fail_nothing(simulated, tmp_path):
    program = planted(tmp_path, hazard(1, kind="race", certain=False))
    text = simulated("run", "--check", *program).stdout
    assert "0 certain hazards; 1 possible\n" in text and "race" not in text
    assert "1. race" in simulated("run", "--check", "--possible", *program).stdout


def test_check_suggests_all_only_where_it_saw_cuda(simulated):
    assert "--all" in simulated("run", "--check", PLACES, "cuda", status=NO_CALL).stdout
    assert "--all" not in simulated("run", "--check", "true", status=NO_CALL).stdout
    assert "--all" not in simulated("run", "--check", JOB, "clean", 1).stdout


@pytest.mark.parametrize("mode", ["check", "fix"])
@pytest.mark.parametrize(("scope", "summaries"), [("xt", 0), ("all", 1)])
def test_only_scope_all_sums_up_without_an_xt_call(run, mode, scope, summaries):
    result = run(PLACES, "cuda", settings={"MODE": mode, "SCOPE": scope}, log=1)
    assert [record["type"] for record in result.records].count("summary") == summaries
    assert run(PLACES, "cuda", settings={"MODE": mode, "SCOPE": scope}).stderr == ""


def test_all_counts_cuda_calls(simulated):
    def seen(script):
        done = simulated("run", "--check", "--all", "sh", "-c", script)
        assert done.stderr == ""
        return re.search(r"saw (at least )?(\d+) CUDA calls? in (\d+) .*, and 0 cert", done.stdout)

    once, twice = seen(f"{PLACES} cuda"), seen(f"{PLACES} cuda; {PLACES} cuda")
    assert int(once[2]) > 5 and once.group(1, 3) == (None, "1")
    assert twice.groups() == (None, str(2 * int(once[2])), "2")
    assert seen(f"{PLACES} cuda abrupt").group(1, 3) == ("at least ", "1")
    assert "0 CUDA calls" in simulated("run", "--check", "--all", "true", status=NO_CALL).stdout


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("PLACES cuda; sed -i '$d' TRACES", "has no summary"),
        ("PLACES cuda; sed -i 1d TRACES", "lacks records"),
        ("PLACES cuda abrupt; rm TRACES", "1 process that uses CUDA is in no trace"),
        ("XTFIX_SCOPE=xt PLACES cuda", "ran in scope xt"),
        ("XTFIX_MODE=fix PLACES cuda", "ran in another mode"),
    ],
)
def test_all_does_not_pass_what_it_could_not_see(simulated, script, cause):
    script = f"{script}; PLACES cuda".replace("TRACES", TRACES).replace("PLACES", str(PLACES))
    done = simulated("run", "--check", "--all", "sh", "-c", script, status=FAILED)
    assert re.search(f"check is incomplete: .*{cause}", done.stderr)


def test_check_passes_a_program_that_skips_its_exit_handlers(simulated):
    assert simulated("run", "--check", JOB, "abrupt", 1).stderr == ""
    script = f"{JOB} abrupt 1; {JOB} clean 1"
    assert simulated("run", "--check", "sh", "-c", script).stderr == ""


def test_a_tally_with_another_token_is_left_alone(simulated):
    stranger = f'_XTFIX_TALLY="${{_XTFIX_TALLY%:*}}:1" XTFIX_LOGDEST_DBG=/dev/null {JOB} clean 1'
    simulated("run", "--check", "sh", "-c", stranger, status=NO_CALL)


def test_a_text_trace_is_recognised(simulated, tmp_path):
    simulated("run", "--log-level=1", "--log-dest=text", JOB, "clean", 1)
    assert "text format" in xtfix("report", tmp_path / "text", status=1).stderr


def mpirun():
    command = [Path("mpirun"), "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    # Open MPI 5 refuses to keep to the loopback interface on a machine that has another.
    if ") 4." in subprocess.check_output(["mpirun", "--version"], text=True):
        command += ["--mca", "oob_tcp_if_include", "lo"]
    return command


def test_ranks_stand_side_by_side(run, tmp_path):
    log = ["--log-level=2", "--log-format=jsonl", "--log-dest=rank%q{OMPI_COMM_WORLD_RANK}.jsonl"]
    # One command for all ranks: Open MPI 5.0.7's mpirun crashed on a list of several.
    job = 'r=$OMPI_COMM_WORLD_RANK; s=clean; [ $r = 1 ] && s=leak; exec "$@" $s $((r + 1))'
    run(*mpirun(), "-n", 3, "sh", "-c", job, "sh", XTFIX, "run", *log, JOB, shim=False, devices=2)
    files = [tmp_path / f"rank{rank}.jsonl" for rank in (2, 0, 1)]
    result = json.loads(xtfix("report", "--json", *files).stdout)
    assert result["skipped_lines"] == 0
    assert rows(result["processes"], "rank", "xt_calls", "xt_repaired") == [
        (0, 1, 1),
        (1, 2, 2),
        (2, 3, 3),
    ]
    operands = 3 * 64 * 64 * 8
    own = [pool for pool in result["memory"] if pool["kind"] == "pool" and not pool["origin"]]
    assert rows(own, "rank", "peak_bytes", "leaked_bytes") == [
        (0, operands, 0),
        (1, operands, operands),
        (2, operands, 0),
    ]
    assert rows(result["repairs"], "path", "calls") == [("convert", 6)]
    table = xtfix("report", *files).stdout.split("\nProcesses\n")[1].splitlines()[:4]
    assert [line.split()[0] for line in table] == ["rank", "0", "1", "2"]


def test_check_covers_all_ranks(simulated):
    done = simulated("run", "--check", *mpirun(), "-n", 2, JOB, "unawaited", 1, status=HAZARD)
    assert "saw 2 Xt calls in 2 processes, and 1 certain hazard" in done.stdout
