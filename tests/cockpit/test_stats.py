"""The Stats screen."""

import random
from datetime import timedelta

import pytest

from harness.model.facts import Facts, FindingFact
from harness.model.records import Cause, Outcome, RunRecord, Trigger
from harness.store.stats import note_findings
from tests.cockpit.driver import SSH, open_cockpit
from tests.support.tables import agent, webhook

JOBS = {
    "review": (18, 0.4, ["claude-sonnet-4-5", "gpt-5-codex"]),
    "fix": (4, 1.6, ["claude-opus-4-5"]),
    "nightly": (1, 2.2, ["claude-sonnet-4-5"]),
}
"""Runs on a working day, their usual cost, and their models."""
CAUSES = [Cause.CHECK, Cause.CHECK, Cause.TURN_LIMIT, Cause.COST_CAP]
STATES = ["fixed"] * 6 + ["open"] * 3 + ["dismissed"] * 2 + ["withdrawn"]


def add_run(store, name, at, chance, cause):
    _, cost, models = JOBS[name]
    run_id, took = store.runs.totals(name).last_run_id + 1, timedelta(minutes=4 * cost)
    outcome = Outcome.FAILED if cause else Outcome.SUCCESS
    record = RunRecord(run_id, Trigger.WEBHOOK, outcome, at, at + took)
    record.cause, record.agent = cause, {"cost_usd": cost * chance.uniform(0.5, 1.5)}
    record.repository = chance.choice(["team/app", "team/app", "team/app", "team/api", "team/docs"])
    store.runs.add(name, record, kind="codex", model=chance.choice(models), waited_ms=4000)
    if name == "review" and not cause:
        findings = [FindingFact("F1", chance.choice(STATES), is_new=True)]
        facts = Facts(record.repository, f"https://forge.example/pulls/{run_id}", findings)
        note_findings(store.db, name, run_id, facts)


async def start_with_history(rig):
    """Three weeks, with quiet weekends and one day on which a key had expired."""
    await rig.start(SSH, webhook(), *map(agent, JOBS))
    store, chance = rig.daemon.engine.store, random.Random(3)
    with store.db.transaction():
        for ago in reversed(range(21)):
            at = rig.clock.now() - timedelta(days=ago)
            for name, (runs, _, _) in JOBS.items():
                busy = chance.uniform(0.6, 1.3) if at.weekday() < 5 else 0.1
                for _ in range(max(1, round(runs * busy))):
                    cause = chance.choice(CAUSES) if chance.random() < 0.07 else None
                    is_expired = ago == 4 and chance.random() < 0.6
                    add_run(store, name, at, chance, Cause.AUTH if is_expired else cause)


async def test_how_it_looks(rig, size, check_snapshot):
    await start_with_history(rig)
    async with open_cockpit(rig, size) as cockpit:
        await cockpit.press("7")
        await check_snapshot(cockpit, "stats", "Findings")


async def test_a_read_only_login_narrows_it_to_a_harness_and_a_period(rig):
    await start_with_history(rig)
    async with open_cockpit(rig, (200, 50), role="read_only") as cockpit:
        await cockpit.press("7")
        await cockpit.wait_for("gpt-5-codex")
        await cockpit.press("/", *"nightly", "enter")
        await cockpit.wait_for("Spend by day · nightly")
        await cockpit.wait_for("▌nightly", " 14 ")
        assert "gpt-5-codex" not in cockpit.text
        await cockpit.choose("F", "30")
        await cockpit.wait_for("▌nightly", " 21 ")


@pytest.mark.parametrize("size", [(80, 24), (36, 16)])
async def test_it_follows_runs_as_they_end(rig, size):
    await rig.serve()
    async with open_cockpit(rig, size) as cockpit:
        await cockpit.press("7")
        await cockpit.wait_for("No run has ended")
        await cockpit.choose("F", "365")
        await rig.fire()
        await cockpit.wait_for("▌review", " 1")
