"""Out-of-memory errors, peaks and leaks by line, and refused IPC handles."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from explain_tools import marks_in, report, report_text
from support.harness import XTFIX, program_path
from support.marked_lines import MarkedScript, records_of

PROGRAM = "explain/memory"
MIB = 1 << 20
SCRIPT = MarkedScript(Path(__file__).with_name("hoarder.py"))


def marks(text):
    return marks_in(text, "memory")


def by_mark(rows, *keys):
    return [(*marks(row["line"]), *(row[key] for key in keys)) for row in rows]


@pytest.mark.parametrize("how", ["legacy", "pitched", "pool", "vmm"])
def test_a_request_beyond_the_device_names_the_lines_that_hold_most(run, how):
    assert run(PROGRAM, f"oversized/{how}", log=1).outcomes == {f"oversized/{how}": "status 2"}
    (shortage,) = report(run)["out_of_memory"]
    assert shortage["requested"] >= 1 << 40
    assert re.fullmatch(r"that is more than all .* GiB of device 0", shortage["cause"])
    assert by_mark(shortage["lines"], "kind", "bytes") == [
        ("large", "pool", 32 * MIB),
        ("small", "legacy", 2 * MIB),
    ]
    (pool,) = shortage["pools"]
    assert (pool["default"], pool["used"], pool["release_threshold"]) == (True, 32 * MIB, 0)
    assert pool["reserved"] >= 32 * MIB


@pytest.mark.sim_only
def test_a_lack_of_host_memory_lists_what_is_pinned(run):
    run(PROGRAM, "oversized/pinned", log=1)
    (shortage,) = report(run)["out_of_memory"]
    assert shortage["cause"].startswith("the host gave no more, with 1 MiB pinned")
    assert by_mark(shortage["lines"], "kind") == [("host", "pinned")]


@pytest.mark.sim_only
def test_a_full_device_is_accounted_for(run):
    run(PROGRAM, "full", log=1, memory="256M")
    assert report(run)["out_of_memory"][0]["cause"] == (
        "device 0 has 56 MiB free of 256 MiB, and this process's allocations hold 200 MiB"
    )


def test_the_text_log_and_the_report_lead_to_the_same_lines(run):
    log = run(PROGRAM, "oversized/legacy", settings={"LOGINFO_DBG": 1}).stderr
    named = subprocess.run(
        [XTFIX, "symbolize"], input=log, text=True, capture_output=True, check=True
    )
    record = re.search(r"(?s)E! xtfix: cuMemAlloc_v2 ran out of memory:.*?i! time=", named.stdout)
    assert record
    assert marks(record[0]) == ["too much", "large", "small"]
    run(PROGRAM, "oversized/legacy", log=1)
    section = report_text(run).partition("Out of memory\n")[2].partition("\n\n")[0]
    assert marks(section) == ["too much", "large", "small"]
    assert "MiB reserved, 32.0 MiB in use, release threshold 0 B" in section


@pytest.mark.sanitize
@pytest.mark.parametrize("beside", ["nothing", "capture"])
def test_frees_that_wait_on_a_busy_stream_are_counted_without_waiting(run, beside):
    result = run(PROGRAM, f"waiting/{beside}", log=1)
    during, after = records_of(result, "out_of_memory")
    (busy,) = during["busy_streams"]
    assert (busy["stream"], busy["frees"]) == (result.outcomes[f"waiting/{beside}"], 2)
    assert busy["bytes"] == during["waiting_bytes"] == 128 * MIB
    assert "at least 128 MiB is freed, but on streams that have not got" in during["cause"]
    assert after["waiting_frees"] == 0
    assert after["cause"] == "the pool's maxSize is 512 MiB, and 64 MiB of it is in use"
    pool = after["pools"][0]
    assert (pool["release_threshold"], pool["max_size"]) == (256 * MIB, 512 * MIB)


@pytest.mark.sim_only
@pytest.mark.parametrize(("frees", "kib", "fences"), [(640, 1, 10), (1100, 65536, 1024)])
def test_a_backlog_of_frees_takes_a_bounded_number_of_events(run, frees, kib, fences):
    result = run(PROGRAM, f"backlog/{frees}/{kib}", log=1)
    (shortage,) = records_of(result, "out_of_memory")
    assert (shortage["waiting_frees"], shortage["waiting_bytes"]) == (frees, frees * kib * 1024)
    assert list(result.outcomes.values()) == [f"{fences} events"]


@pytest.mark.sim_only
def test_ten_thousand_small_frees_share_few_events(run):
    outcome = run(PROGRAM, "small_frees", log=1, fail_named="Event").outcomes["small_frees"]
    calls, events = map(int, re.findall(r"\d+", outcome))
    assert 10000 / 64 < calls < 500
    assert events <= 40


@pytest.mark.parametrize(("places", "explained"), [("same", 1), ("different", 16)])
def test_retries_do_not_flood_the_log(run, places, explained):
    result = run(PROGRAM, f"retries/{places}", log=1)
    assert len(records_of(result, "out_of_memory")) == explained
    assert len(records_of(result, "call")) == 40


@pytest.mark.sanitize
@pytest.mark.parametrize("end", ["exit", "reset"])
def test_the_report_gives_the_peak_and_the_leaks_by_line(run, end):
    run(PROGRAM, f"peaks/{end}", log=1)
    rows = report(run)["memory_by_line"]
    assert by_mark(rows, "bytes_at_peak", "unfreed_bytes", "unfreed_blocks") == [
        ("pooled", 24 * MIB, 8 * MIB, 1),
        ("scratch", 16 * MIB, 0, 0),
        ("late", 0, 10 * MIB, 1),
        ("helper", 6 * MIB, 6 * MIB, 2),
        ("pinned", MIB, MIB, 1),
    ]
    assert sum(row["bytes_with_context"] for row in rows) == (17 * MIB if end == "reset" else 0)
    table = report_text(run, "--top", "2").partition("Memory by line\n")[2]
    assert marks(table) == ["pooled", "scratch"]


@pytest.mark.sim_only
def test_a_record_that_is_lost_for_lack_of_heap_is_no_leak(run):
    def tidy(failing):
        heap = program_path("scenarios/libfailing_heap.so")
        return run(PROGRAM, "tidy", log=1, preload=[heap], env={"FAILING_HEAP_CALL": failing})

    calls = int(tidy(0).outcomes["heap_calls"])
    assert report(run)["memory_by_line"][0]["bytes_at_peak"] == 48 * MIB
    for failing in range(1, calls + 1):
        tidy(failing)
        assert not any(row["unfreed_bytes"] for row in report(run)["memory_by_line"])


def test_a_process_that_never_exits_has_a_peak_and_no_leaks(run):
    run(PROGRAM, "oversized/legacy/die", log=1)
    rows = report(run)["memory_by_line"]
    assert by_mark(rows, "bytes_at_peak", "unfreed_bytes")[0] == ("large", 32 * MIB, None)


def test_a_cut_trace_keeps_its_bytes_without_their_lines(run, tmp_path):
    (holdings,) = records_of(run(PROGRAM, "peaks", log=1), "holdings")
    (tmp_path / "log-1.jsonl").write_text(json.dumps(holdings, separators=(",", ":")) + "\n")
    (row,) = report(run)["memory_by_line"]
    assert (row["line"], row["unfreed_bytes"]) == (None, 25 * MIB)


@pytest.mark.sanitize
def test_vmm_memory_is_held_until_it_is_released_and_unmapped(run):
    run(PROGRAM, "mappings", log=1)
    assert by_mark(report(run)["memory_by_line"], "kind", "unfreed_bytes") == [
        ("mapped", "vmm", 4 * MIB),
        ("unmapped", "vmm", 2 * MIB),
    ]


@pytest.mark.sim_only
@pytest.mark.sanitize
def test_threads_on_two_devices_are_booked_apart(run):
    run(PROGRAM, "threads", log=1, devices=2)
    assert sorted(by_mark(report(run)["memory_by_line"], "device", "unfreed_bytes")) == [
        ("churn", 0, 2 * MIB),
        ("churn", 1, 2 * MIB),
    ]


def test_one_line_of_a_script_is_one_holder_whoever_calls_it(run):
    log = run(Path(sys.executable), SCRIPT.path, settings={"LOGINFO_DBG": 1}).stderr
    holders = re.findall(r"kind=legacy; device=0; bytes=(.*?); .*\ni! +from (.*)", log)
    assert holders == [("32 MiB", SCRIPT.text("allocate", "allocate"))] * 2
    run(Path(sys.executable), SCRIPT.path, log=1)
    (row,) = report(run)["memory_by_line"]
    assert row["line"] == f"allocate at {SCRIPT.path}:{SCRIPT.lines['allocate']}"
    assert (row["unfreed_bytes"], row["unfreed_blocks"]) == (32 * MIB, 2)


@pytest.mark.gpu_only
@pytest.mark.parametrize("allocator", ["native", "cudaMallocAsync"])
def test_pytorch_runs_out_of_memory_at_its_python_lines(run, require, allocator):
    require(module="torch")
    env = {"PYTORCH_CUDA_ALLOC_CONF": f"backend:{allocator}"}
    assert (
        run(Path(sys.executable), SCRIPT.path, "torch", log=1, env=env).stdout == "out of memory\n"
    )
    shortage = report(run)["out_of_memory"][0]
    assert shortage["stack_lead"]["line"] == SCRIPT.lines["huge"]
    assert shortage["lines"][0]["line"].endswith(f"hoarder.py:{SCRIPT.lines['kept']}")
    assert shortage["lines"][0]["bytes"] == 512 * MIB


def test_ipc_refuses_pool_memory_and_the_advice_cures_it(run):
    refused = run(PROGRAM, "share/pool", log=1)
    assert refused.outcomes == {"share/pool": "refused"}
    (warning,) = report(run)["warnings"]
    assert (warning["kind"], marks(warning["message"])) == ("ipc_refused", ["share", "shared"])
    assert (
        "only for memory from cudaMalloc or cuMemAlloc; XTFIX_POOL=legacy cures"
        in warning["message"]
    )
    cured = run(PROGRAM, "share/pool", "share/limited", log=1, settings={"POOL": "legacy"})
    assert cured.outcomes == {"share/pool": "shared", "share/limited": "refused"}
    (message,) = cured.warnings
    assert "XTFIX_POOL=legacy leaves a pool with properties of its own alone" in message


def test_other_refusals_of_ipc_get_their_own_advice(run):
    kinds = ("legacy", "vmm", "managed", "freed")
    result = run(PROGRAM, *(f"share/{kind}" for kind in kinds), log=1)
    assert list(result.outcomes.values()) == ["shared"] + ["refused"] * 3
    vmm, managed, freed = (warning["message"] for warning in report(run)["warnings"])
    assert "cuMemExportToShareableHandle" in vmm
    assert "cannot share managed memory" in managed
    assert marks(freed) == ["share", "shared", "unshared"]


def test_level_0_explains_nothing(run):
    result = run(PROGRAM, "oversized/legacy", "share/pool")
    assert result.counters["allocations"] == 4
    assert result.stderr == ""
