"""`queue_key`: one held firing for each pull request."""

import pytest

from tests.queue.pulls import KEY, finish, held, history, send
from tests.support.tables import LISTEN, job, webhook


async def test_only_the_latest_firing_for_each_key_runs(rig, home):
    await rig.serve(queue_key=KEY)
    assert await send(rig, "1a", "2a", "2b", "3a") == ["started", "queued", "queued", "queued"]
    assert await history(rig, home, 4) == [
        ("1a", "success"),
        ("2a", "superseded"),
        ("2b", "success"),
        ("3a", "success"),
    ]


async def test_a_newer_firing_keeps_the_place_of_the_one_it_supersedes(rig):
    await rig.serve(queue_key=KEY)
    await send(rig, "1a", "2a", "3a", "1b", "2b", "2c")
    assert [firing["event_id"] for firing in (await rig.describe())["held"]] == ["2c", "3a", "1b"]
    assert (await rig.ended(2))["coalesced"] == 2


async def test_past_the_limit_a_new_key_is_skipped_but_a_held_one_still_updates(rig):
    await rig.serve(queue_key=KEY, queue_limit=2)
    assert (await send(rig, "1a", "2a", "3a", "4a", "3b"))[3:] == ["skipped", "queued"]
    assert [run.get("reason") for run in await rig.runs()] == [None, "overlap", "superseded"]


async def test_supersede_on_update_replaces_only_the_run_with_that_key(rig, home):
    home.write("~/stubborn", "")
    await rig.serve(queue_key=KEY, supersede_on_update=True)
    await send(rig, "1a", "2a")
    await home.seen("review", 1)
    assert (await rig.describe())["state"] == "running"
    assert await send(rig, "1b", "3a") == ["queued", "queued"]
    home.release("review", 1)
    await rig.ended(1)

    assert await history(rig, home, 4) == [
        ("1a", "replaced"),
        ("1b", "success"),
        ("2a", "success"),
        ("3a", "success"),
    ]


@pytest.mark.parametrize("key", [KEY, "pull-" + KEY])
async def test_a_firing_with_no_key_is_held_on_its_own_and_supersedes_nothing(rig, home, key):
    await rig.serve(queue_key=key, supersede_on_update=True)
    await send(rig, "a", "b", "c")
    assert await history(rig, home, 3) == [(id, "success") for id in "abc"]


async def test_stop_cancels_everything_that_is_held(rig):
    await rig.serve(queue_key=KEY)
    await send(rig, "1a", "2a", "3a")
    await rig.call("stop", name="review")
    await rig.ended(1)
    assert await rig.outcomes() == ["cancelled"] * 3


@pytest.mark.parametrize("number", [None, "", " "])
async def test_half_a_key_joins_nothing(rig, number):
    await rig.serve(queue_key="{{trigger_event.payload.repo}}/" + KEY, supersede_on_update=True)
    for _ in range(3):
        await rig.fire({"repo": "app", "number": number})
    assert (len((await rig.describe())["held"]), await rig.outcomes()) == (2, ["running"])


@pytest.mark.parametrize(("other", "order"), [("2a", ["1a", "2a", "1a"]), ("1b", ["1a", "1b"])])
async def test_only_a_firing_with_its_own_key_takes_a_retrys_place(rig, home, other, order):
    await rig.serve(queue_key=KEY, restart="on-failure")
    await send(rig, "1a", other)
    await finish(rig, home, 1, code=1)
    await rig.clock.advance(1)
    assert [id for id, _ in await history(rig, home, len(order))] == order
    assert (await rig.describe())["armed"]


async def test_what_is_held_is_bounded_in_bytes(rig, monkeypatch):
    monkeypatch.setattr("harness.model.overlap.MAX_HELD_BYTES", 2 * len('{"number": 1}'))
    await rig.serve(queue_key=KEY)
    assert (await send(rig, "1a", "2a", "3a", "4a", "3b"))[2:] == ["queued", "skipped", "queued"]


async def test_a_retry_keeps_its_backoff_when_another_key_starts(rig, home):
    await rig.serve(queue_key=KEY, restart="on-failure", restart_delay=600)
    await send(rig, "1a", "2a")
    await finish(rig, home, 1, code=1)
    await finish(rig, home, 2, code=1)
    await rig.clock.advance(599)
    assert await held(rig) == [("1a", "retry"), ("2a", "retry")]
    assert {f["not_before"] for f in await rig.call("queue")} == {"2030-01-07T12:10:00.000Z"}
    await rig.clock.advance(1)
    assert await held(rig) == [("2a", "slot")]
    assert (await rig.describe())["running"][0]["attempt"] == 2


async def test_what_arrives_while_a_timed_out_run_is_stopping_is_held(rig, home):
    await rig.serve(queue_key=KEY, argv=["sh", "-c", "trap '' TERM; worker"], timeout="1s")
    await send(rig, "1a")
    await rig.reaches("stopping")
    await rig.reload(LISTEN, webhook(), job(queue_key=KEY))  # so that the next has time
    assert await send(rig, "2a") == ["queued"]
    assert await history(rig, home, 2) == [("1a", "timed_out"), ("2a", "success")]


async def test_a_key_that_the_event_lacks_is_noted_in_the_log(rig, home):
    await rig.serve(queue_key=KEY)
    await send(rig, "a")
    await finish(rig, home, 1)
    assert "trigger_event.payload.number is missing from the event" in home.log("review", 1)


async def test_queue_keep_all_runs_each_of_a_keys_firings_in_order(rig, home):
    await rig.serve(queue_key=KEY, queue_keep="all", concurrency=2)
    await send(rig, "1a", "1b", "1c", "2a")
    assert await held(rig) == [("1b", "key"), ("1c", "key")]
    assert await history(rig, home, 4) == [(id, "success") for id in ("1a", "2a", "1b", "1c")]


async def test_under_queue_keep_all_a_retry_still_goes_before_its_keys_later_firings(rig, home):
    await rig.serve(queue_key=KEY, queue_keep="all", restart="on-failure")
    await send(rig, "1a", "1b")
    await finish(rig, home, 1, code=1)
    assert await held(rig) == [("1a", "retry"), ("1b", "key")]
    await rig.clock.advance(1)
    assert [id for id, _ in await history(rig, home, 3)] == ["1a", "1a", "1b"]


async def test_the_database_and_the_socket_never_hold_a_keys_text(rig, home):
    await rig.serve(queue_key=KEY)
    for _ in range(2):
        await rig.fire({"number": "MARKED"})
    assert "MARKED" not in str(await rig.call("queue")) + str(await rig.describe())
    assert not [
        path for path in home.paths.state.glob("state.db*") if b"MARKED" in path.read_bytes()
    ]
