"""`max_runs_per_day` and `max_cost_per_day`."""

import json

from tests.support.tables import LISTEN, agent, webhook

HOUR = 3600


async def test_past_the_run_budget_firings_coalesce_until_a_day_has_passed(rig):
    await rig.serve(max_runs_per_day=2)
    await rig.ended((await rig.fire())["run_id"])
    await rig.clock.advance(HOUR)
    await rig.ended((await rig.fire())["run_id"])
    for _ in range(3):
        assert await rig.fire() == {"harness": "review", "decision": "skipped", "run_id": 3}
        await rig.clock.advance(7 * HOUR)
    skip = await rig.ended(3)
    assert (skip["reason"], skip["coalesced"]) == ("budget", 3)
    assert (await rig.describe())["over_budget"]

    await rig.clock.advance(2 * HOUR)
    assert (await rig.fire())["decision"] == "started"
    await rig.ended(4)
    assert (await rig.fire())["run_id"] == 5


async def test_a_budget_survives_pruning_and_a_restart(rig):
    await rig.serve(max_runs_per_day=3, keep_runs=1)
    for _ in range(3):
        await rig.ended((await rig.fire())["run_id"])
    await rig.restart()
    assert (await rig.fire())["decision"] == "skipped"


async def test_a_manual_trigger_is_not_gated_but_counts(rig):
    await rig.serve(max_runs_per_day=1)
    for run_id in (1, 2):
        assert (await rig.call("trigger", name="review"))["decision"] == "started"
        await rig.ended(run_id)
    assert (await rig.fire())["decision"] == "skipped"


async def test_retries_count_and_are_gated(rig, home):
    home.write("~/exit", "1")
    await rig.serve(max_runs_per_day=2, restart="on-failure")
    await rig.fire()
    for run_id in (1, 2):
        await rig.ended(run_id)
        await rig.clock.advance(2)

    assert (await rig.ended(3))["reason"] == "budget"
    assert await rig.outcomes() == ["failed", "failed", "skipped"]
    assert (await rig.describe())["state"] == "failed"


async def test_a_held_firing_is_gated_by_the_cost_of_the_run_before_it(rig, home):
    home.write("~/stdout", json.dumps({"type": "result", "total_cost_usd": 0.6}) + "\n")
    home.hold()
    await rig.start(LISTEN, webhook(), agent(max_cost_per_day=0.5))
    await rig.fire()
    assert (await rig.fire(id="held"))["decision"] == "queued"
    home.release()

    skip = await rig.ended(2)
    assert (skip["reason"], skip["event_id"]) == ("budget", "held")
    await rig.clock.advance(24 * HOUR)
    view = await rig.describe()
    assert (view["cost_24h_usd"], view["total_cost_usd"], view["over_budget"]) == (0, 0.6, False)


async def test_small_costs_add_up_to_exactly_the_budget(rig, home):
    home.write("~/stdout", json.dumps({"type": "result", "total_cost_usd": 0.1}) + "\n")
    await rig.start(LISTEN, webhook(), agent(max_cost_per_day=0.8))
    for _ in range(8):
        await rig.ended((await rig.fire())["run_id"])
    assert (await rig.fire())["decision"] == "skipped"
