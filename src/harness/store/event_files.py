"""A folder of event files, each named after its row and its harness.

The name is all that says whose event it is, once the database has been lost.
"""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from harness.payloads.envelope import Event
from harness.store.files import link_or_copy, write_private, writing
from harness.store.transactions import Database, When


class EventFiles:
    """`add` and `remove` belong in a transaction."""

    def __init__(self, db: Database, folder: Path) -> None:
        self.folder = folder
        self._db = db

    def path(self, harness: str, number: int) -> Path:
        return self.folder / f"{number}.{harness}.json"

    def add(self, harness: str, number: int, event: Event | Path) -> Path:
        self._db.on_rollback((file := self.path(harness, number)).unlink)
        with writing(self.folder):
            self.folder.mkdir(mode=0o700, exist_ok=True)
            if isinstance(event, Path):
                link_or_copy(event, file)
            else:
                write_private(file, event.to_bytes())
        return file

    def remove(self, harness: str, number: int, when: When | None = None) -> None:
        """The file goes at the commit, unless `when` says otherwise."""
        when = when or self._db.on_commit
        when(partial(self.path(harness, number).unlink, missing_ok=True))

    def strays(self, rows: Iterable[tuple[str, int]]) -> list[Path]:
        """The files that belong to none of these rows."""
        known = {self.path(harness, number).name for harness, number in rows}
        names = os.listdir(self.folder) if self.folder.is_dir() else []
        return [self.folder / name for name in names if name not in known]


def harness_of(file: Path) -> str:
    """Empty for a file of format 2, which was named after its firing alone."""
    return file.stem.partition(".")[2]
