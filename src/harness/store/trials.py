"""What each trial was asked to do. Its runs are in `runs`, under its own names."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from harness.model.trials import Trial
from harness.store.transactions import Database, Values


class Progress(NamedTuple):
    completed: int
    """The runs that came to their own end, whatever the outcome."""
    cost_usd: float | None


class Trials:
    """`add` and `remove` belong in a transaction."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, trial: Trial) -> Trial:
        number = self._db.write(
            "INSERT INTO trials (harness, started_at, changes, originals, repeat, max_cost)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            (
                *(trial.harness, trial.started_at.timestamp(), json.dumps(trial.changes)),
                *(json.dumps(trial.originals), trial.repeat, trial.max_cost),
            ),
        ).lastrowid
        return replace(trial, id=number or 0)

    def remove(self, trial: Trial) -> None:
        """Also removes its records."""
        self._db.write("DELETE FROM trials WHERE id = ?", (trial.id,))
        for name in trial.names:
            for table in ("runs", "totals", "backlogs"):
                self._db.write(f"DELETE FROM {table} WHERE harness = ?", (name,))

    def get(self, trial_id: int) -> Trial | None:
        return next(iter(self._select("WHERE id = ?", (trial_id,))), None)

    def listed(self, harness: str | None = None) -> list[Trial]:
        """Newest first."""
        return self._select("WHERE coalesce(?, harness) = harness ORDER BY id DESC", (harness,))

    def originals(self, harness: str) -> set[int]:
        """The runs that its trials repeat. Their reports need them, so they are not pruned."""
        query = "SELECT run_id FROM trial_originals WHERE harness = ?"
        return {run_id for (run_id,) in self._db.read(query, (harness,))}

    def progress(self, trial: Trial) -> Progress:
        query = (
            "SELECT count(*) FILTER (WHERE kind IS NOT NULL"
            " AND outcome NOT IN ('running', 'cancelled', 'interrupted', 'replaced')),"
            " sum(cost_usd) FROM runs WHERE harness IN (?, ?)"
        )
        return Progress(*self._db.read(query, (trial.name, trial.unchanged_name)).fetchone())

    def _select(self, clause: str, values: Values) -> list[Trial]:
        columns = "harness, started_at, changes, originals, repeat, max_cost, id"
        return list(map(_trial, self._db.read(f"SELECT {columns} FROM trials {clause}", values)))


def _trial(row: tuple[Any, ...]) -> Trial:
    harness, started_at, changes, originals, *rest = row
    moment = datetime.fromtimestamp(started_at, UTC)
    return Trial(harness, moment, json.loads(changes), json.loads(originals), *rest)
