"""An event that has had no successful run is kept, and `harness retry` queues it again."""

import asyncio
import json

import pytest

from tests.queue.pulls import KEY, finish, held, history, records, running, send
from tests.support.home import until
from tests.support.notices import NOTIFY, notices, notifiers_finished
from tests.support.tables import LISTEN, job, webhook

DAY = 86400
SKIP_OUTSIDERS = ["sh", "-c", 'case $(cat "$HARNESS_EVENT_FILE") in *outsider*) exit 78; esac']


async def kept(rig, **wanted):
    return [(e["event_id"], e["status"]) for e in await rig.call("kept", **wanted)]


async def retry(rig, **wanted):
    ids = [event["id"] for event in await rig.call("kept", **wanted)]
    return await rig.call("retry", ids=ids)


async def fail(rig, home, *ids, code=1):
    for id in ids:
        await finish(rig, home, (await rig.fire({"number": int(id[0])}, id=id))["run_id"], code)


async def findings(rig, check):
    return [f for f in await rig.call("doctor") if f["check"] == check]


@pytest.mark.parametrize(("number", "left"), [(1, []), (2, [("1", "open")])])
async def test_a_delivery_that_a_crash_left_unanswered_and_is_sent_again_runs_once(
    rig, home, number, left
):
    await rig.serve(durable=True)
    await rig.call("pause")
    await send(rig, "1")
    await rig.stop()
    (home.paths.state / "state.db").unlink()  # only its file had been written
    await rig.start()
    await rig.clock.advance(5)
    assert await kept(rig) == [("1", "open")]

    await finish(rig, home, (await rig.fire({"number": number}, id="1"))["run_id"])
    assert [event for event in await kept(rig) if event[1] == "open"] == left


async def test_every_event_of_a_coalesced_skip_runs_after_a_retry(rig, home):
    await rig.serve(on_overlap="skip")
    assert await send(rig, "1", "2", "3", "4") == ["started", *["skipped"] * 3]
    assert [(r["event_id"], r.get("coalesced")) for r in await rig.runs()] == [
        ("1", None),
        ("2", 3),
    ]

    assert (await home.cli("retry")).stdout == "Queued 3 events.\n"
    assert (await home.cli("retry")).stdout == "Nothing to retry.\n"
    assert await held(rig) == [("2", "slot"), ("3", "slot"), ("4", "slot")]
    for run_id in (1, 3, 4):
        await finish(rig, home, run_id)
    assert "succeeded_in" not in (await rig.runs())[1]

    assert (await history(rig, home, 5))[2:] == [(id, "success") for id in "234"]
    assert [home.event("review", n)["webhook"]["body"]["number"] for n in (3, 4, 5)] == [2, 3, 4]
    assert "since succeeded in run 5" in (await home.cli("runs", "review")).stdout
    assert await kept(rig) == []
    assert not list((home.paths.state / "kept").iterdir())


async def test_two_retries_at_once_fire_each_event_once(rig):
    await rig.serve(on_overlap="skip")
    await send(rig, "1", "2", "3")
    ids = [event["id"] for event in await rig.call("kept")]
    engine = rig.daemon.engine
    both = await asyncio.gather(*(engine.retry(ids, None, dry_run=False) for _ in range(2)))
    assert sorted(both[0] + both[1]) == ["already_queued"] * 2 + ["queued"] * 2
    assert len(await held(rig)) == 2


async def test_a_retry_selects_by_run_outcome_cause_and_time(rig, home):
    await rig.serve(on_overlap="skip")
    await fail(rig, home, "1")
    await rig.clock.advance(3600)
    await send(rig, "2", "3")

    async def selected(*args):
        result = await home.json("retry", "review", "--dry-run", *args)
        return [event["event_id"] for event in result["events"]]

    assert await selected() == ["1", "3"]
    assert await selected("--run", 1) == await selected("--cause", "exit_status") == ["1"]
    assert await selected("--outcome", "skipped") == await selected("--since", "5m") == ["3"]
    assert await held(rig) == []
    assert "has no run 9" in (await home.cli("retry", "review", "--run", 9)).stderr
    assert [r["run_id"] for r in await home.json("runs", "--cause", "exit_status")] == [1]


async def test_an_event_that_fails_again_is_kept_once(rig, home):
    await rig.serve()
    await fail(rig, home, "1")
    await retry(rig)
    await finish(rig, home, 2, 1)
    assert [event["run_id"] for event in await rig.call("kept")] == [2]
    await rig.call("replay", name="review", run_id=1)
    await finish(rig, home, 3)
    assert [run.get("succeeded_in") for run in await rig.runs()] == [3, 3, None]


async def test_an_automatic_retry_that_is_dropped_leaves_its_event_kept(rig, home):
    await rig.serve(restart="on-failure", restart_delay="1h")
    await fail(rig, home, "1")
    assert await kept(rig) == []
    await send(rig, "2")
    assert await kept(rig) == [("1", "open")]


async def test_a_retry_obeys_approval(rig, home):
    await rig.serve(approval=True)
    await send(rig, "1")
    await rig.call("approve", firing_id=1)
    await finish(rig, home, 1, 1)
    await retry(rig)
    assert await held(rig) == [("1", "approval")]
    [finding] = await findings(rig, "approval_wanted")
    assert "`harness approve 2`" in finding["fix"]


async def test_a_retry_waits_for_the_budget(rig, home):
    await rig.serve(max_runs_per_day=1)
    await fail(rig, home, "1")
    await retry(rig)
    assert await held(rig) == [("1", "budget")]
    await rig.clock.advance(DAY + 1)
    assert await running(rig) == ["1"]


async def test_a_retry_replaces_no_run(rig, home):
    await rig.serve(on_overlap="replace")
    await fail(rig, home, "1")
    await send(rig, "2")
    await retry(rig)
    assert await history(rig, home, 3) == [("1", "failed"), ("2", "success"), ("1", "success")]


@pytest.mark.parametrize("keys", [{}, {"queue_key": KEY, "queue_keep": "all"}])
async def test_a_backlog_does_not_take_the_place_of_a_restarted_runs_event(rig, keys):
    await rig.serve(durable=True, **keys)
    await send(rig, "1a", "1b")
    await rig.call("restart", name="review")
    assert (await rig.ended(1))["outcome"] == "replaced"
    assert await kept(rig) == [("1a", "open")]


async def test_a_retry_obeys_the_filters_in_force(rig, home):
    await rig.serve()
    await fail(rig, home, "1", "2")
    await rig.reload(LISTEN, webhook(ignore={"number": [1]}), job())
    assert await retry(rig) == ["filtered", "queued"]


@pytest.mark.parametrize(("keep", "first"), [("latest", "overtaken"), ("all", "queued")])
@pytest.mark.parametrize("later", ["succeeds", "fails", "runs"])
async def test_a_later_event_with_the_key_overtakes(rig, home, keep, first, later):
    await rig.serve(queue_key=KEY, queue_keep=keep)
    await fail(rig, home, "1a", "2a")
    await rig.clock.advance(1)
    await send(rig, "1b")
    if later != "runs":
        await finish(rig, home, 3, int(later == "fails"))
    assert (await retry(rig))[:2] == [first, "queued"]


async def test_an_event_with_nothing_to_do_overtakes_none_and_is_not_retried_unasked(rig, home):
    await rig.serve(queue_key=KEY, before=[SKIP_OUTSIDERS])
    await fail(rig, home, "1a", "1-outsider")
    assert await kept(rig) == [("1a", "open"), ("1-outsider", "nothing_to_do")]
    result = await home.json("retry", "--dry-run")
    assert (result["queued"], result["left_out"]) == (1, {"nothing_to_do": 1})


async def test_finished_work_is_published_and_not_run_again(rig, home):
    await rig.serve(after=[["false"]])
    await fail(rig, home, "1", code=0)
    assert (await home.json("retry"))["left_out"] == {"publish": 1}
    [finding] = await findings(rig, "kept_events")
    assert "`harness publish review 1`" in finding["fix"]


@pytest.mark.parametrize("keys", [{}, {"supersede_on_update": True}])
async def test_a_replay_never_supersedes_a_newer_event(rig, home, keys):
    await rig.serve(queue_key=KEY, **keys)
    await fail(rig, home, "1a", code=0)
    await rig.clock.advance(1)
    await send(rig, "2a", "1b")
    await rig.call("replay", name="review", run_id=1)
    await finish(rig, home, 2)
    assert await history(rig, home, 4) == [(id, "success") for id in ("1a", "2a", "1b", "1a")]


async def test_a_replay_never_supersedes_the_retry_of_a_newer_event(rig, home):
    await rig.serve(queue_key=KEY, restart="on-failure")
    await fail(rig, home, "1a", code=0)
    await rig.clock.advance(1)
    await send(rig, "1b")
    await rig.call("pause")
    await rig.call("replay", name="review", run_id=1)
    await finish(rig, home, 2, 1)
    assert ("1b", "retry") in await held(rig)


@pytest.mark.parametrize("change", ["echo {{}} > {0}", "rm {0}", "rm {0}; mkdir {0}"])
async def test_a_run_cannot_change_the_event_of_a_retry_or_a_replay(rig, home, change):
    event = '"$HARNESS_EVENT_FILE"'
    script = f"cat {event} >> ~/read; {change.format(event)}; exec worker"
    await rig.serve(argv=["sh", "-c", script], restart="on-failure", durable=True)
    await send(rig, "1")
    await home.seen("review", 1)
    await rig.call("replay", name="review", run_id=1)
    await finish(rig, home, 1, 1)
    await finish(rig, home, 2)
    await rig.clock.advance(60)
    await finish(rig, home, 3)
    await rig.call("replay", name="review", run_id=3)
    await finish(rig, home, 4)
    read = map(json.loads, (home.path / "read").read_text().splitlines())
    assert [event["webhook"]["body"] for event in read] == [{"number": 1}] * 4


async def test_failures_outlast_keep_runs_and_expire_with_a_notice(rig, home):
    await rig.start(NOTIFY, LISTEN, webhook(), job(keep_runs=1))
    await fail(rig, home, "1", "2")
    await fail(rig, home, "3", "4", code=0)
    assert await records(rig) == [("1", "failed"), ("2", "failed"), ("4", "success")]
    await notifiers_finished()
    await rig.clock.advance(7 * DAY - 1000)
    assert len(await kept(rig)) == 2

    await rig.clock.advance(2000)
    assert (await kept(rig), await records(rig)) == ([], [("4", "success")])
    assert not list(home.paths.state.glob("kept/*"))
    await notifiers_finished()
    last = (await notices(home, 1))[-1]
    assert (last["type"], last["count"]) == ("events_dropped", 2)
    assert "dropped 2 events" in (await findings(rig, "events_dropped"))[0]["message"]
    await fail(rig, home, "5")
    await home.cli("set-aside", "review", "--cause", "exit_status")
    assert [finding["check"] for finding in await rig.call("doctor")] == ["events_dropped"]
    await home.cli("set-aside", "review")
    assert await rig.call("doctor") == []


async def test_past_the_allowance_the_oldest_go_but_not_for_an_outsiders(rig, home, monkeypatch):
    monkeypatch.setattr("harness.engine.retention.MAX_KEPT_EVENTS", 2)
    await rig.serve(before=[SKIP_OUTSIDERS])
    await fail(rig, home, "1", "2", "3", *(f"{number}-outsider" for number in "4567"))
    await rig.clock.advance()
    assert await kept(rig) == [
        *((id, "open") for id in "23"),
        *((f"{number}-outsider", "nothing_to_do") for number in "67"),
    ]
    assert [id[0] for id, _ in await records(rig)] == list("2367")
    assert rig.daemon.engine.dropped_events() == {"review": 1}


async def test_logs_go_before_events(rig, home, monkeypatch):
    monkeypatch.setattr("harness.engine.retention.MAX_KEPT_BYTES", 30_000)
    home.write("~/stdout", "x" * 20_000)
    await rig.serve()
    await fail(rig, home, "1", "2")
    await rig.clock.advance()
    assert len(await kept(rig)) == 2
    assert "this log was removed" in home.log("review", 1)
    assert "xxxx" in home.log("review", 2)

    await finish(rig, home, (await rig.fire({"text": "y" * 29_000}, id="3"))["run_id"], 1)
    for _ in range(3):
        await rig.clock.advance()
    assert [id for id, _ in await kept(rig)][-1:] == ["3"]
    assert ("1", "open") not in await kept(rig)


async def test_a_failed_run_keeps_its_workspace(rig, home):
    await rig.serve(workspace=True)
    await fail(rig, home, "1")
    assert home.job_file("review", "1.workspace").is_dir()


async def test_doctor_names_the_cause_and_the_command_until_it_is_dealt_with(rig, home):
    await rig.serve(success_check=[["false"]])
    await fail(rig, home, "1", "2", code=0)
    [finding] = await rig.call("doctor")
    assert "2 events with no successful run (check)" in finding["message"]
    assert "`harness retry review --cause check`" in finding["fix"]

    assert (await home.cli("set-aside", "review")).stdout == "Set aside 2 events.\n"
    assert await rig.call("doctor") == []
    assert (await home.json("retry"))["left_out"] == {"set_aside": 2}
    assert (await home.json("retry", "review", "--run", 2))["queued"] == 1


async def test_doctor_reports_a_failure_that_has_no_event(rig, home):
    await rig.start(job(schedule="@daily"))
    await rig.call("trigger", name="review")
    await finish(rig, home, 1, 3)
    [finding] = await rig.call("doctor")
    assert (finding["check"], "`harness trigger review`" in finding["fix"]) == ("failing", True)


async def test_doctor_reports_a_scheduled_run_that_was_cut_off(rig, home):
    await rig.start(job(schedule="@daily"))
    await rig.call("trigger", name="review")
    await home.seen("review", 1)
    await rig.stop()
    await rig.start()
    [finding] = await rig.call("doctor")
    assert finding["message"] == "was interrupted in run 1"

    await rig.call("trigger", name="review")
    assert await rig.call("doctor") == []


async def test_doctor_reports_missed_windows_until_the_next_run(rig, home):
    await rig.start(job(schedule="@daily"))
    await rig.stop()
    await rig.clock.advance(2 * 24 * 3600)
    await rig.start()
    await rig.ended(1)
    [finding] = await rig.call("doctor")
    assert finding["message"] == "missed 2 windows of its schedule (run 1)"

    await rig.call("trigger", name="review")
    assert await rig.call("doctor") == []


@pytest.mark.parametrize(
    ("keys", "code", "cause"),
    [
        ({}, 0, None),
        ({}, 3, "exit_status"),
        ({"argv": ["sh", "-c", "kill -9 $$"]}, 0, "killed"),
        ({"argv": ["absent"]}, 0, "cannot_start"),
        ({"argv": ["sleep", "60"], "timeout": "200ms"}, 0, "timeout"),
        ({"before": [["false"]]}, 0, "setup"),
        ({"success_check": [["false"]]}, 0, "check"),
        ({"after": [["false"]]}, 0, "publish"),
        ({"after": [["false"]]}, 3, "exit_status"),
    ],
)
async def test_a_failed_record_has_a_cause(rig, home, keys, code, cause):
    await rig.serve(**keys)
    await send(rig, "1")
    assert (await finish(rig, home, 1, code)).get("cause") == cause


async def test_on_interruption_retries_only_a_run_that_was_cut_off(rig, home):
    await rig.serve(durable=True, restart="on-interruption")
    await fail(rig, home, "1")
    await send(rig, "2")
    await home.seen("review", 2)
    await rig.call("shutdown", all=True)
    await rig.restart()
    await rig.clock.advance(60)
    await until(lambda: running(rig))
    assert await history(rig, home, 3) == [("1", "failed"), ("2", "interrupted"), ("2", "success")]
