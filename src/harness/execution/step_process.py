"""The process of one step, and whatever it starts."""

import os
import signal
import subprocess
import time
from collections.abc import Callable

from harness.execution import process_tree
from harness.execution.loop import Loop, Timer
from harness.execution.terminal import SWEEP_INTERVAL, Command, Terminal

_KILL_ROUNDS = 20
"""A process that survives this many SIGKILLs belongs to another user, or is stuck in the kernel."""
_ESCAPED_SECONDS = 5


class StepProcess:
    def __init__(
        self,
        command: Command,
        loop: Loop,
        terminal: Terminal,
        on_output: Callable[[bytes], None],
        stop_grace: float,
    ) -> None:
        """Raises CannotStart."""
        with terminal.launching(command, on_output) as (argv, options):
            # Not posix_spawn, which cannot start a session in a Python built for an old libc.
            process = subprocess.Popen(argv, env=command.env, start_new_session=True, **options)
        process.returncode = 0  # so that Popen leaves the reaping to `has_exited`
        self.pid = process.pid
        self.why_killed: str | None = None
        """Set if it was killed for passing a limit."""
        self._terminal = terminal
        self._status: int | None = None
        self._loop = loop
        self._stop_grace = stop_grace
        self._has_no_children = False
        self._stop_all_descendants = False
        self._terminated: set[int] = set()
        """The groups that have had SIGTERM."""
        self._kill_timer: Timer | None = None
        self._grace_over = False
        # This only wakes the loop. If it reaped, a late signal could take the next step's status.
        loop.on_signal(signal.SIGCHLD, lambda: None)

    def has_exited(self) -> bool:
        """Also reaps the orphans that the shim has adopted."""
        try:
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                if reaped[0] == self.pid:
                    self._status = os.waitstatus_to_exitcode(reaped[1])
        except ChildProcessError:
            self._has_no_children = True
        return self._status is not None

    def wait(self) -> int:
        """The exit code, or minus the signal. Leftovers in its session then get SIGTERM."""
        self._loop.run_until(self.has_exited)
        self._terminal.close()
        if not self._kill_timer:
            self._terminate(self._groups())
        assert self._status is not None
        return self._status

    def stop(self) -> None:
        """SIGTERM to every descendant of the shim now, and SIGKILL after the grace."""
        self._stop_all_descendants = True
        self._terminate(self._groups())

    def wait_for_leftovers(self) -> None:
        """Wait until every process that was told to stop is gone."""
        while self._kill_timer and not self._grace_over and self._groups():
            self._loop.sleep(SWEEP_INTERVAL)
        for _ in range(_KILL_ROUNDS):
            if not (self._grace_over and self._kill()):
                break
            self._loop.sleep(SWEEP_INTERVAL)
        if self._kill_timer:
            self._kill_timer.cancel()
        if self._stop_all_descendants:
            self._kill_escaped()

    def _kill_escaped(self) -> None:
        """Kill what forks and exits too fast to be listed. Each new process is adopted by us."""
        deadline = time.monotonic() + _ESCAPED_SECONDS
        while process_tree.kill_children() and time.monotonic() < deadline:
            self.has_exited()  # reaps them

    def _terminate(self, groups: set[int]) -> None:
        process_tree.terminate_groups(self._groups_to_terminate(groups) - self._terminated)
        self._terminated |= groups
        if groups and not self._kill_timer:
            self._kill_timer = self._loop.call_later(self._stop_grace, self._kill)

    def _groups_to_terminate(self, groups: set[int]) -> set[int]:
        return groups

    def _kill(self) -> bool:
        """Send SIGKILL, and return whether there was anything to kill."""
        self._grace_over = True
        process_tree.signal_groups(groups := self._groups(), signal.SIGKILL)
        return bool(groups)

    def _groups(self) -> set[int]:
        """The process groups that should end and are still alive."""
        if self.has_exited() and self._has_no_children and process_tree.IS_SUBREAPER:
            return set()
        living = process_tree.live_processes()
        members = [m for m in living if m.session == self.pid or m.group in self._terminated]
        if self._stop_all_descendants:
            members += process_tree.descendants(living)
        groups = {member.group for member in members} - {os.getpgrp()}
        self._terminated &= groups  # an empty group's ID may be reused
        return groups
