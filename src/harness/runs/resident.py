"""A harness that no event fires: it runs while it is wanted, and restarts by its policy."""

from datetime import datetime, timedelta

from harness import log
from harness.config.harness_table import HarnessTable
from harness.core.pacing import CrashLoop, restart_backoff
from harness.core.records import Json, State, present
from harness.runs.context import Context
from harness.runs.execution import Execution, Exit
from harness.runs.output import RotatingOutput
from harness.runs.unit import Unit

DEFAULT_LEASE = 3600
QUIET_SECONDS = 120
_INTENT = "intent"


class Resident(Unit):
    def __init__(self, name: str, spec: HarnessTable, context: Context) -> None:
        super().__init__(name, spec, context)
        self._execution: Execution | None = None
        self._on_by_config: bool | None = None
        self._wanted = False
        self._launch_due = False
        """Set while a launch waits for the hours to open, or for the last process to stop."""
        self._lease_until: datetime | None = None
        self._closing_since: datetime | None = None
        self._crashes = CrashLoop()
        self._error: str | None = None

    @property
    def execution(self) -> Execution | None:
        return self._execution

    def follow_config(self, on: bool) -> None:
        """An operator's start or stop stands until the config itself changes its mind."""
        if on == self._on_by_config:
            return
        self._on_by_config = on
        intent = self._context.store.note(_INTENT, self.name)
        if intent and intent["against"] != on:
            intent = None
            with log.contained("cannot forget a start or stop", harness=self.name):
                self._context.store.set_note(_INTENT, self.name, None)
        self._wanted = intent["on"] if intent else on
        self._launch_due = self._wanted and self._idle_or_stopping()
        self.tick()

    def start(self, lease: float | None = None) -> Json:
        if not self._in_hours():
            self._lease_until = self._context.clock.now() + timedelta(
                seconds=lease or DEFAULT_LEASE
            )
        self.enable()
        return {}

    def enable(self) -> None:
        """Run from now on, within the harness's hours."""
        self._remember(on=True)
        if self._idle_or_stopping():
            self._crashes, self._launch_due = CrashLoop(), True
        self.tick()

    def restart(self) -> Json:
        self._halt()
        return self.start()

    def stop(self) -> None:
        self._remember(on=False)
        self._lease_until = None
        self._halt()

    def forget(self) -> None:
        self._context.store.set_note(_INTENT, self.name, None)

    def retire(self) -> None:
        self._retired, self._on_by_config = True, None
        self._halt()

    def shut_down(self) -> None:
        self.retire()

    def tick(self) -> None:
        if self._retired:
            return
        if not self._allowed():
            self._close_for_hours()
            return
        self._closing_since = None
        if self._launch_due and not self._execution:
            self._launch()

    def view(self) -> Json:
        lease = self._lease_until if not self._in_hours() and self._allowed() else None
        return super().view() | present(enabled=self._wanted, until=lease, error=self._error)

    def _remember(self, *, on: bool) -> None:
        self._context.store.set_note(_INTENT, self.name, {"on": on, "against": self._on_by_config})
        self._wanted = on

    def _idle_or_stopping(self) -> bool:
        return self._execution is None or self._execution.stopping

    def _allowed(self) -> bool:
        leased = self._lease_until is not None and self._context.clock.now() < self._lease_until
        return leased or self._in_hours()

    def _close_for_hours(self) -> None:
        clock = self._context.clock
        self._closing_since = self._closing_since or clock.now()
        if execution := self._execution:
            quiet = clock.monotonic() - execution.output.last_written >= QUIET_SECONDS
            waited = (clock.now() - self._closing_since).total_seconds()
            overdue = waited >= self.spec.hours_shutdown_timeout
            if not execution.stopping and (
                self.spec.hours_shutdown == "immediate" or quiet or overdue
            ):
                self._halt()
        elif self._next_try:
            self._halt()
        self._launch_due = self._wanted and self._idle_or_stopping()

    def _halt(self) -> None:
        self._launch_due = False
        self._cancel_next_try()
        if self._execution:
            self._execution.stop()
        self._enter(State.STOPPING if self._execution else State.STOPPED)

    def _launch(self) -> None:
        self._launch_due, self._error = False, None
        self._cancel_next_try()
        started = self._context.clock.monotonic()
        try:
            self.folder.create()
            output = RotatingOutput(self.folder.log(None), self._context.clock)
        except OSError as error:
            self._ended(started, Exit(error=f"cannot write its log: {error.strerror}"))
            return
        self._execution = Execution(self.name, self.spec, self._context, output)
        self._enter(State.STARTING)
        with log.contained("cannot write a log", harness=self.name):
            output.note("started")
        self._execution.begin(
            lambda: self._enter(State.RUNNING), lambda ending: self._ended(started, ending)
        )

    def _ended(self, started: float, ending: Exit) -> None:
        execution, self._execution = self._execution, None
        if execution:
            execution.output.close(f"ended ({ending})")
        log.info("process ended", harness=self.name, how=ending)
        if execution and execution.stopping:
            self._enter(State.STOPPED)
            self.tick()
            return
        failed, policy = ending.code != 0, self.spec.restart_policy
        self._error = str(ending) if failed else None
        self._crashes.exited(started, self._context.clock.monotonic(), failed=failed)
        restarts = policy in ("always", "unless-stopped") or (policy == "on-failure" and failed)
        if not (restarts and self._wanted) or self._crashes.hopeless:
            self._enter(State.FAILED if failed else State.STOPPED)
            return
        step = self._crashes.backoff_step
        delay = max(self.spec.restart_delay, restart_backoff(step) if step else 0)
        self._next_try = self._context.clock.call_later(delay, self._try_again)
        self._enter(State.DEGRADED if step else State.RESTARTING)

    def _try_again(self) -> None:
        self._launch_due = True
        self.tick()
