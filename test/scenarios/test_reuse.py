"""Xt's streams are kept between calls, and no longer than is safe."""

import pytest


@pytest.mark.sim_only
@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("options", "streams"),
    [
        ({}, "4, 4, 0"),
        ({"devices": 2}, "8, 8, 0"),
        ({"log": 1}, "4, 4, 0"),
        ({"log": 2}, "0, 0, 0"),
        ({"settings": {"SYNC": "off"}}, "0, 0, 0"),
        ({"settings": {"MODE": "check"}}, "0, 0, 0"),
    ],
)
def test_streams_are_kept_until_the_last_handle_goes(run, options, streams):
    result = run("scenarios/reuse", "held", **options)
    assert result.outcomes == {"held": streams}
    assert result.counters["xt_calls"] == 20


@pytest.mark.parametrize("name", ["after_reset/seen", "after_reset/unseen"])
def test_no_stream_is_kept_across_a_reset(run, name):
    result = run("scenarios/reuse", name)
    assert result.outcomes == {name: "right"}
    assert result.counters["xt_calls"] == 2


@pytest.mark.sim_only
@pytest.mark.sanitize
def test_the_last_handle_does_not_wait_for_another_devices_reset(run):
    result = run("scenarios/reuse", "during_reset", devices=2)
    assert result.outcomes == {"during_reset": "went on"}
    assert result.counters["xt_calls"] == 1
