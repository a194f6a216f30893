"""The daemon's handle to one shim."""

import asyncio
import json
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from harness import log
from harness.clock import Clock, Timer
from harness.execution.ending import Ending, overrules
from harness.execution.executor import HandleState
from harness.execution.logfile import LogFile
from harness.execution.output import Output
from harness.execution.plan import RunRef
from harness.execution.shim.messages import LOG_SIZE, Message, MessageSocket
from harness.execution.spend import Spend
from harness.execution.terminal import MAX_UNREAD_INPUT
from harness.model.records import Outcome

RESUME_EVERY = 2
STOP_DEADLINE = 360
"""Seconds. A stop takes the grace period and the publish phase; a shim that needs more is stuck."""


class LocalHandle:
    def __init__(
        self, ref: RunRef, output: Output, clock: Clock, forget: Callable[[], None], durable: bool
    ) -> None:
        self.ref = ref
        self.output = output
        self.outlives_daemon = durable
        self.forget = forget
        self.state = HandleState.STARTING
        self.pid: int | None = None
        self.spend: Spend | None = None
        self.on_change: Callable[[], None] = lambda: None
        self.on_process: Callable[[int], object] = lambda _: None
        """Called with the ID of each process that a step starts."""
        self.stopped_as: Outcome | None = None
        self.checkpoint: Ending | None = None
        """The ending to take if the shim dies, once the work is done."""
        self.detached = False
        self.released = asyncio.Event()
        """Set when the shim has gone, or has been detached."""
        self._clock = clock
        self._socket: MessageSocket | None = None
        self.shim_has_replied = False
        self._deadline: Timer | None = None
        self._resume_timer: Timer | None = None
        self._ending: asyncio.Future[Ending] = asyncio.Future()

    @property
    def ended(self) -> bool:
        return self._ending.done()

    async def wait(self) -> Ending:
        return await asyncio.shield(self._ending)

    def stop(self, outcome: Outcome) -> None:
        if overrules(outcome, self.stopped_as):
            self.stopped_as = outcome
        self._send(Message.STOP, outcome)
        if not self.ended:
            self._set_state(HandleState.STOPPING, self.pid, self.spend)

    def detach(self) -> None:
        self.detached = True
        self.on_change = lambda: None
        self._release_if_detached()

    def type(self, keys: bytes) -> None:
        if self._socket and self._socket.backlog < MAX_UNREAD_INPUT:
            self._send(Message.KEYS, keys)

    def resize(self, rows: int, columns: int) -> None:
        self._send(Message.RESIZE, [rows, columns])

    def connect(self, connection: socket.socket, script: bytes | None = None) -> None:
        loop = asyncio.get_running_loop()
        self._socket = MessageSocket(connection, loop, self._receive, self._release)
        if script:
            self._socket.send(Message.SCRIPT, script)

    def note(self, text: str) -> None:
        """Add a line to the log, while no shim is writing it."""
        with suppress(OSError):
            file = LogFile(self.output.path, 0, self._clock.now)
            file.on_data = lambda data: self.output.append(data, file.size)
            file.close(text)

    def end(self, ending: Ending) -> None:
        self.pid = None
        self.output.close()
        self._ending.set_result(ending)

    def fail(self, error: str, *, agent_started: bool, goes_back: bool = False) -> None:
        """End a run that has no shim to end it."""
        outcome, now = self.stopped_as or Outcome.FAILED, self._clock.now()
        ending = Ending.before_agent(outcome, now, error, goes_back=goes_back)
        ending = replace(ending, spend=self.spend, agent_started=agent_started)
        self.note(ending.last_line(self.ref.run_id))
        self.end(ending)
        self._release()

    def _send(self, kind: Message, content: object) -> None:
        if self._socket:
            self._socket.send(kind, content)

    def _receive(self, kind: int, content: bytes) -> None:
        match kind:
            case Message.OUTPUT:
                self.output.append(content[LOG_SIZE.size :], *LOG_SIZE.unpack_from(content))
            case Message.STATUS:
                status = json.loads(content)
                if (shim := status.get("shim")) and not self._resume_timer:
                    self._keep_resuming(shim)
                if checkpoint := status.get("checkpoint"):
                    self.checkpoint = Ending.from_json(checkpoint)
                state = HandleState.RUNNING if status["started"] else self.state
                stopping = status["stopping"] or self.stopped_as
                self._set_state(
                    HandleState.STOPPING if stopping else state, status["pid"], status.get("spend")
                )
            case Message.ENDING:
                ending = Ending.from_json(json.loads(content))
                self.end(replace(ending, at=self._clock.from_system(ending.at)))
            case Message.LOG_ERROR:
                log.error("cannot write a log", file=self.output.path, error=json.loads(content))
            case Message.FAULT:
                log.error("a shim failed", harness=self.ref.harness, error=content.decode())
        self.shim_has_replied = True
        self._release_if_detached()

    def _set_state(self, state: HandleState, pid: int | None, spend: Spend | None) -> None:
        if pid and pid != self.pid:
            self.on_process(pid)
        if state is HandleState.STOPPING and self._socket and not self._deadline:
            self._deadline = asyncio.get_running_loop().call_later(STOP_DEADLINE, self._give_up)
        if (state, pid, spend) != (self.state, self.pid, self.spend):
            self.state, self.pid, self.spend = state, pid, spend
            with log.catch("cannot handle a run's change of state", harness=self.ref.harness):
                self.on_change()

    def _keep_resuming(self, shim: int) -> None:
        """A run can suspend its own shim, which would then keep no timeout."""
        with suppress(OSError):
            os.kill(shim, signal.SIGCONT)
        loop = asyncio.get_running_loop()
        self._resume_timer = loop.call_later(RESUME_EVERY, self._keep_resuming, shim)

    def _give_up(self) -> None:
        """A stuck shim would otherwise keep its slot, and block the daemon's shutdown, for ever."""
        log.error("a shim is stuck, and is taken for dead", **self.ref._asdict())
        self._release()

    def _release_if_detached(self) -> None:
        # Once the shim has replied, it has its script and the next daemon can find it.
        if self.detached and self.shim_has_replied:
            self._release()

    def _release(self) -> None:
        if self._socket:
            self._socket.close()
        for timer in filter(None, (self._deadline, self._resume_timer)):
            timer.cancel()
        self.released.set()
