"""`resume`: each key continues its own agent session."""

from tests.agents.streams import claude
from tests.queue.pulls import KEY, send
from tests.support.tables import LISTEN, agent, webhook


async def run(rig, home, run_id, id, **result):
    """The session that the agent was asked to continue, and the run's record."""
    home.release()
    home.write("~/stdout", claude(**result))
    await send(rig, id)
    record, argv = await rig.ended(run_id), (await home.seen("review", run_id))["argv"]
    return argv[argv.index("--resume") + 1] if "--resume" in argv else None, record


async def test_a_key_continues_its_session_through_a_restart_and_pays_the_difference(rig, home):
    await rig.start(LISTEN, webhook(), agent(queue_key=KEY, resume=True))
    first = await run(rig, home, 1, "1a", session_id="one", total_cost_usd=0.05)
    other = await run(rig, home, 2, "2a", session_id="two", total_cost_usd=0.05)
    await rig.restart()
    again = await run(rig, home, 3, "1b", session_id="one", total_cost_usd=0.10)

    assert [session for session, _ in (first, other, again)] == [None, None, "one"]
    assert again[1]["agent"]["cost_usd"] == 0.05
    assert round((await rig.describe())["total_cost_usd"], 2) == 0.15


async def test_a_session_outlasts_its_records_until_it_has_been_idle_for_30_days(rig, home):
    await rig.start(LISTEN, webhook(), agent(queue_key=KEY, resume=True, keep_runs=1))
    await run(rig, home, 1, "1a", session_id="one")
    await run(rig, home, 2, "2a", session_id="two")
    await rig.clock.advance(20 * 86400)
    assert (await run(rig, home, 3, "1b", session_id="one"))[0] == "one"
    await rig.clock.advance(11 * 86400)
    await rig.clock.advance(600)
    assert (await run(rig, home, 4, "2b", session_id="three"))[0] is None
    assert (await run(rig, home, 5, "1c", session_id="one"))[0] == "one"


async def test_a_run_with_nothing_to_do_does_not_take_the_session_with_it(rig, home):
    before = [["sh", "-c", "test $HARNESS_RUN_ID != 2 || exit 78"]]
    await rig.start(LISTEN, webhook(), agent(queue_key=KEY, resume=True, before=before))
    await run(rig, home, 1, "1a", session_id="one")
    await send(rig, "1b")
    await rig.ended(2)
    await rig.clock.advance(8 * 86400)
    await rig.clock.advance(600)
    assert await rig.outcomes() == ["success"]
    assert (await run(rig, home, 3, "1c", session_id="one"))[0] == "one"
