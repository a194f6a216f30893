"""Held events outlast a lost database, and a harness that leaves the config."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.queue.pulls import KEY, finish, held, history, records, send
from tests.queue.test_kept import DAY, fail, findings, kept, retry
from tests.reload.test_watching import watched
from tests.support.notices import NOTIFY, notices
from tests.support.tables import LISTEN, job, webhook

DURABLE = LISTEN, webhook(), job(durable=True)


async def hold(rig, *ids, config=DURABLE):
    await rig.start(*config)
    await rig.call("pause")
    await send(rig, *ids)


@pytest.mark.parametrize("content", [None, b"not a database" * 100])
async def test_the_events_of_a_lost_database_are_kept_for_their_own_harness(rig, home, content):
    await rig.start(NOTIFY, *DURABLE, job("other", argv=["true"]))
    await fail(rig, home, "1")
    await rig.call("pause", name="review")
    await send(rig, "2", "3")
    await rig.stop()
    database = home.paths.state / "state.db"
    database.write_bytes(content) if content else database.unlink()
    (home.path / "notices").unlink()

    await rig.start()
    assert sorted(await kept(rig, name="review")) == [(id, "open") for id in "123"]
    [notice] = await notices(home, 1)
    assert (notice["type"], notice["harness"], notice["count"]) == ("events_recovered", "review", 3)
    await rig.restart()
    assert (await home.json("retry", "review"))["queued"] == 3


def back_up(home):
    backup = home.path / "backup.db"
    with (
        closing(sqlite3.connect(home.paths.state / "state.db")) as live,
        closing(sqlite3.connect(backup)) as copy,
    ):
        live.backup(copy)
    return backup


async def restore(rig, backup):
    await rig.stop()
    shutil.copy(backup, rig.home.paths.state / "state.db")
    await rig.start()


async def test_an_older_backup_loses_no_event_and_repeats_none(rig, home):
    await rig.start(*DURABLE)
    await fail(rig, home, "1", "2")
    backup = back_up(home)
    await home.cli("retry", "review", "--run", 1)
    await finish(rig, home, 3)
    await fail(rig, home, "3")
    await rig.call("pause")
    await send(rig, "4")

    await restore(rig, backup)
    assert sorted(await kept(rig)) == [(id, "open") for id in "234"]


async def test_an_event_that_was_held_in_a_backup_and_has_failed_since_is_kept(rig, home):
    await hold(rig, "1")
    backup = back_up(home)
    await rig.call("resume")
    await finish(rig, home, 1, code=1)

    await restore(rig, backup)
    await rig.call("resume")
    assert await kept(rig) == [("1", "open")]


async def test_an_event_that_a_reload_had_cancelled_in_a_backup_is_still_kept(rig, home):
    await hold(rig, "1", config=(LISTEN, webhook(), job()))
    await rig.reload(LISTEN)
    await rig.reload(*DURABLE)
    await rig.call("resume")
    backup = back_up(home)
    await retry(rig)
    await finish(rig, home, 2, code=1)

    await restore(rig, backup)
    assert await kept(rig) == [("1", "open")]


@pytest.mark.parametrize(("source", "later"), [("other", 0), ("gh", 5 * DAY)])
async def test_a_backup_does_not_take_an_event_for_an_older_one_with_its_id(
    rig, home, source, later
):
    both = job(durable=True, triggers=["webhook.gh", "webhook.other"])
    await rig.start(LISTEN, webhook(), webhook("other"), both)
    await fail(rig, home, "1", code=0)
    await rig.call("pause")
    backup = back_up(home)
    await rig.clock.advance(later)
    await rig.fire({"number": 2}, name=source, id="1")

    await restore(rig, backup)
    assert await kept(rig) == [("1", "open")]


async def test_a_recovered_event_is_overtaken_by_a_later_one(rig, home):
    await hold(rig, "1a", config=(LISTEN, webhook(), job(durable=True, queue_key=KEY)))
    await rig.stop()
    (home.paths.state / "state.db").unlink()
    await rig.start()
    await fail(rig, home, "1b", code=0)
    assert await retry(rig) == ["overtaken"]


async def test_a_file_that_a_crash_left_of_a_finished_firing_is_not_kept(rig, home):
    await rig.start(*DURABLE)
    await fail(rig, home, "1", code=0)
    await rig.stop()
    shutil.copy(home.job_file("review", "1.event.json"), home.paths.state / "queue/1.review.json")
    (home.paths.state / "queue/2.review.json").write_text('{"version": 1, "ki')

    await rig.start()
    assert (await kept(rig), await records(rig)) == ([], [("1", "success")])
    assert not list(home.paths.state.glob("queue/*"))


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_durable_harnesss_firings_wait_for_it_to_return(rig, home, restarts):
    await hold(rig, "1", "2")
    if restarts:
        await rig.stop()
        await rig.start("")
        await rig.restart()
    else:
        await rig.reload(LISTEN)
    await rig.call("resume")
    await rig.clock.advance(6 * DAY)
    assert await held(rig) == [("1", "harness"), ("2", "harness")]
    [finding] = await findings(rig, "harness_removed")
    assert "`harness retry review --as NEW`" in finding["fix"]

    await rig.reload(*DURABLE)
    assert await history(rig, home, 2) == [("1", "success"), ("2", "success")]
    assert not await findings(rig, "harness_removed")


async def test_a_drop_in_that_is_empty_for_a_while_costs_no_firing(rig, home):
    drop_in = home.write("d/review.toml", job(durable=True))
    await hold(rig, "1", "2", config=(LISTEN + 'harness_d = "d"', webhook()))
    drop_in.write_text("")
    await watched(rig, lambda: not rig.daemon.engine.config.harnesses)
    drop_in.write_text(job(durable=True))
    await watched(rig, lambda: rig.daemon.engine.config.harnesses)
    await rig.call("resume")
    assert await history(rig, home, 2) == [("1", "success"), ("2", "success")]


async def test_after_seven_days_they_are_cancelled_and_kept(rig):
    await hold(rig, "1")
    await rig.reload(LISTEN)
    await rig.clock.advance(7 * DAY + 1)
    assert (await records(rig), await kept(rig)) == ([("1", "cancelled")], [("1", "open")])


@pytest.mark.parametrize("after", [(LISTEN,), (LISTEN, job(schedule="@daily"))])
async def test_what_a_reload_cancels_is_kept(rig, after):
    await hold(rig, "1", config=(LISTEN, webhook(), job()))
    await rig.reload(*after)
    assert (await held(rig), await kept(rig)) == ([], [("1", "open")])


async def test_a_renamed_harness_takes_over_held_and_kept_events(rig, home):
    await rig.start(*DURABLE)
    await fail(rig, home, "1")
    await rig.call("pause", name="review")
    await send(rig, "2", "3")
    await rig.call("trigger", name="review")
    await finish(rig, home, 2)
    await rig.reload(LISTEN, webhook(), job("new", durable=True, queue_key=KEY))
    assert "name another with --as" in (await home.cli("retry", "review")).stdout

    moved = await home.cli("retry", "review", "--as", "new")
    assert moved.stdout == "Queued 1 event.\nMoved 2 held firings.\n"
    assert (await home.cli("retry", "review", "--as", "new")).stdout == "Nothing to retry.\n"
    home.release()
    await rig.ended(3, "new")
    assert await records(rig, "new") == [(id, "success") for id in "123"]
    [finding] = await rig.call("doctor")
    assert (finding["check"], finding["subject"]) == ("leftover_files", "harness.review")
