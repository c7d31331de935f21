"""The simulator's own rules; see rules.c. test/scenarios holds it to a real GPU's outcomes."""

import json

import pytest
from support.harness import BUILD_DIR, ROOT, program_path

pytestmark = pytest.mark.sim_only

UNREACHABLE = {"one_tile": "right", "pool": "status 11", "vmm": "status 11"}


def run_rule(run, rule, **options):
    return run("sim/rules", rule, shim=False, **options)


def run_script(run, *args):
    return run(ROOT / "scripts/sim", *args, shim=False, check=False, env={"BUILD_DIR": BUILD_DIR})


@pytest.mark.parametrize(
    ("peer", "outcomes"),
    [
        ("ok", {"legacy": "right", "granted": "right"}),
        ("none", {"legacy": "right"}),
        ("broken", {"legacy": "wrong", "granted": "wrong"}),
        ("broken-after-grant", {"legacy": "right", "granted": "wrong"}),
    ],
)
def test_reach_of_a_second_device(run, peer, outcomes):
    assert run_rule(run, "reach", devices=2, peer=peer).outcomes == UNREACHABLE | outcomes


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("rule", "options"),
    [
        ("pool_cache", {"memory": "8M"}),
        ("stale_handles", {}),
        ("look_ups", {}),
        ("look_ups", {"driver_version": 12040}),
        ("sticky_error", {}),
        ("forked_child", {}),
        ("threads", {"tsan_self": 1}),
        ("threads", {"latency_us": 100}),
    ],
)
def test_rule(run, rule, options):
    assert run_rule(run, rule, **options).returncode == 0


def test_failing_the_nth_call(run, tmp_path):
    before = int(run_rule(run, "three_calls").outcomes["before"])
    report = tmp_path / "report.json"
    result = run_rule(run, "three_calls", fail_call=before + 3, fail_from="rules", report=report)
    assert result.outcomes["statuses"] == "0 0 999"
    assert "cuCtxSynchronize" in result.stderr
    figures = json.loads(report.read_text())
    assert figures["calls"] == before + 3
    assert figures["devices"][0]["live_bytes"] == 1000
    assert figures["devices"][0]["cublas_handles"] == 1

    assert run_rule(run, "three_calls", fail_call=before + 2).outcomes["statuses"] == "0 3 0"
    elsewhere = run_rule(run, "three_calls", fail_call=1, fail_from="another module")
    assert elsewhere.outcomes["statuses"] == "0 0 0"


@pytest.mark.parametrize("option", [{"devices": "two"}, {"peer": "bad"}, {"memory": "1G,"}])
def test_a_bad_variable_is_named(run, option):
    result = run_rule(run, "look_ups", check=False, **option)
    assert result.returncode != 0
    assert f"cusim: CUSIM_{next(iter(option)).upper()}=" in result.stderr


def test_script_passes_its_options_on(run):
    result = run_script(run, "--memory", "8M,1G", "--", program_path("sim/rules"), "pool_cache")
    assert result.returncode == 0


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--devices", "17", "--", "true"], "--devices"),
        (["--peer", "bad", "--", "true"], "--peer"),
        (["--memory", "lots", "--", "true"], "--memory"),
        (["--memory"], "needs a value"),
        (["--fast", "--", "true"], "unknown option"),
        (["--"], "no command"),
    ],
)
def test_script_names_bad_input(run, args, cause):
    result = run_script(run, *args)
    assert result.returncode == 2
    assert cause in result.stderr
