"""Pruning, run IDs, and the database under them."""

import sqlite3
from contextlib import closing

import pytest

from harness.model.errors import HarnessError
from tests.support.home import until
from tests.support.tables import LISTEN, job, webhook


async def run_times(rig, count):
    for _ in range(count):
        await rig.ended((await rig.fire())["run_id"])


async def run_ids(rig):
    return [run["run_id"] for run in await rig.runs()]


async def test_pruning_removes_the_record_the_log_and_the_event_file(rig, home):
    await rig.serve(keep_runs=2)
    await run_times(rig, 4)

    assert await run_ids(rig) == [3, 4]
    files = sorted(file.name for file in home.job_file("review", "").iterdir())
    assert files == ["3.event.json", "3.log", "4.event.json", "4.log"]
    with pytest.raises(HarnessError) as refusal:
        await rig.call("logs", name="review", run_id=1)
    assert refusal.value.code == "unknown_run"


async def test_a_run_in_flight_and_a_skip_that_still_counts_are_not_pruned(rig, home):
    home.hold()
    await rig.serve(keep_runs=1, on_overlap="skip")
    await rig.fire()
    await rig.fire()
    await rig.call("trigger", name="review")
    await rig.fire()
    assert [(r["run_id"], r.get("coalesced")) for r in await rig.runs()] == [
        (1, None),
        (2, 2),
        (3, 1),
    ]

    home.release()
    await rig.ended(1)
    assert await run_ids(rig) == [1, 2]  # the skipped events are kept, outside keep_runs


async def test_a_run_id_is_never_used_twice(rig):
    await rig.serve(keep_runs=1)
    await run_times(rig, 3)
    await rig.reload(LISTEN)
    assert await run_ids(rig) == [3]
    await rig.reload(LISTEN, webhook(), job())
    await rig.restart()
    assert (await rig.fire())["run_id"] == 4


async def test_a_backlog_is_pruned_in_batches(rig, monkeypatch):
    monkeypatch.setattr("harness.engine.retention.PRUNE_BATCH", 2)
    await rig.serve()
    await run_times(rig, 6)
    await rig.reload(LISTEN, webhook(), job(keep_runs=1))
    await run_times(rig, 1)

    async def pruned():
        await rig.clock.advance()
        return await run_ids(rig) == [7]

    await until(pruned)


async def test_a_corrupt_database_is_set_aside_and_no_log_is_overwritten(rig, home, daemon_log):
    await rig.serve()
    await run_times(rig, 2)
    await rig.stop()
    (home.paths.state / "state.db").write_bytes(junk := b"not a database" * 500)
    await rig.start()

    [aside] = home.paths.state.glob("state.db.corrupt-*[0-9]")
    assert aside.read_bytes() == junk
    assert "the database is corrupt" in daemon_log.text
    assert (await rig.fire())["run_id"] == 3


async def test_a_database_from_a_newer_version_is_refused_untouched(rig, home):
    await rig.serve()
    await rig.stop()
    with closing(sqlite3.connect(path := home.paths.state / "state.db")) as database:
        database.execute("PRAGMA user_version = 99")
    before = path.read_bytes()

    with pytest.raises(HarnessError, match="from a newer Harness"):
        await rig.start()
    assert path.read_bytes() == before
