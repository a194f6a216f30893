"""`restart = "on-failure"` on a triggered harness."""

import pytest


@pytest.fixture(autouse=True)
def every_run_fails(home):
    home.write("~/exit", "1")


async def test_a_failed_run_is_tried_five_times_with_doubling_delays_and_the_same_event(rig, home):
    await rig.serve(restart="on-failure")
    await rig.fire({"number": 9}, id="abc")
    for run_id, delay in enumerate((1, 2, 4, 8), start=1):
        await rig.ended(run_id)
        await rig.clock.advance(delay - 0.25)
        assert len(await rig.runs()) == run_id
        await rig.clock.advance(0.25)
    await rig.reaches("failed")
    await rig.clock.advance(3600)

    runs = await rig.runs()
    assert [run.get("attempt") for run in runs] == [None, 2, 3, 4, 5]
    assert {(r["trigger"], r["source"], r["event_id"]) for r in runs} == {
        ("webhook", "webhook.gh", "abc")
    }
    assert home.event("review", 5) == home.event("review", 1)


async def test_a_run_is_not_retried_unless_asked(rig):
    await rig.serve()
    await rig.fire()
    await rig.ended()
    await rig.clock.advance(60)
    assert await rig.outcomes() == ["failed"]


async def test_a_run_that_timed_out_is_not_retried(rig, home):
    home.hold()
    await rig.serve(restart="on-failure", timeout="100ms")
    await rig.fire()
    await rig.ended()
    await rig.clock.advance(60)
    assert await rig.outcomes() == ["timed_out"]


async def test_a_new_firing_takes_a_pending_retrys_place(rig, home):
    await rig.serve(restart="on-failure")
    await rig.fire(id="old")
    await rig.reaches("restarting")
    home.write("~/exit", "0")
    assert (await rig.fire(id="new"))["decision"] == "started"
    await rig.ended(2)
    await rig.clock.advance(60)
    assert [run["event_id"] for run in await rig.runs()] == ["old", "new"]


async def test_stop_drops_a_pending_retry(rig):
    await rig.serve(restart="on-failure")
    await rig.fire()
    await rig.reaches("restarting")
    await rig.call("stop", name="review")
    await rig.clock.advance(60)
    assert await rig.outcomes() == ["failed"]
