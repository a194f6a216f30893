"""`harness stats`."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.display.charts import stacked
from harness.model.records import Outcome, RunRecord, Trigger
from tests.queue.pulls import finish, send
from tests.support.home import until
from tests.support.record_release import RELEASED
from tests.support.tables import LISTEN, agent, job, webhook
from tests.test_released_state import RELEASES, start_on

LEAVE_FACTS = [["sh", "-c", 'cat ~/facts > "$HARNESS_FACTS_FILE"']]


@pytest.fixture
def cost(home):
    home.write("~/stdout", json.dumps({"type": "result", "total_cost_usd": 0.3}) + "\n")
    return 0.3


def add_run(rig, name, started_at, cost=None, outcome=Outcome.SUCCESS, **fields):
    runs = rig.daemon.engine.store.runs
    record = RunRecord(
        runs.totals(name).last_run_id + 1,
        Trigger.MANUAL,
        outcome,
        started_at,
        started_at + timedelta(seconds=90),
        **{"agent": {"cost_usd": cost}} | fields,
    )
    runs.add(name, record, kind="codex")


async def groups(rig, field, **args):
    return {g["name"]: g.get(field) for g in (await rig.call("stats", **args))["groups"]}


async def total(rig, **args):
    return (await rig.call("stats", **args))["total"]


async def run_with_facts(rig, home, name, pull, *findings):
    facts = {
        "repository": "team/app",
        "link": f"https://forge.example/team/app/pulls/{pull}",
        "findings": [dict(zip(("id", "state", "is_new"), f, strict=False)) for f in findings],
    }
    home.write("~/facts", json.dumps(facts))
    return await rig.ended((await rig.call("trigger", name=name))["run_id"], name)


async def test_the_figures_outlast_pruning_expiry_and_the_harness(rig, home):
    home.hold()
    await rig.serve(keep_runs=1)
    await send(rig, "1", "2", "3", "4")
    assert (await total(rig))["runs"] == 0
    await rig.clock.advance(30)
    await finish(rig, home, 1, 1)
    await finish(rig, home, 3)
    await send(rig, "5")
    await finish(rig, home, 4)
    before = await total(rig)
    assert before["outcomes"] == {"success": 2, "skipped": 2, "failed": 1}
    assert (before["runs"], before["causes"]) == (3, {"exit_status": 1})
    assert (before["waited_ms"], before["mean_waited_ms"]) == (30_000, 10_000)

    await rig.clock.advance(8 * 86400)
    assert len(await rig.runs()) == 1
    await rig.reload(LISTEN)
    await rig.restart()
    assert await total(rig, name="review") == before


async def test_a_run_counts_once_as_its_outcome_changes(rig, home, cost):
    status = home.write("~/status", "75")
    await rig.start(LISTEN, webhook(), agent(after=[["sh", "-c", "exit $(cat ~/status)"]]))
    await rig.fire()
    for outcome, code in (("unpublished", "1"), ("failed", "0"), ("success", "0")):

        async def has_outcome(outcome=outcome):
            await rig.clock.advance()
            return await rig.outcomes() == [outcome]

        await until(has_outcome)
        figures = await total(rig)
        assert (figures["outcomes"], figures["cost_usd"]) == ({outcome: 1}, cost)
        assert figures["causes"] == ({"publish": 1} if outcome == "failed" else {})
        status.write_text(code)
        await rig.call("publish", name="review", run_id=1)


@pytest.mark.parametrize(
    ("zone", "midnight"),
    [("Asia/Kathmandu", "2030-01-05T18:15Z"), ("America/New_York", "2029-11-05T05:00Z")],
)
async def test_a_day_begins_at_the_daemons_midnight(rig, zone, midnight):
    await rig.start(job(schedule="@yearly"), zone=ZoneInfo(zone))
    moment = datetime.fromisoformat(midnight)
    day = moment.astimezone(ZoneInfo(zone)).date()
    for seconds, cost in ((-80_000, 1), (-1, 2), (0, 4), (80_000, 8)):
        add_run(rig, "review", moment + timedelta(seconds=seconds), cost)
    days = {str(day - timedelta(days=1)): 3, str(day): 12}
    assert await groups(rig, "cost_usd", by="day") == days
    assert await groups(rig, "cost_usd", by="day", since=f"{day}T23:00") == {str(day): 12}
    assert (await total(rig, since=f"{day}T01:00"))["cost_usd"] == 8
    assert (await total(rig, by="day", since="0001-01-02"))["cost_usd"] == 15


async def test_groups_come_costliest_first_and_leave_out_trials(rig, cost):
    await rig.start(LISTEN, webhook(), agent(model="large"))
    await rig.fire()
    await rig.ended()
    now = rig.clock.now()
    add_run(rig, "fix", now, agent={"cost_usd": 9, "models": ["b", "a"]}, repository="team/app")
    add_run(rig, "fix", now, outcome=Outcome.TIMED_OUT, cost_unknown=True)
    add_run(rig, "fix@1", now, 100)

    models = await groups(rig, "cost_usd", by="model")
    assert list(models.items()) == [("a + b", 9), ("large", cost), ("codex", 0)]
    assert await groups(rig, "runs", by="repository") == {"team/app": 1, None: 2}
    fix = await total(rig, name="fix")
    assert (fix["unknown_costs"], fix["ran_ms"], fix["mean_ran_ms"]) == (1, 180_000, 90_000)


async def test_a_finding_belongs_to_the_run_that_posted_it(rig, home, cost):
    dismiss = job("dismiss", argv=["true"], before=[*LEAVE_FACTS, ["sh", "-c", "exit 78"]])
    await rig.start(LISTEN, webhook(), agent(after=LEAVE_FACTS, keep_runs=1), dismiss)
    posted = [(f"F{number}", "open", True) for number in (1, 2, 3)]
    await run_with_facts(rig, home, "review", 1, *posted)
    first_day = str(rig.clock.now().astimezone(UTC).date())
    await rig.clock.advance(86400)
    await run_with_facts(rig, home, "review", 1, ("F1", "fixed", True), ("F9", "fixed"))
    await run_with_facts(rig, home, "review", 2, ("F1", "open", True))
    await run_with_facts(rig, home, "dismiss", 1, ("F2", "dismissed"))
    add_run(rig, "fix", rig.clock.now(), 50, repository="team/app")

    counts = {"posted": 4, "fixed": 1, "dismissed": 1, "withdrawn": 0, "open": 2}
    assert await groups(rig, "findings") == {"review": counts, "dismiss": None, "fix": None}
    assert (await groups(rig, "findings", by="day"))[first_day] == counts | {"posted": 3, "open": 1}
    assert await groups(rig, "findings", by="repository") == {"team/app": counts}
    assert (await total(rig))["cost_per_fix_usd"] == pytest.approx(3 * cost)
    lines = [line.split() for line in (await home.cli("stats")).stdout.splitlines()]
    assert ["review", "4", "1", "1", "2", f"${3 * cost:.2f}"] in lines


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
async def test_a_released_history_is_counted(rig, home, release):
    expected = await start_on(release, rig, home)
    figures = await total(rig, name="review")
    assert figures["cost_usd"] == (await rig.describe())["total_cost_usd"]
    assert figures["outcomes"].keys() == {run["outcome"] for run in expected["runs"]["review"]}


async def test_what_was_pruned_before_the_upgrade_counts_without_a_date(rig, home, tmp_path):
    release = shutil.copytree(RELEASED / "0.2.0", tmp_path / "release")
    with closing(sqlite3.connect(release / "state/state.db")) as connection, connection:
        connection.execute("DELETE FROM runs WHERE harness = 'review' AND run_id = 1")
    await start_on(release, rig, home)
    stats = await rig.call("stats", name="review", by="day")
    earlier = stats["groups"][0]
    assert (earlier["name"], earlier["outcomes"]) == (None, {"unknown": 1})
    assert 0 < earlier["cost_usd"] <= stats["total"]["cost_usd"] == 0.5
    assert "unknown" not in (await total(rig, since="1960-01-01"))["outcomes"]


async def test_the_command_draws_bars_and_names_a_mistake(rig, home):
    await rig.start(job(schedule="@yearly"))
    assert (await home.cli("stats")).stdout == "No runs yet.\n"
    for outcome in (*[Outcome.SUCCESS] * 3, Outcome.FAILED):
        add_run(rig, "review", rig.clock.now(), 0.5, outcome)
    add_run(rig, "fix", rig.clock.now(), 0.5)
    assert (await home.cli("stats")).stdout.splitlines()[:4] == [
        "HARNESS  RUNS          FAILED  COST              TOOK",
        "review   4 ████████▒▒  1       $2.00 ██████████  1m30s",
        "fix      1 ██                  $0.50 ██▌         1m30s",
        "Total    5             1       $2.50             1m30s",
    ]
    assert (await home.json("stats", "fix"))["total"]["runs"] == 1
    assert "since needs a duration" in (await home.cli("stats", "--since", "lately")).stderr
    assert (await home.json("stats", "absent"))["error"] == "unknown_harness"


@given(st.lists(st.integers(0, 500), min_size=3, max_size=3), st.integers(0, 500))
def test_a_stacked_bar_shows_each_part_within_its_length(parts, more):
    cells = stacked(parts, sum(parts) + more, 10)
    assert sum(cells) <= 10
    assert list(map(bool, cells)) == list(map(bool, parts))
