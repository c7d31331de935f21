"""Xt's streams are kept between calls, and no longer than is safe."""

import pytest


@pytest.mark.sim_only
@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("options", "streams"),
    [
        ({}, "4, 4, 0"),
        ({"devices": 2}, "8, 8, 0"),
        ({"log": 3}, "4, 4, 0"),
        ({"settings": {"MODE": "check"}}, "0, 0, 0"),
    ],
)
def test_streams_are_kept_until_the_last_handle_goes(run, options, streams):
    result = run("scenarios/reuse", "held", **options)
    assert result.outcomes == {"held": streams}
    assert result.counters["xt_calls"] == 20


@pytest.mark.parametrize("sync", ["1", "0"])
@pytest.mark.parametrize("name", ["after_reset/seen", "after_reset/unseen"])
def test_no_stream_is_kept_across_a_reset(run, name, sync):
    result = run("scenarios/reuse", name, settings={"SYNC": sync})
    assert result.outcomes == {name: "right"}
    assert result.counters["xt_calls"] == 2
