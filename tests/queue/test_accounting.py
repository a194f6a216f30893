"""With no key at all: what was accepted runs, is superseded, or leaves a record to replay."""

import errno

import pytest

from harness.model.errors import HarnessError
from tests.queue.pulls import KEY, finish, held, history, records, send
from tests.support.clock import FakeClock
from tests.support.daemon_process import daemon_process
from tests.support.home import until
from tests.support.notices import NOTIFY, notices
from tests.support.tables import LISTEN, job, webhook
from tests.support.wire import as_bytes, wire

DAY = 86400


async def test_a_held_event_is_in_a_file_and_not_in_the_database(rig, home):
    await rig.serve()
    await rig.fire()
    await rig.fire({"title": "MARKED"})
    holders = [
        p for p in home.paths.state.rglob("*") if p.is_file() and b"MARKED" in p.read_bytes()
    ]
    assert holders == [home.paths.state / "queue/2.review.json"]
    assert holders[0].stat().st_mode & 0o777 == 0o600
    await history(rig, home, 2)
    assert not holders[0].exists()


async def test_a_shutdown_records_every_held_firing_and_pushes_no_run_out(rig, home):
    await rig.start(LISTEN, NOTIFY, webhook(), job(queue_key=KEY, keep_runs=2))
    await send(rig, "1a")
    await finish(rig, home, 1)
    for number in range(2, 62):
        await rig.fire({"number": number}, id=f"pull-{number}")
    await rig.restart()

    cut_off = [(f"pull-{number}", "interrupted") for number in range(2, 62)]
    assert await records(rig) == [("1a", "success"), *cut_off]
    [notice] = await notices(home, 1)
    assert (notice["type"], notice["count"]) == ("firings_interrupted", 59)
    assert (await rig.call("replay", name="review", run_id=61))["run_id"] == 62
    assert home.event("review", 62)["webhook"]["body"] == {"number": 61}


async def test_after_a_crash_the_next_daemon_records_what_was_held(rig, home):
    home.configure(LISTEN, NOTIFY, webhook(), job(queue_key=KEY))
    async with daemon_process(home) as daemon:
        for number in (1, 2, 3):
            await daemon.fire({"number": number}, id=f"pull-{number}")
        daemon.process.kill()
    rig.clock = FakeClock.at_real_time()
    await rig.start()

    assert await records(rig) == [(f"pull-{number}", "interrupted") for number in (1, 2, 3)]
    assert home.event("review", 3)["webhook"]["body"] == {"number": 3}
    told = {notice["type"]: notice["count"] for notice in await notices(home, 2)}
    assert told == {"run_failed": 1, "firings_interrupted": 2}
    assert (await rig.deliver({"number": 3}, id="pull-3")).json()["decision"] == "duplicate"


async def test_a_pending_retry_that_a_shutdown_cuts_off_has_a_record(rig, home):
    await rig.serve(restart="on-failure")
    await send(rig, "1a")
    await finish(rig, home, 1, code=1)
    await rig.restart()
    cut_off = (await rig.runs())[1]
    assert (cut_off["outcome"], cut_off["attempt"]) == ("interrupted", 2)
    assert home.event("review", 2)["event_id"] == "1a"


async def test_a_skip_record_replays_the_event_that_it_names(rig, home):
    await rig.serve(on_overlap="skip")
    assert await send(rig, "1a", "2a", "3a") == ["started", "skipped", "skipped"]
    await finish(rig, home, 1)
    await rig.call("replay", name="review", run_id=2)
    assert home.event("review", 3)["webhook"]["body"] == {"number": 2}


async def test_a_dropped_firings_record_goes_after_seven_days_with_its_event(rig, home):
    await rig.serve(keep_runs=1)
    await send(rig, "1a", "2a")
    await rig.call("cancel", firing_id=2)
    await finish(rig, home, 1)
    await rig.clock.advance(7 * DAY - 3600)
    assert await records(rig) == [("1a", "success"), ("2a", "cancelled")]
    await rig.clock.advance(3600)
    assert await records(rig) == [("1a", "success")]
    assert not home.job_file("review", "2.event.json").exists()


async def test_a_request_finishes_under_the_config_that_it_met(rig):
    await rig.serve()
    request = rig.signed(id="1a")
    request.headers["Expect"] = "100-continue"
    async with wire(rig.url, as_bytes(request, body=False)) as sender:
        assert (await sender.response())[0] == 100
        await rig.reload(LISTEN, webhook(), job("renamed"))
        status, _, body = await sender.ask(request.content)
    assert (status, b'"harness":"review"' in body.replace(b" ", b"")) == (202, True)
    assert await records(rig) == [("1a", "running")]
    assert await records(rig, "renamed") == []


async def test_a_request_from_before_a_reload_starts_no_other_firing_by_its_config(rig, home):
    await rig.serve(durable=True, concurrency=2)
    await send(rig, *"abc")
    request = rig.signed(id="d")
    request.headers["Expect"] = "100-continue"
    async with wire(rig.url, as_bytes(request, body=False)) as sender:
        await sender.response()
        await rig.reload(LISTEN, webhook(), job(durable=True))
        await finish(rig, home, 1)
        await sender.ask(request.content)
    assert await held(rig) == [("c", "slot"), ("d", "slot")]


async def test_subscribers_hear_of_an_ending_before_the_state_that_follows_it(rig, home):
    await rig.serve(keep_runs=1, on_overlap="skip")
    await send(rig, "a", "b")
    await rig.reaches("running")
    events = await rig.subscribe()
    await finish(rig, home, 1)
    await until(lambda: len(events) == 3)
    assert [event["type"] for event in events[1:]] == ["job_run_finished", "harness_state_changed"]


@pytest.mark.parametrize("after", [job(triggers=["webhook.other"]), job("renamed")])
async def test_a_held_firing_that_is_no_longer_bound_is_cancelled(rig, home, after):
    await rig.serve()
    await send(rig, "1a", "2a")
    await rig.reload(LISTEN, webhook(), webhook("other"), after)
    assert await held(rig) == []
    assert await records(rig) == [("1a", "running"), ("2a", "cancelled")]
    assert home.event("review", 2)["event_id"] == "2a"


async def test_a_held_firing_whose_file_was_deleted_fails_and_the_next_one_runs(rig, home):
    await rig.serve(queue_key=KEY)
    await send(rig, "1a", "2a", "3a")
    (home.paths.state / "queue/2.review.json").unlink()
    assert await history(rig, home, 3) == [("1a", "success"), ("2a", "failed"), ("3a", "success")]


async def test_cancel_names_what_to_do_instead(rig):
    await rig.serve()
    await send(rig, "1a")
    with pytest.raises(HarnessError, match="`harness stop review --run 1` ends it"):
        await rig.call("cancel", firing_id=1)
    with pytest.raises(HarnessError, match="no firing 9 is held") as caught:
        await rig.call("cancel", firing_id=9)
    assert caught.value.code == "unknown_firing"


async def test_a_subject_follows_an_event_from_its_delivery_to_its_record(rig, home, daemon_log):
    await rig.serve({"subject": "#{{trigger_event.payload.number}} MARKED"})
    await send(rig, "1a", "2a")
    assert (await rig.call("queue"))[0]["subject"] == "#2 MARKED"
    await history(rig, home, 2)
    assert [run["subject"] for run in await rig.runs()] == ["#1 MARKED", "#2 MARKED"]
    delivery = await until(lambda: rig.call("deliveries"))
    assert {d["subject"] for d in delivery} == {"#1 MARKED", "#2 MARKED"}
    assert "MARKED" not in daemon_log.text


async def test_events_reach_their_runs_where_files_cannot_be_linked(rig, home, monkeypatch):
    def link(*_):
        raise OSError(errno.EXDEV, "jobs/ is on another disk")

    monkeypatch.setattr("os.link", link)
    await rig.serve()
    assert await send(rig, "a") == ["started"]
    assert home.event("review", 1)["event_id"] == "a"
    assert home.job_file("review", "1.event.json").stat().st_mode & 0o777 == 0o600


async def test_runs_with_nothing_to_do_push_no_run_out(rig, home):
    await rig.serve(keep_runs=1, before=[["sh", "-c", "[ $HARNESS_RUN_ID = 1 ] || exit 78"]])
    home.release()
    for run_id in (1, 2, 3):
        await send(rig, f"{run_id}a")
        await rig.ended(run_id)
    await rig.clock.advance()
    assert await rig.outcomes() == ["success", "skipped", "skipped"]
