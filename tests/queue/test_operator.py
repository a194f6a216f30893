"""What an operator does to the queue: pause, drain, approve and cancel."""

import getpass

import pytest

from harness.model.errors import HarnessError
from tests.queue.pulls import KEY, finish, held, records, running, send
from tests.support.home import until
from tests.support.notices import NOTIFY, notices
from tests.support.tables import LISTEN, job, webhook


@pytest.mark.parametrize("name", ["review", None])
async def test_a_pause_holds_firings_as_a_run_would_and_lasts_through_a_restart(rig, name):
    await rig.serve()
    await rig.call("pause", name=name)
    await rig.restart()
    assert await send(rig, "a", "b") == ["queued", "skipped"]
    assert await held(rig) == [("a", "pause")]
    await rig.call("resume", name=name)
    assert await running(rig) == ["a"]


async def test_a_pause_leaves_runs_in_flight_other_harnesses_and_manual_runs_alone(rig, home):
    await rig.start(LISTEN, webhook(), job(queue_key=KEY), job("lint", concurrency=2))
    await send(rig, "1a")
    await rig.call("pause", name="review")
    await send(rig, "2a")
    assert (await finish(rig, home, 1))["outcome"] == "success"
    assert (await running(rig), await running(rig, "lint")) == ([], ["1a", "2a"])
    assert (await rig.call("trigger", name="review"))["decision"] == "started"


async def test_one_harness_cannot_leave_the_pause_of_all(rig):
    await rig.serve()
    await rig.call("pause")
    assert await rig.call("resume", name="review") == {"name": "review", "paused": True}


async def test_a_drain_accepts_starts_nothing_and_ends_with_the_last_run(rig, home):
    await rig.serve(durable=True, concurrency=2)
    await send(rig, "a")
    await rig.call("shutdown", drain=True)
    assert await send(rig, "b") == ["queued"]
    assert not rig.daemon.stop_requested.is_set()
    home.release("review", 1)
    await until(rig.daemon.stop_requested.is_set)
    await rig.restart()
    assert await records(rig) == [("a", "success"), ("b", "running")]


async def test_a_firing_waits_for_approval_and_its_record_says_whose(rig, home):
    await rig.start(LISTEN, NOTIFY, webhook(), job(approval=True, queue_key=KEY))
    assert await send(rig, "1a", "2a") == ["queued", "queued"]
    assert await held(rig) == [("1a", "approval"), ("2a", "approval")]
    told = {notice["firing_id"]: notice["message"] for notice in await notices(home, 2)}
    assert told[2] == "review waits for `harness approve 2`"

    await rig.call("approve", firing_id=2)
    run = (await rig.describe())["running"][0]
    assert (run["event_id"], run["approved_by"]) == ("2a", getpass.getuser())
    await rig.call("cancel", firing_id=1)
    assert await records(rig) == [("2a", "running"), ("1a", "cancelled")]


async def test_a_newer_firing_needs_approval_again(rig):
    await rig.serve(approval=True, queue_key=KEY)
    await rig.call("pause")
    await send(rig, "1a")
    await rig.call("approve", firing_id=1)
    await send(rig, "1b")
    await rig.call("resume")
    assert await held(rig) == [("1b", "approval")]
    with pytest.raises(HarnessError, match="no firing 1 is held"):
        await rig.call("approve", firing_id=1)


async def test_an_unapproved_firing_stops_no_run(rig):
    await rig.serve(approval=True, queue_key=KEY, supersede_on_update=True)
    await send(rig, "1a")
    await rig.call("approve", firing_id=1)
    await rig.reaches("running")
    await send(rig, "1b")
    assert (await rig.describe())["state"] == "running"
    await rig.call("approve", firing_id=2)
    assert (await rig.ended(1))["outcome"] == "replaced"


async def test_an_approval_covers_the_firings_retries(rig, home):
    await rig.serve(approval=True, restart="on-failure")
    await send(rig, "a")
    await rig.call("approve", firing_id=1)
    await finish(rig, home, 1, code=1)
    await rig.clock.advance(1)
    assert await running(rig) == ["a"]


async def test_the_verbs_as_a_shell_sees_them(rig, home):
    await rig.serve({"subject": "pull {{trigger_event.payload.number}}"}, queue_key=KEY)
    await send(rig, "1a", "2a", "3a")
    assert (await home.json("pause", "review")) == {"name": "review", "paused": True}
    assert (await home.json("queue"))[0] == {
        "firing_id": 2,
        "harness": "review",
        "trigger": "webhook",
        "source": "webhook.gh",
        "event_id": "2a",
        "subject": "pull 2",
        "held_at": "2030-01-07T12:00:00.000Z",
        "waiting_for": "pause",
    }
    assert "pull 3" in (await home.cli("queue", "review")).stdout.splitlines()[2]
    assert "it is record 2 of review" in (await home.cli("cancel", 3)).stdout
    found = await home.json("runs", "--search", "PULL 3", "--outcome", "cancelled", "--since", "1h")
    assert [(run["name"], run["run_id"]) for run in found] == [("review", 2)]
    await rig.call("resume")
    stopped = await home.cli("stop", "review")
    assert "harness pause review" in stopped.stdout + stopped.stderr


@pytest.mark.parametrize(
    ("wanted", "found"),
    [
        ({"search": "b"}, ["b"]),
        ({"search": "%"}, []),
        ({"outcome": "failed"}, ["a"]),
        ({"since": "30m"}, ["b"]),
        ({"since": "2030-01-07"}, ["b", "a"]),
        ({"since": "2030-01-07T13:30:00+01:00"}, ["b"]),
    ],
)
async def test_runs_can_be_searched(rig, home, wanted, found):
    await rig.serve()
    await send(rig, "a")
    await finish(rig, home, 1, code=1)
    await rig.clock.advance(3600)
    await send(rig, "b")
    assert [run["event_id"] for run in await rig.call("runs", **wanted)] == found


async def test_turning_approval_on_covers_what_is_held_already(rig):
    await rig.serve(durable=True)
    await rig.call("pause")
    await send(rig, "a", "b")
    await rig.reload(LISTEN, webhook(), job(durable=True, approval=True))
    await rig.call("approve", firing_id=2)
    await rig.restart()
    await rig.call("resume")
    assert (await held(rig), await running(rig)) == ([("a", "approval")], ["b"])
