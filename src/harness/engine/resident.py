"""A harness that no event fires: it runs while it is wanted, and restarts by its policy."""

from datetime import datetime, timedelta

from harness import log
from harness.clock import Timer
from harness.config.harness_table import HarnessTable
from harness.engine.context import Context
from harness.execution.executor import Handle, HandleState
from harness.execution.planner import plan_resident
from harness.model.announcements import HarnessChanged, StateChanged
from harness.model.pacing import CrashLoop, restart_backoff
from harness.model.records import Json, Outcome, State, omit_none

DEFAULT_LEASE = 3600
QUIET_SECONDS = 120
_OVERRIDE = "intent"
"""The topic of the note that keeps an operator's start or stop through a restart."""


class Resident:
    def __init__(self, name: str, table: HarnessTable, context: Context) -> None:
        self.name = name
        self.table = table
        self.state = State.STOPPED
        self.handle: Handle | None = None
        self.wanted = False
        self.error: str | None = None
        self._context = context
        self._next_try: Timer | None = None
        self._retired = False
        self._enabled_in_config: bool | None = None
        self._launch_due = False
        """Set while a launch waits for the hours to open, or for the last process to stop."""
        self._lease_until: datetime | None = None
        self._closing_since: datetime | None = None
        self._crashes = CrashLoop()
        self._last_hours_state: tuple[bool, bool] | None = None

    @property
    def failed_tries(self) -> int:
        return self._crashes.failed_tries

    @property
    def leased_until(self) -> datetime | None:
        """When an operator's start outside its hours runs out."""
        return self._lease_until if not self._in_hours() and self._allowed() else None

    def reconfigure(self, table: HarnessTable) -> None:
        """Take a new definition, for the next start."""
        self.table, self._retired = table, False

    def follow_config(self, on: bool) -> None:
        """An operator's start or stop overrides the config, until the config's value changes."""
        if on == self._enabled_in_config:
            return
        self._enabled_in_config = on
        override = self._context.store.notes.note(_OVERRIDE, self.name)
        if override and override.get("against") != on:
            override = None
            self.clear_override()
        until = override and override.get("until")
        self._lease_until = datetime.fromisoformat(until) if until else None
        self._set_wanted(override["on"] if override else on)

    def start(self, lease: float | None = None) -> None:
        if lease or not self._allowed():
            seconds = timedelta(seconds=lease or DEFAULT_LEASE)
            self._lease_until = self._context.clock.now() + seconds
        self.enable()

    def enable(self) -> None:
        """Run from now on, within the harness's hours."""
        if self.table.one_shot:
            self.clear_override()  # or every later start of the daemon would run the prompt again
        else:
            self._save_override(on=True)
        self._set_wanted(True)

    def restart(self) -> None:
        self._stop_process()
        self.start()

    def stop(self) -> None:
        self.wanted, self._lease_until = False, None
        self._save_override(on=False)
        self._stop_process()

    def clear_override(self) -> None:
        self._write_override(None)

    def retire(self) -> None:
        self._retired, self._enabled_in_config = True, None
        self._stop_process()

    def tick(self) -> None:
        if self._retired:
            return
        allowed = self._allowed()
        if (hours := (allowed, self._in_hours())) != self._last_hours_state:
            self._last_hours_state = hours
            self._changed()
        if not allowed:
            self._close_for_hours()
            return
        self._closing_since = None
        if self._launch_due and not self.handle:
            self._launch()

    def _set_wanted(self, on: bool) -> None:
        """A process that is no longer wanted keeps running, but is not restarted."""
        self.wanted = on
        self._launch_due = on and self._idle_or_stopping()
        if self._launch_due:
            self._crashes = CrashLoop()
        elif self._next_try:
            self._stop_process()
        self._changed()
        self.tick()

    def _save_override(self, *, on: bool) -> None:
        self._write_override(
            omit_none(on=on, against=self._enabled_in_config, until=self._lease_until)
        )

    def _write_override(self, override: Json | None) -> None:
        # A full disk must not keep an operator from stopping what fills it.
        with log.catch("cannot record a start or stop", harness=self.name):
            self._context.store.notes.set_note(_OVERRIDE, self.name, override)

    def _idle_or_stopping(self) -> bool:
        return self.handle is None or self.handle.state is HandleState.STOPPING

    def _allowed(self) -> bool:
        leased = self._lease_until is not None and self._context.clock.now() < self._lease_until
        return leased or self._in_hours()

    def _close_for_hours(self) -> None:
        clock = self._context.clock
        self._closing_since = self._closing_since or clock.now()
        if handle := self.handle:
            quiet = clock.monotonic() - handle.output.last_written >= QUIET_SECONDS
            waited = (clock.now() - self._closing_since).total_seconds()
            overdue = waited >= self.table.hours_shutdown_timeout
            if handle.state is not HandleState.STOPPING and (
                self.table.hours_shutdown == "immediate" or quiet or overdue
            ):
                self._stop_process()
        elif self._next_try:
            self._stop_process()
        self._launch_due = self.wanted and self._idle_or_stopping()
        self._crashes = CrashLoop()  # the count of tries starts over when the hours open

    def _stop_process(self) -> None:
        self._launch_due = False
        self._cancel_next_try()
        if self.handle:
            self.handle.stop(Outcome.CANCELLED)
        self._enter(State.STOPPING if self.handle else State.STOPPED)

    def _launch(self) -> None:
        self._launch_due, self.error = False, None
        self._cancel_next_try()
        started = self._context.clock.monotonic()
        self.handle = handle = self._context.executor.start(plan_resident(self.name, self.table))
        handle.on_change = lambda: self._phase_changed(handle)
        self._enter(State.STARTING)
        self._context.tasks.spawn(f"run {self.name}", self._await_exit(handle, started))

    def _phase_changed(self, handle: Handle) -> None:
        self._enter(State.RUNNING if handle.state is HandleState.RUNNING else self.state)

    async def _await_exit(self, handle: Handle, started: float) -> None:
        ending = await handle.wait()
        handle.forget()
        self.handle = None
        log.info("process ended", harness=self.name, how=ending)
        if handle.state is HandleState.STOPPING:
            self._enter(State.STOPPED)
            self.tick()
            return
        failed, policy = ending.code != 0, self.table.restart_policy
        self.error = str(ending) if failed else None
        self._crashes.exited(started, self._context.clock.monotonic(), failed=failed)
        restarts = policy in ("always", "unless-stopped") or (policy == "on-failure" and failed)
        if not (restarts and self.wanted) or self._crashes.exhausted:
            if self.table.one_shot and not self._enabled_in_config:
                self.wanted = False  # a manual start runs it only once
            self._enter(State.FAILED if failed else State.STOPPED)
            return
        step = self._crashes.backoff_step
        delay = max(self.table.restart_delay, restart_backoff(step) if step else 0)
        self._next_try = self._context.clock.call_later(delay, self._try_again)
        self._enter(State.DEGRADED if step else State.RESTARTING)

    def _try_again(self) -> None:
        self._launch_due = True
        self.tick()

    def _in_hours(self) -> bool:
        return self._context.within_hours(self.table)

    def _enter(self, state: State) -> None:
        old, self.state = self.state, state
        if state is not old:
            self._context.bus.publish(StateChanged(self.name, old, state))
        self._changed()

    def _changed(self) -> None:
        self._context.bus.publish(HarnessChanged(self.name))

    def _cancel_next_try(self) -> None:
        if self._next_try:
            self._next_try.cancel()
            self._next_try = None
