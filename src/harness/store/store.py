"""Everything in the state folder that must survive a restart."""

import asyncio
import secrets
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from harness.model.errors import Unavailable
from harness.model.firing import Decision
from harness.store.firings import Firings
from harness.store.folder import JobFolder
from harness.store.kept import KeptEvents
from harness.store.notes import Notes
from harness.store.publications import Publications
from harness.store.runs import Runs
from harness.store.seen import Seen
from harness.store.sessions import Sessions
from harness.store.spending import Spending
from harness.store.state_files import StateFiles
from harness.store.sync import Syncer
from harness.store.transactions import Database, Effect
from harness.store.trash import Trash
from harness.store.trials import Trials


class Store:
    """A write commits at once or with the open transaction, or raises Unavailable."""

    def __init__(self, connection: sqlite3.Connection, state: Path) -> None:
        self.files = StateFiles(connection, state)
        self.db = db = Database(connection, self.files)
        self.syncer = Syncer(state / "state.db-wal")
        self.runs = Runs(db)
        self.firings = Firings(db, state / "queue")
        self.kept = KeptEvents(db, state / "kept")
        self.publications = Publications(db)
        self.trials = Trials(db)
        self.spending = Spending(db)
        self.seen = Seen(db)
        self.sessions = Sessions(db)
        self.notes = Notes(db)
        self.trash = Trash(state / "jobs/.trash")  # jobs/ may be on another disk
        self.state_folder = state
        self.jobs_folder = state / "jobs"

    def folder(self, harness: str) -> JobFolder:
        return JobFolder(self.jobs_folder, harness)

    def remove_run_files(self, harness: str, run_id: int) -> None:
        """Raises OSError."""
        folder = self.folder(harness)
        folder.remove_files(run_id)
        for tree in folder.run_folders(run_id):
            self.trash.discard(tree)

    async def sync_firings(self, decisions: Iterable[Decision]) -> None:
        """Return once these firings would survive a power cut. Raises Unavailable."""
        await asyncio.shield(self.start_sync(decisions))

    def start_sync(self, decisions: Iterable[Decision]) -> asyncio.Future[None]:
        files = self.firings.files
        paths = [files.path(d.harness, d.firing_id) for d in decisions if d.firing_id]
        return self.syncer.sync([*paths, files.folder])

    def on_sync(self, effect: Effect) -> None:
        """Run `effect` once the open transaction would survive a power cut, or the sync fails."""
        self.db.on_commit(lambda: self.syncer.sync().add_done_callback(lambda _: effect()))

    def write_problem(self) -> str | None:
        """Try a write, and return why it failed if it did."""
        try:
            self.notes.set_note("probe", "", secrets.token_hex(4))
        except Unavailable as error:
            return str(error)
        return None

    async def close(self) -> None:
        """Wait for the work that goes on off the loop."""
        await self.syncer.close()
        await self.trash.close()
