"""A triggered harness. `Job.fire` is the one way in which a run comes to start.

Nothing here awaits, so a decision and its record cannot be parted.
"""

import hashlib
from contextlib import suppress
from dataclasses import replace

from harness import log
from harness.config.harness_table import HarnessTable
from harness.core.envelope import payload_of
from harness.core.errors import Unavailable
from harness.core.firing import Firing, HeldFirings
from harness.core.pacing import MAX_TRIES, restart_backoff
from harness.core.records import Decision, Json, Outcome, Reason, State, Trigger, present
from harness.core.seeds import InvalidSeeds, declared_seeds
from harness.core.strict_json import utf8
from harness.core.units import format_duration
from harness.runs import budget
from harness.runs.context import Context
from harness.runs.execution import Exit
from harness.runs.history import History
from harness.runs.run import Run
from harness.runs.unit import Unit

RECENT_OUTCOMES = 10
_WHILE_RUNNING = (Reason.OVERLAP, Reason.STOPPING, Reason.SUPERSEDED)
_CATCH_UP = "catch-up"


class Job(Unit):
    def __init__(self, name: str, spec: HarnessTable, context: Context) -> None:
        super().__init__(name, spec, context)
        self.history = History(name, context, spec.keep_runs)
        self._run: Run | None = None
        self._held = HeldFirings()
        self._owes_catch_up = bool(context.store.note(_CATCH_UP, name))
        self._gates_seen = (True, False)

    @property
    def execution(self) -> Run | None:
        return self._run

    def fire(self, firing: Firing) -> Decision:
        """Start, hold or skip. Raises Unavailable, having done none, if it cannot be recorded."""
        self.history.save_endings()
        if self._retired or self.state is State.STOPPING:
            return self._skip(firing, Reason.STOPPING)
        if reason := self._gate(firing):
            return self._skip(firing, reason)
        firing = self._keyed(firing)
        self._start_held()
        if self._run is None:
            return Decision("started", self._begin(firing).record.run_id)
        drop, replace_run = self.spec.overlap.plan(firing, self._run.firing, self._held)
        if drop:
            skipped = self._skip(*drop)
            if drop[0] is firing:
                return skipped
            if self.spec.overlap.mode == "replace":
                self._held.release(drop[0])
        return self._hold(firing, replace_run=replace_run)

    def start(self, lease: float | None = None) -> Json:
        return self.fire(Firing(Trigger.MANUAL, self._context.clock.now())).to_json()

    def restart(self) -> Json:
        if self._run is None or self._retired:
            return self.start()
        firing = Firing(Trigger.MANUAL, self._context.clock.now())
        # Restarting twice asks for one new run, not two.
        if self._run.cut_short_as is Outcome.REPLACED and len(self._held):
            return Decision("queued").to_json()
        return self._hold(firing, replace_run=True).to_json()

    def stop(self) -> None:
        self._wind_up(Outcome.CANCELLED)

    def shut_down(self) -> None:
        self._retired = True
        self._wind_up(Outcome.INTERRUPTED)

    def retire(self) -> None:
        """The run in flight may finish, but nothing starts after it."""
        self._retired = True
        self._drop_waiting(Outcome.CANCELLED)

    def reconfigure(self, spec: HarnessTable) -> None:
        super().reconfigure(spec)
        self.history.keep = spec.keep_runs

    def tick(self) -> None:
        self.history.tidy()
        if self._retired:
            return
        with suppress(Unavailable):  # logged when it first happened; the next tick tries again
            self._start_held()
            self._watch_gates()

    def over_budget(self) -> bool:
        return budget.over_budget(self.name, self.spec, self._context)

    def view(self) -> Json:
        spec, store = self.spec, self._context.store
        recent = store.runs(self.name, RECENT_OUTCOMES)
        ran = [record for record in recent if record["outcome"] != Outcome.SKIPPED]
        return super().view() | present(
            schedule=spec.schedule.text if spec.schedule else None,
            catch_up=spec.catch_up,
            timeout=format_duration(spec.timeout),
            on_overlap=spec.overlap.mode,
            keep_runs=spec.keep_runs,
            run=self._run.record.to_json() if self._run else None,
            held=[firing.to_json() for firing in self._held],
            skipped=self.history.counting(*_WHILE_RUNNING),
            last_run=next(iter(ran or recent), None),
            recent_outcomes=[record["outcome"] for record in recent],
            consecutive_failures=store.totals(self.name).consecutive_failures,
            **budget.spending(self.name, spec, self._context),
        )

    def _gate(self, firing: Firing) -> Reason | None:
        if firing.trigger is Trigger.MANUAL and firing.attempt == 1:
            return None
        if not self._in_hours():
            return Reason.OUTSIDE_HOURS
        return Reason.BUDGET if self.over_budget() else None

    def _watch_gates(self) -> None:
        in_hours = self._in_hours()
        # A spent budget can only be freed by time, so only a spent one needs looking at.
        over_budget = self._gates_seen[1] and self.over_budget()
        if (in_hours, over_budget) != self._gates_seen:
            self._gates_seen = (in_hours, over_budget)
            self._changed()
        for reason, is_open in ((Reason.OUTSIDE_HOURS, in_hours), (Reason.BUDGET, not over_budget)):
            if is_open and self.history.counting(reason):
                self.history.stop_counting(reason)
        if in_hours and self._owes_catch_up:
            if self.spec.catch_up:
                self.fire(Firing(Trigger.CATCH_UP, self._context.clock.now()))
            self._owe_catch_up(False)

    def _owe_catch_up(self, owes: bool) -> None:
        if owes != self._owes_catch_up:
            self._owes_catch_up = owes
            self._context.store.set_note(_CATCH_UP, self.name, owes or None)

    def _keyed(self, firing: Firing) -> Firing:
        if self.spec.queue_key is None or firing.event is None:
            return firing
        key, missing = self.spec.queue_key.render(firing.event)
        # Half a key could make two unrelated firings look like one.
        if missing or not key.strip() or key == "null":
            return firing
        return replace(firing, key=hashlib.sha256(utf8(key)).digest())

    def _skip(self, firing: Firing, reason: Reason) -> Decision:
        if reason is Reason.OUTSIDE_HOURS:
            self._owe_catch_up(self.spec.catch_up)
        if reason is Reason.BUDGET:
            self._gates_seen = (self._gates_seen[0], True)
        record = self.history.skip(firing, reason)
        self._changed()
        return Decision("skipped", record.run_id)

    def _hold(self, firing: Firing, *, replace_run: bool) -> Decision:
        self._held.hold(firing, first=replace_run)
        if replace_run:
            self._cut_short(Outcome.REPLACED)
        self._changed()
        return Decision("queued")

    def _start_held(self) -> None:
        while self._run is None and (firing := next(iter(self._held), None)):
            if reason := self._gate(firing):
                self._skip(firing, reason)
            else:
                self._begin(firing)
            self._held.release(firing)

    def _begin(self, firing: Firing) -> Run:
        if self.spec.workspace_files and firing.event:
            with suppress(InvalidSeeds):  # the run fails with the reason when it gets that far
                seeds = declared_seeds(payload_of(firing.event.document()))
                firing = replace(firing, event=firing.event.seeding([s.path for s in seeds]))
        record, output = self.history.begin(firing, self.spec.harness)
        self._cancel_next_try()
        self._run = run = Run(self.name, self.spec, self._context, output, firing, record)
        if self.spec.timeout:
            run.time_limit = self._context.clock.call_later(
                self.spec.timeout, lambda: self._cut_short(Outcome.TIMED_OUT)
            )
        self._enter(State.STARTING)
        run.begin(lambda: self._enter(State.RUNNING), lambda ending: self._ended(run, ending))
        return run

    def _cut_short(self, outcome: Outcome) -> None:
        assert self._run
        if self._run.cut_short_as is None:
            self._run.cut_short_as = outcome
            self._run.stop()
        elif outcome is Outcome.TIMED_OUT:
            return
        self._enter(State.RESTARTING if outcome is Outcome.REPLACED else State.STOPPING)

    def _ended(self, run: Run, ending: Exit) -> None:
        run.conclude(ending)
        self._run = None
        self.history.stop_counting(*_WHILE_RUNNING)
        self.history.finish(run.firing, run.record)
        self._gates_seen = (self._gates_seen[0], self.over_budget())
        if self._should_retry(run):
            retry = replace(run.firing, attempt=run.firing.attempt + 1, observer=None)
            delay = max(self.spec.restart_delay, restart_backoff(run.firing.attempt))
            self._next_try = self._context.clock.call_later(delay, lambda: self._retry(retry))
            self._enter(State.RESTARTING)
        else:
            self._enter(State.FAILED if run.record.failed else State.STOPPED)
        self._advance()

    def _should_retry(self, run: Run) -> bool:
        return (
            run.record.outcome is Outcome.FAILED
            and self.spec.restart_policy == "on-failure"
            and run.firing.attempt < MAX_TRIES
            and not (len(self._held) or self._retired)
        )

    def _retry(self, firing: Firing) -> None:
        self._next_try = None
        self._held.hold(firing)
        self._advance()
        if self._run is None:
            self._enter(State.FAILED)

    def _advance(self) -> None:
        with log.contained("cannot start a held firing yet", harness=self.name):
            self._start_held()

    def _wind_up(self, outcome: Outcome) -> None:
        self._drop_waiting(outcome)
        if self._run:
            self._cut_short(outcome)
        else:
            self._enter(State.STOPPED)

    def _drop_waiting(self, outcome: Outcome) -> None:
        self._cancel_next_try()
        for firing in list(self._held):
            self._held.release(firing)
            self.history.drop(firing, outcome)
