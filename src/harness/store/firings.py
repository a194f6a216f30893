"""The queue: a row for each firing that has not ended, and a file for its event."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from harness.model.firing import Firing, FiringState
from harness.model.kept import EventRef
from harness.model.overlap import Backlog
from harness.model.records import Trigger
from harness.payloads.envelope import Event
from harness.payloads.strict_json import utf8
from harness.store.event_files import EventFiles
from harness.store.transactions import Database, Values, When

_COLUMNS = [field.name for field in fields(Firing)]
_TIMES = ("held_at", "not_before", "burst_since", "limited_since", "deferred_since", "received_at")
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM firings"
_INSERT = f"INSERT INTO firings ({', '.join(_COLUMNS)}) VALUES (:{', :'.join(_COLUMNS)})"
_UPDATE = (
    "UPDATE firings SET state = :state, attempt = :attempt, not_before = :not_before,"
    " limited_since = :limited_since, approved_by = :approved_by, run_id = :run_id,"
    " reserved_usd = :reserved_usd, key = :key, note = :note, burst_since = :burst_since,"
    " deferred_since = :deferred_since,"
    " received_at = :received_at WHERE id = :id"
)
_HELD = "state != 'running'"


class Firings:
    """`add` and `remove` belong in a transaction."""

    def __init__(self, db: Database, folder: Path) -> None:
        self.files = EventFiles(db, folder)
        self._db = db
        db.connection.create_function("casefold", 1, str.casefold, deterministic=True)

    def event_file(self, firing: Firing) -> Path:
        return self.files.path(firing.harness, firing.id)

    def add(
        self,
        firing: Firing,
        event: Event | Path | None,
        *,
        first: bool = False,
        place_of: Firing | None = None,
    ) -> Firing:
        """Store a firing last in the queue, or else first, or in the place of another."""
        if first:
            query = "SELECT coalesce(min(position), 1) - 1 FROM firings WHERE harness = ?"
            position = self._db.scalar(query, (firing.harness,))
        elif place_of:
            position = place_of.position
        else:
            position = self._db.scalar("SELECT coalesce(max(id), 0) + 1 FROM firings")
        # A manual firing waits for a run with its key, but not for a held firing with it.
        behind = bool(firing.key and not firing.is_manual and self._first_with_key(firing))
        row = _row(firing) | {"id": None, "position": position, "behind": behind}
        number = self._db.write(_INSERT, row).lastrowid or 0
        stored = replace(firing, id=number, position=position, behind=behind)
        if event:
            self.files.add(firing.harness, number, event)
        return stored

    def update(self, firing: Firing) -> None:
        self._db.write(_UPDATE, _row(firing))

    def release_due(self, now: datetime) -> set[str]:
        """Make the delayed firings that are due ready, and return their harnesses' names."""
        due, values = "WHERE state = 'delayed' AND not_before <= ?", (now.timestamp(),)
        names = {name for (name,) in self._db.read(f"SELECT harness FROM firings {due}", values)}
        if names:
            self._db.write(f"UPDATE firings SET state = 'ready', not_before = NULL {due}", values)
        return names

    def require_approval(self, harness: str) -> list[Firing]:
        """Returns the firings that did not wait for approval before."""
        clause = (
            "WHERE harness = ? AND state IN ('ready', 'delayed') AND approved_by IS NULL"
            " AND trigger != 'manual'"
        )
        firings = list(self._all(f"{clause} ORDER BY position", (harness,)))
        self._db.write(f"UPDATE firings SET state = 'unapproved' {clause}", (harness,))
        return firings

    def waive_approval(self, harness: str) -> None:
        self._db.write(
            "UPDATE firings SET state = CASE WHEN not_before THEN 'delayed' ELSE 'ready' END"
            " WHERE harness = ? AND state = 'unapproved'",
            (harness,),
        )

    def clear_keys(self, harness: str) -> None:
        self._db.write("UPDATE firings SET key = NULL, note = NULL WHERE harness = ?", (harness,))

    def order_by_key(self, harness: str) -> None:
        """Put each firing behind the earlier ones with its key, after keys have changed."""
        self._db.write(
            "UPDATE firings SET behind = trigger != 'manual' AND EXISTS (SELECT 1 FROM firings"
            " AS earlier WHERE (earlier.harness, earlier.key) = (firings.harness, firings.key)"
            " AND earlier.id < firings.id) WHERE harness = ?",
            (harness,),
        )

    def shorten_waits(self, harness: str, now: datetime, debounce: float, retry: float) -> None:
        """Cap each wait at `debounce` or `retry` seconds from now, and other times at now."""
        self._db.write(
            "UPDATE firings SET held_at = min(held_at, :now), burst_since = min(burst_since, :now),"
            " limited_since = min(limited_since, :now), not_before = min(not_before,"
            " :now + CASE attempt WHEN 1 THEN :debounce ELSE :retry END) WHERE harness = :harness",
            {"harness": harness, "now": now.timestamp(), "debounce": debounce, "retry": retry},
        )

    def remove(self, firing: Firing, when: When | None = None) -> None:
        self._db.write("DELETE FROM firings WHERE id = ?", (firing.id,))
        if firing.key and (head := self._first_with_key(firing)):
            self._db.write("UPDATE firings SET behind = 0 WHERE id = ?", (head,))
        if firing.event_id:
            self.files.remove(firing.harness, firing.id, when)

    def get(self, firing_id: int) -> Firing | None:
        return self._one("WHERE id = ?", (firing_id,))

    def backlog(self, harness: str) -> Backlog:
        query = "SELECT firings, retries, size FROM backlogs WHERE harness = ?"
        return Backlog(*self._db.read(query, (harness,)).fetchone() or ())

    def backlogs(self) -> dict[str, int]:
        """How many are held, for each harness that holds any."""
        return dict(self._db.read("SELECT harness, firings FROM backlogs WHERE firings"))

    def held(self, harness: str, limit: int = -1) -> Iterator[Firing]:
        """In queue order."""
        return self._all(
            f"WHERE harness = ? AND {_HELD} ORDER BY position LIMIT ?", (harness, limit)
        )

    def in_start_order(
        self, harness: str | None, words: Sequence[str], limit: int, offset: int
    ) -> Iterator[Firing]:
        """Held firings that have each of `words` in their harness's name or their subject."""
        tests, values = [_HELD], []
        if harness:
            tests.append("harness = ?")
            values.append(harness)
        for word in words:
            tests.append("instr(casefold(harness || ' ' || coalesce(subject, '')), ?)")
            values.append(word.casefold())
        # A firing waits at least as long as the earlier one with its key.
        head = (
            "SELECT not_before FROM firings AS head"
            " WHERE head.harness = firings.harness AND head.key = firings.key ORDER BY id LIMIT 1"
        )
        order = f"max(coalesce(not_before, 0), coalesce(CASE WHEN behind THEN ({head}) END, 0))"
        clause = f"WHERE {' AND '.join(tests)} ORDER BY {order}, position LIMIT ? OFFSET ?"
        # Fetched at once, so that the caller may await between them.
        return map(
            _firing, self._db.read(f"{_SELECT} {clause}", [*values, limit, offset]).fetchall()
        )

    def unapproved(self) -> int:
        query = "SELECT count(*) FROM firings WHERE state = 'unapproved'"
        return int(self._db.scalar(query))

    def first_unapproved(self, limit: int) -> list[Firing]:
        return list(self._all("WHERE state = 'unapproved' ORDER BY id LIMIT ?", (limit,)))

    def unapproved_by_harness(self) -> list[tuple[str, int, int]]:
        """Each harness's name, how many of its firings wait for approval, and the first of them."""
        query = "SELECT harness, count(*), min(id) FROM firings WHERE state = 'unapproved'"
        return self._db.read(f"{query} GROUP BY harness").fetchall()

    def retries_by_harness(self) -> list[tuple[str, int]]:
        """How many of each harness's firings wait for another try, after a failure or exit 75."""
        query = (
            "SELECT harness, count(*) FROM firings WHERE state = 'delayed'"
            " AND (attempt > 1 OR deferred_since IS NOT NULL) GROUP BY harness"
        )
        return self._db.read(query).fetchall()

    def with_events(self) -> list[Firing]:
        return list(self._all("WHERE event_id IS NOT NULL", ()))

    def of_event(self, event: EventRef) -> list[Firing]:
        clause = "WHERE harness = ? AND source = ? AND event_id = ? AND received_at = ?"
        return list(self._all(clause, event))

    def has_successor(self, firing: Firing) -> bool:
        """Whether another firing has the same key, or none like it, and a newer event."""
        clause = (
            "INDEXED BY firings_by_key WHERE harness = :harness AND key IS :key AND id != :id"
            " AND (received_at > :received_at OR received_at = :received_at"
            " AND :id AND id > :id AND NOT retried)"
        )
        return self._one(clause, _row(firing)) is not None

    def ids(self, harness: str) -> list[int]:
        query = "SELECT id FROM firings WHERE harness = ? ORDER BY id"
        return [number for (number,) in self._db.read(query, (harness,))]

    def running(self) -> list[Firing]:
        return list(self._all("WHERE state = 'running'", ()))

    def sources(self, harness: str) -> set[str | None]:
        query = f"SELECT DISTINCT source FROM firings WHERE harness = ? AND {_HELD}"
        return {source for (source,) in self._db.read(query, (harness,))}

    def held_from(self, harness: str, sources: Collection[str | None]) -> list[int]:
        """The IDs of the held firings from these sources, in queue order."""
        query = f"SELECT id, source FROM firings WHERE harness = ? AND {_HELD} ORDER BY position"
        return [number for number, source in self._db.read(query, (harness,)) if source in sources]

    def ready(self, harness: str, *, only_manual: bool = False) -> Iterator[Firing]:
        """The firings that are ready and first for their key, in queue order."""
        index, manual = "firings_ready", ""
        if only_manual:
            index, manual = "firings_manual", "AND trigger = 'manual' AND attempt = 1"
        return self._all(
            f"INDEXED BY {index} WHERE harness = ? AND state = 'ready' AND NOT behind {manual}"
            " ORDER BY position",
            (harness,),
        )

    def last_with_key(self, harness: str, key: bytes) -> Firing | None:
        clause = f"WHERE harness = ? AND key = ? AND {_HELD} ORDER BY id DESC LIMIT 1"
        return self._one(clause, (harness, key))

    def last_without_key(self, harness: str, triggers: Collection[Trigger]) -> Firing | None:
        """Retries are left out."""
        clause = (
            f"INDEXED BY firings_by_key WHERE harness = ? AND key IS NULL AND {_HELD}"
            f" AND attempt = 1 AND trigger IN ({', '.join('?' * len(triggers))})"
            " ORDER BY id DESC LIMIT 1"
        )
        return self._one(clause, (harness, *triggers))

    def next_due(self) -> datetime | None:
        query = "SELECT min(not_before) FROM firings WHERE state = 'delayed'"
        return _from_timestamp(self._db.scalar(query))

    def stray_files(self) -> list[Path]:
        return self.files.strays(self._db.read("SELECT harness, id FROM firings"))

    def rename_old_files(self) -> None:
        """Format 2 named a file after its firing alone."""
        for firing in self.with_events():
            if (old := self.files.folder / f"{firing.id}.json").exists():
                old.rename(self.event_file(firing))

    def _first_with_key(self, firing: Firing) -> int | None:
        query = "SELECT min(id) FROM firings WHERE harness = ? AND key = ?"
        number: int | None = self._db.scalar(query, (firing.harness, firing.key))
        return number

    def _one(self, clause: str, values: Values) -> Firing | None:
        row = self._db.read(f"{_SELECT} {clause}", values).fetchone()
        return _firing(row) if row else None

    def _all(self, clause: str, values: Values) -> Iterator[Firing]:
        """Read as it is iterated, so finish or drop it before the next write."""
        return map(_firing, self._db.read(f"{_SELECT} {clause}", values))


def _row(firing: Firing) -> dict[str, Any]:
    row = {column: getattr(firing, column) for column in _COLUMNS}
    # An ID that came out of JSON may hold a lone surrogate, which SQLite cannot take as text.
    row["event_id"] = firing.event_id and utf8(firing.event_id).decode()
    return row | {column: row[column].timestamp() for column in _TIMES if row[column]}


def _firing(values: tuple[Any, ...]) -> Firing:
    row = dict(zip(_COLUMNS, values, strict=True))
    row |= {column: _from_timestamp(row[column]) for column in _TIMES}
    row |= {"trigger": Trigger(row["trigger"]), "state": FiringState(row["state"])}
    return Firing(**row)


def _from_timestamp(timestamp: float | None) -> datetime | None:
    return None if timestamp is None else datetime.fromtimestamp(timestamp, UTC)
