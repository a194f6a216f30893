"""`harness stop NAME`: nothing that it was asked to end goes on afterwards."""

import asyncio

import pytest

from harness.model.errors import HarnessError
from tests.faults.test_disk import database_read_only
from tests.queue.pulls import finish, held, records, running, send
from tests.support.home import until
from tests.support.tables import LISTEN, job, webhook

LONG_QUEUE = "abcdefghijklmnopqrst"


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("harness.engine.batches.BATCH", 2)


@pytest.mark.parametrize("verb", ["stop", "restart"])
async def test_a_failed_run_that_is_stopped_in_its_after_steps_is_not_retried(rig, home, verb):
    await rig.serve(argv=["false"], after=[["worker"]], restart="on-failure", durable=True)
    await send(rig, "a")
    await home.seen("review", 1)
    await rig.call(verb, name="review")
    assert (await finish(rig, home, 1))["outcome"] == "failed"
    assert await held(rig) == []
    home.release()  # no stop ends the after step of the restarted run


async def test_a_stop_in_the_after_steps_is_not_forgotten_in_a_restart(rig, home):
    await rig.serve(argv=["false"], after=[["worker"]], restart="on-failure", durable=True)
    await send(rig, "a")
    await home.seen("review", 1)
    await rig.call("stop", name="review")
    await rig.restart()
    assert (await finish(rig, home, 1))["outcome"] == "failed"
    assert await held(rig) == []


@pytest.mark.parametrize(("durable", "more"), [(False, []), (True, [("a", "cancelled")])])
async def test_a_retry_that_is_stopped_leaves_the_harness_stopped(rig, home, durable, more):
    await rig.serve(restart="on-failure", durable=durable)
    await send(rig, "a")
    await finish(rig, home, 1, code=1)
    events = await rig.subscribe()
    await rig.call("stop", name="review")
    states = await until(lambda: [event["to"] for event in events if "to" in event])
    assert (states, await records(rig)) == (["stopped"], [("a", "failed"), *more])


async def test_a_long_queue_is_cancelled_while_the_daemon_goes_on(rig, small_batches):
    await rig.serve(durable=True)
    await send(rig, *LONG_QUEUE)
    stop = asyncio.create_task(rig.call("stop", name="review"))
    firings = rig.daemon.engine.store.firings
    while (left := firings.backlog("review").firings) == len(LONG_QUEUE) - 1:
        await asyncio.sleep(0)
    assert left
    await send(rig, "late")
    await stop

    await until(lambda: running(rig))
    assert await records(rig) == [*((id, "cancelled") for id in LONG_QUEUE), ("late", "running")]


async def test_no_firing_of_a_long_queue_starts_once_it_is_unbound(rig, small_batches):
    await rig.serve(durable=True)
    await send(rig, *LONG_QUEUE)
    unbound = job(durable=True, concurrency=2, triggers=["webhook.other"])
    await rig.reload(LISTEN, webhook(), webhook("other"), unbound)
    await rig.ended(len(LONG_QUEUE))
    assert await rig.outcomes() == ["running", *["cancelled"] * (len(LONG_QUEUE) - 1)]


@pytest.mark.parametrize("by", ["a stop", "a reload"])
async def test_a_cancellation_that_the_disk_refuses_is_made_later(rig, home, by):
    await rig.serve()
    await send(rig, "a", "b")
    with database_read_only(rig):
        if by == "a stop":
            with pytest.raises(HarnessError, match="cannot write"):
                await rig.call("stop", name="review")
        else:
            await rig.reload(LISTEN, webhook(), webhook("other"), job(triggers=["webhook.other"]))
    home.release()
    await rig.reaches("stopped")
    await rig.clock.advance()  # also records a run that ended while the disk refused
    first = "cancelled" if by == "a stop" else "success"
    assert await records(rig) == [("a", first), ("b", "cancelled")]
