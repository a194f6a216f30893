"""Removing old records with their files: past `keep_runs`, or past their time."""

from collections.abc import Callable, Iterable

from harness import log
from harness.engine.context import Context, TriggeredHarness
from harness.model.changes import HarnessChanged

PRUNE_BATCH = 200
KEPT_WORKSPACES = 20
EXPIRE_EVERY = 600


class Retention:
    def __init__(self, context: Context, open_records: Callable[[str], list[int]]) -> None:
        self._context = context
        self._store = context.store
        self._open_records = open_records
        self._to_prune: set[str] = set()
        self._next_expiry = 0.0

    def mark(self, name: str) -> None:
        """Prune this harness at the next tick."""
        self._to_prune.add(name)

    def postpone_expiry(self) -> None:
        """After a clock jump, expire nothing until there has been time to correct the clock."""
        self._next_expiry = self._context.clock.monotonic() + EXPIRE_EVERY

    def tick(self) -> None:
        for name in list(self._to_prune):
            self.prune(name)
        if (elapsed := self._context.clock.monotonic()) >= self._next_expiry:
            self._next_expiry = elapsed + EXPIRE_EVERY
            with log.catch("cannot remove what has expired"):
                self._expire()

    def prune(self, name: str, just_ended: int = 0) -> None:
        self._to_prune.discard(name)
        if (harness := self._context.find_triggered(name)) is None:
            return  # a harness that has left the config keeps its history
        if harness.table.workspace:
            with log.catch("cannot prune old workspaces", harness=name):
                self._prune_workspaces(harness, just_ended)
        runs = self._store.runs
        unfinished = {run.record.run_id for run in self._context.in_flight.of(name)}
        unfinished.update(runs.counted_among(name, self._open_records(name)))
        excess = runs.totals(name).records - len(unfinished) - harness.table.keep_runs
        if excess > 0:
            with log.catch("cannot prune old runs", harness=name):
                oldest = runs.oldest(name, min(excess, PRUNE_BATCH), {*unfinished, just_ended})
                self._remove((name, run_id) for run_id in oldest)
                if excess > PRUNE_BATCH:
                    self.mark(name)

    def _prune_workspaces(self, harness: TriggeredHarness, just_ended: int) -> None:
        """A long history of whole checkouts would fill the disk."""
        runs, folder = self._store.runs, self._store.folder(harness.name)
        latest = runs.ended(harness.name, KEPT_WORKSPACES)
        older = runs.ended(harness.name, KEPT_WORKSPACES, offset=KEPT_WORKSPACES)
        for run_id in {*older, just_ended} - {*latest, 0}:
            self._store.trash.discard(folder.workspace(run_id))

    def _expire(self) -> None:
        store, now = self._store, self._context.clock.now()
        expired = store.runs.expired(now, PRUNE_BATCH)
        self._remove(
            (name, run_id) for name, run_id in expired if run_id not in self._open_records(name)
        )
        if len(expired) == PRUNE_BATCH:
            self._next_expiry = 0
            return
        with store.db.transaction():
            for part in (store.seen, store.sessions, store.spending):
                part.expire(now)

    def _remove(self, runs: Iterable[tuple[str, int]]) -> None:
        """Files go first, so that a crash leaves no file without a record."""
        store, names = self._store, set()
        with store.db.transaction():
            for name, run_id in runs:
                folder = store.folder(name)
                folder.remove_files(run_id)
                for tree in folder.run_folders(run_id):
                    store.trash.discard(tree)
                if key := store.sessions.key_with_last_run(name, run_id):
                    store.trash.discard(folder.home(key))
                    store.sessions.forget(name, key)
                store.runs.remove(name, run_id)
                names.add(name)
            self._context.announce(*map(HarnessChanged, names))
