"""Run records, and each harness's totals."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from harness.model.errors import UnknownRun
from harness.model.kept import EventRef
from harness.model.records import Cause, Outcome, RunRecord
from harness.model.units import rfc3339
from harness.payloads.strict_json import utf8
from harness.store.transactions import Database, Values

_IS_LIVE = "NOT instr(harness, '@')"
_ORDERS = {
    "started": "id",
    "name": "harness",
    "run_id": "run_id",
    "subject": "subject",
    "outcome": "outcome",
    "took": "took_ms",
    "cost": "cost_usd",
}
_CAUSE_OR_REASON = "coalesce(cause, json_extract(record, '$.reason'), outcome)"
_STAND_IN = "iif(subject IS NULL, lower(json_extract(record, '$.source')) || ' ' || event_id, '')"
"""What a list shows in place of a missing subject."""


class Totals(NamedTuple):
    last_run_id: int = 0
    records: int = 0
    """How many count toward `keep_runs`."""
    consecutive_failures: int = 0
    cost_usd: float | None = None
    failing: bool = False
    """The last run failed, and no operator has stopped the harness since."""


class StoredRun(NamedTuple):
    harness: str
    kind: str | None
    """None for a record that never had a process, and so has no log."""
    record: RunRecord


@dataclass(frozen=True)
class Search:
    harness: str | None = None
    """With none, the runs of trials are left out."""
    text: str | None = None
    """Part of the subject or the event ID."""
    words: Sequence[str] = ()
    """Each is part of the harness's name, the run ID, the subject or the outcome."""
    outcome: Outcome | None = None
    cause: str | None = None
    """A Cause. For a record that has none, its reason, or else its outcome."""
    since: datetime | None = None

    def clause(self) -> tuple[str, dict[str, object]]:
        tests = [] if self.harness else [_IS_LIVE]
        values: dict[str, object] = {}
        cause_column = "cause" if self.cause in list(Cause) else _CAUSE_OR_REASON
        for name, test, value in (
            ("harness", "harness = :harness", self.harness),
            ("text", "(instr(subject, :text) OR instr(event_id, :text))", _folded(self.text)),
            ("outcome", "outcome = :outcome", self.outcome),
            ("cause", f"{cause_column} = :cause", self.cause),
            ("since", "started_at >= :since", self.since and rfc3339(self.since)),
        ):
            if value is not None:
                tests.append(test)
                values[name] = value
        for number, word in enumerate(self.words):
            values[f"word{number}"] = word.casefold()
            columns = ("subject", "run_id", "outcome", "cause", "lower(harness)", _STAND_IN)
            matches = " OR ".join(f"instr({column}, :word{number})" for column in columns)
            if word.casefold() in ("fail", "failed"):  # a timeout is counted as one
                matches += " OR outcome = 'timed_out'"
            tests.append(f"({matches})")
        return f"WHERE {' AND '.join(tests)}", values


class Runs:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(
        self,
        harness: str,
        record: RunRecord,
        *,
        kind: str | None = None,
        model: str | None = None,
        waited_ms: int | None = None,
        expires_at: datetime | None = None,
    ) -> None:
        """A record with `expires_at` is kept until then, whatever `keep_runs` says."""
        self._db.write(
            "INSERT INTO runs (harness, run_id, kind, outcome, record, started_at, subject,"
            " event_id, expires_at, cause, model, waited_ms)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(harness, record.run_id, kind, record.outcome, json.dumps(record.to_json())),
                *(rfc3339(record.started_at), _folded(record.subject), _folded(record.event_id)),
                *(expires_at and expires_at.timestamp(), record.cause, model, waited_ms),
            ),
        )
        self._db.write(
            "INSERT INTO totals (harness, last_run_id, records) VALUES (?, ?, ?)"
            " ON CONFLICT (harness) DO UPDATE"
            " SET last_run_id = excluded.last_run_id, records = records + excluded.records",
            (harness, record.run_id, expires_at is None),
        )

    def update(self, harness: str, record: RunRecord) -> None:
        self._db.write(
            "UPDATE runs SET outcome = ?, record = ?, took_ms = ?, cost_usd = ?, cause = ?"
            " WHERE harness = ? AND run_id = ?",
            (
                *(record.outcome, json.dumps(record.to_json()), record.duration_ms or None),
                *(record.cost_usd, record.cause, harness, record.run_id),
            ),
        )

    def finish(self, harness: str, record: RunRecord) -> None:
        self.update(harness, record)
        self._db.write(
            "UPDATE totals SET failing = :failed,"
            " consecutive_failures = (consecutive_failures + :failed) * NOT :succeeded,"
            " cost_usd = coalesce(cost_usd + :cost, cost_usd, :cost) WHERE harness = :harness",
            {
                "failed": record.failed,
                "succeeded": record.outcome is Outcome.SUCCESS,
                "cost": record.cost_usd,
                "harness": harness,
            },
        )

    def correct(self, harness: str, record: RunRecord, charged: float | None) -> None:
        """Change a record that is finished already, and whose cost was counted as `charged`."""
        self.update(harness, record)
        if difference := (record.cost_usd or 0) - (charged or 0):
            statement = "UPDATE totals SET cost_usd = coalesce(cost_usd, 0) + ? WHERE harness = ?"
            self._db.write(statement, (difference, harness))

    def recover(self, harness: str, run_id: int) -> None:
        """A failed run has become a success. That counts only if it is the latest."""
        self._db.write(
            "UPDATE totals SET failing = 0, consecutive_failures = 0"
            " WHERE harness = ? AND last_run_id = ?",
            (harness, run_id),
        )

    def clear_failing(self, harness: str) -> None:
        self._db.write("UPDATE totals SET failing = 0 WHERE harness = ? AND failing", (harness,))

    def keep_until(self, harness: str, run_id: int, expires_at: datetime) -> None:
        """Make a record expire at that time, and no longer count toward `keep_runs`."""
        statement = (
            "UPDATE runs SET expires_at = ? WHERE harness = ? AND run_id = ? AND expires_at IS NULL"
        )
        if self._db.write(statement, (expires_at.timestamp(), harness, run_id)).rowcount:
            self._db.write("UPDATE totals SET records = records - 1 WHERE harness = ?", (harness,))

    def ended(self, harness: str, limit: int, offset: int = 0) -> list[int]:
        """The IDs of runs that had a process and have ended, newest first."""
        rows = self._db.read(
            "SELECT run_id FROM runs INDEXED BY runs_that_worked WHERE harness = ?"
            " AND kind IS NOT NULL AND json_extract(record, '$.reason') IS NULL"
            " AND outcome NOT IN ('running', 'unpublished') ORDER BY run_id DESC LIMIT ? OFFSET ?",
            (harness, limit, offset),
        )
        return [run_id for (run_id,) in rows]

    def remove(self, harness: str, run_id: int) -> None:
        self._db.write(
            "UPDATE totals SET records = records - 1 WHERE harness = :harness AND EXISTS (SELECT 1"
            " FROM runs WHERE harness = :harness AND run_id = :run_id AND expires_at IS NULL)",
            {"harness": harness, "run_id": run_id},
        )
        self._db.write("DELETE FROM runs WHERE harness = ? AND run_id = ?", (harness, run_id))

    def oldest(self, harness: str, limit: int, excluding: Collection[int]) -> list[int]:
        """The IDs of the oldest records that count toward `keep_runs`."""
        rows = self._db.read(
            "SELECT run_id FROM runs INDEXED BY runs_kept"
            " WHERE harness = ? AND expires_at IS NULL ORDER BY run_id LIMIT ?",
            (harness, limit + len(excluding)),
        )
        return [run_id for (run_id,) in rows if run_id not in excluding][:limit]

    def counted_among(self, harness: str, run_ids: Collection[int]) -> list[int]:
        """Those of `run_ids` that count toward `keep_runs`."""
        query = "SELECT 1 FROM runs WHERE harness = ? AND run_id = ? AND expires_at IS NULL"
        return [n for n in run_ids if self._db.read(query, (harness, n)).fetchone()]

    def expired(self, now: datetime, limit: int) -> list[tuple[str, int]]:
        """A record stays for as long as any of its events is kept, or any trial needs it."""
        query = (
            "SELECT harness, run_id FROM runs WHERE expires_at <= ? AND outcome != 'unpublished'"
            f" AND {_IS_LIVE} AND (harness, run_id) NOT IN (SELECT * FROM trial_originals)"
            " AND NOT EXISTS (SELECT 1 FROM kept_events"
            " WHERE harness = runs.harness AND run_id = runs.run_id) LIMIT ?"
        )
        return self._db.read(query, (now.timestamp(), limit)).fetchall()

    def find(
        self,
        search: Search,
        limit: int,
        *,
        offset: int = 0,
        order: str = "started",
        descending: bool = True,
    ) -> list[StoredRun]:
        where, values = search.clause()
        # Within one harness, run_id gives the same order as id, and has an index.
        column = "run_id" if search.harness and order == "started" else _ORDERS[order]
        direction = "DESC" if descending else "ASC"
        ties = "" if order == "started" else ", id DESC"
        page = f"{where} ORDER BY {column} {direction}{ties} LIMIT :limit OFFSET :offset"
        return self._select(page, values | {"limit": limit, "offset": offset})

    def count(self, search: Search) -> int:
        where, values = search.clause()
        return int(self._db.scalar(f"SELECT count(*) FROM runs {where}", values))

    def get(self, harness: str, run_id: int) -> StoredRun | None:
        found = self._select("WHERE harness = ? AND run_id = ?", (harness, run_id))
        return next(iter(found), None)

    def require(self, harness: str, run_id: int) -> StoredRun:
        """Raises UnknownRun."""
        if stored := self.get(harness, run_id):
            return stored
        raise UnknownRun(f"{harness} has no run {run_id}; it may have been pruned")

    def latest_with_log(self, harness: str) -> StoredRun | None:
        clause = "WHERE harness = ? AND kind IS NOT NULL ORDER BY run_id DESC LIMIT 1"
        return next(iter(self._select(clause, (harness,))), None)

    def last_failure(self, harness: str) -> RunRecord | None:
        clause = "WHERE harness = ? AND outcome IN ('failed', 'timed_out') ORDER BY run_id DESC"
        return next((run.record for run in self._select(f"{clause} LIMIT 1", (harness,))), None)

    def last_unsuccessful(self, harness: str) -> RunRecord | None:
        """The last run that had a process, and ended in a way that can lead to another try."""
        clause = (
            "WHERE harness = ? AND kind IS NOT NULL AND (outcome IN ('failed', 'interrupted')"
            " OR json_extract(record, '$.reason') = 'try_later') ORDER BY run_id DESC LIMIT 1"
        )
        return next((run.record for run in self._select(clause, (harness,))), None)

    def has_settled(self, event: EventRef) -> bool:
        """Whether a record shows that the event succeeded, or was withdrawn."""
        query = (
            "SELECT 1 FROM runs WHERE harness = ? AND event_id = ? AND started_at >= ?"
            " AND json_extract(record, '$.source') = ?"
            " AND outcome IN ('success', 'cancelled', 'replaced')"
        )
        received_at = rfc3339(datetime.fromtimestamp(event.received_at, UTC))
        values = (event.harness, _folded(event.event_id), received_at, event.source)
        return bool(self._db.scalar(query, values))

    def ids(self, harness: str) -> set[int]:
        query = "SELECT run_id FROM runs WHERE harness = ?"
        return {run_id for (run_id,) in self._db.read(query, (harness,))}

    def in_flight(self) -> list[StoredRun]:
        return self._select("WHERE outcome = 'running'", ())

    def totals(self, harness: str) -> Totals:
        query = f"SELECT {', '.join(Totals._fields)} FROM totals WHERE harness = ?"
        return Totals(*self._db.read(query, (harness,)).fetchone() or ())

    def _select(self, clause: str, values: Values) -> list[StoredRun]:
        rows = self._db.read(f"SELECT harness, kind, record FROM runs {clause}", values)
        return [
            StoredRun(harness, kind, RunRecord.from_json(json.loads(record)))
            for harness, kind, record in rows
        ]


def _folded(text: str | None) -> str | None:
    return text and utf8(text.casefold()).decode()
