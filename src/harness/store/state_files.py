"""Noticing that the database has been deleted or replaced, which SQLite itself does not."""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path

from harness import log

# Without the lock, a second daemon could start beside this one.
_NAMES = ("state.db", "state.db-wal", "state.db-shm", "daemon.lock")


class StateFiles:
    def __init__(self, connection: sqlite3.Connection, state: Path) -> None:
        self._connection = connection
        self._database = str(state / "state.db")
        self._inodes = {str(state / name): _inode(str(state / name)) for name in _NAMES}
        self._modified = _modified(self._database)
        self._overwritten = False
        self._problem: str | None = None

    def problem(self) -> str | None:
        """Why a commit would be lost. Ask only between transactions."""
        lost = next((path for path, inode in self._inodes.items() if _inode(path) != inode), None)
        if not lost and not self._overwritten and _modified(self._database) != self._modified:
            self._overwritten = not self._is_intact()
            self.committed()
        lost = self._database if self._overwritten else lost
        problem = lost and f"{lost} was deleted or replaced while the daemon ran"
        if problem and not self._problem:
            log.error("nothing starts until the daemon is restarted", error=problem)
            if not self._overwritten:
                self._empty_journal()
        self._problem = problem
        return problem

    def committed(self) -> None:
        """Note the file's time after a commit, so that our own write is not taken for another's."""
        self._modified = _modified(self._database)

    def _is_intact(self) -> bool:
        """A backup tool's checkpoint changes the file too, and must not stop the daemon."""
        try:
            self._connection.execute("PRAGMA shrink_memory")  # read the file, not the cache
            self._connection.execute("SELECT count(*) FROM notes").fetchall()
            return self._connection.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]
        except sqlite3.Error:
            return False

    def _empty_journal(self) -> None:
        """SQLite would apply a leftover journal to whichever database takes this one's place."""
        with suppress(sqlite3.Error):
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


def _inode(path: str) -> tuple[int, int] | None:
    with suppress(OSError):
        return (status := os.stat(path)).st_dev, status.st_ino
    return None


def _modified(path: str) -> int | None:
    with suppress(OSError):
        return os.stat(path).st_mtime_ns
    return None
