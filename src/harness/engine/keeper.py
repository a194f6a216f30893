"""What each ending means for its event: kept for `harness retry`, or no longer in need of a run.

A kept event can be retried whenever no firing has it. So a firing that is dropped on any path
leaves its event retriable, and one that is queued again cannot be queued twice.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness.engine.context import Context
from harness.engine.retention import Retention
from harness.model.errors import InvalidEvent
from harness.model.firing import Firing
from harness.model.kept import (
    KEPT_FOR,
    RETRIABLE_OUTCOMES,
    EventRef,
    KeptEvent,
    KeptStatus,
)
from harness.model.records import Outcome, Reason, RunRecord, Trigger
from harness.payloads.envelope import Event
from harness.payloads.lookup import MISSING


class Keeper:
    """Each method is part of its caller's transaction."""

    def __init__(self, context: Context, retention: Retention) -> None:
        self._context = context
        self._store = context.store
        self._kept = context.store.kept
        self._retention = retention

    def ended(self, firing: Firing, record: RunRecord, event: Event | Path) -> None:
        if (ref := firing.event_ref) is None:
            return
        if record.outcome is Outcome.SUCCESS:
            self._succeeded(ref, record.run_id)
            self._overtake_older(firing, ref)
        elif self._is_superseded(firing, record):
            self.close(firing, KeptStatus.OVERTAKEN)
        elif record.outcome is Outcome.CANCELLED and self._context.harness_of(firing):
            self.close(firing, KeptStatus.SET_ASIDE)
        elif record.outcome in RETRIABLE_OUTCOMES:
            self._keep(firing, ref, record, event)

    def arrived(self, firing: Firing, event: Event | None) -> None:
        """A sender that got no answer sends again. Only the new copy then needs a run."""
        if not (event and firing.event_ref):
            return
        for kept in self._kept.open_with_id(firing.event_ref):
            with suppress(OSError, InvalidEvent):
                earlier = Event.parse(self._kept.event_file(kept).read_bytes())
                if event.payload is not MISSING and earlier.payload == event.payload:
                    self._kept.set_status(kept, KeptStatus.REPEATED)

    def corrected(self, name: str, record: RunRecord) -> None:
        """A run that was recorded as unsuccessful may have turned out a success."""
        if record.outcome is Outcome.SUCCESS:
            for kept in self._kept.of_record(name, record.run_id):
                self._succeeded(kept.ref, record.run_id)

    def close(self, firing: Firing, status: KeptStatus) -> None:
        """The firing's event needs no run any more."""
        for kept in self._kept.of_event(firing.event_ref) if firing.event_ref else ():
            if kept.status is KeptStatus.OPEN:
                self._kept.set_status(kept, status)

    def _is_superseded(self, firing: Firing, record: RunRecord) -> bool:
        harness = self._context.find_triggered(firing.harness)
        if record.outcome is Outcome.REPLACED and harness:
            # `harness restart` also replaces a run, in queues where each event is a job of its own.
            policy = harness.table.overlap
            newest_wins = policy.mode == "replace" or bool(firing.key and not policy.keep_all)
            return newest_wins and self._store.firings.has_successor(firing)
        return record.reason is Reason.SUPERSEDED

    def _keep(self, firing: Firing, ref: EventRef, record: RunRecord, event: Event | Path) -> None:
        if isinstance(event, Path) and not event.exists():
            return  # someone has deleted it, and the record says so
        for earlier in self._kept.of_event(ref):
            if earlier.status.has_file:
                self._kept.set_status(earlier, KeptStatus.REPEATED)
        is_idle = record.reason is Reason.NOTHING_TO_DO
        if not is_idle:
            self._overtake_older(firing, ref)
        now, folder = self._context.clock.now(), self._store.folder(ref.harness)
        kept = KeptEvent(
            *ref,
            run_id=record.run_id,
            subject=firing.subject,
            key=firing.key,
            outcome=record.outcome,
            cause=record.cause or record.reason or record.outcome,
            status=KeptStatus.NOTHING_TO_DO if is_idle else KeptStatus.OPEN,
            size=_size(event) if isinstance(event, Path) else len(event.to_bytes()),
            log_size=_size(folder.log(record.run_id)),
            kept_at=now.timestamp(),
        )
        file = self._kept.add(kept, event)
        self._store.runs.keep_until(ref.harness, record.run_id, now + KEPT_FOR)
        self._retention.check_allowance(ref.harness)
        if (harness := self._context.find_triggered(ref.harness)) and harness.table.durable:
            self._store.db.on_commit(partial(self._store.syncer.sync, [file, file.parent]))

    def _succeeded(self, ref: EventRef, run_id: int) -> None:
        runs = self._store.runs
        for kept in self._kept.of_event(ref):
            self._kept.set_status(kept, KeptStatus.SUCCEEDED)
            self._retention.check_allowance(ref.harness)
            is_settled = kept.run_id != run_id and self._kept.all_succeeded(
                ref.harness, kept.run_id
            )
            if is_settled and (stored := runs.get(ref.harness, kept.run_id)):
                runs.update(ref.harness, replace(stored.record, succeeded_in=run_id))

    def _overtake_older(self, firing: Firing, ref: EventRef) -> None:
        """Like a held firing, a kept event gives way to a newer one with its key."""
        harness = self._context.find_triggered(ref.harness)
        if not (firing.key and harness) or harness.table.overlap.keep_all:
            return
        # Two events can arrive in one millisecond. One that is fired again may be either of them.
        wins_ties = not (firing.retried or firing.trigger is Trigger.MANUAL)
        for kept in self._kept.open_with_key(ref.harness, firing.key):
            if kept.received_at < ref.received_at or (
                wins_ties and kept.received_at == ref.received_at
            ):
                self._kept.set_status(kept, KeptStatus.OVERTAKEN)


def _size(file: Path) -> int:
    with suppress(OSError):
        return file.lstat().st_size
    return 0
