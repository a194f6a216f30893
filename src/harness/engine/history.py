"""Making records. Each method but `miss` is part of its caller's transaction."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from harness import log
from harness.engine.context import Context, TriggeredHarness
from harness.engine.keeper import Keeper
from harness.engine.retention import Retention
from harness.execution.output import start_log
from harness.model.announcements import (
    FiringDequeued,
    HarnessChanged,
    RunFinished,
    RunStarted,
    RunUnpublished,
    SkipCounted,
)
from harness.model.firing import Firing
from harness.model.kept import KEPT_FOR
from harness.model.records import Cause, Outcome, Reason, RunRecord, Trigger
from harness.model.schedule import Windows
from harness.model.trials import is_trial, live_name
from harness.payloads.envelope import Event
from harness.store.files import link_or_copy, write_private, writing

BUSY_REASONS = (Reason.OVERLAP, Reason.STOPPING, Reason.SUPERSEDED)
"""Skips for these reasons share a record until a run ends."""

_OpenSkips = dict[tuple[Trigger, str | None, Reason | None], RunRecord]


class History:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._store = context.store
        self._open_skips: dict[str, _OpenSkips] = {}
        """By harness, the skip records that still count further skips."""
        self.retention = Retention(context, self._open_records)
        self.keeper = Keeper(context, self.retention)

    def skip_count(self, name: str, *reasons: Reason) -> int:
        """How many firings the open skip records with these reasons cover."""
        records = self._open_skips.get(name, {}).values()
        return sum(record.coalesced or 0 for record in records if record.reason in reasons)

    def close_skips(self, name: str, *reasons: Reason) -> None:
        """The next skip for one of these reasons gets a new record."""
        if self.skip_count(name, *reasons):
            self._open_skips[name] = {
                key: record
                for key, record in self._open_skips[name].items()
                if record.reason not in reasons
            }
            self.retention.mark(name)
            self._context.announce(HarnessChanged(name))

    def begin(self, harness: TriggeredHarness, firing: Firing, worker: str | None) -> RunRecord:
        """Create a run's record, its event file and the first line of its log."""
        record = replace(self._new(firing, Outcome.RUNNING), worker=worker)
        folder = self._store.folder(harness.name)
        with writing(folder.path):
            line = f"run {record.run_id} started: {record.trigger} {record.source or ''}"
            line = f"{line.strip()}, on {worker}" if worker else line.strip()
            start_log(folder.log(record.run_id), line, self._context.clock)
        self._store.runs.add(
            harness.name,
            record,
            kind=harness.table.harness,
            model=harness.table.model,
            waited_ms=firing.waited_ms(record.started_at),
        )
        self._store.spending.start(harness.name, record)
        if not is_trial(harness.name):
            self._context.announce(RunStarted(harness.name, record), FiringDequeued(firing, record))
        return record

    def finish(self, firing: Firing, record: RunRecord) -> None:
        name = firing.harness
        self._store.runs.finish(name, record)
        self._store.spending.settle(name, record)
        if record.reason:  # it did no work, so it does not count toward keep_runs
            self._store.runs.keep_until(name, record.run_id, record.started_at + KEPT_FOR)
        self._restore_event_file(firing, record.run_id)
        self.keeper.ended(firing, record, self._store.firings.event_file(firing))
        self._ended(name, record, closing=BUSY_REASONS)

    def hold(self, name: str, record: RunRecord) -> None:
        """Record a run as unpublished. Its cost counts from now, and its outcome when it ends."""
        record = replace(record, outcome=Outcome.UNPUBLISHED, cause=None)
        self._store.runs.update(name, record)
        self._store.spending.settle(name, record)
        fields = {"harness": name, "run_id": record.run_id}
        self._store.db.on_commit(partial(log.info, "run unpublished", **fields))
        self._store.db.on_commit(partial(self.close_skips, name, *BUSY_REASONS))
        self._context.announce(RunUnpublished(name, record), HarnessChanged(name))

    def correct(self, name: str, old: RunRecord, record: RunRecord) -> None:
        """Replace a presumed ending with the real one."""
        self._store.runs.correct(name, record, old.cost_usd)
        self._store.spending.settle(name, record)
        self.keeper.corrected(name, record)
        self._store.db.on_commit(partial(_log_ending, name, record))
        self._context.announce(RunFinished(name, record), HarnessChanged(name))

    def skip(self, firing: Firing, reason: Reason, event: Event | None = None) -> RunRecord:
        """Count a firing in the open record for its trigger, source and reason, or open one."""
        name = firing.harness
        if record := self._open_skips.get(name, {}).get((firing.trigger, firing.source, reason)):
            record = replace(record, coalesced=(record.coalesced or 0) + 1)
            self._store.runs.update(name, record)
            self._store.spending.count_outcome(Outcome.SKIPPED, self._context.clock.now())
            self._context.announce(SkipCounted(name, record), HarnessChanged(name))
        else:
            record = replace(self._new(firing, Outcome.SKIPPED, event), reason=reason, coalesced=1)
            self._store.runs.add(name, record)
            self._ended(name, record)
        self.keeper.ended(firing, record, event or self._store.firings.event_file(firing))
        self._keep_open(name, record)
        return record

    def drop(
        self,
        firing: Firing,
        outcome: Outcome,
        reason: Reason | None = None,
        error: str | None = None,
    ) -> RunRecord:
        """End a held firing that will never start. It gets its own record, for `replay`."""
        name, record = firing.harness, self._new(firing, outcome)
        record.reason, record.error = reason, error
        record.cause = Cause.CANNOT_START if outcome is Outcome.FAILED else None
        record.coalesced = 1 if reason else None
        self._store.runs.add(name, record, expires_at=record.started_at + KEPT_FOR)
        self.keeper.ended(firing, record, self._store.firings.event_file(firing))
        self._ended(name, record, dropped=True)
        if reason and (firing.trigger, firing.source, reason) not in self._open_skips.get(name, {}):
            self._keep_open(name, record)
        self.dequeue(firing, record)
        return record

    def recover(self, firing: Firing, event: Event) -> None:
        """Make a record for an event that the database had lost."""
        record = self._new(firing, Outcome.INTERRUPTED, event)
        record.error = "its event was found on disk, but not in the database"
        self._store.runs.add(firing.harness, record)
        self.keeper.ended(firing, record, self._store.folder(firing.harness).event(record.run_id))

    def dequeue(self, firing: Firing, record: RunRecord | None) -> None:
        """Take a held firing out of the queue, naming the record that covers it."""
        self._store.firings.remove(firing)
        self._context.announce(FiringDequeued(firing, record), HarnessChanged(firing.harness))

    def miss(self, name: str, windows: Windows) -> None:
        firing = Firing(name, Trigger.SCHEDULE, self._context.clock.now())
        with self._store.db.transaction():
            record = self._new(firing, Outcome.MISSED)
            record.first_window, record.last_window, record.windows = windows
            self._store.runs.add(name, record)
            self._ended(name, record)

    def _new(self, firing: Firing, outcome: Outcome, event: Event | None = None) -> RunRecord:
        """A record with the next run ID. Its event is `event`, or else the held firing's."""
        now, folder = self._context.clock.now(), self._store.folder(firing.harness)
        run_id = folder.next_run_id(self._store.runs.totals(firing.harness).last_run_id)
        self._store.db.on_rollback(partial(folder.remove_files, run_id))
        with writing(folder.path):
            if firing.event_id or outcome is Outcome.RUNNING:
                folder.create()
            if event:
                write_private(folder.event(run_id), event.to_bytes())
            elif firing.event_id and (held := self._store.firings.event_file(firing)).exists():
                if outcome is Outcome.RUNNING:  # a copy, as the run may write to it
                    write_private(folder.event(run_id), held.read_bytes())
                else:
                    link_or_copy(held, folder.event(run_id))
        return RunRecord(
            run_id=run_id,
            trigger=firing.trigger,
            outcome=outcome,
            started_at=now,
            ended_at=None if outcome is Outcome.RUNNING else now,
            source=firing.source,
            event_id=firing.event_id,
            subject=firing.subject,
            attempt=firing.attempt if firing.attempt > 1 else None,
            approved_by=firing.approved_by,
            original=firing.original,
        )

    def _restore_event_file(self, firing: Firing, run_id: int) -> None:
        """Put back the event as it was received, whatever the run did to its copy."""
        held, folder = self._store.firings.event_file(firing), self._store.folder(firing.harness)
        if firing.event_id and held.exists():
            with log.catch("cannot restore a run's event file", harness=firing.harness):
                if folder.event(run_id).is_dir():
                    self._store.trash.discard(folder.event(run_id))
                link_or_copy(held, folder.event(run_id))

    def _keep_open(self, name: str, record: RunRecord) -> None:
        before = self._open_skips.get(name, {})
        self._open_skips[name] = before | {(record.trigger, record.source, record.reason): record}
        self._store.db.on_rollback(partial(self._open_skips.__setitem__, name, before))

    def _open_records(self, name: str) -> list[int]:
        return [record.run_id for record in self._open_skips.get(name, {}).values()]

    def _ended(
        self, name: str, record: RunRecord, *, dropped: bool = False, closing: Iterable[Reason] = ()
    ) -> None:
        """Subscribers hear of the ending first, and then of any state that follows from it."""
        db = self._store.db
        db.on_commit(partial(_log_ending, name, record))
        if is_trial(name):  # of all that is live, only the budgets count its runs
            self._context.announce(HarnessChanged(live_name(name)))
        else:
            self._store.spending.count_outcome(record.outcome, self._context.clock.now())
            self._context.announce(RunFinished(name, record, dropped))
        self._context.announce(HarnessChanged(name))
        if not dropped:
            db.on_commit(partial(self.close_skips, name, *closing))
            db.on_commit(partial(self.retention.prune, name, record.run_id))


def _log_ending(name: str, record: RunRecord) -> None:
    (log.warning if record.failed else log.info)(
        "run finished",
        harness=name,
        run_id=record.run_id,
        source=record.source,
        outcome=record.outcome,
        reason=record.reason,
        cause=record.cause,
        error=record.error,
    )
