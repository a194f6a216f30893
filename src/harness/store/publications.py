"""The unpublished runs: their work is done, and their `after` steps are held."""

import json
from datetime import UTC, datetime
from enum import StrEnum, auto
from typing import Any, NamedTuple

from harness.model.records import Json, Outcome
from harness.store.notes import Notes
from harness.store.transactions import Database, Values


class Stage(StrEnum):
    UNAPPROVED = auto()
    WAITING = auto()
    STARTED = auto()


class Publication(NamedTuple):
    firing_id: int
    """Its firing stays in the state `running`, so it keeps its key and no queue rule moves it."""
    harness: str
    run_id: int
    stage: Stage
    ending: Json
    """The run's `Ending` so far, which names the next step."""
    steps: bytes | None
    """A digest of the `after` key that this step's number refers to."""
    not_before: datetime | None = None
    deferred_since: datetime | None = None
    repeats: Outcome | None = None
    """The outcome that the run had, if `harness publish` has opened it again."""


_COLUMNS = ", ".join(Publication._fields)
_TIMES = ("not_before", "deferred_since")
_STEPS = "after-steps"


class Publications:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._notes = Notes(db)

    def note_steps(self, firing_id: int, digest: bytes) -> None:
        """Keep the `after` steps that a run begins with, which may change before they are held."""
        self._notes.set_note(_STEPS, str(firing_id), digest.hex())

    def take_steps(self, firing_id: int) -> bytes | None:
        if (digest := self._notes.note(_STEPS, str(firing_id))) is None:
            return None
        self._notes.set_note(_STEPS, str(firing_id), None)
        return bytes.fromhex(digest)

    def save(self, publication: Publication) -> None:
        row: Json = publication._asdict() | {"ending": json.dumps(publication.ending)}
        row |= {name: row[name].timestamp() for name in _TIMES if row[name]}
        values = ", ".join(f":{name}" for name in row)
        self._db.write(f"INSERT OR REPLACE INTO publications ({_COLUMNS}) VALUES ({values})", row)

    def remove(self, firing_id: int) -> None:
        self._db.write("DELETE FROM publications WHERE firing_id = ?", (firing_id,))

    def end_waits(self, now: datetime) -> None:
        self._db.write(
            "UPDATE publications"
            " SET not_before = min(not_before, :now), deferred_since = min(deferred_since, :now)",
            {"now": now.timestamp()},
        )

    def get(self, firing_id: int) -> Publication | None:
        return next(iter(self._select("WHERE firing_id = ?", (firing_id,))), None)

    def of_run(self, harness: str, run_id: int) -> Publication | None:
        found = self._select("WHERE harness = ? AND run_id = ?", (harness, run_id))
        return next(iter(found), None)

    def listed(self, harness: str | None = None) -> list[Publication]:
        """Oldest first."""
        return self._select("WHERE coalesce(?, harness) = harness ORDER BY firing_id", (harness,))

    def run_ids(self, harness: str) -> list[int]:
        query = "SELECT run_id FROM publications WHERE harness = ?"
        return [run_id for (run_id,) in self._db.read(query, (harness,))]

    def started(self) -> list[Publication]:
        return self._select("WHERE stage = 'started'", ())

    def due(self, now: datetime, limit: int) -> list[Publication]:
        clause = "WHERE stage = 'waiting' AND not_before <= ? ORDER BY not_before LIMIT ?"
        return self._select(clause, (now.timestamp(), limit))

    def deferred(self, before: datetime) -> dict[str, int]:
        """For each harness, how many have been trying since before that time."""
        query = "SELECT harness, count(*) FROM publications WHERE deferred_since <= ? GROUP BY 1"
        return dict(self._db.read(query, (before.timestamp(),)))

    def count(self, harness: str | None = None) -> int:
        condition, names = ("WHERE harness = ?", [harness]) if harness else ("", [])
        return int(self._db.scalar(f"SELECT count(*) FROM publications {condition}", names))

    def unapproved(self) -> int:
        return int(self._db.scalar("SELECT count(*) FROM publications WHERE stage = 'unapproved'"))

    def holds_key(self, harness: str, key: bytes | None) -> bool:
        query = (
            "SELECT 1 FROM firings JOIN publications ON firing_id = id"
            " WHERE firings.harness = ? AND key = ?"
        )
        return key is not None and bool(self._db.scalar(query, (harness, key)))

    def note_ending(self, harness: str, run_id: int, key: bytes, *, published: bool) -> None:
        """Keep a run's key. The earlier runs are marked now, as this one may be pruned first."""
        values = {"harness": harness, "run_id": run_id, "key": key}
        self._db.write(
            "UPDATE runs SET key = :key WHERE harness = :harness AND run_id = :run_id", values
        )
        if published:
            self._db.write(
                "UPDATE runs SET outdated_by = :run_id WHERE harness = :harness AND key = :key"
                " AND outdated_by IS NULL AND run_id < :run_id",
                values,
            )

    def key_and_successor(self, harness: str, run_id: int) -> tuple[bytes | None, int | None]:
        """A finished run's key, and the later run with that key that has published, if any."""
        query = "SELECT key, outdated_by FROM runs WHERE harness = ? AND run_id = ?"
        key, successor = self._db.read(query, (harness, run_id)).fetchone()
        return key, successor

    def _select(self, clause: str, values: Values) -> list[Publication]:
        rows = self._db.read(f"SELECT {_COLUMNS} FROM publications {clause}", values)
        return [_publication(dict(zip(Publication._fields, row, strict=True))) for row in rows]


def _publication(row: dict[str, Any]) -> Publication:
    row |= {name: datetime.fromtimestamp(row[name], UTC) for name in _TIMES if row[name]}
    row |= {"stage": Stage(row["stage"]), "ending": json.loads(row["ending"])}
    row["repeats"] = row["repeats"] and Outcome(row["repeats"])
    return Publication(**row)
