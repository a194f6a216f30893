"""What every kind of source has: a state, counters, recent deliveries, and a way to fire."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import count
from typing import ClassVar, Literal, get_args

from harness import log
from harness.bus import Bus
from harness.clock import Clock
from harness.config.harness_table import HarnessTable
from harness.config.source_table import SourceTable
from harness.model.announcements import FiringDequeued, SourceChanged, SourceStateChanged
from harness.model.errors import Unavailable
from harness.model.firing import Decision
from harness.model.records import ACTIVITY_MINUTES, Trigger
from harness.model.units import rfc3339
from harness.payloads.envelope import Event
from harness.protocol import messages
from harness.sources.delivery_record import Accepted, DeliveryRecord
from harness.sources.throttled_log import ThrottledLog
from harness.store.store import Store

KEPT_DELIVERIES = 100

BoundHarnesses = Mapping[str, HarnessTable]
"""The harnesses that a source fires, by name."""
OnFailure = Callable[[str, Exception], None]
DeliveryOutcome = Literal[
    "fired", "ignored", "duplicate", "unauthorized", "too_large", "rate_limited", "invalid"
]

_sequence = count(1)


class SourceState(StrEnum):
    DISABLED = "disabled"
    UNBOUND = "unbound"
    CONNECTING = "connecting"
    CONNECTED = "connected"
    BACKOFF = "backoff"
    ERROR = "error"
    LISTENING = "listening"
    NO_LISTENER = "no_listener"


@dataclass(frozen=True)
class SourceContext:
    accept: Callable[[Event, BoundHarnesses, str | None, OnFailure], list[Decision]]
    """Offers an event, with its subject, to each harness."""
    fire: Callable[[str, Trigger, str | None], object]
    """Fires a harness with no event, naming the source if there is one."""
    store: Store
    bus: Bus
    clock: Clock
    environ: Mapping[str, str]


class Source:
    """Lives for as long as its name is in the config, across reloads."""

    table: SourceTable
    remember_for: ClassVar[timedelta] = timedelta(hours=24)
    remember_at_most: ClassVar[int | None] = 1024

    def __init__(self, reference: str, context: SourceContext) -> None:
        self.reference = reference
        self.kind, _, self.name = reference.partition(".")
        self.harnesses: Sequence[str] = ()
        self.state: SourceState | None = None
        self.state_since = context.clock.now()
        self.last_event_at: datetime | None = None
        self.last_error: str | None = None
        self.counters: dict[str, int] = dict.fromkeys(get_args(DeliveryOutcome), 0)
        self.unrecorded = 0
        """How many firings could not be stored, as when the disk fails."""
        self.last_write_failed = False
        """The last event could not be recorded for every harness."""
        self.deliveries: deque[DeliveryRecord] = deque(maxlen=KEPT_DELIVERIES)
        self.log = ThrottledLog(context.clock, source=reference)
        self._failure_log = ThrottledLog(context.clock, source=reference)
        """Separate from `log`, so that a flood of forged requests cannot hide a lost event."""
        self._context = context
        self._activity: Counter[int] = Counter()
        self._queued: deque[Accepted] = deque(maxlen=KEPT_DELIVERIES)
        self._counted = SourceChanged(reference, counted=True)

    def set_state(self, state: SourceState, error: str | None = None) -> None:
        self.last_error = error or self.last_error
        if state is not self.state:
            self.state, self.state_since = state, self._context.clock.now()
            self._context.bus.publish(SourceStateChanged(self.reference, self.kind, state, error))
        self._changed()

    def report_error(self, error: str) -> None:
        """Show a problem that does not change the state."""
        self.last_error = error
        self._changed()

    def count(self, outcome: DeliveryOutcome) -> None:
        self.counters[outcome] += 1
        self._context.bus.publish(self._counted)

    def has_seen(self, identity: bytes) -> bool:
        """Whether an event with this delivery ID was accepted before."""
        seen, now = self._context.store.seen, self._context.clock.now()
        return bool(identity) and seen.has(self.reference, identity, now)

    def remember(self, identities: Iterable[bytes]) -> None:
        """Mark these delivery IDs as seen. Raises Unavailable."""
        until = self._context.clock.now() + self.remember_for
        self._context.store.seen.add(self.reference, identities, until, self.remember_at_most)

    def accept(
        self,
        event: Event,
        bound: BoundHarnesses,
        *,
        subject: str | None = None,
        identity: bytes = b"",
    ) -> Accepted:
        """Commit the delivery ID and each harness's firing together.

        A harness that took an earlier copy is left out. Raises Unavailable if none could take it.
        """
        bound = self._lacking(bound, identity)
        failures: dict[str, Exception] = {}
        durable = any(table.durable for table in bound.values())
        try:
            with self._context.store.db.transaction():
                decisions = self._context.accept(event, bound, subject, failures.__setitem__)
                accepted = Accepted(decisions, durable)
                if failures and not accepted.fired:
                    raise Unavailable(f"no harness could take the event from {self.reference}")
                if identity and accepted.fired:
                    self._remember_accepted(identity, accepted)
        except Unavailable as error:
            failures = failures or dict.fromkeys(bound, error)
            raise
        finally:
            self._report_failures(event, failures)
        if any(decision.decision == "queued" for decision in decisions):
            self._queued.append(accepted)
        return accepted

    async def synced(self, accepted: Accepted) -> None:
        """Wait until the firings of durable harnesses are on disk. Raises Unavailable."""
        if accepted.durable:
            await self._context.store.sync_firings(accepted.decisions)

    def catch_up(self, harness: str) -> None:
        """Fire a harness once, for whatever it missed while this source was down."""
        self._context.fire(harness, Trigger.CATCH_UP, self.reference)

    def record_delivery(
        self,
        at: datetime,
        decision: DeliveryOutcome | None,
        *,
        event: str | None = None,
        event_id: str | None = None,
        subject: str | None = None,
        filter: str | None = None,
        message: str | None = None,
        accepted: Accepted | None = None,
    ) -> None:
        """Count a verified event and keep its outcome. `decision` is None if the disk failed."""
        self.last_event_at = at
        minute = int(at.timestamp() // 60)
        self._activity[minute] += 1
        if len(self._activity) > ACTIVITY_MINUTES:
            del self._activity[next(iter(self._activity))]
        if decision:
            self.counters[decision] += 1
        details = (event, event_id, subject, filter, message, accepted)
        delivery = DeliveryRecord(next(_sequence), self.reference, at, decision, *details)
        self.deliveries.append(delivery)
        self._context.bus.publish(self._counted if decision else SourceChanged(self.reference))
        self._context.bus.publish(delivery)

    def firing_dequeued(self, change: FiringDequeued) -> None:
        """Update the recent delivery that a firing came from, now that it has left the queue."""
        for accepted in self._queued:
            if accepted.update(change.firing.id, change.record):
                for delivery in self.deliveries:
                    if delivery.accepted is accepted:
                        self._context.bus.publish(delivery)
                return

    def counts(self) -> messages.Counts:
        counts = messages.Counts(source=self.reference, counters=dict(self.counters))
        if self.last_event_at:
            counts["last_event_at"] = rfc3339(self.last_event_at)
        return counts

    def view(self) -> messages.Source:
        view = messages.Source(
            source=self.reference,
            counters=dict(self.counters),
            kind=self.kind,
            state=self.state or SourceState.CONNECTING,
            state_since=rfc3339(self.state_since),
            harnesses=list(self.harnesses),
            unrecorded=self.unrecorded,
            activity=[[minute * 60, events] for minute, events in self._activity.items()],
        )
        if self.last_event_at:
            view["last_event_at"] = rfc3339(self.last_event_at)
        if self.last_error:
            view["last_error"] = self.last_error
        if self.table.description is not None:
            view["description"] = self.table.description
        return view

    def _lacking(self, bound: BoundHarnesses, identity: bytes) -> BoundHarnesses:
        return {
            harness: table
            for harness, table in bound.items()
            if not (identity and self.has_seen(_for(harness, identity)))
        }

    def _is_complete(self, accepted: Accepted) -> bool:
        return not accepted.missed_by

    def _remember_accepted(self, identity: bytes, accepted: Accepted) -> None:
        """While some harness lacks an event, note which of them have it."""
        if self._is_complete(accepted):
            self.remember([identity])
        else:
            takers = (decision.harness for decision in accepted.decisions if not decision.failed)
            self.remember(_for(harness, identity) for harness in takers)

    def _changed(self) -> None:
        self._context.bus.publish(SourceChanged(self.reference))

    def _report_failures(self, event: Event, failures: Mapping[str, Exception]) -> None:
        self.last_write_failed = bool(failures)
        for harness, error in failures.items():
            if self._failure_log.allow():
                about = {"source": self.reference, "event_id": event.event_id}
                log.fault("a firing failed", error, harness=harness, **about)
            self.unrecorded += 1
            self.report_error(f"{harness} could not take an event; see the daemon's log")


def _for(harness: str, identity: bytes) -> bytes:
    """An event's identity for one harness. No ID, being UTF-8, has the byte that joins them."""
    return harness.encode() + b"\xff" + identity
