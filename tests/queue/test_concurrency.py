"""`concurrency`, and the caps that all harnesses share."""

from tests.agents.streams import claude
from tests.queue.pulls import KEY, finish, held, history, records, running, send
from tests.support.tables import LISTEN, agent, job, webhook


async def test_runs_go_side_by_side_but_never_two_with_one_key(rig, home):
    await rig.serve(concurrency=3, queue_key=KEY)
    await send(rig, "1a", "1b", "2a", "3a", "4a")
    assert await running(rig) == ["1a", "2a", "3a"]
    assert await held(rig) == [("1b", "key"), ("4a", "slot")]
    assert len({(await home.seen("review", run_id))["pid"] for run_id in (1, 2, 3)}) == 3

    await finish(rig, home, 2)
    assert await running(rig) == ["1a", "3a", "4a"]
    await finish(rig, home, 1)
    view = await rig.describe()
    assert [run["event_id"] for run in view["running"]] == ["3a", "4a", "1b"]


async def test_on_overlap_applies_once_every_slot_is_busy(rig):
    await rig.serve(concurrency=2, on_overlap="skip")
    assert await send(rig, *"abc") == ["started", "started", "skipped"]


async def test_replace_stops_the_oldest(rig):
    await rig.serve(concurrency=2, on_overlap="replace")
    await send(rig, *"abc")
    assert (await rig.ended(1))["outcome"] == "replaced"
    assert await running(rig) == ["b", "c"]


async def test_stopping_one_run_leaves_the_others_and_the_queue(rig):
    await rig.serve(concurrency=2)
    await send(rig, *"abc")
    await rig.call("stop", name="review", run_id=2)
    assert (await rig.ended(2))["outcome"] == "cancelled"
    assert await running(rig) == ["a", "c"]


async def test_a_reload_that_adds_slots_fills_them(rig):
    await rig.serve(queue_key=KEY)
    await send(rig, "1a", "2a", "3a")
    await rig.reload(LISTEN, webhook(), job(queue_key=KEY, concurrency=3))
    assert await running(rig) == ["1a", "2a", "3a"]


async def test_doctor_warns_of_runs_that_share_a_folder(rig, home):
    await rig.serve(concurrency=2, workdir=str(home.path))
    assert "shared_workdir" in [finding["check"] for finding in await rig.call("doctor")]


async def test_a_firing_that_lacks_only_the_daemons_slot_is_held_whatever_on_overlap_says(
    rig, home
):
    cap = "[daemon]\nmax_concurrent_runs = 1"
    await rig.start(LISTEN, cap, webhook(), job(), job("lint", on_overlap="skip"))
    firings = (await rig.deliver(id="a")).json()["firings"]
    assert [firing["decision"] for firing in firings] == ["started", "queued"]
    assert await held(rig) == [("a", "slot")]
    await finish(rig, home, 1)
    assert await running(rig, "lint") == ["a"]


async def test_one_harnesss_backlog_does_not_starve_another(rig, home):
    await rig.start(
        *(LISTEN, "[daemon]\nmax_concurrent_runs = 2", webhook(), webhook("rare")),
        job(queue_key=KEY, concurrency=2),
        job("urgent", triggers=["webhook.rare"]),
    )
    await send(rig, "1a", "2a", "3a", "4a", "5a")
    await rig.fire(name="rare", id="late")
    await finish(rig, home, 1)
    assert (await running(rig), await running(rig, "urgent")) == (["2a"], ["late"])


async def test_the_daemons_budget_counts_every_harness(rig, home):
    home.write("~/stdout", claude(total_cost_usd=1.0))
    await rig.start(
        *(LISTEN, "[daemon]\nmax_cost_per_day = 1", webhook(), webhook("other")),
        *(agent(), agent("lint", triggers=["webhook.other"])),
    )
    await send(rig, "a")
    await history(rig, home, 1)
    await rig.fire(name="other", id="b")
    assert await records(rig, "lint") == [("b", "budget")]
