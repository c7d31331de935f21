"""Calls that are large enough for each of the fast path's methods; see calls.c and trial.h."""

import itertools

import pytest

FAST = {"FAST": 1}
MIB = 1 << 20


def run_calls(run, *scenarios, settings=None, **options):
    result = run("fast/calls", *scenarios, settings=FAST | (settings or {}), log=1, **options)
    verdicts = {k: v for k, v in result.outcomes.items() if not k.startswith(("select", "count"))}
    assert verdicts == dict.fromkeys(verdicts, "right")
    return result


def methods(result):
    return [call["fast"]["method"] for call in result.calls]


def check_methods(run, expected, *first, **options):
    result = run_calls(run, *first, *(f"call/{call}" for call in expected), **options)
    assert dict(zip(expected, methods(result), strict=True)) == expected
    assert result.counters["fast"] == len(expected)


@pytest.mark.parametrize("selected", ["0", "00"])
def test_gemm_methods(run, selected):
    large = "overlapped" if selected == "0" else "streamed"
    expected = {
        "dgemm/90x70x50/-/legacy,pool,vmm": "resident",
        "zgemm/90x70x50/b/pageable": "staged",
        "sgemm/1030x1600x1100/a/pageable": large,
        "dgemm/1100x1030x1025/bz/pinned": large,
        "sgemm/1030x2300x1030/b/pageable": "overlapped",
        "sgemm/1030x2700x1030/-/pinned": "overlapped",
        "dgemm/30x3000x700/-/pageable": "streamed",
        "dgemm/3000x30x700/z/pinned,managed,pageable": "streamed",
        "cgemm/40x30x60000/ab/pageable": "streamed",
        "dgemm/1500x1400x9/-/pinned,pinned,pageable": "streamed",
        "sgemm/2000x100x1500/-/pageable,pool,pool": "streamed",
        "zgemm/300000x2x1/-/pageable": "streamed",
    }
    check_methods(run, expected, f"select/{selected}")


@pytest.mark.parametrize("selected", ["0", "00"])
def test_gemm_out_of_core(run, selected):
    calls = ["dgemm/700x650x600/-/pageable", "cgemm/650x700x500/abz/pinned,managed,pinned"]
    expected = dict.fromkeys(calls, "out-of-core")
    check_methods(run, expected, f"select/{selected}", settings={"MEMORY_LIMIT": "1M"})


@pytest.mark.parametrize("memory", ["pageable", "pinned", "managed"])
def test_triangles_of_several_blocks(run, memory):
    calls = ["dsyrk/600x600x20/-", "cherk/530x530x9/uz", "ssyr2k/520x520x30/aus", "zhemm/20x520/ru"]
    calls += ["dspmm/530x20/-", "sspmm/20x530/ru", "dtrsm/520x30/a", "ctrmm/30x520/rui"]
    check_methods(run, {f"{call}/{memory}": "staged" for call in calls})


def test_a_column_longer_than_a_slot(run):
    check_methods(run, {"zsymm/300000x2/r/pageable": "staged"})


def test_awkward_operands(run):
    scenarios = ["own_context/dgemm/200/-/legacy", "half_registered/dgemm/300/-/pageable"]
    result = run_calls(run, *scenarios, "wide/dgemm/50x1x40/-/legacy")
    assert methods(result) == ["staged", "streamed", "resident"]


@pytest.mark.sim_only
def test_the_program_can_handle_faults_in_its_operands(run):
    assert run_calls(run, "write_barrier/dgemm/1500x1400x2/-/pageable").paths == ["fast"]


def test_the_environment_cannot_lower_the_precision(run):
    env = {"NVIDIA_TF32_OVERRIDE": 1, "CUBLAS_EMULATE_SINGLE_PRECISION": 1}
    assert run_calls(run, "precision", env=env).paths == ["fast"]


@pytest.mark.sanitize
def test_concurrent_callers(run):
    result = run_calls(run, "crowd/dgemm/400x500x60/-/pageable", "crowd/sgemm/40/-/pool")
    assert set(result.paths) == {"fast"}


def test_a_capture_survives(run):
    call = "dgemm/100/-/legacy"
    during = [f"capturing/{call}", f"call/{call}", "capturing/dgemm/700x700x30/-/pageable"]
    result = run_calls(run, *during)
    assert methods(result) == ["declined", "resident", "streamed"]
    assert "capture is open" in result.calls[0]["fast"]["reason"]


def test_the_device_is_never_awaited_as_a_whole(run, backend):
    """The second call pins memory, and after a small call it also outgrows the cache and frees it.
    A GPU needs the same sizes first, since loading a kernel does wait for the device."""
    sizes = "300x300x3000"
    first = f"call/dgemm/{sizes if backend == 'gpu' else 30}/-/pinned"
    result = run_calls(run, first, f"blocked/dgemm/{sizes}/-/pageable", settings={"SYNC": "off"})
    assert result.paths == ["fast", "fast"]


@pytest.mark.parametrize("settings", [{}, {"SYNC": "off"}, {"SYNC_TIMEOUT": 0.01}])
def test_the_legacy_stream_is_never_overtaken(run, settings):
    assert run_calls(run, "legacy_writer", settings=settings).paths[0] == "fast"


def test_it_is_off_by_default(run):
    result = run("fast/calls", "call/dgemm/100/-/pageable", log=1)
    assert (result.paths, result.counters["fast"]) == (["forward"], 0)


@pytest.mark.sim_only
def test_a_larger_block_must_fit_on_every_selected_device(run):
    expected = {"0": 2048, "1": None, "01": None, "00": None}
    steps = [f"{step}/{devices}" for devices in expected for step in ("select", "large_syrk")]
    result = run_calls(run, *steps, settings={"MEMORY_LIMIT": "200M"}, devices=2, memory="2G,64M")
    assert [call["fast"].get("block_dim") for call in result.calls] == list(expected.values())


@pytest.mark.sim_only
def test_a_cpu_ratio_goes_to_stock_xt(run):
    call = "gemm/100/-/pageable"
    result = run_calls(run, f"cpu_ratio/0.5/d{call}", f"call/s{call}", f"cpu_ratio/0/d{call}")
    assert result.paths == ["forward", "fast", "fast"]


@pytest.mark.sim_only
def test_a_call_that_does_not_fit_goes_to_stock_xt(run):
    result = run_calls(run, "call/dsymm/400/-/pageable", settings={"MEMORY_LIMIT": "1M"})
    assert (methods(result), result.counters["fast"]) == (["declined"], 0)


@pytest.mark.sim_only
def test_a_gemm_in_place_goes_to_stock_xt(run):
    """BLAS forbids it, but stock Xt gets it right while the matrices are one tile."""
    result = run_calls(run, "call/dgemm/600/i/pageable", settings={"MEMORY_LIMIT": "1M"})
    assert result.calls[0]["fast"]["reason"] == "C overlaps an input"


@pytest.mark.sim_only
def test_neighbouring_submatrices_do_not_overlap(run):
    starts = list(itertools.product([-8, -7, 0, 7, 8], repeat=2))
    result = run_calls(run, *(f"submatrices/{row}/{column}" for row, column in starts))
    apart = [8 in (abs(row), abs(column)) for row, column in starts]
    assert [path == "fast" for path in result.paths] == apart


@pytest.mark.sim_only
def test_a_limit_beyond_the_memory(run):
    expected = {"dgemm/900/-/pageable": "out-of-core"}
    check_methods(run, expected, settings={"MEMORY_LIMIT": "1G"}, memory="6M")


def counted(run, figure, call, *first, **options):
    scenario = f"count/{figure}/{call}"
    result = run_calls(run, *first, scenario, **options)
    assert result.paths == ["fast"]
    return [int(word) for word in result.outcomes[scenario].split()]


@pytest.mark.sim_only
@pytest.mark.parametrize(
    ("call", "elements", "limit"),
    [
        ("dgemm/1100/z/pageable", 2 * 1100**2, None),
        ("dgemm/1100/bs/pinned", 2 * 1100**2, None),
        ("dgemm/50x50x9000/asz/pageable", 50 * 9000, None),
        ("dgemm/100x9000x100/-/pageable", 100**2 + 2 * 100 * 9000, 2 * MIB),
        ("dtrmm/200x300/i/pageable", 200**2 + 200 * 300, None),
    ],
)
def test_operands_go_up_once(run, call, elements, limit):
    settings = {"MEMORY_LIMIT": limit} if limit else {}
    assert counted(run, "bytes_up", call, settings=settings) == [8 * elements]


@pytest.mark.sim_only
def test_the_output_comes_down_once(run):
    settings = {"MEMORY_LIMIT": "1M"}
    assert counted(run, "bytes_down", "dgemm/600/-/pageable", settings=settings) == [8 * 600**2]


@pytest.mark.sim_only
def test_devices_share_the_output(run):
    shares = counted(run, "bytes_down", "dgemm/700x1024x40/-/pageable", "select/013", devices=4)
    assert shares == [8 * 700 * 384, 8 * 700 * 384, 0, 8 * 700 * 256]


@pytest.mark.sim_only
def test_resident_operands_stay_on_their_device(run):
    assert counted(run, "tiles", "dgemm/300/-/pool@1", "select/01", devices=2) == [0, 1]


@pytest.mark.sim_only
def test_an_operand_that_its_first_device_cannot_reach_is_not_resident(run):
    assert methods(run_calls(run, "select/1", "straddling", devices=2)) == ["staged"]
