"""Small JSON values, such as the last decided window of a schedule."""

import json
from typing import Any

from harness.model.records import Json
from harness.store.transactions import Database


class Notes:
    def __init__(self, db: Database) -> None:
        self._db = db

    def note(self, topic: str, subject: str) -> Any:
        query = "SELECT value FROM notes WHERE topic = ? AND subject = ?"
        return json.loads(self._db.scalar(query, (topic, subject)) or "null")

    def notes(self, topic: str) -> Json:
        rows = self._db.read("SELECT subject, value FROM notes WHERE topic = ?", (topic,))
        return {subject: json.loads(value) for subject, value in rows}

    def set_note(self, topic: str, subject: str, value: object) -> None:
        """None forgets it."""
        if value is None:
            self._db.write("DELETE FROM notes WHERE topic = ? AND subject = ?", (topic, subject))
        else:
            row = (topic, subject, json.dumps(value))
            self._db.write("INSERT OR REPLACE INTO notes VALUES (?, ?, ?)", row)
