"""Taking firings in. What a harness does with one is decided and committed in the same step."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from harness import log
from harness.config.harness_table import HarnessTable
from harness.engine.context import Context, TriggeredHarness
from harness.engine.dispatcher import Dispatcher
from harness.engine.gates import Gates
from harness.engine.history import History
from harness.model.announcements import ApprovalWanted, HarnessChanged, QueueFull
from harness.model.firing import Decision, Firing, FiringState
from harness.model.overlap import Hold, QueueState, Skip
from harness.model.records import SCHEDULE_TRIGGERS, Outcome, Reason, Trigger
from harness.payloads.envelope import Event
from harness.payloads.seeds import InvalidSeeds, declared_seeds
from harness.payloads.strict_json import utf8
from harness.store.files import writing

_EVENT_TRIGGERS = tuple(set(Trigger) - {*SCHEDULE_TRIGGERS, Trigger.MANUAL})


class Intake:
    def __init__(
        self, context: Context, gates: Gates, history: History, dispatcher: Dispatcher
    ) -> None:
        self._context = context
        self._firings = context.store.firings
        self._gates = gates
        self._history = history
        self._dispatcher = dispatcher

    def accept(
        self,
        event: Event,
        bound: Mapping[str, HarnessTable],
        subject: str | None,
        on_failure: Callable[[str, Exception], None],
    ) -> list[Decision]:
        """Offer an event to each bound harness. A failure in one does not stop the others."""
        trigger, decisions = Trigger.of_source(event.source), []
        for name, table in bound.items():
            try:
                if refused := table.refusal(event):
                    decisions.append(Decision(name, "ignored", refusal=refused.message))
                else:
                    decisions.append(
                        self.fire(TriggeredHarness(name, table), trigger, event, subject)
                    )
            except Exception as error:
                on_failure(name, error)
                decisions.append(Decision(name, "skipped", failed=True))
        return decisions

    def fire(
        self,
        harness: TriggeredHarness,
        trigger: Trigger,
        event: Event | None = None,
        subject: str | None = None,
        source: str | None = None,
    ) -> Decision:
        """Start, hold or skip a new firing. Raises Unavailable, having changed nothing."""
        firing = Firing(harness.name, trigger, self._context.clock.now(), source, subject=subject)
        if event:
            event = _with_seeds(harness.table, event)
            # Keys follow the config in force, even if this event came under an earlier one.
            in_force = self._context.find_triggered(harness.name) or harness
            firing = with_key(in_force.table, with_event(firing, event), event)
        folder = self._context.store.folder(harness.name)
        with writing(folder.path):
            folder.create()
        if self._firings.backlog(harness.name).firings:
            # The queue follows the config in force, even if this event came under an earlier one.
            harness = self._context.find_triggered(harness.name) or harness
        with self._context.store.db.transaction():
            self._dispatcher.dispatch_for(harness)  # firings whose wait has just ended go first
            match harness.table.overlap.admit(firing, self._queue_state(harness, firing)):
                case Skip(reason, queue_full):
                    self._gates.note_skip(harness, reason)
                    if queue_full:
                        self._context.announce(QueueFull(harness.name))
                    if _poll_can_wait(harness.table, firing, reason):
                        return Decision(harness.name, "skipped", failed=True)
                    self._history.keeper.arrived(firing, event)
                    record = self._history.skip(firing, reason, event)
                    return Decision(harness.name, "skipped", record=record)
                case Hold() as hold:
                    self._history.keeper.arrived(firing, event)
                    return self._hold(harness, hold, event)

    def put_first(self, harness: TriggeredHarness) -> Decision:
        """Add a manual firing that goes next, whatever is held."""
        firing = Firing(harness.name, Trigger.MANUAL, self._context.clock.now())
        with self._context.store.db.transaction():
            return self._hold(harness, Hold(firing, goes_first=True), None)

    def _queue_state(self, harness: TriggeredHarness, firing: Firing) -> QueueState:
        name, policy = harness.name, harness.table.overlap
        backlog = self._firings.backlog(name)
        similar = oldest = None
        if backlog.firings and firing.key:
            similar = self._firings.last_with_key(name, firing.key)
        elif backlog.firings and (firing.is_scheduled or policy.debounce):
            triggers = SCHEDULE_TRIGGERS if firing.is_scheduled else _EVENT_TRIGGERS
            similar = self._firings.last_without_key(name, triggers)
        if policy.mode == "replace":
            oldest = next((held for held in self._firings.held(name) if held.attempt == 1), None)
        gates = self._gates.decide(harness, manual=firing.is_manual)
        return QueueState(self._context.in_flight.slots(name), backlog, gates, similar, oldest)

    def _hold(self, harness: TriggeredHarness, hold: Hold, event: Event | None) -> Decision:
        context, name, superseded = self._context, harness.name, None
        if hold.displaced:
            displaced, reason = hold.displaced
            # A displaced retry needs no record, as its last try has one.
            record = self._history.skip(displaced, reason) if displaced.attempt == 1 else None
            self._history.dequeue(displaced, record)
            superseded = displaced if harness.table.overlap.mode != "replace" else None
        firing = self._firings.add(hold.firing, event, first=hold.goes_first, place_of=superseded)
        self._dispatcher.dispatch_for(harness)
        for run in context.in_flight.of(name):
            if run.firing.id == firing.id:
                return Decision(name, "started", firing.id, run.record)

        if not context.harness_of(firing):  # a reload has removed or unbound it meanwhile
            record = self._history.drop(firing, Outcome.CANCELLED)
            return Decision(name, "queued", firing.id, record)
        fields = {"harness": name, "source": firing.source, "event_id": firing.event_id}
        context.store.db.on_commit(partial(log.info, "firing held", **fields))
        if firing.state is FiringState.UNAPPROVED:
            context.announce(ApprovalWanted(firing))
        if firing.not_before:
            context.store.db.on_commit(self._dispatcher.set_alarm)
        context.announce(HarnessChanged(name))
        return Decision(name, "queued", firing.id)


def _poll_can_wait(table: HarnessTable, firing: Firing, reason: Reason) -> bool:
    """A poll offers an event again, so a queue that is at its limit need not skip it."""
    at_limit = reason is Reason.OVERLAP and table.overlap.limit is not None
    return at_limit and firing.trigger is Trigger.POLL


def _with_seeds(table: HarnessTable, event: Event) -> Event:
    if table.workspace_files:
        with suppress(InvalidSeeds):  # the run fails with the reason when it gets that far
            return event.with_seed_paths([seed.path for seed in declared_seeds(event.payload)])
    return event


def with_event(firing: Firing, event: Event) -> Firing:
    return replace(
        firing,
        source=event.source,
        event_id=event.event_id,
        size=event.payload_size,
        received_at=datetime.fromisoformat(event.values["received_at"]),
    )


def key_of(table: HarnessTable, event: Event) -> bytes | None:
    text = table.queue_key.key(event) if table.queue_key else None
    return hashlib.sha256(utf8(text)).digest() if text else None


def with_key(table: HarnessTable, firing: Firing, event: Event) -> Firing:
    key, note = key_of(table, event), None
    if table.queue_key and not key:
        names = ", ".join(table.queue_key.missing(event))
        note = f"queue_key: {names} is missing from the event, so this run has no key"
    return replace(firing, key=key, note=note)
