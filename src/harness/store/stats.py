"""The figures behind `harness stats`, which outlast the records.

Triggers in schema.py keep the sums for each quarter of an hour, so that a day can begin in any
time zone. Findings have a row each, as their states change.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime, time, timedelta, tzinfo
from pathlib import Path

from harness.model.errors import Unavailable
from harness.model.facts import Facts
from harness.model.records import FAILURES
from harness.model.stats import UNKNOWN, Grouping, Sums
from harness.store.transactions import Database

PERIOD = 900
UNDATED = 0
"""The period of what had been pruned before format 3."""
_END_OF_TIME = 2**62

_SUMMED = ("cost_micros", "unknown_costs", "waits", "waited_ms", "timed", "ran_ms")
# A run with no repository is from before findings were counted, or is not a review.
_IS_REVIEW = "repository != '' AND harness IN (SELECT harness FROM findings)"
AMOUNTS = {name: name for name in _SUMMED} | {"review_micros": f"cost_micros * ({_IS_REVIEW})"}


def note_findings(db: Database, harness: str, run_id: int, facts: Facts) -> None:
    """A finding belongs to the run that posted it, whose record must say that its work ended."""
    for finding in facts.findings:
        if finding.is_new:
            db.write(
                "INSERT OR IGNORE INTO findings SELECT ?, ?, ?, period, harness, model, ?"
                " FROM run_figures WHERE harness = ? AND run_id = ?",
                (facts.link, finding.id, finding.state, facts.repository or "", harness, run_id),
            )
        db.write(
            "UPDATE findings SET state = ? WHERE link = ? AND id = ?",
            (finding.state, facts.link, finding.id),
        )


def read_stats(
    state: Path, by: Grouping, harness: str | None, since: datetime | None, zone: tzinfo
) -> dict[str, Sums]:
    """The sums by name, which is "" where none applies. Safe in a thread. Raises Unavailable."""
    first = UNDATED if since is None else max(UNDATED + 1, _period(since))
    with _snapshot(state / "state.db") as db:
        reader = _Reader(db, harness)
        if by != "day":
            return reader.sums(by, first, _END_OF_TIME)
        days = reader.sums("''", first, UNDATED + 1)
        start = max(first, UNDATED + 1)
        while period := reader.next_period(start):
            day = datetime.fromtimestamp(period * PERIOD, zone).date()
            start = max(period + 1, _period(midnight(day + timedelta(days=1), zone)))
            if sums := reader.sums("''", period, start).get(""):
                days[day.isoformat()] = sums
        return days


def midnight(day: date, zone: tzinfo) -> datetime:
    return datetime.combine(day, time(), zone)


def _period(moment: datetime) -> int:
    return int(moment.timestamp() // PERIOD)


@contextmanager
def _snapshot(path: Path) -> Iterator[Database]:
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            connection.execute("BEGIN")
            yield Database(connection)
    except sqlite3.Error as error:
        raise Unavailable(f"cannot read the database: {error}") from error


class _Reader:
    def __init__(self, db: Database, harness: str | None) -> None:
        self._db = db
        self._harness = harness

    def next_period(self, start: int) -> int | None:
        period: int | None = self._db.scalar(
            "SELECT min(period) FROM stats WHERE period >= ?", (start,)
        )
        return period

    def sums(self, column: str, start: int, end: int) -> dict[str, Sums]:
        groups = defaultdict[str, Sums](Sums)
        where = "WHERE period >= ? AND period < ? AND harness = coalesce(?, harness)"
        values = (start, end, self._harness)
        amounts = ", ".join(f"sum({amount})" for amount in AMOUNTS.values())
        for name, outcome, cause, count, *sums in self._db.read(
            f"SELECT {column}, outcome, cause, sum(count), {amounts} FROM stats {where}"
            " GROUP BY 1, 2, 3 HAVING sum(count)",
            values,
        ):
            groups[name].outcomes[outcome] += count
            groups[name].amounts.update(dict(zip(AMOUNTS, sums, strict=True)))
            if outcome in FAILURES:
                groups[name].causes[cause or UNKNOWN] += count
        query = f"SELECT {column}, state, count(*) FROM findings {where} GROUP BY 1, 2"
        for name, state, count in self._db.read(query, values):
            groups[name].findings[state] = count
        return dict(groups)
