"""A library opened RTLD_DEEPBIND is protected, or else reported."""

import pytest

pytestmark = pytest.mark.sim_only

DGEMM = "cublasXtDgemm"
ARRIVAL = f"cublas13 {DGEMM}"
RUN = "call handle plugin_run"


def reported(result):
    assert all("unprotected" in warning for warning in result.warnings)
    return [warning.split()[0].rpartition("/")[2] for warning in result.warnings]


@pytest.mark.parametrize("how", ["lazy.so", "lazy.so now", "eager.so", "no_plt.so", "opener.so"])
def test_from_its_constructor_to_its_destructor(platform, how):
    env = {"PLUGIN_RUNS_IN": "constructor,destructor"}
    steps = [f"open {how} deep", RUN, "close"]
    platform.check(*steps, env=env, arrive=[ARRIVAL] * 3, seen=[DGEMM] * 3)


def test_cublas_itself(platform):
    steps = ["open libcublas.so.13 deep", f"call handle {DGEMM}"]
    platform.check(*steps, arrive=[ARRIVAL], seen=[DGEMM])


def test_a_dependency(platform):
    platform.check("open outer.so deep", "call handle outer_run", arrive=[ARRIVAL], seen=[DGEMM])


def test_a_table_of_functions(platform):
    steps = ["open no_plt.so deep", "call handle plugin_run_from_table"]
    platform.check(*steps, arrive=["cublas13 cublasXtSgemm"], seen=["cublasXtSgemm"])


@pytest.mark.parametrize("flags", ["", "deep"])
def test_a_table_keeps_what_the_program_has_put_there(platform, flags):
    choices = ["call handle plugin_choose_own_function", "call handle plugin_choose_dgemm"]
    steps = [step for choice in choices for step in (choice, "call handle plugin_run_from_table")]
    arrive = ["plugin whoami", ARRIVAL]
    platform.check(f"open no_plt.so {flags}", *steps, arrive=arrive, seen=[DGEMM])


def test_each_keeps_its_own_cublas(platform):
    steps = ["open lazy.so deep", RUN, "open for_12.so deep", RUN]
    platform.check(*steps, arrive=[ARRIVAL, f"cublas12 {DGEMM}"], seen=[DGEMM] * 2)


@pytest.mark.parametrize("order", [1, -1], ids=["global first", "global last"])
@pytest.mark.parametrize("plugin", ["lazy.so", "eager.so", "outer.so", "symbolic.so"])
@pytest.mark.parametrize(("flags", "major"), [("deep", 13), ("", 12)])
def test_its_default_scope_starts_with_its_own_cublas(platform, plugin, flags, major, order):
    opening = ["open libcublas.so.12 global", f"open {plugin} {flags}"][::order]
    steps = [*opening, f"open {plugin}", f"plugin default {DGEMM}"]
    platform.check(*steps, arrive=[f"cublas{major} {DGEMM}"], seen=[DGEMM])


def test_that_scope_is_in_the_order_of_linking(platform):
    steps = ["open libcublas.so.12 global", "open for_13_and_12.so deep", f"plugin default {DGEMM}"]
    platform.check(*steps, arrive=[ARRIVAL], seen=[DGEMM])


def test_that_scope_comes_before_an_earlier_interposer(platform):
    steps = ["open eager.so deep", f"plugin default {DGEMM}"]
    neighbours = ["cuda_interposer.so", "shim"]
    platform.check(*steps, neighbours=neighbours, arrive=[ARRIVAL], seen=[DGEMM])


def test_that_scope_ends_with_the_global_one(platform):
    steps = ["open libcublas.so.12 global", "open opener.so deep", f"plugin default {DGEMM}"]
    arrive = [f"cublas12 {DGEMM}", "missing"]
    platform.check(*steps, "plugin default cuInit", arrive=arrive, seen=[DGEMM])


def test_read_only_pages_stay_so(platform):
    steps = ["open eager.so deep", "maps /eager.so"]
    stock = platform(*steps, preload=()).stdout
    assert "r--p\nrw-p\n" in stock
    assert platform(*steps).stdout == stock


def test_one_that_loads_unannounced_is_rebound_at_a_lookup(platform):
    platform.check("open unannounced_lazy.so deep", RUN, arrive=[ARRIVAL], seen=[DGEMM])


@pytest.mark.parametrize("plugin", ["unannounced_lazy.so", "unannounced_eager.so"])
@pytest.mark.parametrize(
    ("then", "protected"), [([RUN], 1), (["close"], 0), ([], 0)], ids=["lookup", "close", "exit"]
)
def test_a_constructor_that_got_past_is_reported(platform, plugin, then, protected):
    result = platform(f"open {plugin} deep", *then, env={"PLUGIN_RUNS_IN": "constructor"})
    assert result.stdout.splitlines() == [ARRIVAL] * (1 + protected)
    assert len(result.calls) == protected
    assert reported(result) == [plugin]


class TestInAForkedChild:
    """cuBLAS is there already, so nothing announces itself in the child."""

    def in_child(self, platform, *steps, **options):
        start = ["open libcublas.so.13", "open opener.so"]
        return platform(*start, "fork alone", *steps, timeout=30, **options)

    @pytest.mark.parametrize("before", [[], ["close"]], ids=["added", "in place of another"])
    def test_it_is_rebound_at_a_lookup(self, platform, before):
        result = self.in_child(platform, *before, "open unannounced_lazy.so deep", RUN)
        assert result.stdout.splitlines() == [ARRIVAL]
        assert (len(result.calls), result.warnings) == (1, [])

    @pytest.mark.parametrize("then", [[RUN], ["close"], []], ids=["lookup", "close", "exit"])
    def test_a_constructor_is_reported(self, platform, then):
        steps = ["open unannounced_lazy.so deep", *then]
        result = self.in_child(platform, *steps, env={"PLUGIN_RUNS_IN": "constructor"})
        assert reported(result) == ["unannounced_lazy.so"]


def test_a_child_that_uses_cuda_rebinds_what_it_inherited(platform):
    steps = ["open libcuda.so.1 global", "open unannounced_lazy.so deep", "fork alone"]
    arrive, seen = ["driver cuCtxSynchronize", ARRIVAL], ["cuCtxSynchronize", DGEMM]
    platform.check(*steps, "call default cuCtxSynchronize", RUN, arrive=arrive, seen=seen)


def test_every_such_library_is_reported(platform):
    plugins = ["unannounced_lazy.so", "unannounced_eager.so"]
    assert reported(platform(*(f"open {plugin} deep now" for plugin in plugins))) == plugins


def test_an_ordinary_library_that_loads_unannounced_is_not_reported(platform):
    steps = ["open unannounced_eager.so", RUN, "close"]
    platform.check(*steps, arrive=[ARRIVAL], seen=[DGEMM])


@pytest.mark.parametrize("order", [1, -1], ids=["shim first", "shim last"])
def test_a_lazy_import_with_two_candidates_is_left_and_reported(platform, order):
    result = platform("open lazy.so deep", RUN, preload=["shim", "cuda_interposer.so"][::order])
    assert result.stdout.splitlines() == [ARRIVAL]
    assert reported(result) == ["lazy.so"]


@pytest.mark.parametrize("order", [1, -1], ids=["shim first", "shim last"])
def test_binding_at_once_settles_that(platform, order):
    platform.check(
        "open lazy.so deep",
        RUN,
        neighbours=["shim", "cuda_interposer.so"][::order],
        env={"LD_BIND_NOW": 1},
        arrive=[ARRIVAL],
        seen=[DGEMM],
    )


def test_switched_off_it_reports_nothing(platform):
    result = platform("open unannounced_eager.so deep", RUN, settings={"MODE": "off"})
    assert (result.stdout.splitlines(), result.stderr, result.log) == ([ARRIVAL], "", "")
