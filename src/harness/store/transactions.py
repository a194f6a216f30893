"""One connection, on which a change and everything that follows from it commit together."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from harness import log
from harness.model.errors import Unavailable
from harness.store.state_files import StateFiles

Effect = Callable[[], object]
When = Callable[[Effect], None]
"""Arranges for an effect to run later, as `on_commit` does."""
Values = Sequence[object] | Mapping[str, object]


class Database:
    def __init__(self, connection: sqlite3.Connection, files: StateFiles | None = None) -> None:
        self.connection = connection
        self._files = files
        self._depth = 0
        self._on_commit: list[Effect] = []
        self._on_rollback: list[Effect] = []

    def read(self, query: str, values: Values = ()) -> sqlite3.Cursor:
        """Raises Unavailable."""
        try:
            return self.connection.execute(query, values)
        except sqlite3.Error as error:
            raise Unavailable(f"cannot read the database: {error}") from error

    def scalar(self, query: str, values: Values = ()) -> Any:
        """The first value of the first row, or None if there is no row."""
        row = self.read(query, values).fetchone()
        return row[0] if row else None

    def write(self, statement: str, values: Values = ()) -> sqlite3.Cursor:
        """Part of the open transaction, or else committed by itself. Raises Unavailable."""
        if self._files and not self._depth and (problem := self._files.problem()):
            raise Unavailable(problem)
        try:
            if self._depth and not self.connection.in_transaction:
                raise sqlite3.OperationalError("the transaction was rolled back")
            return self.connection.execute(statement, values)
        except sqlite3.Error as error:
            raise Unavailable(f"cannot write to the database: {error}") from error
        finally:
            if self._files and not self.connection.in_transaction:
                self._files.committed()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit all of the block or none. A nested one can fail by itself. Never await in it."""
        name = f"level{self._depth}"
        commit_mark, rollback_mark = len(self._on_commit), len(self._on_rollback)
        self.write(f"SAVEPOINT {name}")
        self._depth += 1
        try:
            yield
            self.write(f"RELEASE {name}")
        except BaseException:
            self._roll_back(name)
            del self._on_commit[commit_mark:]
            while len(self._on_rollback) > rollback_mark:
                with suppress(OSError):  # a file that is left is overwritten or cleared later
                    self._on_rollback.pop()()
            raise
        finally:
            self._depth -= 1
        if not self._depth:
            self._run_effects()

    def on_commit(self, effect: Effect) -> None:
        """Run `effect` once the open transaction has committed, or now if there is none."""
        self._on_commit.append(effect)
        if not self._depth:
            self._run_effects()

    def on_rollback(self, undo: Effect) -> None:
        """Run `undo` if the open transaction fails, to revert a change outside the database."""
        self._on_rollback.append(undo)

    def _roll_back(self, name: str) -> None:
        with suppress(sqlite3.Error):  # on a full disk, SQLite has rolled everything back already
            if self._depth == 1:
                self.connection.execute("ROLLBACK")
            else:
                self.connection.execute(f"ROLLBACK TO {name}")
                self.connection.execute(f"RELEASE {name}")

    def _run_effects(self) -> None:
        effects, self._on_commit, self._on_rollback = self._on_commit, [], []
        for effect in effects:
            try:
                effect()
            except Exception as error:
                log.fault("a step after a commit failed", error)
