"""Opening `state.db`: its version, and what to do when it is damaged."""

import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

from harness import log
from harness.model.errors import CannotStart
from harness.store.schema import MIGRATIONS


def open_database(path: Path, now: datetime) -> sqlite3.Connection:
    try:
        if _is_damaged(path):
            _move_corrupt_database(path, now)
        if not path.exists():
            path.touch(mode=0o600)
        return _connect(path)
    except (OSError, sqlite3.Error) as error:
        raise CannotStart(f"cannot open {path}: {error}") from error


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=1, isolation_level=None)
    try:
        connection.execute("PRAGMA journal_mode = WAL")
        # A commit then survives the daemon's crash without waiting for the disk.
        connection.execute("PRAGMA synchronous = NORMAL")
        # Otherwise each start writes a savepoint's journal to a file in /var/tmp.
        connection.execute("PRAGMA temp_store = MEMORY")
        for version in range(_version(connection), len(MIGRATIONS)):
            script = MIGRATIONS[version]
            connection.executescript(
                f"BEGIN; {script} PRAGMA user_version = {version + 1}; COMMIT;"
            )
        # Waiting for another program's lock would block the loop, so fail at once.
        connection.execute("PRAGMA busy_timeout = 0")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _is_damaged(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            if (version := _version(connection)) > len(MIGRATIONS):
                raise CannotStart(
                    f"{path} is from a newer Harness (format {version}; this one knows "
                    f"{len(MIGRATIONS)}) and was left untouched; upgrade Harness"
                )
            return bool(connection.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok")
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return True
        raise


def _move_corrupt_database(path: Path, now: datetime) -> None:
    aside = path.with_name(f"{path.name}.corrupt-{now:%Y%m%dT%H%M%S.%f}")
    for suffix in ("", "-wal", "-shm"):
        if (part := Path(f"{path}{suffix}")).exists():
            part.rename(f"{aside}{suffix}")
    log.error("the database is corrupt; starting with an empty one", kept_as=aside)
