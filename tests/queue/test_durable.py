"""`durable`: what is accepted goes on by itself."""

import asyncio
import os
import threading

import pytest

from tests.queue.pulls import KEY, finish, held, history, records, send
from tests.support.daemon_process import daemon_process
from tests.support.home import until
from tests.support.notices import NOTIFY, notices
from tests.support.publishing import reaches, step, told, tried
from tests.support.tables import LISTEN, job, webhook


async def test_every_event_is_held_and_runs_in_order_after_a_restart(rig, home):
    await rig.serve(durable=True)
    assert await send(rig, *"abcd") == ["started", "queued", "queued", "queued"]
    await home.seen("review", 1)
    await rig.restart()
    assert await history(rig, home, 4) == [(id, "success") for id in "abcd"]


async def test_they_also_go_on_after_a_crash(rig, home):
    home.configure(LISTEN, webhook(), job(durable=True))
    async with daemon_process(home) as daemon:
        for id in "abc":
            await daemon.fire(id=id)
        await home.seen("review", 1)
        daemon.process.kill()
    await rig.start()
    assert await history(rig, home, 3) == [(id, "success") for id in "abc"]


async def test_a_retry_keeps_its_time_through_a_restart_and_no_other_firing_displaces_it(rig, home):
    await rig.serve(durable=True, restart="on-failure", restart_delay=600)
    await send(rig, "a")
    await finish(rig, home, 1, code=1)
    await send(rig, "b")
    await finish(rig, home, 2)
    await rig.restart()
    assert await held(rig) == [("a", "retry")]
    await rig.clock.advance(600)
    assert await history(rig, home, 3) == [("a", "failed"), ("b", "success"), ("a", "success")]


async def test_closed_hours_hold_a_firing_until_they_open(rig, home):
    await rig.serve(durable=True, operating_hours="13:00-14:00")
    assert await send(rig, "a", "b") == ["queued", "queued"]
    assert await held(rig) == [("a", "hours"), ("b", "hours")]
    await rig.clock.advance(3600)
    assert await history(rig, home, 2) == [("a", "success"), ("b", "success")]


async def test_a_spent_budget_holds_a_firing_but_not_an_operators_own(rig, home):
    await rig.serve(durable=True, max_runs_per_day=1)
    await send(rig, "a", "b")
    await finish(rig, home, 1)
    assert await held(rig) == [("b", "budget")]
    assert (await rig.call("trigger", name="review"))["decision"] == "started"
    await finish(rig, home, 2)
    await rig.clock.advance(86401)
    assert (await rig.describe())["running"][0]["event_id"] == "b"


async def test_a_stopping_run_holds_a_firing(rig, home):
    home.write("~/stubborn", "")
    await rig.serve(durable=True)
    await send(rig, "a")
    await home.seen("review", 1)
    await rig.call("stop", name="review")
    assert await send(rig, "b") == ["queued"]
    assert await history(rig, home, 2) == [("a", "cancelled"), ("b", "success")]


async def test_a_clock_holds_only_one_firing(rig):
    await rig.start(job(durable=True, schedule="@every 1m", on_overlap="queue", timeout="1h"))
    for _ in range(4):
        await rig.clock.advance(60)
    assert len(await rig.call("queue")) == 1
    assert [run.get("coalesced") for run in await rig.runs()] == [None, 2]


async def test_a_full_queue_skips_with_a_notice_and_says_when_it_has_emptied(rig, home):
    await rig.start(LISTEN, NOTIFY, webhook(), job(durable=True, queue_limit=2))
    assert await send(rig, *"abcde") == ["started", "queued", "queued", "skipped", "skipped"]
    assert await records(rig) == [("a", "running"), ("d", "overlap")]
    await history(rig, home, 4)
    await rig.clock.advance()
    assert [n["type"] for n in await notices(home, 2)] == ["queue_full", "queue_recovered"]


async def test_the_queue_is_bounded_in_bytes(rig, monkeypatch):
    monkeypatch.setattr("harness.model.overlap.MAX_DURABLE_BYTES", 2 * len('{"number": 1}'))
    await rig.serve(durable=True)
    assert await send(rig, "1a", "2a", "3a", "4a") == ["started", "queued", "queued", "skipped"]


async def test_taking_the_key_away_turns_what_is_held_into_records(rig):
    await rig.serve(durable=True, queue_key=KEY)
    await rig.call("pause")
    await send(rig, "1a", "2a")
    await rig.stop()
    await rig.serve(queue_key=KEY)
    assert await records(rig) == [("1a", "interrupted"), ("2a", "interrupted")]


async def test_answers_wait_for_the_disk_together_and_the_loop_does_not(rig, home, monkeypatch):
    await rig.serve(durable=True)
    await rig.call("pause")
    disk, synced, fsync = threading.Event(), [], os.fsync

    def slow_fsync(descriptor):
        disk.wait()
        synced.append(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    async def all_committed():
        return len(await rig.call("queue")) == 10

    monkeypatch.setattr("os.fsync", slow_fsync)
    answers = [asyncio.create_task(rig.deliver()) for _ in range(10)]
    try:
        await until(all_committed)
        assert not any(answer.done() for answer in answers)
    finally:
        disk.set()
    assert {answer.status_code for answer in await asyncio.gather(*answers)} == {202}
    state = home.paths.state
    assert {path.stat().st_ino for path in state.glob("queue/*")} < set(synced)
    assert synced.count((state / "state.db-wal").stat().st_ino) <= 2


@pytest.fixture
def disk(monkeypatch):
    """Clear it, and no fsync of the daemon's returns until it is set."""
    is_free, fsync = threading.Event(), os.fsync
    is_free.set()
    monkeypatch.setattr("os.fsync", lambda descriptor: is_free.wait(30) and fsync(descriptor))
    yield is_free
    is_free.set()


@pytest.mark.parametrize("approval", [False, "result"])
async def test_a_runs_files_stay_until_its_ending_would_survive_a_power_cut(
    rig, home, disk, approval
):
    files = home.job_file("review", "1.shim/ending.json"), home.paths.state / "queue/1.review.json"
    await rig.serve(durable=True, approval=approval, after=[step("a")])
    await send(rig, "a")
    await home.seen("review", 1)
    if approval:
        await finish(rig, home, 1)
        await until(lambda: not files[0].exists())
        await rig.call("approve", firing_id=1)
    disk.clear()
    home.release()
    await rig.clock.advance()
    await reaches(rig, "success")
    assert all(file.exists() for file in files)
    disk.set()
    await rig.stop()
    assert not any(file.exists() for file in files)


async def test_a_slow_disk_does_not_take_the_folder_of_steps_that_have_begun(rig, home, disk):
    block = home.write("~/block.a", "")
    await rig.serve(durable=True, approval="result", after=[step("a")])
    await send(rig, "a")
    await home.seen("review", 1)
    disk.clear()
    await finish(rig, home, 1)
    await rig.call("approve", firing_id=1)
    await rig.clock.advance()
    await tried(home, 1)
    disk.set()
    await rig.daemon.engine.store.syncer.sync()
    await rig.restart()
    block.unlink()
    await reaches(rig, "success")
    assert told(home) == ["a 1 success"]
