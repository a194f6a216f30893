"""Removing old records and kept events: past `keep_runs`, their time or their allowance."""

from collections import Counter
from collections.abc import Callable, Iterable

from harness import log
from harness.engine.context import Context, TriggeredHarness
from harness.model.announcements import EventsDropped, HarnessChanged
from harness.model.kept import KEPT_FOR, MAX_KEPT_BYTES, MAX_KEPT_EVENTS, KeptEvent, KeptStatus
from harness.store.files import write_private

PRUNE_BATCH = 200
KEPT_WORKSPACES = 20
EXPIRE_EVERY = 600
"""Seconds. It is also the least time between two notices that a harness has dropped events."""

_DROPPED = "dropped-events"
_LOG_REMOVED = b"[harness] this log was removed, to make room for kept events\n"


class Retention:
    def __init__(self, context: Context, open_records: Callable[[str], list[int]]) -> None:
        self._context = context
        self._store = context.store
        self._open_records = open_records
        self._to_prune: set[str] = set()
        self._next_expiry = 0.0
        self._to_check: set[str] = set()
        self._unreported = Counter[str]()
        self._next_report: dict[str, float] = {}

    def mark(self, name: str) -> None:
        """Prune this harness at the next tick."""
        self._to_prune.add(name)

    def check_allowance(self, name: str) -> None:
        """Bring this harness's kept events within their allowance at the next tick."""
        self._to_check.add(name)

    def dropped_events(self) -> dict[str, int]:
        """How many open events each harness has dropped since a person last acknowledged it."""
        return self._store.notes.notes(_DROPPED)

    def acknowledge_dropped(self, name: str | None) -> None:
        for each in [name] if name else self.dropped_events():
            self._store.notes.set_note(_DROPPED, each, None)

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
        for name in list(self._to_check):
            with log.catch("cannot remove old kept events", harness=name):
                self._to_check.discard(name)
                for is_open in (True, False):
                    self._enforce_allowance(name, is_open)
        self._report_dropped(elapsed)

    def prune(self, name: str, just_ended: int = 0) -> None:
        self._to_prune.discard(name)
        if (harness := self._context.find_triggered(name)) is None:
            return  # a harness that has left the config keeps its history
        if harness.table.workspace:
            with log.catch("cannot prune old workspaces", harness=name):
                self._prune_workspaces(harness, just_ended)
        runs = self._store.runs
        unfinished = {run.record.run_id for run in self._context.in_flight.of(name)}
        needed = [*self._store.publications.run_ids(name), *self._store.trials.originals(name)]
        unfinished.update(runs.counted_among(name, [*self._open_records(name), *needed]))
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
        events = store.kept.kept_before(now - KEPT_FOR, PRUNE_BATCH)
        self._drop(events)
        expired = store.runs.expired(now, PRUNE_BATCH)
        self._remove(
            (name, run_id) for name, run_id in expired if run_id not in self._open_records(name)
        )
        for name, key in (sessions := store.sessions.idle(now, PRUNE_BATCH)):
            store.trash.discard(store.folder(name).home(key))
            store.sessions.forget(name, key)
        if PRUNE_BATCH in (len(events), len(expired), len(sessions)):
            self._next_expiry = 0
            return
        with store.db.transaction():
            for part in (store.seen, store.sessions, store.spending):
                part.expire(now)

    def _enforce_allowance(self, name: str, is_open: bool) -> None:
        """Remove a batch at most: logs while there are any, and then the oldest events."""
        kept = self._store.kept
        events, size = kept.usage(name, is_open)
        extra_events, extra_bytes = events - MAX_KEPT_EVENTS, size - MAX_KEPT_BYTES
        if extra_events <= 0 and extra_bytes <= 0:
            return
        if extra_bytes > 0 and (logged := kept.oldest(name, is_open, PRUNE_BATCH, with_log=True)):
            with self._store.db.transaction():
                for event in _enough(logged, 0, extra_bytes, lambda event: event.log_size):
                    self._remove_log(event)
            self.check_allowance(name)
        elif oldest := kept.oldest(name, is_open, PRUNE_BATCH):
            self._drop(_enough(oldest, extra_events, extra_bytes, lambda event: event.size))
            self.check_allowance(name)

    def _remove_log(self, event: KeptEvent) -> None:
        if (file := self._store.folder(event.harness).log(event.run_id)).is_file():
            file.unlink()
            write_private(file, _LOG_REMOVED)
        self._store.kept.forget_log(event)

    def _drop(self, events: list[KeptEvent]) -> None:
        """Remove kept events, and each record that then has none."""
        if not events:
            return
        store = self._store
        lost = Counter(event.harness for event in events if event.status is KeptStatus.OPEN)
        with store.db.transaction():
            for event in events:
                store.kept.remove(event)
            records = {(event.harness, event.run_id) for event in events}
            self._remove(filter(self._is_finished_with, records))
            before = self.dropped_events()
            for name, count in lost.items():
                store.notes.set_note(_DROPPED, name, before.get(name, 0) + count)
        self._unreported += lost

    def _is_finished_with(self, record: tuple[str, int]) -> bool:
        name, run_id = record
        if run_id in self._open_records(name) or self._store.kept.of_record(name, run_id, limit=1):
            return False
        if run_id in self._store.trials.originals(name):
            return False
        stored = self._store.runs.get(name, run_id)
        return stored is not None and stored.record.outcome.is_final

    def _report_dropped(self, elapsed: float) -> None:
        for name in list(self._unreported):
            if elapsed >= self._next_report.get(name, 0):
                self._next_report[name] = elapsed + EXPIRE_EVERY
                count = self._unreported.pop(name)
                log.warning("kept events were dropped", harness=name, events=count)
                self._context.announce(EventsDropped(name, count))

    def _remove(self, runs: Iterable[tuple[str, int]]) -> None:
        """Files go first, so that a crash leaves no file without a record."""
        store, names = self._store, set()
        with store.db.transaction():
            for name, run_id in runs:
                store.remove_run_files(name, run_id)
                store.runs.remove(name, run_id)
                names.add(name)
            self._context.announce(*map(HarnessChanged, names))


def _enough(
    events: list[KeptEvent], count: int, size: int, size_of: Callable[[KeptEvent], int]
) -> list[KeptEvent]:
    """The first of `events` that together reach both this count and this size."""
    for taken, event in enumerate(events):
        if taken >= count and size <= 0:
            return events[:taken]
        size -= size_of(event)
    return events
