"""Taking firings in. What a harness does with one is decided and committed in the same step."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from harness import log
from harness.config.harness_table import HarnessTable
from harness.engine.context import Context, Job
from harness.engine.dispatcher import Dispatcher
from harness.engine.gates import Gates
from harness.engine.history import History
from harness.model.changes import ApprovalWanted, HarnessChanged, QueueFull
from harness.model.firing import Decision, Firing, FiringState
from harness.model.overlap import Hold, Situation, Skip
from harness.model.records import Outcome, Trigger
from harness.payloads.envelope import Event
from harness.payloads.seeds import InvalidSeeds, declared_seeds
from harness.payloads.strict_json import utf8
from harness.store.folder import writing

_CLOCKS = (Trigger.SCHEDULE, Trigger.CATCH_UP)
_EVENTS = tuple(set(Trigger) - {*_CLOCKS, Trigger.MANUAL})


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
        """Offer an event to each harness as its source knew it. A failure spares the rest."""
        trigger, decisions = Trigger(event.source.partition(".")[0]), []
        for name, spec in bound.items():
            try:
                if refused := spec.refusal(event):
                    decisions.append(Decision(name, "ignored", refusal=refused.message))
                else:
                    decisions.append(self.fire(Job(name, spec), trigger, event, subject))
            except Exception as error:
                on_failure(name, error)
                decisions.append(Decision(name, "skipped", failed=True))
        return decisions

    def fire(
        self,
        job: Job,
        trigger: Trigger,
        event: Event | None = None,
        subject: str | None = None,
        source: str | None = None,
    ) -> Decision:
        """Start, hold or skip. Raises Unavailable, having done none, if it cannot be recorded."""
        firing = Firing(job.name, trigger, self._context.clock.now(), source, subject=subject)
        firing = _with_event(job.spec, firing, event) if event else firing
        with writing((folder := self._context.store.folder(job.name)).path):
            folder.create()
        if self._firings.backlog(job.name).firings:
            # Held firings go by the config in force, even if this one came under an earlier one.
            job = self._context.job(job.name) or job
        with self._context.store.db.transaction():
            self._dispatcher.advance(job)  # so that it overtakes nothing whose wait just ended
            match job.spec.overlap.admit(firing, self._situation(job, firing)):
                case Skip(reason, queue_full):
                    self._gates.note_skip(job, reason)
                    self._context.announce(*[QueueFull(job.name)] * queue_full)
                    return Decision(job.name, "skipped", record=self._history.skip(firing, reason))
                case Hold() as hold:
                    return self._hold(job, hold)

    def put_first(self, job: Job) -> Decision:
        """An operator's firing that goes next, whatever is held."""
        firing = Firing(job.name, Trigger.MANUAL, self._context.clock.now())
        with self._context.store.db.transaction():
            return self._hold(job, Hold(firing, goes_first=True))

    def _situation(self, job: Job, firing: Firing) -> Situation:
        policy, backlog = job.spec.overlap, self._firings.backlog(job.name)
        peer = oldest = None
        if backlog.firings and firing.key:
            peer = self._firings.last_with_key(job.name, firing.key)
        elif backlog.firings and (firing.is_clock or policy.debounce):
            peer = self._firings.last_without_key(job.name, _CLOCKS if firing.is_clock else _EVENTS)
        if policy.mode == "replace":
            oldest = next((f for f in self._firings.held(job.name) if f.attempt == 1), None)
        gates = self._gates.closed(job, manual=firing.is_manual)
        return Situation(self._context.in_flight.slots(job.name), backlog, gates, peer, oldest)

    def _hold(self, job: Job, hold: Hold) -> Decision:
        context, displaced = self._context, None
        if hold.displaced:
            displaced, reason = hold.displaced
            # A retry needs no counting, as its last try has a record.
            record = self._history.skip(displaced, reason) if displaced.attempt == 1 else None
            self._history.leave(displaced, record)
        same_line = displaced if displaced and job.spec.overlap.mode != "replace" else None
        firing = self._firings.add(hold.firing, first=hold.goes_first, place_of=same_line)
        self._dispatcher.advance(job)
        for run in context.in_flight.of(job.name):
            if run.firing.id == firing.id:
                return Decision(job.name, "started", firing.id, run.record)

        if not context.takes(firing):  # it came under a config that a reload has since replaced
            record = self._history.drop(firing, Outcome.CANCELLED)
            return Decision(job.name, "queued", firing.id, record)
        about = {"harness": job.name, "source": firing.source, "event_id": firing.event_id}
        context.store.db.on_commit(partial(log.info, "firing held", **about))
        if firing.state is FiringState.UNAPPROVED:
            context.announce(ApprovalWanted(firing))
        if firing.not_before:
            context.store.db.on_commit(self._dispatcher.set_alarm)
        context.announce(HarnessChanged(job.name))
        return Decision(job.name, "queued", firing.id)


def _with_event(spec: HarnessTable, firing: Firing, event: Event) -> Firing:
    if spec.workspace_files:
        with suppress(InvalidSeeds):  # the run fails with the reason when it gets that far
            event = event.seeding([seed.path for seed in declared_seeds(event.payload)])
    key = note = None
    if spec.queue_key and (text := spec.queue_key.key(event)):
        key = hashlib.sha256(utf8(text)).digest()
    elif spec.queue_key:
        names = ", ".join(spec.queue_key.missing(event))
        note = f"queue_key: {names} is missing from the event, so this run has no key"
    return replace(
        firing,
        source=event.source,
        event_id=event.event_id,
        event=event,
        size=event.payload_size,
        key=key,
        note=note,
    )
