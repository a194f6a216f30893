"""One SSH session: a cockpit on a PTY, and nothing else."""

import asyncio
import socket
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import asyncssh

from harness.execution.process import Process
from harness.execution.terminal import Command
from harness.installation import harness_command
from harness.model.errors import CannotStart
from harness.model.units import MIB

if TYPE_CHECKING:
    from harness.daemon.ssh.server import SshServer, Visitor

MAX_LOGINS = 16
CLOSE_TIMEOUT = 2
MAX_UNSENT = 8 * MIB


class Session(asyncssh.SSHServerSession[bytes]):
    """Exec and subsystem requests are refused by default."""

    _channel: asyncssh.SSHServerChannel[bytes]

    def __init__(self, server: "SshServer", visitor: "Visitor") -> None:
        self._server = server
        self._visitor = visitor
        self._process: Process | None = None

    def connection_made(self, chan: asyncssh.SSHServerChannel[bytes]) -> None:
        self._channel = chan

    def shell_requested(self) -> bool:
        return True

    def session_started(self) -> None:
        if self._visitor.farewell:
            self._refuse(self._visitor.farewell)
        elif self._channel.get_terminal_type() is None:
            self._refuse("the cockpit needs a terminal; use ssh -t")
        elif len(self._server.cockpits) >= MAX_LOGINS:
            self._refuse(f"{MAX_LOGINS} operators are logged in already")
        else:
            self._visitor.sessions.add(self)
            self._server.cockpits.spawn("ssh cockpit", self._run())

    def data_received(self, data: bytes, datatype: int | None) -> None:
        if self._process and not self._visitor.farewell:
            self._process.type(data)

    def eof_received(self) -> bool:
        return True

    def terminal_size_changed(self, width: int, height: int, pixwidth: int, pixheight: int) -> None:
        if self._process and width and height:
            self._process.resize(min(height, 1000), min(width, 1000))

    def connection_lost(self, exc: Exception | None) -> None:
        self.stop()

    def stop(self) -> None:
        if self._process:
            self._process.stop()

    async def _run(self) -> None:
        try:
            await self._host_cockpit()
        finally:
            self._visitor.sessions.discard(self)
            self._visitor.hang_up_if_done()

    async def _host_cockpit(self) -> None:
        ours, theirs = socket.socketpair()
        self._server.serve(ours, *self._visitor.access)
        try:
            with theirs:
                command = self._command(theirs.fileno())
                self._process = await Process.spawn(
                    command, self._show, self._server.settings.clock
                )
        except CannotStart as error:
            self._refuse(str(error))
            return
        self.terminal_size_changed(*self._channel.get_terminal_size())
        if self._channel.is_closing() or self._visitor.farewell:
            self.stop()
        status = await self._process.wait()
        if self._visitor.farewell:
            self._refuse(self._visitor.farewell)
        elif not self._channel.is_closing():
            self._channel.exit(status if status >= 0 else 128 - status)
        await self._process.sweep()
        if self._visitor.farewell:
            # A client that is hung up on reports a failure, so it may hang up first.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._visitor.connection.wait_closed(), CLOSE_TIMEOUT)

    def _command(self, descriptor: int) -> Command:
        # None of the daemon's own environment, and of the client's only how to draw.
        offered = self._channel.get_environment()
        env = {name: "1" for name in ("NO_COLOR",) if offered.get(name)} | {
            "TERM": "xterm-256color",
            "COLORTERM": "truecolor" if offered.get("COLORTERM") == "truecolor" else "",
            "HARNESS_CONTROL_FD": str(descriptor),
        }
        inherited = ("HOME", "TZ")
        env |= {k: v for k, v in self._server.settings.environ.items() if k in inherited}
        argv = harness_command("tui")
        return Command(argv, Path("/"), env, interactive=True, pass_fds=[descriptor])

    def _show(self, data: bytes) -> None:
        if self._channel.get_write_buffer_size() > MAX_UNSENT:
            self._channel.abort()
        elif not self._channel.is_closing():
            self._channel.write(data)

    def _refuse(self, reason: str) -> None:
        if not self._channel.is_closing():
            self._channel.write_stderr(f"harness: {reason}\r\n".encode())
            self._channel.exit(1)
