"""A firing that meets a run in flight."""

import pytest

from tests.support.home import until


@pytest.fixture(autouse=True)
def runs_stay_in_flight(home):
    home.hold()


async def test_an_event_harness_holds_one_firing_and_starts_it_when_the_run_ends(rig, home):
    await rig.serve()
    await rig.fire(id="first")
    assert await rig.fire({"number": 2}, id="second") == {"harness": "review", "decision": "queued"}
    assert await rig.outcomes() == ["running"]
    assert not home.job_file("review", "2.event.json").exists()
    assert (await rig.describe())["held"] == [
        {
            "trigger": "webhook",
            "source": "webhook.gh",
            "event_id": "second",
            "held_at": "2030-01-07T12:00:00.000Z",
        }
    ]

    home.release()
    assert (await rig.ended(2))["event_id"] == "second"
    assert home.event("review", 2)["webhook"]["body"] == {"number": 2}


async def test_a_schedule_only_harness_skips_and_coalesces(rig):
    await rig.serve(schedule="@every 1m")
    for _ in range(4):
        await rig.clock.advance(60)

    running, skipped = await rig.runs()
    assert running["outcome"] == "running"
    assert (skipped["trigger"], skipped["reason"], skipped["coalesced"]) == (
        "schedule",
        "overlap",
        3,
    )


async def test_an_explicit_policy_beats_the_default(rig):
    await rig.serve(on_overlap="skip")
    await rig.fire()
    assert await rig.fire() == {"harness": "review", "decision": "skipped", "run_id": 2}


async def test_a_burst_leaves_one_follow_up_run_and_one_skip_record(rig, home):
    await rig.serve()
    events, progress = await rig.subscribe(), await rig.subscribe(progress=True)
    await rig.fire()
    firings = [await rig.fire() for _ in range(200)]
    assert {firing.get("run_id") for firing in firings[1:]} == {2}
    assert (await rig.describe())["skipped"] == 199
    counted = {"type": "skip_counted", "name": "review", "run_id": 2, "coalesced": 199}
    await until(lambda: counted in progress)
    home.release()
    await rig.ended(3)

    assert await rig.outcomes() == ["success", "skipped", "success"]
    skip = await rig.ended(2)
    assert (skip["reason"], skip["coalesced"]) == ("overlap", 199)
    await until(lambda: any(event.get("run_id") == 3 for event in events))
    assert [event["type"] for event in events if event.get("run_id") == 2] == ["job_run_finished"]


async def test_a_new_run_opens_a_new_skip_record(rig, home):
    await rig.serve()
    for _ in range(3):
        await rig.fire()
    home.release("review", 1)
    await home.seen("review", 3)
    await rig.fire()

    assert (await rig.fire())["run_id"] == 4
    assert [run.get("coalesced") for run in await rig.runs()] == [None, 1, None, 1]


async def test_skips_of_different_triggers_are_counted_apart(rig):
    await rig.serve(on_overlap="skip")
    for _ in range(3):
        await rig.fire()
        await rig.call("trigger", name="review")

    skips = (await rig.runs())[1:]
    assert [(run["trigger"], run["coalesced"]) for run in skips] == [("manual", 3), ("webhook", 2)]


async def test_replace_stops_the_run_before_it_starts_the_new_one(rig, home):
    home.write("~/stubborn", "")
    await rig.serve(on_overlap="replace")
    await rig.fire(id="old")
    await home.seen("review", 1)
    assert (await rig.fire(id="newer"))["decision"] == "queued"
    assert (await rig.fire(id="newest"))["decision"] == "queued"
    assert await rig.outcomes() == ["running", "skipped"]

    home.release("review", 1)
    await home.seen("review", 3)
    assert [(run["outcome"], run["event_id"]) for run in await rig.runs()] == [
        ("replaced", "old"),
        ("skipped", "newer"),
        ("running", "newest"),
    ]
    home.release()


async def test_a_firing_while_the_harness_is_stopping_is_skipped(rig, home, monkeypatch):
    monkeypatch.setattr("harness.execution.resolve.STOP_GRACE", 2)
    home.write("~/stubborn", "")
    await rig.serve()
    await rig.fire()
    await home.seen("review", 1)
    assert (await rig.call("stop", name="review"))["state"] == "stopping"

    assert (await rig.fire())["decision"] == "skipped"
    assert (await rig.ended(2))["reason"] == "stopping"
    cancelled = await rig.ended(1)
    assert (cancelled["outcome"], cancelled["signal"]) == ("cancelled", "SIGKILL")


async def test_stop_cancels_the_run_and_what_is_held_and_leaves_the_harness_armed(rig, home):
    await rig.serve()
    await rig.fire(id="running")
    await rig.fire(id="held")
    await rig.call("stop", name="review")

    assert (await rig.reaches("stopped"))["armed"]
    assert [(run["outcome"], run["event_id"]) for run in await rig.runs()] == [
        ("cancelled", "running"),
        ("cancelled", "held"),
    ]
    assert (await rig.fire())["decision"] == "started"


async def test_restart_replaces_the_run_with_a_manual_one(rig, home):
    await rig.serve(on_overlap="skip")
    await rig.fire()
    await rig.call("restart", name="review")
    await home.seen("review", 2)

    assert [(run["outcome"], run["trigger"]) for run in await rig.runs()] == [
        ("replaced", "webhook"),
        ("running", "manual"),
    ]


async def test_shutdown_records_the_run_and_the_held_firing_as_interrupted(rig, home):
    await rig.serve()
    await rig.fire(id="running")
    await rig.fire(id="held")
    await home.seen("review", 1)
    await rig.restart()

    assert [(run["outcome"], run["event_id"], "ended_at" in run) for run in await rig.runs()] == [
        ("interrupted", "running", True),
        ("interrupted", "held", True),
    ]
    assert (await rig.fire())["run_id"] == 3


async def test_a_stop_during_a_restart_cancels_both(rig, home):
    home.write("~/stubborn", "")
    await rig.serve()
    await rig.fire()
    await home.seen("review", 1)
    await rig.call("restart", name="review")
    await rig.call("stop", name="review")
    home.release()
    await rig.ended(1)
    assert await rig.outcomes() == ["cancelled", "cancelled"]


async def test_a_held_firing_is_logged_as_a_crash_would_leave_no_record_of_it(rig, daemon_log):
    await rig.serve()
    await rig.fire()
    await rig.fire(id="abc")
    assert 'msg="firing held" harness=review source=webhook.gh event_id=abc' in daemon_log.text
