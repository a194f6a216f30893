"""The only code that starts a run. It never awaits, so a start and its record are atomic."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count, islice

from harness import log
from harness.clock import Timer
from harness.engine.context import Context, TriggeredHarness
from harness.engine.gates import Gates
from harness.engine.history import History
from harness.engine.in_flight import Run
from harness.engine.launch import launch
from harness.execution.executor import RunRef
from harness.model.announcements import HarnessChanged
from harness.model.firing import Firing, FiringState
from harness.model.records import Outcome
from harness.model.trials import is_trial
from harness.store.files import writing

CHECKED_PER_WAKE = 100
MAX_LOOKAHEAD = 100


class Dispatcher:
    def __init__(
        self, context: Context, gates: Gates, history: History, watch: Callable[[Run], None]
    ) -> None:
        """`watch` is given each run as soon as it has a handle."""
        self._context = context
        self._firings = context.store.firings
        self._gates = gates
        self._history = history
        self._watch = watch
        self._turns = count()
        self._last_turn: dict[str, int] = {}
        self.stuck: set[str] = set()
        """Harnesses whose failure to start a firing has been logged."""
        self._unchecked: list[str] = []
        self._alarm: Timer | None = None

    def dispatch(self) -> None:
        """Start whatever can start, taking the harnesses in turn. Never raises."""
        candidates = self._context.harnesses_with_backlog()
        self.stuck &= {harness.name for harness in candidates}
        self._dispatch_among(candidates)

    def _dispatch_among(self, candidates: Iterable[TriggeredHarness]) -> None:
        # Names are unique, so the heap never has to compare two tables.
        turns = sorted((self._priority(harness), harness) for harness in candidates)
        while turns:
            _, harness = heapq.heappop(turns)
            try:
                if self._dispatch_one(harness):
                    heapq.heappush(turns, (self._priority(harness), harness))
                self.stuck.discard(harness.name)
            except Exception as error:
                if harness.name not in self.stuck:
                    log.fault("cannot start a held firing yet", error, harness=harness.name)
                self.stuck.add(harness.name)

    def dispatch_for(self, harness: TriggeredHarness) -> None:
        """Start what one harness can. Raises Unavailable.

        This is fair to the others: they were offered each free slot when it became free.
        """
        while self._dispatch_one(harness):
            pass

    def wake(self) -> None:
        """Release the firings whose time has come, and start what time has let start.

        Time also opens gates. So that many backlogs cannot stall the loop, each call looks at
        only some of them, in turn.
        """
        names = self._firings.release_due(self._context.clock.now())
        self._context.announce(*map(HarnessChanged, names))
        backlogs = self._firings.backlogs()
        self.stuck &= backlogs.keys()
        self._unchecked = self._unchecked or list(backlogs)
        names.update(self._unchecked[:CHECKED_PER_WAKE])
        del self._unchecked[:CHECKED_PER_WAKE]
        self._dispatch_among(filter(None, map(self._context.find_triggered, names)))
        self.set_alarm()

    def set_alarm(self) -> None:
        """Wake when the next delay ends. The tick is the fallback, as timers lag after sleep."""
        self.cancel_alarm()
        if due := self._firings.next_due():
            clock = self._context.clock
            self._alarm = clock.call_later((due - clock.now()).total_seconds(), self._on_alarm)

    def cancel_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
            self._alarm = None

    def _on_alarm(self) -> None:
        with log.catch("cannot release a delayed firing yet"):
            self.wake()

    def _priority(self, harness: TriggeredHarness) -> tuple[bool, int, int]:
        """Live work goes first: the harness with the fewest runs, and then the longest wait."""
        name = harness.name
        return is_trial(name), len(self._context.in_flight.of(name)), self._last_turn.get(name, -1)

    def _dispatch_one(self, harness: TriggeredHarness) -> bool:
        """Start or skip the harness's next firing. Returns False if all of them must wait."""
        name = harness.name
        if self._context.is_queue_changing(name) or not self._firings.backlog(name).firings:
            return False
        running = self._context.in_flight.of(name)
        for run in (*self._runs_to_replace(harness, running), *self._trials_in_the_way(harness)):
            self._context.store.db.on_commit(partial(run.stop, Outcome.REPLACED))
            self._context.announce(HarnessChanged(run.name))
        if not self._context.has_slot(harness):
            return False
        firing = self._next_firing(harness)
        if firing is None:
            return False
        gates = self._gates.decide(harness, manual=firing.is_manual, retried=firing.retried)
        if gates.hold or gates.no_slot:
            return False
        with self._context.store.db.transaction():
            if gates.skip:
                self._gates.note_skip(harness, gates.skip)
                self._history.drop(firing, Outcome.SKIPPED, gates.skip)
            elif firing.event_id and not self._firings.event_file(firing).exists():
                self._history.drop(firing, Outcome.FAILED, error="its event file is gone")
            else:
                self._start(harness, firing)
        return True

    def _next_firing(self, harness: TriggeredHarness) -> Firing | None:
        context, pool = self._context, harness.table.runs_on
        is_busy = partial(context.is_key_busy, harness.name)
        firings = (firing for firing in self._ready(harness) if not is_busy(firing.key))
        if pool and harness.table.resume and any(context.free_slots(pool).values()):
            # A firing that waits for the worker with its session must not hold up the others.
            first = islice(firings, MAX_LOOKAHEAD)
            firings = (firing for firing in first if context.worker_for(harness, firing))
        return next(firings, None)

    def _ready(self, harness: TriggeredHarness) -> Iterator[Firing]:
        """The ready firings, or only the manual ones while a gate holds the others."""
        first = next(self._firings.ready(harness.name), None)
        is_held = (
            self._gates.decide(harness, retried=bool(first and first.retried)).hold is not None
        )
        return self._firings.ready(harness.name, only_manual=is_held)

    def _runs_to_replace(self, harness: TriggeredHarness, running: list[Run]) -> list[Run]:
        table, active = harness.table, [run for run in running if not run.stopping_as]
        if table.overlap.mode == "replace" and active:
            first = islice(self._ready(harness), table.concurrency)
            newer = [firing for firing in first if self._may_replace(harness, firing)]
            return active[: max(0, len(active) + len(newer) - table.concurrency)]
        if table.supersede_on_update:
            return [run for run in active if self._is_superseded(harness, run)]
        return []

    def _trials_in_the_way(self, harness: TriggeredHarness) -> list[Run]:
        """The trial's run, if any, that must give its slot to a live firing and start again."""
        context, name, table = self._context, harness.name, harness.table
        is_full = len(context.in_flight.of(name)) >= table.concurrency
        if is_full or is_trial(name) or not context.trials:
            return []
        if not (firing := self._next_firing(harness)):
            return []
        gates = self._gates.decide(harness, manual=firing.is_manual, retried=firing.retried)
        has_slot = context.has_slot(harness)
        if not gates.is_open or (has_slot and not gates.no_slot):
            return []
        runs = context.in_flight if has_slot else context.in_flight.sharing(name)
        trials = [run for run in runs if is_trial(run.name)]
        if table.runs_on and not context.worker_for(harness, firing):
            own = context.store.sessions.of(name, firing.key).worker if firing.key else None
            workers = [own] if own else list(context.usable_slots(harness))
            trials = [run for run in trials if run.record.worker in workers]
        return [] if any(run.stopping_as or run.ending for run in trials) else trials[-1:]

    def _is_superseded(self, harness: TriggeredHarness, run: Run) -> bool:
        key = run.firing.key
        newer = self._firings.last_with_key(harness.name, key) if key else None
        if newer is None or not newer.may_supersede(run.firing):
            return False
        return self._may_replace(harness, newer)

    def _may_replace(self, harness: TriggeredHarness, firing: Firing) -> bool:
        """No run is stopped for a firing that could not start in its place."""
        pool = harness.table.runs_on
        if pool and not self._context.usable_slots(harness):
            return False
        is_new = firing.state is FiringState.READY and firing.attempt == 1 and not firing.retried
        return is_new and self._gates.decide(harness, manual=firing.is_manual).is_open

    def _start(self, harness: TriggeredHarness, firing: Firing) -> None:
        context, db = self._context, self._context.store.db
        record = self._history.begin(harness, firing, context.worker_for(harness, firing))
        firing = replace(
            firing,
            state=FiringState.RUNNING,
            run_id=record.run_id,
            reserved_usd=harness.table.max_cost_per_run,
        )
        self._firings.update(firing)
        if harness.table.durable and not record.worker:
            # Before the commit, so that no crash leaves a record that might have started.
            with writing(context.store.jobs_folder):
                context.executor.mark_pending(RunRef(harness.name, record.run_id))
        if harness.table.after:
            context.store.publications.note_steps(firing.id, harness.steps_digest)
        run = Run(firing, record, harness.table.harness)
        if harness.table.resume and firing.key:
            context.store.sessions.use(harness.name, firing.key, record.run_id, record.started_at)
        if firing.attempt == 1 and not harness.table.durable:
            self._drop_retries(harness)
        context.in_flight.add(run)
        db.on_rollback(partial(context.in_flight.remove, run))
        db.on_commit(partial(self._launch, harness, run))
        self._last_turn[harness.name] = next(self._turns)

    def _drop_retries(self, harness: TriggeredHarness) -> None:
        """A new run makes waiting retries needless, except those with a key of their own."""
        if self._firings.backlog(harness.name).retries:
            for held in list(self._firings.held(harness.name)):
                if held.attempt > 1 and not held.key:
                    self._history.dequeue(held, None)

    def _launch(self, harness: TriggeredHarness, run: Run) -> None:
        run.handle = launch(self._context, harness, run)
        self._watch(run)
