"""The daemon's own child processes, such as a poll's command. Runs belong to a shim instead."""

import asyncio
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self, cast

from harness.clock import Clock, Timer
from harness.execution.process_tree import live_groups
from harness.execution.terminal import STOP_GRACE, SWEEP_INTERVAL, Command, Terminal


class Child(asyncio.SubprocessProtocol):
    """A process that leads its own process group. Subclasses read its pipes."""

    def __init__(self, clock: Clock) -> None:
        self.pid = 0
        self.code: int | None = None
        """Its exit code, or minus the signal that ended it."""
        self.stdin: asyncio.WriteTransport | None = None
        self._clock = clock
        self._transport: asyncio.SubprocessTransport | None = None
        self._kill_timer: Timer | None = None
        self._group_gone = False
        self._exited = asyncio.Event()
        self._closed = asyncio.Event()

    async def exec(self, argv: Sequence[str], env: Mapping[str, str], **options: Any) -> None:
        """Start it, with the `options` of `subprocess.Popen`. Raises OSError."""
        _catch_ignored_signals()
        await asyncio.get_running_loop().subprocess_exec(
            lambda: self,
            *map(_utf8, argv),
            env={_utf8(name): _utf8(value) for name, value in env.items()},
            start_new_session=True,
            **options,
        )

    async def wait(self) -> int:
        """Returns `code` as soon as it exits, though its children may hold its pipes open."""
        await self._exited.wait()
        assert self.code is not None
        return self.code

    def terminate(self, grace: float = STOP_GRACE) -> None:
        """SIGTERM to the group now, and SIGKILL to what is left of it after `grace` seconds."""
        if self._kill_timer is None and self._signal(signal.SIGTERM):
            self._signal(signal.SIGCONT)  # a suspended process cannot act on SIGTERM
            self._kill_timer = self._clock.call_later(grace, self.kill)

    def kill(self) -> None:
        if self._signal(signal.SIGKILL):
            self._group_gone = True

    async def close(self) -> None:
        """Kill the group if the process is still running, and close its pipes."""
        if self._kill_timer:
            self._kill_timer.cancel()
        if self._transport is None:
            return
        if self.code is None:
            self.kill()
            await self.wait()
        if self.stdin and self.stdin.get_write_buffer_size():
            self.stdin.abort()
        self._transport.close()
        await self._closed.wait()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self.pid = self._transport.get_pid()
        self.stdin = cast(asyncio.WriteTransport | None, self._transport.get_pipe_transport(0))

    def process_exited(self) -> None:
        assert self._transport
        self.code = self._transport.get_returncode()
        self._exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        assert self._transport
        self._transport.close()
        self._closed.set()

    def _signal(self, number: int) -> bool:
        """Returns whether the group exists. A gone group is not signalled: its ID may be reused."""
        if not self.pid or self._group_gone:
            return False
        try:
            os.killpg(self.pid, number)
        except (ProcessLookupError, PermissionError):
            self._group_gone = True
        return not self._group_gone


class TerminalChild(Child):
    """A child on a PTY, such as a cockpit over SSH."""

    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        self.terminal = Terminal(asyncio.get_running_loop())

    @classmethod
    async def spawn(
        cls, command: Command, on_output: Callable[[bytes], None], clock: Clock
    ) -> Self:
        """Raises CannotStart."""
        child = cls(clock)
        with child.terminal.launching(command, on_output) as (argv, options):
            await child.exec(argv, command.env, **options)
        return child

    async def wait(self) -> int:
        try:
            return await super().wait()
        finally:
            self.terminal.close()

    async def close(self) -> None:
        """Terminate whatever is left in its group, and wait until that is gone."""
        self.terminate()
        while self._signal(0) and self.pid in live_groups():
            await asyncio.sleep(SWEEP_INTERVAL)
        await super().close()


def _catch_ignored_signals() -> None:
    """`nohup` and `&` ignore signals. Children would inherit that, so use no-op handlers."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        if signal.getsignal(number) is signal.SIG_IGN:
            with suppress(ValueError):  # an embedded daemon's signals belong to its host
                signal.signal(number, lambda *_: None)


def _utf8(text: str) -> bytes:
    """Configs and env files are UTF-8, and are passed on as such whatever the daemon's locale."""
    return text.encode(errors="surrogateescape")
