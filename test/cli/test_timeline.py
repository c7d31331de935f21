"""The trace events of `xtfix timeline`."""

import json

import pytest
from command import START_US, alloc, call, encode, every_kind, free, gemm, process, xtfix

pytestmark = [pytest.mark.sim_only, pytest.mark.sanitize]


def events(records, phase):
    output = xtfix("timeline", "-", input=encode(records)).stdout
    return [event for event in json.loads(output)["traceEvents"] if event["ph"] == phase]


def spans(records):
    return [
        (e["name"], e["pid"], e["tid"], e["ts"] - START_US, e["dur"]) for e in events(records, "X")
    ]


def test_each_call_is_a_slice_on_its_thread():
    assert spans(every_kind()) == [
        ("cuMemAllocAsync", 100, 100, 10, 1),
        ("cuMemAllocAsync", 100, 100, 20, 1),
        ("cublasXtDgemm", 100, 100, 30, 1000),
        ("cuMemFreeAsync", 100, 100, 2000, 1),
        ("cuDeviceGetAttribute", 100, 100, 2010, 0),
        ("cublasXtDgemm (never returned)", 200, 201, 8, 1),
    ]


def test_a_slice_carries_its_record():
    (event,) = events([gemm(8, origin="shim")], "X")
    assert event["cat"] == "xt,by_shim"
    assert (event["args"]["path"], event["args"]["args"]["m"]) == ("forward", 8)


def test_tracks_are_named():
    assert [(e["pid"], e["tid"], e["args"]["name"]) for e in events(every_kind(), "M")] == [
        (200, 0, "rank 1 on node2: ./app"),
        (100, 0, "rank 0 on node1: ./app"),
        (100, 100, "main"),
        (200, 200, "main"),
        (200, 201, "thread"),
    ]


def test_findings_are_marks():
    assert [event["name"] for event in events(every_kind(), "i")] == [
        "warning: failed",
        "hazard: unawaited",
        "fault: CUDA_ERROR_ILLEGAL_ADDRESS",
    ]


def test_each_pool_is_a_counter():
    reset = call("cuDevicePrimaryCtxReset_v2", at=40, released_context="0x5500")
    records = [alloc(16, 5), alloc(32, 7, at=10), alloc(48, 9, "legacy", at=20), free(16, at=30)]
    counters = events([*records, reset], "C")
    assert [(e["name"], e["ts"] - START_US, e["args"]["bytes"]) for e in counters] == [
        ("pool 0x77 on device 0", 1, 5),
        ("pool 0x77 on device 0", 11, 12),
        ("legacy on device 0", 21, 9),
        ("pool 0x77 on device 0", 31, 7),
        ("legacy on device 0", 41, 0),
    ]


def test_rounding_does_not_push_a_call_out_of_its_parent():
    """The two really span 10.9 to 13.8 us, and 11.0 to 13.1."""
    inner = call("inner", at=11, duration_ns=2100, origin="xt")
    assert spans([inner, call("outer", at=10, duration_ns=2900)]) == [
        ("inner", 100, 100, 11, 2),
        ("outer", 100, 100, 10, 3),
    ]


def test_one_pid_on_two_hosts_has_two_tracks():
    first, second = spans([process(host="a"), gemm(), process(host="b"), gemm()])
    assert first[1] == 100 != second[1]
