"""The delivery IDs that each source has accepted."""

import hashlib
from collections.abc import Iterable
from datetime import datetime, timedelta

from harness.store.transactions import Database


class Seen:
    def __init__(self, db: Database) -> None:
        self._db = db

    def has(self, source: str, identity: bytes, now: datetime) -> bool:
        query = "SELECT 1 FROM seen WHERE source = ? AND digest = ? AND expires_at > ?"
        return bool(self._db.scalar(query, (source, _digest(identity), now.timestamp())))

    def add(
        self, source: str, identities: Iterable[bytes], until: datetime, at_most: int | None
    ) -> None:
        """Remember these IDs until then. Past `at_most` for the source, the oldest go."""
        with self._db.transaction():
            query = "SELECT coalesce(max(sequence), 0) FROM seen WHERE source = ?"
            last = self._db.scalar(query, (source,))
            for identity in identities:
                last += 1
                row = (source, _digest(identity), last, until.timestamp())
                self._db.write("INSERT OR REPLACE INTO seen VALUES (?, ?, ?, ?)", row)
            if at_most and last > at_most:
                statement = "DELETE FROM seen WHERE source = ? AND sequence <= ?"
                self._db.write(statement, (source, last - at_most))

    def shorten(self, source: str, after: datetime, before: datetime, by: timedelta) -> None:
        """Make each ID that expires between `after` and `before` expire sooner."""
        self._db.write(
            "UPDATE seen SET expires_at = expires_at - ?"
            " WHERE source = ? AND expires_at > ? AND expires_at < ?",
            (by.total_seconds(), source, after.timestamp(), before.timestamp()),
        )

    def expire(self, now: datetime) -> None:
        self._db.write("DELETE FROM seen WHERE expires_at <= ?", (now.timestamp(),))


def _digest(identity: bytes) -> bytes:
    # Hashed, because a sender's ID can be of any length.
    return hashlib.blake2b(identity, digest_size=16).digest()
