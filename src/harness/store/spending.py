"""The last 24 hours of starts, costs and outcomes, which outlive the records' pruning."""

from collections import Counter
from datetime import datetime, timedelta

from harness.clock import CLOCK_SLACK
from harness.model.records import Outcome, RunRecord
from harness.store.transactions import Database

DAY = timedelta(hours=24)

_IN_DAY = "at > ? AND at <= ?"
# The names of a harness's trials go on with "@", which sorts just before "A".
_WITH_TRIALS = (
    "harness IN (SELECT ?1 UNION SELECT harness FROM starts"
    " WHERE harness > ?1 || '@' AND harness < ?1 || 'A')"
)


class Spending:
    """A harness's figures include those of its trials."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def start(self, harness: str, record: RunRecord) -> None:
        row = (harness, _start_timestamp(record), record.run_id)
        self._db.write("INSERT INTO starts (harness, at, run_id) VALUES (?, ?, ?)", row)

    def settle(self, harness: str, record: RunRecord) -> None:
        counted = record.reason is None  # a try with a reason did no work
        self._db.write(
            "UPDATE starts SET cost_usd = ?, cost_unknown = ?, counted = ?"
            " WHERE harness = ? AND at BETWEEN ? - 0.001 AND ? + 0.001 AND run_id = ?",
            (
                *(record.cost_usd, bool(record.cost_unknown), counted),
                *(harness, _start_timestamp(record), _start_timestamp(record), record.run_id),
            ),
        )

    def count_outcome(self, outcome: Outcome, now: datetime) -> None:
        self._db.write(
            "INSERT INTO tallies VALUES (?, ?, 1)"
            " ON CONFLICT (hour, outcome) DO UPDATE SET count = count + 1",
            (_hour(now), outcome),
        )

    def runs(self, harness: str, now: datetime) -> int:
        query = f"SELECT count(*) FROM starts WHERE {_WITH_TRIALS} AND {_IN_DAY} AND counted"
        return int(self._db.scalar(query, (harness, *_day(now))))

    def unknown_costs(self, harness: str, now: datetime) -> int:
        query = f"SELECT count(*) FROM starts WHERE {_WITH_TRIALS} AND {_IN_DAY} AND cost_unknown"
        return int(self._db.scalar(query, (harness, *_day(now))))

    def cost(self, harness: str | None, now: datetime) -> float:
        """The last 24 hours' cost of one harness, or of all."""
        condition, names = (f"{_WITH_TRIALS} AND", [harness]) if harness else ("", [])
        query = (
            "SELECT total(cost_usd) FROM starts INDEXED BY starts_with_cost"
            f" WHERE {condition} {_IN_DAY} AND cost_usd IS NOT NULL"
        )
        # Ten runs at $0.10 have spent $1, though their floats sum to slightly less.
        return round(float(self._db.scalar(query, (*names, *_day(now)))), 9)

    def outcomes_by_hour(self, now: datetime) -> list[Counter[str]]:
        """The last 24 hours, oldest first."""
        first, hours = _hour(now) - 23, [Counter[str]() for _ in range(24)]
        query = "SELECT hour, outcome, count FROM tallies WHERE hour BETWEEN ? AND ?"
        for hour, outcome, count in self._db.read(query, (first, first + 23)):
            hours[hour - first][outcome] = count
        return hours

    def expire(self, now: datetime) -> None:
        """Also removes what a wrong clock dated in the future, which would one day count."""
        kept = now - 2 * DAY, now + CLOCK_SLACK
        moments = [moment.timestamp() for moment in kept]
        self._db.write("DELETE FROM starts WHERE at NOT BETWEEN ? AND ?", moments)
        self._db.write("DELETE FROM tallies WHERE hour NOT BETWEEN ? AND ?", [*map(_hour, kept)])


def _start_timestamp(record: RunRecord) -> float:
    """Stored records keep whole milliseconds, so `settle` matches this within 1 ms."""
    return record.started_at.timestamp()


def _day(now: datetime) -> tuple[float, float]:
    return (now - DAY).timestamp(), (now + CLOCK_SLACK).timestamp()


def _hour(moment: datetime) -> int:
    return int(moment.timestamp() // 3600)
