"""Held and running firings follow the config in force."""

import pytest

from harness.engine import batches
from tests.faults.test_disk import database_read_only
from tests.queue.pulls import KEY, finish, held, running, send
from tests.queue.test_kept import fail, retry
from tests.support.home import until
from tests.support.notices import NOTIFY, notices
from tests.support.tables import LISTEN, job, webhook

OTHER_KEY = "{{trigger_event.payload.other}}"


@pytest.fixture(params=["reload", "restart"])
def change(request, rig):
    async def to(**keys):
        config = (LISTEN, webhook(), job(durable=True, **keys))
        if request.param == "reload":
            await rig.reload(*config)
        else:
            await rig.stop()
            await rig.start(*config)

    return to


@pytest.mark.parametrize("before", [None, f"pull {KEY}"])
async def test_one_pull_request_never_runs_twice_at_once(rig, home, change, before):
    await rig.serve(durable=True, queue_key=before)
    await send(rig, "1a", "1b", "2a")
    await change(queue_key=KEY, concurrency=4)
    assert (await running(rig), await held(rig)) == (["1a", "2a"], [("1b", "key")])
    await send(rig, "1c")
    await finish(rig, home, 1)
    assert await running(rig) == ["2a", "1c"]


async def test_an_old_key_matches_no_new_event(rig, change):
    await rig.serve(durable=True, queue_key=KEY)
    await rig.call("pause")
    await rig.fire({"number": 1, "other": 2}, id="a")
    await change(queue_key=OTHER_KEY)
    await rig.fire({"number": 7, "other": 1}, id="b")
    assert [id for id, _ in await held(rig)] == ["a", "b"]
    await rig.fire({"number": 8, "other": 2}, id="c")
    assert [id for id, _ in await held(rig)] == ["c", "b"]


@pytest.mark.parametrize("before", [None, f"pull {KEY}"])
async def test_a_kept_event_is_overtaken_under_its_new_key(rig, home, change, before):
    await rig.serve(durable=True, queue_key=before)
    await fail(rig, home, "1a", "2a")
    await change(queue_key=KEY)
    await fail(rig, home, "1b", code=0)
    assert await retry(rig) == ["overtaken", "queued"]


async def test_without_a_key_nothing_waits_for_one(rig, change):
    await rig.serve(durable=True, queue_key=KEY, queue_keep="all", concurrency=3)
    await send(rig, "1a", "1b", "1c")
    await change(concurrency=3)
    assert await running(rig) == ["1a", "1b", "1c"]


async def test_a_long_backlog_starts_nothing_until_all_of_it_has_its_keys(rig, change, monkeypatch):
    monkeypatch.setattr(batches, "BATCH", 1)
    await rig.serve(durable=True)
    await send(rig, "1a", "2a", "2b", "1b", "3a")
    await change(queue_key=KEY, concurrency=5)

    async def has_started():
        return len(await running(rig)) > 1

    await until(has_started)
    assert await running(rig) == ["1a", "2a", "3a"]


@pytest.mark.parametrize(("debounce", "left"), [(None, 0), ("20s", 10), ("5m", 290)])
async def test_a_wait_for_quiet_is_worked_out_again(rig, change, debounce, left):
    await rig.serve(durable=True, debounce="1m")
    await send(rig, "a")
    await rig.clock.advance(10)
    await change(debounce=debounce)
    if left:
        await rig.clock.advance(left - 1)
        assert await held(rig) == [("a", "debounce")]
        await rig.clock.advance(1)
    assert await running(rig) == ["a"]


async def test_turning_approval_on_says_what_now_waits(rig, home):
    await rig.serve(durable=True)
    await send(rig, "a", "b", "c")
    await rig.reload(NOTIFY, LISTEN, webhook(), job(durable=True, approval=True))
    [notice] = await notices(home, 1)
    assert (notice["type"], notice["firing_id"], notice["count"]) == ("approval_wanted", 2, 2)


async def test_turning_approval_off_releases_what_waits_for_it(rig, change):
    await rig.serve(durable=True, approval=True)
    await send(rig, "a", "b")
    await change()
    assert (await running(rig), await held(rig)) == (["a"], [("b", "slot")])


async def test_a_change_that_the_disk_refuses_is_made_before_anything_starts(rig, home):
    await rig.serve(durable=True)
    await send(rig, "a", "b")
    with database_read_only(rig):
        await rig.reload(LISTEN, webhook(), job(durable=True, approval=True))
    await finish(rig, home, 1)
    await rig.clock.advance()
    assert (await running(rig), await held(rig)) == ([], [("b", "approval")])
