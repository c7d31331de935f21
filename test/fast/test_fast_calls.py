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
    expected = {
        "dgemm/90x70x50/-/legacy,pool,vmm": "resident",
        "zgemm/90x70x50/b/pageable": "staged",
        "sgemm/1030x1600x300/a/pageable": "streamed",
        "dgemm/1100x1030x325/bz/pinned": "streamed",
        "dgemm/30x3000x700/-/pageable": "streamed",
        "dgemm/3000x30x700/z/pinned,managed,pageable": "streamed",
        "cgemm/40x30x60000/b/pageable": "streamed",
        "dgemm/1500x1400x9/-/pinned,pinned,pageable": "streamed",
        "sgemm/2000x100x1500/-/pageable,pool,pool": "streamed",
        "zgemm/300000x2x1/-/pageable": "streamed",
    }
    check_methods(run, expected, f"select/{selected}")


@pytest.mark.gpu_only
@pytest.mark.parametrize("selected", ["0", "00"])
def test_large_calls_start_while_an_input_arrives(run, selected):
    calls = ["zgemm/5001/z/pinned", "zherk/6001/z/pageable", "zsymm/5001/u/pageable"]
    assert "overlapped" in methods(
        run_calls(run, f"select/{selected}", *(f"call/{c}" for c in calls))
    )


@pytest.mark.parametrize("selected", ["0", "00"])
def test_out_of_core(run, selected):
    calls = ["dgemm/700x650x600/-/pageable", "cgemm/650x700x500/abz/pinned,managed,pinned"]
    calls += ["dsyr2k/530x530x300/u/pinned", "dspmm/530x300/-/pageable", "dtrsm/600x400/a/pinned"]
    calls += ["dtrmm/400x600/ri/pageable"]
    expected = dict.fromkeys(calls, "out-of-core")
    check_methods(run, expected, f"select/{selected}", settings={"MEMORY_LIMIT": "1M"})


@pytest.mark.parametrize("limit", ["16K", "200K"])
def test_a_tiled_solve_is_as_stable_as_plain_cublas(run, limit):
    settings = FAST | {"MEMORY_LIMIT": limit}
    result = run("fast/calls", "ill_conditioned/200", settings=settings, log=1)
    forward, tiled, plain = map(float, result.outcomes["ill_conditioned/200"].split())
    assert methods(result) == ["out-of-core"]
    assert forward > 1, "the matrix is not ill-conditioned"
    assert 0 < tiled <= 10 * plain


@pytest.mark.parametrize("memory", ["pageable", "pinned", "managed"])
def test_triangles_of_several_blocks(run, memory):
    calls = ["dsyrk/600x600x20/-", "cherk/530x530x9/uz", "ssyr2k/520x520x30/aus", "zhemm/20x640/ru"]
    calls += ["dspmm/900x20/-", "sspmm/20x530/ru", "dtrsm/900x30/a", "ctrmm/30x900/rui"]
    calls += ["zherk/530x530x5/u", "cher2k/520x520x7/-", "zherkx/520x520x5/s"]
    result = run_calls(run, *(f"call/{call}/{memory}" for call in calls))
    assert result.paths == ["fast"] * len(calls)
    assert methods(result).count("streamed") >= 5


def test_awkward_operands(run):
    scenarios = ["own_context/dgemm/200/-/legacy", "half_registered/dgemm/600x600x100/-/pageable"]
    result = run_calls(run, *scenarios, "wide/dgemm/50x1x40/-/legacy")
    assert methods(result) == ["staged", "streamed", "resident"]


@pytest.mark.sim_only
def test_the_program_can_handle_faults_in_its_operands(run):
    assert run_calls(run, "write_barrier/dgemm/1500x1400x2/-/pageable").paths == ["fast"]


def test_the_precision_is_full_by_default(run):
    assert run_calls(run, "precision").paths == ["fast"]


@pytest.mark.gpu_only
def test_the_environment_lowers_the_precision_as_in_stock_xt(run):
    env = {"NVIDIA_TF32_OVERRIDE": 1}
    stock = run("fast/calls", "precision", shim=False, env=env)
    if stock.outcomes == {"precision": "right"}:
        pytest.skip("stock Xt does not use TF32 on this GPU")
    fast = run("fast/calls", "precision", settings=FAST, log=1, env=env)
    assert fast.outcomes == stock.outcomes == {"precision": "rounded"}
    assert fast.paths == ["fast"]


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
    result = run_calls(run, "call/dsymm/400/-/pageable", settings={"MEMORY_LIMIT": "1K"})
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
        ("dgemm/50x50x18000/asz/pageable", 50 * 18000, None),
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
    call = "dgemm/700x1024x40/-/pageable"
    shares = counted(run, "bytes_down", call, "select/013", devices=4, peer="none")
    assert shares == [8 * 700 * 384, 8 * 700 * 384, 0, 8 * 700 * 256]


SHARED = {  # each call's inputs, in elements
    "dgemm/600x1000x100/z/pageable": 1600 * 100,
    "dsyrk/700x700x100/z/pinned": 700 * 100,
    "dsyr2k/700x700x100/auz/pageable": 1400 * 100,
    "dspmm/200x1400/z/pageable": 200 * 201 // 2 + 200 * 1400,
    "dtrsm/2600x200/r/pinned": 200 * 201 // 2 + 2600 * 200,
    "dtrmm/200x1400/ui/pageable": 200 * 201 // 2 + 200 * 1400,
}


@pytest.mark.sim_only
@pytest.mark.parametrize(
    ("devices", "peer"), [(2, "ok"), (4, "ok"), (2, "none"), (2, "broken"), (2, "broken-2d")]
)
def test_a_shared_input_crosses_the_bus_once_where_a_route_works(run, devices, peer):
    steps = [f"count/{figure}/{call}" for call in SHARED for figure in ("bytes_up", "tiles")]
    first = "call/dgemm/600x1000x10/-/pinned"  # the tests of the routes have bytes of their own
    result = run_calls(run, "select/" + "0123"[:devices], first, *steps, devices=devices, peer=peer)
    assert set(result.paths) == {"fast"}
    assert bool(result.warnings) == peer.startswith("broken")
    for call, inputs in SHARED.items():
        assert "0" not in result.outcomes[f"count/tiles/{call}"].split(), call
        uploaded = sum(map(int, result.outcomes[f"count/bytes_up/{call}"].split())) // 8
        # A block on the diagonal moves as a square.
        once = inputs + (200 * 199 // 2 if call[1:5] in ("spmm", "trsm", "trmm") else 0)
        assert inputs <= uploaded <= once if peer == "ok" else uploaded > once, call


@pytest.mark.sim_only
@pytest.mark.parametrize("memory", ["pageable", "pinned"])
def test_only_a_triangle_moves(run, memory):
    order, diagonal_blocks = 1500, 1500 * 128
    for figure, call in ("bytes_up", "dtrmm/1500x1/-"), ("bytes_down", "dsyrk/1500x1500x1/u"):
        (moved,) = counted(run, figure, f"{call}/{memory}")
        assert moved // 8 <= order * (order + 3) // 2 + diagonal_blocks


@pytest.mark.sim_only
def test_resident_operands_stay_on_their_device(run):
    assert counted(run, "tiles", "dgemm/300/-/pool@1", "select/01", devices=2) == [0, 1]


@pytest.mark.sim_only
def test_an_operand_that_its_first_device_cannot_reach_is_not_resident(run):
    assert methods(run_calls(run, "select/1", "straddling", devices=2)) == ["staged"]
