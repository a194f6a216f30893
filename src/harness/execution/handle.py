"""The daemon's hold on one shim."""

import asyncio
import json
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from harness import log
from harness.clock import Clock, Timer
from harness.execution.ending import Ending, overrules
from harness.execution.executor import Phase
from harness.execution.logfile import LogFile
from harness.execution.output import Output
from harness.execution.plan import RunRef
from harness.execution.shim.link import LOG_SIZE, Link, Message
from harness.execution.terminal import MAX_UNREAD_INPUT
from harness.model.records import Outcome

STOP_DEADLINE = 360
"""Seconds. A stop takes a grace and then the `after` steps, so a shim that needs more is stuck."""
_SIMULATED_TICK = 0.1


def is_simulated(clock: Clock) -> bool:
    return type(clock) is not Clock


class LocalHandle:
    def __init__(
        self, ref: RunRef, output: Output, clock: Clock, discard: Callable[[], None], durable: bool
    ) -> None:
        self.ref = ref
        self.output = output
        self.outlives_daemon = durable
        self._discard = discard
        self.phase = Phase.STARTING
        self.pid: int | None = None
        self.on_change: Callable[[], None] = lambda: None
        self.on_process: Callable[[int], None] = lambda _: None
        """For the executor: a step has started."""
        self.stopped_as: Outcome | None = None
        self.detached = False
        self.released = asyncio.Event()
        """Set when the shim has gone, or has been let go of."""
        self._clock = clock
        self._link: Link | None = None
        self._heard = False
        self._ticker: Timer | None = None
        self._deadline: Timer | None = None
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
            self._move(Phase.STOPPING, self.pid)

    def detach(self) -> None:
        self.detached = True
        self.on_change = lambda: None
        self._let_go_if_detached()

    def forget(self) -> None:
        self._discard()

    def type(self, keys: bytes) -> None:
        if self._link and self._link.backlog < MAX_UNREAD_INPUT:
            self._send(Message.KEYS, keys)

    def resize(self, rows: int, columns: int) -> None:
        self._send(Message.RESIZE, [rows, columns])

    def connect(self, connection: socket.socket, script: bytes | None = None) -> None:
        loop = asyncio.get_running_loop()
        self._link = Link(connection, loop, self._receive, self._release, script)
        if is_simulated(self._clock):
            self._share_time(self._clock.monotonic())

    def note(self, text: str) -> None:
        """Add a line to the log, while no shim is writing it."""
        with suppress(OSError):
            file = LogFile(self.output.path, 0, self._clock.now)
            file.on_data = lambda data: self.output.grew(data, file.size)
            file.close(text)

    def end(self, ending: Ending) -> None:
        self.pid = None
        self.output.close()
        self._ending.set_result(ending)

    def fail(self, error: str, *, agent_started: bool) -> None:
        """End a run that has no shim to end it."""
        outcome, now = self.stopped_as or Outcome.FAILED, self._clock.now()
        ending = Ending(outcome, now, error=error, agent_started=agent_started)
        self.note(ending.last_line(self.ref.run_id))
        self.end(ending)
        self._release()

    def _send(self, kind: Message, content: object) -> None:
        if self._link:
            self._link.send(kind, content)

    def _receive(self, kind: int, content: bytes) -> None:
        match kind:
            case Message.OUTPUT:
                self.output.grew(content[LOG_SIZE.size :], *LOG_SIZE.unpack_from(content))
            case Message.STATUS:
                status = json.loads(content)
                phase = Phase.RUNNING if status["started"] else self.phase
                stopping = status["stopping"] or self.stopped_as
                self._move(Phase.STOPPING if stopping else phase, status["pid"])
            case Message.ENDING:
                ending = Ending.from_json(json.loads(content))
                simulated = is_simulated(self._clock)
                self.end(replace(ending, at=self._clock.now()) if simulated else ending)
            case Message.LOG_ERROR:
                log.error("cannot write a log", file=self.output.path, error=json.loads(content))
            case Message.FAULT:
                log.error("a shim failed", harness=self.ref.harness, error=content.decode())
        self._heard = True
        self._let_go_if_detached()

    def _move(self, phase: Phase, pid: int | None) -> None:
        if pid and pid != self.pid:
            self.on_process(pid)
        if phase is Phase.STOPPING and self._link and not self._deadline:
            self._deadline = asyncio.get_running_loop().call_later(STOP_DEADLINE, self._give_up)
        if (phase, pid) != (self.phase, self.pid):
            self.phase, self.pid = phase, pid
            with log.contained("cannot take up a run's change", harness=self.ref.harness):
                self.on_change()

    def _give_up(self) -> None:
        """Or its run would hold a slot, and the daemon's shutdown, for ever."""
        log.error("a shim is stuck, and is taken for dead", **self.ref._asdict())
        self._release()

    def _let_go_if_detached(self) -> None:
        # Once the shim has spoken, it has its script and the next daemon can find it.
        if self.detached and self._heard:
            self._release()

    def _release(self) -> None:
        if self._link:
            self._link.close()
        for timer in filter(None, (self._ticker, self._deadline)):
            timer.cancel()
        self.released.set()

    def _share_time(self, since: float) -> None:
        """The shim has only the machine's clock, so it is told when time passes on any other."""
        if (now := self._clock.monotonic()) > since:
            self._send(Message.SKIP, now - since)
        self._ticker = self._clock.call_later(_SIMULATED_TICK, lambda: self._share_time(now))
