"""Runs one process at a time, and meanwhile acts on the daemon's messages."""

import json
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from harness.execution.ending import Ending, overrules
from harness.execution.logfile import LogFile
from harness.execution.loop import Loop
from harness.execution.relay.process import RelayProcess
from harness.execution.sandbox.bubblewrap import WORKSPACE
from harness.execution.sandbox.cache_mounts import with_cache_mounts
from harness.execution.sandbox.process import SandboxedProcess
from harness.execution.sandbox.proxy import Proxy
from harness.execution.script import CommandStep, Network, Script
from harness.execution.shim.daemon_connection import DaemonConnection
from harness.execution.shim.folder import ShimFolder, may_go_back
from harness.execution.shim.messages import Message
from harness.execution.spend import Spend
from harness.execution.step_process import StepProcess
from harness.execution.terminal import Terminal
from harness.model.errors import CannotStart
from harness.model.records import Outcome


class ExitStatus(NamedTuple):
    code: int | None = None
    signal: str | None = None
    why_killed: str | None = None

    def __str__(self) -> str:
        if self.why_killed:
            return self.why_killed
        return f"killed by {self.signal}" if self.signal else f"exit {self.code}"


class Supervisor:
    def __init__(
        self, script: Script, connection: socket.socket, loop: Loop, terminal: Terminal
    ) -> None:
        self.daemon = DaemonConnection(connection, loop, self._on_message, self._on_hangup)
        self.stopped_as = script.stopped_as
        self.cut_short = False
        """A stop has ended a step, or kept one from starting."""
        self.stoppable = True
        self.withdrawn = False
        """The run was cancelled or replaced, even if that came too late to stop it."""
        self.interrupted = False
        """Its daemon or machine is shutting down."""
        self.spawn_failed = False
        """A step's process could not be made, for a reason that any run here would meet."""
        self.relay: RelayProcess | None = None
        self._script = script
        self._loop = loop
        self._terminal = terminal
        self._process: StepProcess | None = None
        self._main_started = False
        self._is_orphan = False
        """Its daemon has crashed, and the next one will not adopt it."""
        self._proxy: Proxy | None = None
        loop.on_signal(signal.SIGTERM, partial(self.stop, Outcome.INTERRUPTED))

    def may_continue(self) -> bool:
        """Wait for the last step's leftovers to end, and say whether another step may start."""
        self.wait_for_leftovers()
        self._notice_abandonment()
        self.cut_short |= self.stopped_as is not None
        return not self.cut_short

    def run(
        self, step: CommandStep, log: LogFile, on_output: Callable[[bytes], None]
    ) -> ExitStatus:
        """Raises CannotStart."""
        if step.network:
            step = step._replace(command=with_cache_mounts(step.command, self._script.paths))
        try:
            return self._run(step, log, on_output)
        except CannotStart:
            self.spawn_failed = not self._is_in_workspace(step.argv[0])
            raise

    def _is_in_workspace(self, program: str) -> bool:
        """Such a program comes with the event, so its absence says nothing of the machine."""
        is_relative = "/" in program and not program.startswith("/")
        inside = is_relative or program.startswith(f"{WORKSPACE}/")
        return self._script.plan.has_workspace and inside

    def _run(
        self, step: CommandStep, log: LogFile, on_output: Callable[[bytes], None]
    ) -> ExitStatus:
        is_first_main = step.step.is_main and not self._main_started
        folder = ShimFolder(Path(self._script.paths.shim))
        if is_first_main and may_go_back(self._script.plan) and not folder.claim():
            raise CannotStart("the note that it has not started is gone")
        args = step.command, self._loop, self._terminal, on_output, self._script.limits.stop_grace
        if step.network:
            self._proxy = self._proxy or self._open_network(step.network, log)
            self._process = SandboxedProcess(*args, self._proxy)
        else:
            self._process = StepProcess(*args)
        self._main_started |= step.step.is_main
        self.daemon.send_status(pid=self._process.pid, started=self._main_started)
        if not self._script.plan.resident:
            with suppress(OSError):  # after the start, so as not to delay it
                self.daemon.reserve(folder)
        status = self._process.wait()
        self._notice_abandonment()
        if why_killed := self._process.why_killed:
            return ExitStatus(signal="SIGKILL", why_killed=why_killed)
        return ExitStatus(status) if status >= 0 else ExitStatus(signal=_signal_name(-status))

    def stop(self, outcome: Outcome) -> None:
        self.withdrawn |= outcome in (Outcome.CANCELLED, Outcome.REPLACED)
        self.interrupted |= outcome is Outcome.INTERRUPTED
        if self.stoppable:
            self._record_stop(outcome)
            self.stop_step()
            self.daemon.send_status(stopping=True)

    def checkpoint(self, ending: Ending) -> None:
        """Say how the run ends if this shim dies. From here on, any run outlasts its daemon."""
        if not self.outlasts_daemon(ending):
            return
        with suppress(OSError):
            self.daemon.listen(ShimFolder(Path(self._script.paths.shim)))
        self.daemon.send_checkpoint(ending)

    def outlasts_daemon(self, ending: Ending) -> bool:
        """Any other ending needs no saving: a later daemon records the run as interrupted."""
        return self._script.plan.adoptable or ending.outcome is not Outcome.INTERRUPTED

    def stop_step(self) -> None:
        if self._process:
            self._process.stop()

    def is_busy(self) -> bool:
        return self._process is not None and not self._process.has_exited()

    def wait_for_leftovers(self) -> None:
        if self._process:
            self._process.wait_for_leftovers()

    def _open_network(self, network: Network, log: LogFile) -> Proxy:
        note = log.note_between_lines
        if network.relay:
            self.relay = RelayProcess(network.relay, self._loop, note, self._send_spend)
        elif network.why_no_relay:
            note(f"relay: not used, as {network.why_no_relay}; the agent signs in by itself")
        return Proxy(network, self._loop, note, self.relay.connect if self.relay else None)

    def _send_spend(self, spend: Spend) -> None:
        self.daemon.send_status(spend=spend)

    def _record_stop(self, outcome: Outcome) -> None:
        if overrules(outcome, self.stopped_as):
            self.stopped_as = outcome
        self.cut_short |= self.is_busy()

    def _on_hangup(self) -> None:
        plan = self._script.plan
        if plan.resident:
            self.stop(Outcome.INTERRUPTED)
        elif self.stoppable and not plan.adoptable:
            # Work that has begun may still finish, before the next daemon stops it.
            self._is_orphan = True
            if not self._main_started:
                self._record_stop(Outcome.INTERRUPTED)

    def _notice_abandonment(self) -> None:
        """A step that the next daemon has stopped may exit 0, which is then no success."""
        if self._is_orphan and self.stoppable and not self.daemon.can_save():
            self._record_stop(Outcome.INTERRUPTED)
            self.cut_short = True

    def _on_message(self, kind: int, content: bytes) -> None:
        match kind:
            case Message.STOP:
                self.stop(Outcome(json.loads(content)))
            case Message.KEYS:
                self._terminal.type(content)
            case Message.RESIZE:
                self._terminal.resize(*json.loads(content))


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:  # real-time signals have no name
        return f"SIG{number}"
