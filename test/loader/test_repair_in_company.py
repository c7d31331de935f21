"""The multi-GPU fault is repaired on the simulator, however cuBLAS was loaded and beside whom."""

import dataclasses
import os
import re
from pathlib import Path

import pytest
from support.harness import ROOT, SHIM, program_path

pytestmark = pytest.mark.sim_only

PLUGIN = program_path("loader/product_13.so")
OLDER_PLUGIN = program_path("loader/product_12.so")
NVBLAS = ROOT / ".deps" / "cuda" / "lib64" / "libnvblas.so.13"
RUN = "call handle plugin_run"
RIGHT = "cuBLAS 13: right"
either_order = pytest.mark.parametrize("order", [1, -1], ids=["shim first", "shim last"])


def host(run, *steps, built="plain", **options):
    return run(f"loader/host_{built}", *steps, devices=2, log=1, **options)


def check_repaired(result, lines):
    assert result.stdout.splitlines() == lines
    assert result.paths == ["convert"] * len(lines)
    assert not result.warnings


def test_the_plugin_fails_without_the_shim(run):
    assert host(run, f"open {PLUGIN}", RUN, shim=False).stdout == "cuBLAS 13: status 11\n"


@pytest.mark.parametrize("flags", [pytest.param("", marks=pytest.mark.sanitize), "deep"])
def test_constructor_destructor_and_reopening(run, flags):
    steps = [f"open {PLUGIN} {flags}", RUN, "close", f"open {PLUGIN} {flags}", "close"]
    result = host(run, *steps, env={"PLUGIN_RUNS_IN": "constructor,destructor"})
    check_repaired(result, [RIGHT] * 5)


@pytest.mark.parametrize("flags", ["", "deep"])
@pytest.mark.parametrize(
    ("path", "settings"), [("owner", {"POOL": "owner"}), ("fast", {"FAST": "on"})]
)
def test_private_handles_come_from_the_callers_cublas(run, flags, path, settings):
    steps = [f"open {OLDER_PLUGIN} {flags}", RUN, f"open {PLUGIN} {flags}", RUN, "close", RUN]
    result = host(run, *steps, settings=settings)
    assert result.stdout.splitlines() == ["cuBLAS 12: right", RIGHT, "cuBLAS 12: right"]
    assert result.paths == [path] * 3


def test_memory_that_the_shim_never_saw_is_freed(run):
    result = run(
        "loader/host_plain", f"open {PLUGIN}", "call handle plugin_free_unseen_memory", log=2
    )
    calls = [r for r in result.records if r["type"] == "call" and r["fn"].startswith("cuMem")]
    assert [(call["fn"], call["code"]) for call in calls] == [("cuMemFree_v2", s) for s in (0, 1)]


def test_a_fork_before_cuda_starts(run):
    check_repaired(host(run, f"open {PLUGIN}", "fork", RUN), [RIGHT] * 2)


def calls_before_exit(result):
    """Exit ends the other threads wherever they are, so the log's last line can be cut."""
    return dataclasses.replace(result, log=result.log.rpartition("\n")[0]).calls


def test_a_child_ends_although_its_parents_threads_were_in_the_shim(run):
    steps = [f"open {PLUGIN}", "call handle plugin_start_threads", "fork"]
    stock_answer = "status 3\n"  # CUDA does not survive a fork
    result = host(run, *steps, "call handle cuCtxSynchronize")
    assert result.stdout.startswith(stock_answer)
    assert len(calls_before_exit(result)) >= 4


@pytest.mark.parametrize("settings", [{}, {"FAST": "on"}, {"MODE": "trace", "LOGINFO_DBG": 3}])
def test_exit_with_threads_running(run, settings):
    devices = 1 if "MODE" in settings else 2
    for _ in range(5):
        steps = [f"open {PLUGIN}", "call handle plugin_start_threads"]
        result = run("loader/host_plain", *steps, devices=devices, log=1, settings=settings)
        assert len(calls_before_exit(result)) >= 4


@either_order
def test_jemalloc(run, order):
    preload = [SHIM, "libjemalloc.so.2"][::order]
    env = {"MALLOC_CONF": "background_thread:true,stats_print:true"}
    result = host(run, f"open {PLUGIN}", RUN, shim=False, preload=preload, env=env)
    check_repaired(result, [RIGHT])
    assert "jemalloc statistics" in result.stderr


@pytest.mark.parametrize("shim", [SHIM, program_path("loader/libxtfix_O0.so")], ids=["O2", "O0"])
def test_a_program_built_with_asan(run, shim):
    result = host(run, f"open {PLUGIN}", RUN, "close", built="asan", shim=False, preload=[shim])
    check_repaired(result, [RIGHT])


def test_asan_options_still_come_first(run):
    env = {"ASAN_OPTIONS": "verify_asan_link_order=1"}
    assert "does not come first" in host(run, built="asan", env=env, check=False).stderr


def test_a_program_built_with_tsan(run):
    stand_in = program_path("loader/lazy.so")
    result = host(run, f"open {stand_in}", RUN, "close", built="tsan", env={"LD_LIBRARY_PATH": ""})
    assert result.stdout == "cublas13 cublasXtDgemm\n"
    assert len(result.calls) == 1


@pytest.mark.parametrize("before", [[], ["fork alone"]], ids=["parent", "child"])
def test_a_profiled_program_hides_the_loading_but_not_the_lookup(run, before):
    check_repaired(host(run, *before, f"open {PLUGIN} deep", RUN, built="gprof"), [RIGHT])


def test_julia(run):
    julia = ROOT / ".deps" / "julia" / "bin" / "julia"
    command = [julia, "--startup-file=no", "-O0", Path(__file__).with_name("product.jl"), PLUGIN]
    # conda-forge's openlibm asks for an executable stack, which dlopen refuses from glibc 2.41 on.
    env = {"GLIBC_TUNABLES": "glibc.rtld.execstack=2"}
    stock = run(*command, devices=2, env=env, shim=False)
    assert stock.stdout.splitlines() == ["ccall: status 11", "cuBLAS 13: status 11"]
    check_repaired(run(*command, devices=2, env=env, log=1), ["ccall: right", RIGHT])


@either_order
@pytest.mark.skipif(not NVBLAS.exists(), reason="NVBLAS comes only with a whole toolkit")
def test_nvblas_is_bound_to_the_shim(run, order):
    """NVBLAS needs a real driver to compute, but the loader shows where its calls would go."""
    preload = [SHIM, NVBLAS][::order]
    env = {"LD_BIND_NOW": 1, "LD_DEBUG": "bindings", "NVBLAS_CONFIG_FILE": os.devnull}
    result = host(run, f"open {PLUGIN}", RUN, shim=False, preload=preload, env=env)
    targets = re.findall(rf"file {NVBLAS} \[0\] to (\S+) .*`cublasXt", result.stderr)
    assert set(targets) == {str(SHIM)}
    assert result.stdout.splitlines()[-1] == RIGHT
