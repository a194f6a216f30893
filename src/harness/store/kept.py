"""Kept events: a row for each event of each record that was not a success, and the event's file."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from harness.model.kept import EventRef, KeptEvent, KeptStatus
from harness.payloads.envelope import Event
from harness.store.event_files import EventFiles
from harness.store.transactions import Database, Values

_FIELDS = KeptEvent._fields
_INSERT = f"INSERT INTO kept_events ({', '.join(_FIELDS)}) VALUES (:{', :'.join(_FIELDS)})"
_SAME_EVENT = "harness = ? AND source = ? AND event_id = ? AND received_at = ?"
_NOT_QUEUED = (
    "NOT EXISTS (SELECT 1 FROM firings INDEXED BY firings_by_event"
    " WHERE harness = kept.harness AND event_id = kept.event_id"
    " AND source = kept.source AND received_at = kept.received_at)"
)
_HAS_FILE = "status NOT IN ('repeated', 'succeeded')"
_IN_ALLOWANCE = "harness = ? AND (status = 'open') = ?"


class Usage(NamedTuple):
    events: int
    size: int


class CauseGroup(NamedTuple):
    harness: str
    cause: str
    events: int
    last_run_id: int


class KeptEvents:
    """Every change belongs in a transaction."""

    def __init__(self, db: Database, folder: Path) -> None:
        self.files = EventFiles(db, folder)
        self._db = db

    def event_file(self, kept: KeptEvent) -> Path:
        return self.files.path(kept.harness, kept.id)

    def add(self, kept: KeptEvent, event: Event | Path) -> Path:
        number = self._db.write(_INSERT, kept._asdict() | {"id": None}).lastrowid or 0
        return self.files.add(kept.harness, number, event)

    def set_status(self, kept: KeptEvent, status: KeptStatus) -> None:
        statement = "UPDATE kept_events SET status = ?, size = ? WHERE id = ?"
        self._db.write(statement, (status, kept.size if status.has_file else 0, kept.id))
        if not status.has_file:
            self.files.remove(kept.harness, kept.id)

    def forget_log(self, kept: KeptEvent) -> None:
        self._db.write("UPDATE kept_events SET log_size = 0 WHERE id = ?", (kept.id,))

    def set_key(self, kept: KeptEvent, key: bytes | None) -> None:
        self._db.write("UPDATE kept_events SET key = ? WHERE id = ?", (key, kept.id))

    def clear_keys(self, harness: str) -> None:
        statement = "UPDATE kept_events SET key = NULL WHERE harness = ? AND status = 'open'"
        self._db.write(statement, (harness,))

    def remove(self, kept: KeptEvent) -> None:
        # At once, as a file that a crash left without its row would be recovered.
        self.event_file(kept).unlink(missing_ok=True)
        self._db.write("DELETE FROM kept_events WHERE id = ?", (kept.id,))

    def of_event(self, ref: EventRef) -> list[KeptEvent]:
        return self._select(f"INDEXED BY kept_by_event WHERE {_SAME_EVENT}", ref)

    def open_of(self, harness: str) -> list[KeptEvent]:
        return self._select("WHERE harness = ? AND status = 'open'", (harness,))

    def open_with_id(self, ref: EventRef) -> list[KeptEvent]:
        """Those with its ID that arrived at another time."""
        return self._select(
            "INDEXED BY kept_by_event WHERE harness = ? AND source = ? AND event_id = ?"
            " AND received_at != ? AND status = 'open'",
            ref,
        )

    def of_record(self, harness: str, run_id: int, limit: int = -1) -> list[KeptEvent]:
        return self._select("WHERE harness = ? AND run_id = ? LIMIT ?", (harness, run_id, limit))

    def all_succeeded(self, harness: str, run_id: int) -> bool:
        # Two ranges use the index, where != would read every event of the record.
        query = "SELECT 1 FROM kept_events WHERE harness = ? AND run_id = ? AND status {} ?"
        values = (harness, run_id, KeptStatus.SUCCEEDED)
        return not any(self._db.scalar(query.format(sign), values) for sign in "<>")

    def open_with_key(self, harness: str, key: bytes) -> list[KeptEvent]:
        clause = "INDEXED BY kept_by_key WHERE harness = ? AND key = ? AND status = 'open'"
        return self._select(clause, (harness, key))

    def unqueued(self, equal: Mapping[str, object], since: float = 0) -> list[KeptEvent]:
        """Oldest first, the events that have these values and that no firing has. None is any."""
        wanted = {column: value for column, value in equal.items() if value is not None}
        tests = [*(f"{column} = ?" for column in wanted), "kept_at >= ?", _HAS_FILE, _NOT_QUEUED]
        clause = f"WHERE {' AND '.join(tests)} ORDER BY received_at, id"
        return self._select(clause, [*wanted.values(), since])

    def with_files(self) -> list[KeptEvent]:
        return self._select(f"WHERE {_HAS_FILE}", ())

    def open_by_cause(self) -> list[CauseGroup]:
        query = (
            "SELECT harness, cause, count(*), max(run_id) FROM kept_events AS kept"
            f" WHERE status = 'open' AND {_NOT_QUEUED} GROUP BY harness, cause"
        )
        return [CauseGroup(*row) for row in self._db.read(query)]

    def usage(self, harness: str, is_open: bool) -> Usage:
        query = "SELECT count(*), coalesce(sum(size + log_size), 0) FROM kept_events"
        rows = self._db.read(f"{query} WHERE {_IN_ALLOWANCE}", (harness, is_open))
        return Usage(*rows.fetchone())

    def oldest(
        self, harness: str, is_open: bool, limit: int, *, with_log: bool = False
    ) -> list[KeptEvent]:
        test = "log_size" if with_log else _NOT_QUEUED
        clause = f"INDEXED BY kept_by_run WHERE {_IN_ALLOWANCE} AND {test} ORDER BY run_id LIMIT ?"
        return self._select(clause, (harness, is_open, limit))

    def kept_before(self, moment: datetime, limit: int) -> list[KeptEvent]:
        clause = f"WHERE kept_at <= ? AND {_NOT_QUEUED} LIMIT ?"
        return self._select(clause, (moment.timestamp(), limit))

    def _select(self, clause: str, values: Values) -> list[KeptEvent]:
        query = f"SELECT {', '.join(_FIELDS)} FROM kept_events AS kept {clause}"
        rows = map(KeptEvent._make, self._db.read(query, values))
        return [kept._replace(status=KeptStatus(kept.status)) for kept in rows]
