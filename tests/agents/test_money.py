"""What a run is charged, however it ends."""

import pytest

from tests.agents.streams import claude, lines
from tests.support.tables import LISTEN, agent, webhook

STARTED = lines({"type": "system", "subtype": "init", "session_id": "s-1"})


async def test_a_runs_cap_is_reserved_while_it_is_in_flight_and_then_given_back(rig, home):
    home.write("~/stdout", claude(total_cost_usd=0.25))
    home.hold()
    money = {"max_cost_per_run": 2, "max_cost_per_day": 4}
    await rig.start(LISTEN, webhook(), agent(durable=True, concurrency=3, **money))
    decisions = [(await rig.fire())["decision"] for _ in range(3)]
    assert decisions == ["started", "started", "queued"]
    assert "--max-budget-usd 2.0" in " ".join((await home.seen("review", 1))["argv"])

    await rig.restart()
    assert [firing["waiting_for"] for firing in await rig.call("queue")] == ["budget"]
    home.release("review", 1)
    await home.seen("review", 3)
    assert (await rig.describe())["cost_24h_usd"] == 0.25
    home.release()


@pytest.mark.parametrize(("cost", "then"), [(0.25, "success"), (2, "skipped")])
async def test_a_budget_that_is_only_reserved_holds_a_firing(rig, home, cost, then):
    home.write("~/stdout", claude(total_cost_usd=cost))
    home.hold()
    await rig.start(LISTEN, webhook(), agent(concurrency=2, max_cost_per_run=2, max_cost_per_day=2))
    assert [(await rig.fire())["decision"] for _ in range(2)] == ["started", "queued"]
    assert [firing["waiting_for"] for firing in await rig.call("queue")] == ["budget"]
    home.release()
    assert (await rig.ended(2))["outcome"] == then


async def test_a_run_that_dies_with_no_report_is_charged_its_cap(rig, home):
    home.write("~/stdout", STARTED)
    home.write("~/exit", "137")
    await rig.start(LISTEN, webhook(), agent(max_cost_per_run=2, max_cost_per_day=2))
    await rig.fire()
    assert (await rig.ended())["agent"] == {"cost_usd": 2}
    assert (await rig.fire())["decision"] == "skipped"


@pytest.mark.parametrize(
    ("reported", "exit_code", "charged"), [(0, 137, 2), (0, 1, 2), (3, 137, 3), (500, 0, 4)]
)
async def test_a_report_that_may_be_forged_is_held_near_the_cap(
    rig, home, reported, exit_code, charged
):
    home.write("~/stdout", claude(total_cost_usd=reported))
    home.write("~/exit", str(exit_code))
    await rig.start(LISTEN, webhook(), agent(max_cost_per_run=2))
    await rig.fire()
    assert (await rig.ended())["agent"]["cost_usd"] == charged


async def test_with_no_cap_its_cost_is_unknown_and_not_nothing(rig, home):
    home.write("~/stdout", STARTED)
    home.write("~/exit", "137")
    await rig.start(LISTEN, webhook(), agent())
    await rig.fire()
    record = await rig.ended()
    assert (record["cost_unknown"], "agent" in record) == (True, False)
    listing = (await home.cli("runs", "review")).stdout
    assert ("unknown" in listing, "$0.00" in listing) == (True, False)


async def test_a_run_whose_agent_never_started_costs_nothing(rig):
    keys = {"before": [["sh", "-c", "exit $((76 + HARNESS_RUN_ID))"]], "max_cost_per_run": 2}
    await rig.start(LISTEN, webhook(), agent(max_runs_per_day=2, **keys))
    for run_id in (1, 2, 3):
        await rig.fire()
        await rig.ended(run_id)

    ended = [(run["outcome"], run.get("reason")) for run in await rig.runs()]
    assert ended == [("failed", None), ("skipped", "nothing_to_do"), ("failed", None)]
    assert not (await rig.describe()).get("cost_24h_usd")


async def test_an_empty_error_result_leaves_the_cost_before_it(rig, home):
    empty = {"type": "result", "subtype": "error_during_execution", "total_cost_usd": 0}
    home.write("~/stdout", claude(total_cost_usd=1.25) + lines(empty))
    await rig.start(LISTEN, webhook(), agent(max_cost_per_run=2))
    await rig.fire()
    record = await rig.ended()
    assert (record["outcome"], record["agent"]["cost_usd"]) == ("failed", 1.25)


async def test_a_session_that_is_resumed_by_args_is_charged_the_difference(rig, home):
    await rig.start(LISTEN, webhook(), agent(args=["--continue"]))
    for run_id, so_far in enumerate((0.05, 0.10, 0.15), 1):
        home.write("~/stdout", claude(total_cost_usd=so_far))
        await rig.fire()
        assert (await rig.ended(run_id))["agent"]["cost_usd"] == 0.05
    assert (await rig.describe())["cost_24h_usd"] == 0.15
