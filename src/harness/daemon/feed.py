"""The engine's changes, as events for subscribers."""

from collections.abc import Callable, Hashable

from harness.clock import Timer
from harness.daemon import views
from harness.daemon.audit import KEPT_ACTS, Acted
from harness.daemon.status import StatusView
from harness.model import announcements
from harness.model.trials import trial_id
from harness.model.units import rfc3339
from harness.protocol import events
from harness.protocol.events import Event
from harness.sources.delivery_record import DeliveryRecord
from harness.sources.source import KEPT_DELIVERIES

PROGRESS_INTERVAL = 0.03
MAX_HELD_PER_UPDATE = 20

Subscriber = Callable[[Event], None]

_EVENTS: tuple[type, ...] = (
    announcements.RunStarted,
    announcements.RunFinished,
    announcements.StateChanged,
    announcements.ScheduleChanged,
    announcements.SourceStateChanged,
    announcements.ConfigReloaded,
    announcements.ConfigRejected,
    announcements.RunUnpublished,
)
_PROGRESS: tuple[type, ...] = (
    announcements.SkipCounted,
    announcements.HarnessChanged,
    announcements.GatesChanged,
    announcements.SourceChanged,
    announcements.ConfigApplied,
    announcements.WorkersChanged,
    DeliveryRecord,
    Acted,
)


class Feed:
    def __init__(self, status: StatusView) -> None:
        self.bus = status.engine.bus
        self.snapshot = status.snapshot
        self._engine = status.engine
        self._subscribers: dict[Subscriber, bool] = {}
        """For each subscriber, whether it also wants progress events."""
        self._pending: dict[Hashable, Callable[[], Event | None]] = {}
        self._timer: Timer | None = None

    def subscribe(self, subscriber: Subscriber, *, progress: bool) -> None:
        self._subscribers[subscriber] = progress
        self._update_bus_subscriptions()

    def unsubscribe(self, subscriber: Subscriber) -> None:
        if self._subscribers.pop(subscriber, None) is not None:
            self._update_bus_subscriptions()

    def _update_bus_subscriptions(self) -> None:
        """Listen only for changes that a subscriber wants, so that the others cost nothing."""
        for kind in _EVENTS:
            self.bus.off(kind, self._send)
            if self._subscribers:
                self.bus.on(kind, self._send)
        for kind in _PROGRESS:
            self.bus.off(kind, self._note_progress)
            if any(self._subscribers.values()):
                self.bus.on(kind, self._note_progress)

    def _send(self, change: object) -> None:
        event = _event(change)
        for subscriber in list(self._subscribers):
            subscriber(event)

    def _note_progress(self, change: object) -> None:
        """Report at the next flush, so that a burst of changes makes one event."""
        pending = self._pending
        match change:
            case announcements.SkipCounted(name, record):
                pending[name, record.run_id] = lambda: events.SkipCounted(
                    type="skip_counted",
                    name=name,
                    run_id=record.run_id,
                    coalesced=record.coalesced or 1,
                )
            case announcements.HarnessChanged(name) if number := trial_id(name):
                pending["trial", number] = lambda: self._trial(number)
                pending["overview"] = self._overview
            case announcements.HarnessChanged(name):
                pending["harness", name] = lambda: self._harness(name)
                pending["overview"] = self._overview
                if (harness := self._engine.find_triggered(name)) and harness.table.runs_on:
                    pending["workers"] = self._workers
            case announcements.WorkersChanged():
                pending["workers"] = self._workers
            case announcements.GatesChanged():
                pending["overview"] = self._overview
            case announcements.SourceChanged(reference, counted):
                if counted:
                    pending["counts", reference] = lambda: self._counts(reference)
                pending["source", reference] = lambda: self._source(reference)
            case Acted(act):
                pending["act", act["sequence"] % KEPT_ACTS] = lambda: {
                    "type": "operator_acted",
                    **act,
                }
            case announcements.ConfigApplied():
                pending["snapshot"] = self.snapshot
            case DeliveryRecord() as delivery:
                # The key wraps around, so at most KEPT_DELIVERIES are pending per source.
                place = "delivery", delivery.source, delivery.sequence % KEPT_DELIVERIES
                pending[place] = lambda: {"type": "delivery_recorded", **delivery.view()}
        if self._timer is None:
            self._timer = self._engine.clock.call_later(PROGRESS_INTERVAL, self._flush)

    def _flush(self) -> None:
        pending, self._pending, self._timer = self._pending, {}, None
        listeners = [subscriber for subscriber, progress in self._subscribers.items() if progress]
        if not listeners:
            return
        for make in pending.values():
            if event := make():
                for subscriber in listeners:
                    subscriber(event)

    def _harness(self, name: str) -> Event | None:
        if not self._engine.find(name):
            return None  # a reload has removed it
        return {
            "type": "harness_updated",
            **views.describe(self._engine, name, MAX_HELD_PER_UPDATE),
        }

    def _trial(self, number: int) -> Event | None:
        if not (trial := self._engine.store.trials.get(number)):
            return None  # it has been pruned
        return {"type": "trial_updated", **views.trial_summary(self._engine, trial)}

    def _overview(self) -> Event:
        return {"type": "overview_updated", **views.overview(self._engine)}

    def _workers(self) -> Event:
        return {"type": "workers_updated", "workers": views.workers(self._engine)}

    def _counts(self, reference: str) -> Event | None:
        source = self._engine.sources.by_reference.get(reference)
        return {"type": "source_counted", **source.counts()} if source else None

    def _source(self, reference: str) -> Event | None:
        source = self._engine.sources.by_reference.get(reference)
        return {"type": "source_updated", **source.view()} if source else None


def _event(change: object) -> Event:
    match change:
        case announcements.RunStarted(name, record):
            return {"type": "job_run_started", **views.named_record(name, record)}
        case announcements.RunUnpublished(name, record):
            return {"type": "job_run_unpublished", **views.named_record(name, record)}
        case announcements.RunFinished(name, record):
            named = views.named_record(name, record)
            finished = events.RunFinished(
                type="job_run_finished", duration_ms=record.duration_ms, **named
            )
            if not record.ended_at:  # the duration is unknown after a crash
                del finished["duration_ms"]
            return finished
        case announcements.StateChanged(name, old, new):
            return {"type": "harness_state_changed", "name": name, "from": old, "to": new}
        case announcements.ScheduleChanged(name, next_run_at):
            schedule = events.ScheduleChanged(type="job_schedule_changed", name=name)
            if next_run_at:
                schedule["next_run_at"] = rfc3339(next_run_at)
            return schedule
        case announcements.SourceStateChanged(reference, kind, state, error):
            source = events.SourceStateChanged(
                type="trigger_source_changed", source=reference, kind=kind, state=state
            )
            if error:
                source["error"] = error
            return source
        case announcements.ConfigRejected(errors):
            return {"type": "config_rejected", "errors": errors}
    assert isinstance(change, announcements.ConfigReloaded)
    return {"type": "config_reloaded"}
