"""Which of the engine's changes get a notice. No notice includes a payload or a subject."""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import TypeVar

from harness.daemon.notices.command import NotifyCommand
from harness.daemon.notices.problems import OpenProblems
from harness.engine.engine import Engine
from harness.engine.resident import Resident
from harness.model.announcements import (
    ApprovalWanted,
    ConfigRejected,
    ConfigReloaded,
    EventsDropped,
    EventsRecovered,
    FiringsInterrupted,
    HarnessChanged,
    HarnessRemoved,
    QueueFull,
    RunFinished,
    SourceStateChanged,
    StateChanged,
)
from harness.model.records import Json, Outcome, Reason, State
from harness.model.text import plural
from harness.model.trials import is_trial, live_name
from harness.model.units import rfc3339
from harness.sources.source import Source, SourceState

DOWN_AFTER = timedelta(minutes=5)

UNPUBLISHED_FOR = timedelta(minutes=15)

T = TypeVar("T")


class Notifier:
    def __init__(self, engine: Engine, environ: Mapping[str, str]) -> None:
        self._engine = engine
        self._command = NotifyCommand(environ, engine.clock)
        self._problems = OpenProblems(engine.store.notes, engine.clock, self._send)
        self._counts: dict[str, tuple[int, int]] = {}
        """Each source's unrecorded and fired counts at the last tick."""
        self._empty_since: dict[str, datetime] = {}
        self._on(RunFinished, self._run_finished)
        self._on(HarnessChanged, self._harness_changed)
        self._on(StateChanged, self._state_changed)
        self._on(SourceStateChanged, self._source_state_changed)
        self._on(FiringsInterrupted, self._firings_interrupted)
        self._on(EventsDropped, self._events_dropped)
        self._on(EventsRecovered, self._events_recovered)
        self._on(HarnessRemoved, self._harness_removed)
        self._on(ApprovalWanted, self._approval_wanted)
        self._on(QueueFull, self._queue_full)
        self._on(ConfigRejected, self._config_rejected)
        self._on(ConfigReloaded, lambda _: self.config_loads())

    def config_loads(self) -> None:
        self._problems.end("reload_rejected", "", "the config loads again")

    def tick(self) -> None:
        engine, problems = self._engine, self._problems
        if not engine.config.daemon.notify:
            return
        sources = engine.sources.by_reference
        for source in sources.values():
            self._watch_source(source)
        self._watch_state()
        self._counts = {ref: (s.unrecorded, s.counters["fired"]) for ref, s in sources.items()}
        for name in problems.subjects("budget_reached"):
            if not self._over_budget(name):
                message = f"{name} is within its budget again"
                problems.end("budget_reached", name, message, harness=name)
        for name in problems.subjects("queue_full"):
            if not engine.store.firings.backlog(name).firings:
                problems.end("queue_full", name, f"the queue of {name} is empty", harness=name)
        self._watch_pools()
        self._watch_unpublished()
        problems.flush(only_due=True)

    async def close(self) -> None:
        self._problems.flush(only_due=False)
        await self._command.close()

    def _on(self, kind: type[T], listener: Callable[[T], None]) -> None:
        def if_configured(change: T) -> None:
            if self._engine.config.daemon.notify:
                listener(change)

        self._engine.bus.on(kind, if_configured)

    def _send(self, notice: Json) -> None:
        if argv := self._engine.config.daemon.notify:
            self._command.send(argv, notice)

    def _run_finished(self, change: RunFinished) -> None:
        name, record, _ = change
        problems = self._problems
        run = f"run {record.run_id} of {name}"
        fields: Json = {"harness": name, "run_id": record.run_id, "outcome": record.outcome}
        fields |= {"exit_code": record.exit_code, "source": record.source, "cause": record.cause}
        if record.failed:
            why = f": {record.error}" if record.error else ""
            if record.reason is Reason.NOT_STARTED:
                why += f" on {record.worker}" if record.worker else ""
                why += "; its firing is held until it can start"
            problems.begin(
                "run_failed", name, f"{run} {record.outcome.replace('_', ' ')}{why}", **fields
            )
        elif record.ended_at is None:
            problems.begin("run_failed", name, f"{run} was cut by a crash", **fields)
        elif record.worker and record.outcome is Outcome.INTERRUPTED and record.error:
            problems.begin("run_failed", name, f"{run} was interrupted: {record.error}", **fields)
        elif record.outcome is Outcome.SUCCESS:
            problems.end("run_failed", name, f"{run} succeeded", **fields)
            problems.end("usage_limit", name, f"{name}'s agent is answering again", harness=name)
        elif record.reason is Reason.USAGE_LIMIT and (harness := self._engine.find_triggered(name)):
            until = rfc3339(self._engine.limited_until(harness) or record.ended_at)
            message = f"{name} has met its agent's usage limit, and waits until {until}"
            problems.begin("usage_limit", name, message, harness=name, until=until)
        if record.reason is Reason.BUDGET or self._over_budget(name):
            self._budget_reached(name)

    def _harness_changed(self, change: HarnessChanged) -> None:
        """A trial sends no notice, but the budget that it has spent holds live work back."""
        if is_trial(change.name) and self._over_budget(name := live_name(change.name)):
            self._budget_reached(name)

    def _budget_reached(self, name: str) -> None:
        if name not in self._problems.subjects("budget_reached"):
            message = f"{name} has reached its budget"
            self._problems.begin("budget_reached", name, message, harness=name)

    def _state_changed(self, change: StateChanged) -> None:
        if isinstance(self._engine.find(name := change.name), Resident):
            if change.new is State.FAILED:
                self._problems.begin("run_failed", name, f"{name} has failed", harness=name)
            elif change.new is State.RUNNING:
                self._problems.end("run_failed", name, f"{name} is running again", harness=name)

    def _source_state_changed(self, change: SourceStateChanged) -> None:
        if change.state == SourceState.CONNECTED:
            ref = change.source
            self._problems.end("source_down", ref, f"{ref} is connected again", source=ref)

    def _firings_interrupted(self, change: FiringsInterrupted) -> None:
        name, count = change
        message = (
            f"the daemon stopped with {plural(count, 'firing')} of {name} still held; "
            f"`harness retry {name} --outcome interrupted` queues their events again"
        )
        self._problems.notify("firings_interrupted", message, count=count, harness=name)

    def _events_dropped(self, change: EventsDropped) -> None:
        name, count = change
        message = f"{name} has dropped {plural(count, 'event')} that never had a successful run"
        self._problems.notify("events_dropped", message, count=count, harness=name)

    def _events_recovered(self, change: EventsRecovered) -> None:
        name, count = change
        message = (
            f"the database had lost {plural(count, 'event')} of {name}; "
            f"`harness retry {name} --outcome interrupted` queues them again"
        )
        self._problems.notify("events_recovered", message, count=count, harness=name)

    def _harness_removed(self, change: HarnessRemoved) -> None:
        name, count = change
        message = f"{name} has left the config with {plural(count, 'firing')}, held for seven days"
        self._problems.notify("harness_removed", message, count=count, harness=name)

    def _approval_wanted(self, change: ApprovalWanted) -> None:
        firing, count = change
        message = f"{firing.harness} waits for `harness approve {firing.id}`"
        if count > 1:
            message += f", and for {count - 1:,} more that `harness queue` lists"
        fields = {"harness": firing.harness, "firing_id": firing.id, "source": firing.source}
        self._problems.notify("approval_wanted", message, count=count, **fields)

    def _watch_unpublished(self) -> None:
        engine, problems = self._engine, self._problems
        waiting = engine.store.publications.deferred(engine.clock.now() - UNPUBLISHED_FOR)
        told = problems.subjects("unpublished")
        for name in waiting.keys() - told:
            runs = plural(waiting[name], "run")
            message = f"{name} cannot publish {runs}; `harness queue {name}` lists what waits"
            problems.begin("unpublished", name, message, harness=name)
        for name in told - waiting.keys():
            problems.end("unpublished", name, f"{name} no longer waits to publish", harness=name)

    def _queue_full(self, change: QueueFull) -> None:
        message = f"the queue of {change.name} is full, so new firings are skipped"
        self._problems.begin("queue_full", change.name, message, harness=change.name)

    def _config_rejected(self, change: ConfigRejected) -> None:
        message = f"the config was rejected, and the last good one stands: {change.errors[0]}"
        self._problems.begin("reload_rejected", "", message, errors=change.errors)

    def _watch_source(self, source: Source) -> None:
        ref, problems = source.reference, self._problems
        is_down = source.state is SourceState.ERROR or (
            source.state is SourceState.BACKOFF
            and self._engine.clock.now() - source.state_since >= DOWN_AFTER
        )
        if is_down and ref not in problems.subjects("source_down"):
            problems.begin("source_down", ref, f"{ref} is down: {source.last_error}", source=ref)
        unrecorded, fired = self._counts.get(ref, (0, 0))
        if source.unrecorded > unrecorded:
            message = (
                f"an event from {ref} could not be recorded, so it did not run; check the disk"
            )
            problems.begin("recording_failed", ref, message, source=ref)
        elif source.counters["fired"] > fired:
            problems.end("recording_failed", ref, f"events from {ref} run again", source=ref)

    def _watch_state(self) -> None:
        engine, problems = self._engine, self._problems
        stuck = ", ".join(sorted(engine.stuck_schedules()))
        if lost := engine.store.files.problem():
            message = f"{lost}; nothing starts until it is restarted"
        elif stuck:
            message = f"the schedule of {stuck} is due, but cannot be recorded; check the disk"
        elif stuck := ", ".join(sorted(engine.stuck_runs())):
            message = f"a start or an ending of {stuck} cannot be recorded; check the disk"
        else:
            problems.end("recording_failed", "state", "runs are being recorded again")
            return
        if "state" not in problems.subjects("recording_failed"):
            problems.begin("recording_failed", "state", message)

    def _watch_pools(self) -> None:
        engine, reported = self._engine, self._problems.subjects("pool_empty")
        now = engine.clock.now()
        empty = engine.empty_pools() if engine.config.workers else []
        self._empty_since = {pool: self._empty_since.get(pool, now) for pool in empty}
        for pool, since in self._empty_since.items():
            if now - since >= DOWN_AFTER and pool not in reported:
                message = f"the pool {pool} has no worker, so firings for it are held"
                self._problems.begin("pool_empty", pool, message, pool=pool)
        for pool in set(reported) - set(empty):
            self._problems.end("pool_empty", pool, f"the pool {pool} is no longer empty", pool=pool)

    def _over_budget(self, name: str) -> bool:
        harness = self._engine.find_triggered(name)
        return bool(harness and self._engine.over_budget(harness, reserved=False))
