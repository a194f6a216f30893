"""The engine as the rest of the daemon sees it: one class, with a method for each operation."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import tzinfo
from functools import partial
from pathlib import Path

from harness import log
from harness.bus import Bus
from harness.clock import Clock
from harness.config.harness_table import HarnessTable
from harness.config.model import Config
from harness.config.overrides import Overridden
from harness.config.project import Project
from harness.engine.clock_jumps import ClockJumps
from harness.engine.context import Context, TriggeredHarness, Workers
from harness.engine.dispatcher import Dispatcher
from harness.engine.finisher import Finisher
from harness.engine.gate_watcher import GateWatcher
from harness.engine.gates import Gates, budget_left
from harness.engine.history import BUSY_REASONS, History
from harness.engine.intake import Intake
from harness.engine.publisher import Publisher
from harness.engine.queue import Queue, Waiting
from harness.engine.queue_updates import QueueUpdates
from harness.engine.recovery import Recovery
from harness.engine.removed import RemovedHarnesses
from harness.engine.resident import Resident
from harness.engine.residents import Residents
from harness.engine.retrier import Retrier, Verdict
from harness.engine.start_failures import StartFailures
from harness.engine.states import States
from harness.engine.supervisor import Supervisor
from harness.engine.trials import Trials
from harness.execution.executor import Ending, Handle, RunRef
from harness.execution.local import LocalExecutor
from harness.model.announcements import FiringDequeued, GatesChanged, HarnessChanged
from harness.model.errors import (
    NotRunning,
    NotScheduled,
    Unavailable,
    UnknownHarness,
    UnknownTrial,
    UsageError,
)
from harness.model.firing import Decision, Firing, Wait
from harness.model.records import Outcome, RunRecord, State, Trigger
from harness.model.trials import Trial, is_trial, trial_id
from harness.model.workers import LinkProblem, WorkerStatus
from harness.payloads.envelope import Event
from harness.sources.registry import Sources
from harness.sources.scheduler import Scheduler
from harness.sources.source import SourceContext
from harness.store.store import Store

STOP_WAIT_SECONDS = 1
"""How long a stop waits for the process to end, so that it can usually report `stopped`."""


class Engine:
    """Its public attributes are for reading. Every change goes through a method, which also
    starts whatever that change allows to start."""

    def __init__(
        self,
        config: Config,
        store: Store,
        *,
        clock: Clock,
        zone: tzinfo,
        environ: Mapping[str, str],
        socket: Path,
        connect_workers: Callable[["Engine"], Workers],
    ) -> None:
        self.store = store
        self.clock = clock
        self.zone = zone
        self.bus = Bus()
        self._connect_workers = connect_workers
        self._executor = LocalExecutor(store.jobs_folder, environ, clock, store.notes)
        context = Context(
            config, store, self.bus, clock, zone, self._executor, socket, StartFailures(clock)
        )
        self._context = context
        self._applied = config
        """The last config that was applied to the held firings."""
        self.in_flight = context.in_flight
        self.start_failures = context.start_failures.by_place

        self._states = States(context)
        self._gates = gates = Gates(context)
        self._history = history = History(context)
        self._dispatcher = Dispatcher(
            context, gates, history, lambda run: self._supervisor.watch(run)
        )
        self._queue = Queue(context, gates, history, self._dispatcher)
        self._queue_updates = QueueUpdates(context, self._dispatcher)
        self._intake = Intake(context, gates, history, self._dispatcher)
        self._finisher = Finisher(context, gates, history, self._intake)
        self._supervisor: Supervisor = Supervisor(context, self._dispatcher, self._finisher)
        self._publisher = Publisher(context, history, self._finisher, self._dispatcher)
        self._gate_watcher = GateWatcher(context, gates, history, self._intake)
        self._clock_jumps = ClockJumps(context, gates, history.retention)
        self._residents = Residents(context)
        self._retrier = Retrier(context, history, self._dispatcher)
        self._removed = RemovedHarnesses(context)
        self._trials = Trials(context)

        for_sources = SourceContext(
            self._intake.accept, self._fire, store, self.bus, clock, environ
        )
        self.sources = Sources(for_sources)
        self._scheduler = Scheduler(for_sources, zone, history.miss)
        self.bus.on(FiringDequeued, self._firing_dequeued)

        # Queries that one part answers by itself
        self.within_hours = context.within_hours
        self.closed_gates = gates.closed
        self.is_paused = gates.is_paused
        self.over_budget = gates.over_budget
        self.limited_until = gates.limited_until
        self.budget_left = partial(budget_left, context)
        self.latest_runs = self._trials.latest_runs
        self.trial_original = self._trials.original
        self.is_trial_running = self._trials.is_running
        self.skip_count = history.skip_count
        self.dropped_events = history.retention.dropped_events
        self.removed_harnesses = self._removed.deadlines
        self.detachable_runs = self._supervisor.detachable
        self.next_run_at = self._scheduler.next_run_at
        self.active_profile = self._residents.active_profile
        self.unloaded_projects = self._residents.unloaded_projects

    # Startup and shutdown

    async def recover(self) -> None:
        """Clear up after an earlier daemon, and adopt its runs. Nothing new starts yet."""
        Recovery(self._context, self._history).run()
        self._apply_workers()
        lost = self._supervisor.adopt()
        refs = [RunRef(run.name, run.record.run_id) for run in lost]
        await self._executor.stop_orphans([*refs, *self._publisher.adopt()])
        for run in lost:
            log.warning("a run was cut by a crash", harness=run.name, run_id=run.record.run_id)
            ending = self._executor.take_back(RunRef(run.name, run.record.run_id))
            self._finisher.finish(run, ending)
        self._queue.interrupt()
        self.store.trash.empty()
        for run in self.in_flight:
            self._supervisor.watch(run)
        self._publisher.watch_adopted()

    def apply(self, config: Config, *, listening: bool) -> None:
        """Switch to a config in one step, so that no event sees it half applied."""
        self._context.config, self._context.queues_are_stale = config, True
        self._apply_workers()
        self._context.start_failures.clear()
        self._residents.apply()
        self._states.apply()
        with log.catch("cannot apply the config to the held firings"):
            self._update_queues()
        self._dispatcher.dispatch()
        self._dispatcher.set_alarm()
        self._scheduler.apply(config.harnesses)
        self.sources.apply(config, listening=listening)

    def tick(self) -> None:
        self.store.files.problem()  # logs a lost database, even while nothing is being written
        self.sources.tick()
        self._residents.tick()
        self._supervisor.tick()
        self._publisher.tick()
        with suppress(Unavailable):  # the next tick tries again
            self._update_queues()
            self._clock_jumps.tick()
            self._dispatcher.wake()
            self._gate_watcher.tick()
        self._history.retention.tick()
        self._scheduler.tick()

    def drain(self) -> None:
        """Start no more runs."""
        self._gates.draining = True
        self._context.announce(GatesChanged())

    async def close_sources(self) -> None:
        await self.sources.close()

    async def shut_down(self, *, everything: bool) -> None:
        """With `everything`, also end the runs that could go on without a daemon."""
        self._residents.shut_down()
        self._gates.draining = True
        self._publisher.close(everything=everything)
        await self._supervisor.shut_down(everything=everything)
        # If the disk refuses this, the next daemon finds the same rows and does it instead.
        with log.catch("cannot record what the shutdown cuts off"):
            for run in self.in_flight:
                self._finisher.finish(run, run.ending)
            self._queue.interrupt()
        self._dispatcher.cancel_alarm()
        await self.store.syncer.close()  # the executors then clear up after the last endings
        await self._executor.close()
        if self._context.workers:
            await self._context.workers.close()
        await self.store.close()

    # Operations on harnesses

    def trigger(self, name: str, event: Event | None, subject: str | None) -> Decision:
        """Fire a harness by hand."""
        self._context.start_failures.clear(name)
        return self._intake.fire(self.triggered(name), Trigger.MANUAL, event, subject)

    def start(self, name: str, seconds: float | None = None) -> Decision | None:
        """Start a resident, or fire a triggered harness and return what it did with that."""
        harness = self.harness(name)
        if seconds and (harness.table.triggered or not harness.table.operating_hours):
            raise UsageError("--for applies only to a resident harness with operating_hours")
        if isinstance(harness, Resident):
            harness.start(seconds)
            return None
        return self._intake.fire(harness, Trigger.MANUAL)

    def restart(self, name: str) -> Decision | None:
        """Restart a resident, or replace a triggered harness's oldest run with a manual one."""
        harness = self.harness(name)
        if isinstance(harness, Resident):
            harness.restart()
            return None
        oldest = next(iter(self.in_flight.live(name)), None)
        if oldest is None:
            return self._intake.fire(harness, Trigger.MANUAL)
        if oldest.stopping_as is Outcome.REPLACED and self.store.firings.backlog(name).firings:
            return Decision(name, "queued")  # restarting twice asks for one new run, not two
        decision = self._intake.put_first(harness)
        oldest.stop(Outcome.REPLACED)
        self._context.announce(HarnessChanged(name))
        return decision

    async def stop(self, name: str, run_id: int | None = None) -> State:
        """Stop a resident, one run, or all of a harness's runs along with its held firings."""
        if run_id is None and (number := trial_id(name)):
            await self.stop_trial(self.trial(number))
            return State.STOPPED
        if run_id is None and (resident := self.resident(name)):
            resident.stop()
            await _wait_briefly([resident.handle])
            return resident.state
        if not (self.in_flight.of(name) or name in self.removed_harnesses()):
            self.harness(name)
        runs = [run for run in self.in_flight.live(name) if run_id in (None, run.record.run_id)]
        if run_id is not None and not runs:
            raise NotRunning(f"run {run_id} of {name} is not in flight")
        # The processes first: a full disk must not keep an operator from stopping what fills it.
        for run in runs:
            run.stop(Outcome.CANCELLED)
        if run_id is None:
            for trial in self.store.trials.listed(name):
                self._cancel_trial(trial)
            self._queue.mark_for_cancel(name)
            self.store.runs.clear_failing(name)
            self._queue.cancels.proceed()
        self._context.announce(HarnessChanged(name))
        await _wait_briefly(run.handle for run in runs)
        await self._queue.cancels.wait()
        return self.state_of(name)

    def pause(self, name: str | None) -> None:
        """Pause one harness, or with no name all of them."""
        self._gates.pause(None if name is None else self.triggered(name).name)

    def resume(self, name: str | None) -> None:
        names = self.config.harnesses if name is None else [self.triggered(name).name]
        self._gates.resume(name)
        self._gates.forget_usage_limits(name)
        self._context.start_failures.clear(name)
        for resumed in names:
            self._context.announce(HarnessChanged(resumed))
            if not self.in_flight.of(resumed):
                self._history.close_skips(resumed, *BUSY_REASONS)
        self._dispatcher.dispatch()

    def use_profile(self, name: str) -> None:
        self._residents.use_profile(name)

    def up(self, project: Project) -> None:
        self._residents.up(project)

    async def down(self, project: str) -> list[Resident]:
        residents = self._residents.down(project)
        await _wait_briefly(resident.handle for resident in residents)
        return residents

    # Operations on held firings

    def cancel(self, firing_id: int) -> tuple[Firing, RunRecord]:
        if publication := self.store.publications.get(firing_id):
            return self._publisher.cancel(publication)
        cancelled = self._queue.cancel(firing_id)
        self._dispatcher.dispatch()
        return cancelled

    def approve(self, firing_id: int, who: str) -> Waiting:
        if publication := self.store.publications.get(firing_id):
            return self._publisher.approve(publication, who)
        approved = self._queue.approve(firing_id, who)
        self._dispatcher.wake()
        self._dispatcher.dispatch()
        return approved

    def publish(self, name: str, run_id: int) -> RunRecord:
        return self._publisher.publish(self.triggered(name), run_id)

    # Operations on kept events

    async def retry(self, ids: Sequence[int], to: str | None, *, dry_run: bool) -> list[Verdict]:
        return await self._retrier.retry(ids, to and self.triggered(to).name, dry_run=dry_run)

    async def move_firings(self, name: str, to: str, *, dry_run: bool) -> Counter[Verdict]:
        return await self._retrier.move(name, self.triggered(to).name, dry_run=dry_run)

    def set_aside(self, ids: Sequence[int], name: str | None) -> None:
        """With no `ids`, acknowledges what this harness, or with no name any, has dropped."""
        with self.store.db.transaction():
            self._retrier.set_aside(ids)
            if not ids:
                self._history.retention.acknowledge_dropped(name)

    # Operations on trials

    def start_trial(
        self, trial: Trial, tables: Overridden, event: Event | None, subject: str | None
    ) -> Trial:
        started = self._trials.start(trial, tables, event, subject)
        self._dispatcher.dispatch()
        return started

    async def stop_trial(self, trial: Trial) -> None:
        self._cancel_trial(trial)
        self._queue.cancels.proceed()
        await self._queue.cancels.wait()

    def _cancel_trial(self, trial: Trial) -> None:
        for name in trial.names:
            for run in self.in_flight.live(name):
                run.stop(Outcome.CANCELLED)
            self._queue.mark_for_cancel(name)

    # Callbacks from the workers

    def worker_joined(self) -> None:
        self._dispatcher.dispatch()

    def correct_ending(self, ref: RunRef, ending: Ending) -> None:
        self._finisher.correct(ref, ending)

    # Queries

    @property
    def config(self) -> Config:
        return self._context.config

    @property
    def draining(self) -> bool:
        return self._gates.draining

    def waiting(
        self, name: str | None, words: Sequence[str], limit: int, offset: int
    ) -> Iterator[Waiting]:
        """The unpublished runs, and then the held firings."""
        unpublished = list(self._publisher.waiting(name, words))
        yield from (page := unpublished[offset : offset + limit])
        offset = max(0, offset - len(unpublished))
        yield from self._queue.waiting(name, words, limit - len(page), offset)

    def held_firing(self, firing_id: int) -> Waiting:
        """Raises UnknownFiring."""
        unpublished = (w for w in self._publisher.waiting(None, ()) if w.firing.id == firing_id)
        return next(unpublished, None) or self._queue.explain(firing_id)

    def awaiting_approval(self, limit: int) -> list[Waiting]:
        """Results first, and then firings."""
        results = [w for w in self._publisher.waiting(None, ()) if w.waiting_for is Wait.APPROVAL]
        firings = self.store.firings.first_unapproved(limit)
        return [*results, *(Waiting(firing, Wait.APPROVAL, None) for firing in firings)][:limit]

    def tables(self) -> dict[str, HarnessTable]:
        """Every harness's table: the config's, and then those of the projects that are up."""
        residents = self._residents.by_name
        return self.config.harnesses | {name: residents[name].table for name in residents}

    def find_triggered(self, name: str) -> TriggeredHarness | None:
        """Not a trial, which nobody may fire or pause."""
        return None if is_trial(name) else self._context.find_triggered(name)

    def trial(self, number: int) -> Trial:
        if found := self.store.trials.get(number):
            return found
        raise UnknownTrial(
            f"there is no trial {number}; `harness trials` lists those that are kept"
        )

    def find(self, name: str) -> TriggeredHarness | Resident | None:
        return self._residents.by_name.get(name) or self.find_triggered(name)

    def harness(self, name: str) -> TriggeredHarness | Resident:
        """Raises UnknownHarness."""
        if found := self.find(name):
            return found
        raise UnknownHarness.among(name, self.tables())

    def require_known(self, name: str) -> None:
        """Raises UnknownHarness, unless it is in the config or has left runs or firings behind."""
        store = self.store
        if not (store.runs.totals(name).last_run_id or store.firings.backlog(name).firings):
            self.harness(name)

    def received_event_file(self, name: str, run_id: int) -> Path:
        """A run's event as it was received. One that has not ended may have changed its copy."""
        for firing in self.store.firings.running():
            if (firing.harness, firing.run_id) == (name, run_id):
                return self.store.firings.event_file(firing)
        return self.store.folder(name).event(run_id)

    def triggered(self, name: str) -> TriggeredHarness:
        """Raises UnknownHarness, or NotScheduled for a resident."""
        if isinstance(found := self.harness(name), TriggeredHarness):
            return found
        raise NotScheduled(f"{name} has no schedule or triggers; use `harness start {name}`")

    def resident(self, name: str) -> Resident | None:
        """Also finds one that has left the config, for as long as its process lasts."""
        found = self.find(name) or self._residents.removed.get(name)
        return found if isinstance(found, Resident) else None

    def handle(self, name: str, run_id: int | None) -> Handle | None:
        """That run, if it is in flight. With no ID, a resident's process or else the oldest run."""
        if run_id is None and (resident := self.resident(name)) and resident.handle:
            return resident.handle
        runs = self.in_flight.live(name)
        return next((run.handle for run in runs if run_id in (None, run.record.run_id)), None)

    def state_of(self, name: str) -> State:
        return resident.state if (resident := self.resident(name)) else self._states.of(name)

    def stuck_runs(self) -> set[str]:
        """The harnesses with a start or an ending that cannot be recorded."""
        return self._dispatcher.stuck | {run.name for run in self.in_flight if run.ending}

    def stuck_schedules(self) -> set[str]:
        """The harnesses with a window that is due, and cannot be recorded."""
        return self._scheduler.stuck

    def workers(self) -> list[WorkerStatus]:
        statuses = self._context.workers.statuses() if self._context.workers else []
        errors = {
            worker: f"cannot start {name}: {failure.error}"
            for (name, worker), failure in self.start_failures.items()
        }
        return [s._replace(error=s.error or errors.get(s.name)) for s in statuses]

    async def probe_workers(self) -> LinkProblem | None:
        return await self._context.workers.probe() if self._context.workers else None

    def empty_pools(self) -> list[str]:
        """The pools that a harness runs on, and in which no worker takes runs."""
        pools = {table.runs_on for table in self.config.harnesses.values() if table.runs_on}
        return sorted(pool for pool in pools if not self._context.free_slots(pool))

    def _update_queues(self) -> None:
        """Raises Unavailable, and the next call then goes on from there."""
        if self._context.queues_are_stale:
            self._removed.apply(self._applied)
            self._queue_updates.apply()
            self._queue.mark_unbound_for_cancel(spared=self._removed.deadlines())
            self._applied, self._context.queues_are_stale = self.config, False
        for name in self._removed.take_overdue():
            self._queue.mark_for_cancel(name)
        self._queue.cancels.proceed()
        self._queue_updates.batches.proceed()

    def _apply_workers(self) -> None:
        if not self._context.workers and (self.config.workers or self._has_remote_runs()):
            self._context.workers = self._connect_workers(self)
        if self._context.workers:
            self._context.workers.apply(self.config.workers)

    def _has_remote_runs(self) -> bool:
        """Such a run goes on even if `[workers]` was removed, so it must not be taken for lost."""
        return any(record.worker for _, _, record in self.store.runs.in_flight())

    def _fire(self, name: str, trigger: Trigger, source: str | None) -> None:
        self._intake.fire(self.triggered(name), trigger, source=source)

    def _firing_dequeued(self, change: FiringDequeued) -> None:
        if source := self.sources.by_reference.get(change.firing.source or ""):
            source.firing_dequeued(change)


async def _wait_briefly(handles: Iterable[Handle | None]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(STOP_WAIT_SECONDS):
            for handle in list(filter(None, handles)):
                await handle.wait()
    await asyncio.sleep(0)  # let the task that records the ending run first
