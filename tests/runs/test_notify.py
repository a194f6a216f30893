"""`[daemon] notify`."""

import json
import socket

import pytest

from harness.model.errors import HarnessError
from tests.faults.test_crashes import crash_during_a_run
from tests.support.home import SECRET, until
from tests.support.notices import NOTIFY, notices, notifiers_finished
from tests.support.processes import is_alive
from tests.support.tables import LISTEN, job, table, webhook


async def fail_runs(rig, *run_ids):
    for run_id in run_ids:
        await rig.fire({"title": "MARKED"})
        await rig.ended(run_id)


async def test_a_failure_is_told_at_once_and_so_is_the_recovery(rig, home):
    home.write("~/exit", "2")
    await rig.start(LISTEN, NOTIFY, webhook(subject="{{trigger_event.payload.title}}"), job())
    await fail_runs(rig, 1)
    await notices(home, 1)
    home.write("~/exit", "0")
    await rig.fire()

    first, recovery = await notices(home, 2)
    assert first == {
        "type": "run_failed",
        "at": "2030-01-07T12:00:00.000Z",
        "message": "run 1 of review failed",
        "count": 1,
        "harness": "review",
        "run_id": 1,
        "outcome": "failed",
        "cause": "exit_status",
        "exit_code": 2,
        "source": "webhook.gh",
    }
    assert (recovery["type"], recovery["count"], recovery["run_id"]) == ("run_recovered", 1, 2)


async def test_later_failures_are_folded_and_every_run_is_named(rig, home):
    home.write("~/exit", "2")
    await rig.start(LISTEN, NOTIFY, webhook(), job())
    await fail_runs(rig, 1, 2, 3)
    await notices(home, 1)
    await rig.clock.advance(300)
    await notices(home, 2)
    await fail_runs(rig, 4)
    await rig.clock.advance(600)
    await notices(home, 3)
    await fail_runs(rig, 5)
    await rig.stop()

    _, *folded = await notices(home, 4)
    assert [(n["at"][11:16], n["run_ids"], n["count"]) for n in folded] == [
        ("12:05", [2, 3], 3),
        ("12:15", [4], 4),
        ("12:15", [5], 5),
    ]
    assert folded[0]["message"] == "2 more of review's runs failed: 2, 3"


async def test_a_timeout_is_told(rig, home):
    home.hold()
    await rig.start(LISTEN, NOTIFY, webhook(), job(timeout="100ms"))
    await rig.fire()
    assert (await notices(home, 1))[0]["message"] == "run 1 of review timed out"


async def test_a_failure_from_before_a_restart_is_told_when_it_recovers(rig, home):
    home.write("~/exit", "2")
    await rig.start(LISTEN, NOTIFY, webhook(), job())
    await rig.fire()
    await notices(home, 1)
    await rig.restart()
    home.write("~/exit", "0")
    await rig.fire()
    assert [n["type"] for n in await notices(home, 2)] == ["run_failed", "run_recovered"]


async def test_a_budget_is_told_when_reached_and_when_time_frees_it(rig, home):
    await rig.start(LISTEN, NOTIFY, webhook(), job(max_runs_per_day=1))
    for _ in range(3):
        await rig.fire()
    await notices(home, 1)
    await rig.ended()
    await rig.clock.advance(86400)
    assert [n["type"] for n in await notices(home, 2)] == ["budget_reached", "budget_recovered"]


async def test_a_rejected_reload_is_told_without_its_secret_and_so_is_its_mending(rig, home):
    await rig.start(LISTEN, NOTIFY, webhook(), job())
    with pytest.raises(HarnessError):
        await rig.reload(LISTEN, NOTIFY, webhook(secret=SECRET), job())
    await notices(home, 1)
    await rig.reload(LISTEN, NOTIFY, webhook(), job())

    told = await notices(home, 2)
    assert [notice["type"] for notice in told] == ["reload_rejected", "reload_recovered"]
    assert SECRET not in json.dumps(told)


async def test_a_source_is_told_of_once_it_has_stayed_down(rig, home):
    with socket.socket() as nobody_listens:
        nobody_listens.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{nobody_listens.getsockname()[1]}/mcp"
        await rig.start(NOTIFY, table("channel", "sb", url=url), job(triggers=["channel.sb"]))

        async def backing_off():
            return (await rig.source("channel.sb"))["state"] == "backoff"

        await until(backing_off)
        await rig.clock.advance(299)
        await rig.clock.advance(1)
        [notice] = await notices(home, 1)
    assert (notice["type"], notice["at"]) == ("source_down", "2030-01-07T12:05:00.000Z")
    assert notice["message"] == "channel.sb is down: initialize failed: connection refused"


async def test_a_notifier_that_hangs_holds_nothing_up_and_is_killed(rig, home, daemon_log):
    home.write("~/exit", "1")
    hangs = '[daemon]\nnotify = ["sh", "-c", "echo $$ > $HOME/pid; exec sleep 600"]\n'
    await rig.start(LISTEN, hangs, webhook(), job())
    await rig.fire()
    file = home.path / "pid"
    pid = int(await until(lambda: file.exists() and file.read_text().strip()))
    await rig.ended((await rig.fire())["run_id"])

    await rig.clock.advance(30)
    await until(lambda: "killed after 30 s" in daemon_log.text)
    assert not is_alive(pid)


async def test_a_notice_is_sent_again_until_the_command_takes_it(rig, home):
    home.write("~/exit", "1")
    flaky = '[daemon]\nnotify = ["sh", "-c", "test -e $HOME/online && cat >> $HOME/notices"]\n'
    await rig.start(LISTEN, flaky, webhook(), job())
    await fail_runs(rig, 1)
    await until(lambda: 10 in rig.clock.sleeps(longer_than=1))
    await rig.clock.advance(10)
    await until(lambda: 60 in rig.clock.sleeps(longer_than=1))
    home.write("~/online", "")
    await rig.clock.advance(60)

    await notifiers_finished()
    [notice] = await notices(home, 1)
    assert (notice["type"], notice["at"]) == ("run_failed", "2030-01-07T12:00:00.000Z")


async def test_an_event_that_could_not_be_recorded_is_told(rig, home):
    await rig.start(LISTEN, NOTIFY, webhook(), job())
    in_the_way = home.write("~/.local/state/harness/jobs/review", "")
    await rig.deliver()
    await rig.clock.advance()
    await notices(home, 1)
    in_the_way.unlink()
    await rig.deliver()
    await rig.clock.advance()
    told = [notice["type"] for notice in await notices(home, 2)]
    assert told == ["recording_failed", "recording_recovered"]


async def test_a_run_cut_by_a_crash_is_told_by_the_next_daemon(rig, home):
    await crash_during_a_run(home, "echo $$ > pid; exec sleep 600")
    await rig.start(NOTIFY, webhook(), job())
    assert (await notices(home, 1))[0]["message"].startswith("run 1 of review was cut by a crash")
