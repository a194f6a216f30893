"""Agent sessions: the one that each key resumes, and what each has reported so far."""

import json
from datetime import datetime, timedelta
from typing import NamedTuple

from harness.model.records import Json
from harness.store.transactions import Database

SESSIONS_KEPT_FOR = timedelta(days=30)
TOTALS_KEPT_FOR = timedelta(days=90)


class Session(NamedTuple):
    session_id: str | None = None
    worker: str | None = None


class Sessions:
    def __init__(self, db: Database) -> None:
        self._db = db

    def of(self, harness: str, key: bytes) -> Session:
        query = "SELECT session_id, worker FROM sessions WHERE harness = ? AND key = ?"
        return Session(*self._db.read(query, (harness, key)).fetchone() or ())

    def use(self, harness: str, key: bytes, run_id: int, now: datetime) -> None:
        self._db.write(
            "INSERT INTO sessions (harness, key, run_id, used_at) VALUES (?, ?, ?, ?)"
            " ON CONFLICT (harness, key)"
            " DO UPDATE SET run_id = excluded.run_id, used_at = excluded.used_at",
            (harness, key, run_id, now.timestamp()),
        )

    def update(self, harness: str, run_id: int, session: Session) -> None:
        statement = (
            "UPDATE sessions SET session_id = ?, worker = ? WHERE harness = ? AND run_id = ?"
        )
        self._db.write(statement, (*session, harness, run_id))

    def keys(self, harness: str) -> list[bytes]:
        query = "SELECT key FROM sessions WHERE harness = ?"
        return [key for (key,) in self._db.read(query, (harness,))]

    def idle(self, now: datetime, limit: int) -> list[tuple[str, bytes]]:
        """The harness and key of each that has not been used for too long."""
        query = "SELECT harness, key FROM sessions WHERE used_at <= ? LIMIT ?"
        return self._db.read(query, ((now - SESSIONS_KEPT_FOR).timestamp(), limit)).fetchall()

    def forget(self, harness: str, key: bytes) -> None:
        self._db.write("DELETE FROM sessions WHERE harness = ? AND key = ?", (harness, key))

    def totals(self, session_id: str) -> Json:
        query = "SELECT figures FROM session_totals WHERE session_id = ?"
        return dict(json.loads(self._db.scalar(query, (session_id,)) or "{}"))

    def set_totals(self, session_id: str, figures: Json, now: datetime) -> None:
        row = (session_id, json.dumps(figures), (now + TOTALS_KEPT_FOR).timestamp())
        self._db.write("INSERT OR REPLACE INTO session_totals VALUES (?, ?, ?)", row)

    def expire(self, now: datetime) -> None:
        self._db.write("DELETE FROM session_totals WHERE expires_at <= ?", (now.timestamp(),))
