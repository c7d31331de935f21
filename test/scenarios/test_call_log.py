"""What level 1 says about Xt calls, and what a failed call or a long wait prints at level 0."""

import re

import pytest

pytestmark = pytest.mark.sim_only

MIXED = "product/pageable/pool/legacy"


@pytest.mark.sanitize
def test_text_names_the_arguments_the_memory_the_step_and_the_status(run):
    log = run("scenarios/pools", MIXED, settings={"LOGINFO_DBG": 1}, devices=2).stderr
    call = log[log.index("cublasXtDgemm") :]
    for word in ("transa", "CUBLAS_OP_N", "lda", "512", "alpha", "pageable", "pool", "legacy"):
        assert word in call
    assert "convert" in call
    assert "CUBLAS_STATUS_SUCCESS" in call
    assert re.search(r"\d ?(ns|us|ms|s)\b", call)


@pytest.mark.sanitize
def test_json_has_one_record_for_each_call(run):
    result = run("scenarios/refusals", "scalar/alpha/pinned", "freed/A/pool", log=1)
    assert len(result.records) == len(result.log.splitlines())
    assert [(c["fn"], c["status"], c["code"], c["path"]) for c in result.calls] == [
        ("cublasXtDgemm", "CUBLAS_STATUS_SUCCESS", 0, "forward"),
        ("cublasXtDgemm", "CUBLAS_STATUS_INVALID_VALUE", 7, "refused"),
    ]
    assert not any(record.get("fn", "").startswith("cuMem") for record in result.records)


def test_each_routine_is_logged_under_its_own_name(run):
    result = run("scenarios/property", "--cases", 40, log=1)
    assert len({call["fn"] for call in result.calls}) == len(result.calls) == 40


def test_a_repair_is_silent_by_default(run):
    result = run("scenarios/pools", MIXED, devices=2)
    assert result.counters["convert"] == 1
    assert result.stderr == ""


@pytest.mark.parametrize("name", ["bad_argument/ld", "scalar/alpha/pool"])
def test_repeats_of_a_failure_are_counted_not_printed(run, name):
    result = run("scenarios/refusals", *[name] * 5)
    assert result.counters["failed"] == result.counters["warnings"] == 5
    assert len(result.warnings) == 1


def test_a_long_wait_gets_a_warning_before_the_timeout(run):
    result = run("scenarios/blocked", "block/nonblocking/11.5", "call", "unblock")
    assert result.outcomes["call"] == "returns only after the blockage"
    assert result.counters["timeouts"] == 0
    (warning,) = result.warnings
    assert "stream" in warning
