"""`harness stats` over a year of runs, spread so that hardly any two share a sum."""

import random
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from statistics import median

from benchmarks.measures import ms, timed
from benchmarks.servers import harness
from harness.model.facts import Facts, FindingFact
from harness.model.records import Cause, Outcome, RunRecord, Trigger
from harness.store.database import open_database
from harness.store.stats import note_findings
from harness.store.store import Store

RUNS = 100_000


def add_run(store, run_id, started_at, chance):
    name, repository = f"job{chance.randrange(10)}", f"team/app{chance.randrange(30)}"
    record = RunRecord(run_id, Trigger.WEBHOOK, Outcome.RUNNING, started_at)
    store.runs.add(name, record, kind="codex", model=f"m{chance.randrange(4)}", waited_ms=900)
    record = replace(
        record,
        outcome=Outcome.SUCCESS,
        ended_at=started_at + timedelta(minutes=2),
        agent={"cost_usd": chance.random()},
        repository=repository,
    )
    if chance.random() < 0.1:
        record.outcome, record.cause = Outcome.FAILED, chance.choice(list(Cause))
    store.runs.finish(name, record)
    finding = FindingFact("F1", chance.choice(["open", "fixed", "dismissed"]), is_new=True)
    facts = Facts(repository, f"https://forge.example/{repository}/pulls/{run_id}", [finding])
    note_findings(store.db, name, run_id, facts)


def fill(state):
    state.mkdir(parents=True)
    now, chance = datetime.now(UTC), random.Random(1)
    with closing(open_database(state / "state.db", now)) as connection:
        store = Store(connection, state)
        with store.db.transaction():
            for run_id in range(1, RUNS + 1):
                add_run(store, run_id, now - timedelta(days=365) * (1 - run_id / RUNS), chance)


def year_of_runs():
    with harness(prepare=fill) as ours:
        total = ours.json("stats")["total"]
        assert total["runs"] == total["findings"]["posted"] == RUNS
        for by in ("day", "harness", "model", "repository"):
            took = median(timed(lambda by=by: ours.cli("stats", "--by", by)) for _ in range(5))
            yield f"`harness stats --by {by}` over 100,000 runs", ms(took), "1 s", took <= 1


MEASURES = (year_of_runs,)
