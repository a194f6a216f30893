"""Running one step at a time, and doing as the daemon says meanwhile."""

import json
import signal
import socket
from collections.abc import Callable
from typing import NamedTuple

from harness.execution.ending import overrules
from harness.execution.logfile import LogFile
from harness.execution.shim.child import Child
from harness.execution.shim.confined import ConfinedChild
from harness.execution.shim.contact import Contact
from harness.execution.shim.link import Message
from harness.execution.shim.loop import Loop
from harness.execution.shim.proxy import Proxy
from harness.execution.shim.script import Script, Step
from harness.execution.terminal import Terminal
from harness.model.records import Outcome


class Exit(NamedTuple):
    code: int | None = None
    signal: str | None = None

    def __str__(self) -> str:
        return f"killed by {self.signal}" if self.signal else f"exit {self.code}"


class Runner:
    def __init__(
        self, script: Script, connection: socket.socket, loop: Loop, terminal: Terminal
    ) -> None:
        self.contact = Contact(connection, loop, self._obey, self._lose_daemon)
        self.stopped_as = script.stopped_as
        self.cut_short = False
        """Whether a stop has ended a step, or kept one from starting."""
        self.stoppable = True
        self.is_wanted = True
        """False once it is cancelled or replaced, even if that came too late to stop it."""
        self._script = script
        self._loop = loop
        self._terminal = terminal
        self._child: Child | None = None
        self._proxy: Proxy | None = None

    def may_go_on(self) -> bool:
        """Wait for what the last step left behind, and say whether another may start."""
        self.sweep()
        self.cut_short |= self.stopped_as is not None
        return not self.cut_short

    def run(
        self, step: Step, log: LogFile, on_output: Callable[[bytes], None], *, main: bool = False
    ) -> Exit:
        """Raises CannotStart."""
        if step.network:
            self._proxy = self._proxy or Proxy(step.network, self._loop, log.aside)
            self._child = ConfinedChild(
                step.command, self._loop, self._terminal, on_output, self._proxy
            )
        else:
            self._child = Child(step.command, self._loop, self._terminal, on_output)
        self._loop.on_signal(signal.SIGTERM, lambda: self.stop(Outcome.INTERRUPTED))
        self.contact.status(pid=self._child.pid, **({"started": True} if main else {}))
        status = self._child.wait()
        return Exit(status) if status >= 0 else Exit(signal=_signal_name(-status))

    def stop(self, outcome: Outcome) -> None:
        self.is_wanted &= outcome not in (Outcome.CANCELLED, Outcome.REPLACED)
        if self.stoppable:
            self._decide(outcome)
            self.end_step()
            self.contact.status(stopping=True)

    def end_step(self) -> None:
        if self._child:
            self._child.stop()

    def is_busy(self) -> bool:
        return self._child is not None and not self._child.has_exited()

    def sweep(self) -> None:
        if self._child:
            self._child.sweep()

    def _decide(self, outcome: Outcome) -> None:
        if overrules(outcome, self.stopped_as):
            self.stopped_as = outcome
        self.cut_short |= self.is_busy()

    def _lose_daemon(self) -> None:
        if not self._script.run_id:
            self.stop(Outcome.INTERRUPTED)
        elif self.stoppable and not self._script.durable:
            self._decide(Outcome.INTERRUPTED)  # as the next daemon will record it, and stop it

    def _obey(self, kind: int, content: bytes) -> None:
        match kind:
            case Message.STOP:
                self.stop(Outcome(json.loads(content)))
            case Message.SKIP:
                self._loop.skipped += json.loads(content)
            case Message.KEYS:
                self._terminal.type(content)
            case Message.RESIZE:
                self._terminal.resize(*json.loads(content))


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:  # real-time signals have none
        return f"SIG{number}"
