"""One SSH session: a cockpit on a PTY, and nothing else."""

import asyncio
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import asyncssh

from harness.daemon.roles import ServeControl
from harness.daemon.settings import Settings
from harness.daemon.ssh.keys import Access
from harness.execution.process import TerminalChild
from harness.execution.terminal import Command
from harness.installation import harness_command
from harness.model.errors import CannotStart
from harness.model.units import MIB
from harness.tasks import Tasks

MAX_LOGINS = 16
CLOSE_TIMEOUT = 2
MAX_UNSENT = 8 * MIB


@dataclass(frozen=True)
class Cockpits:
    """What the sessions of one server share."""

    settings: Settings
    serve: ServeControl
    tasks: Tasks = field(default_factory=Tasks)


class Login(Protocol):
    """The authenticated connection that a session belongs to."""

    connection: asyncssh.SSHServerConnection
    access: Access
    sessions: set["Session"]
    close_reason: str | None

    def close_if_idle(self) -> None: ...


class Session(asyncssh.SSHServerSession[bytes]):
    """Exec and subsystem requests are refused by default."""

    _channel: asyncssh.SSHServerChannel[bytes]

    def __init__(self, cockpits: Cockpits, login: Login) -> None:
        self._cockpits = cockpits
        self._login = login
        self._process: TerminalChild | None = None

    def connection_made(self, chan: asyncssh.SSHServerChannel[bytes]) -> None:
        self._channel = chan

    def shell_requested(self) -> bool:
        return True

    def session_started(self) -> None:
        if self._login.close_reason:
            self._refuse(self._login.close_reason)
        elif self._channel.get_terminal_type() is None:
            self._refuse("the cockpit needs a terminal; use ssh -t")
        elif len(self._cockpits.tasks) >= MAX_LOGINS:
            self._refuse(f"{MAX_LOGINS} operators are logged in already")
        else:
            self._login.sessions.add(self)
            self._cockpits.tasks.spawn("ssh cockpit", self._run())

    def data_received(self, data: bytes, datatype: int | None) -> None:
        if self._process and not self._login.close_reason:
            self._process.terminal.type(data)

    def eof_received(self) -> bool:
        return True

    def terminal_size_changed(self, width: int, height: int, pixwidth: int, pixheight: int) -> None:
        if self._process and width and height:
            self._process.terminal.resize(min(height, 1000), min(width, 1000))

    def connection_lost(self, exc: Exception | None) -> None:
        self.stop()

    def stop(self) -> None:
        if self._process:
            self._process.terminate()

    async def _run(self) -> None:
        try:
            await self._host_cockpit()
        finally:
            self._login.sessions.discard(self)
            self._login.close_if_idle()

    async def _host_cockpit(self) -> None:
        ours, theirs = socket.socketpair()
        self._cockpits.serve(ours, *self._login.access)
        try:
            with theirs:
                command = self._command(theirs.fileno())
                self._process = await TerminalChild.spawn(
                    command, self._show, self._cockpits.settings.clock
                )
        except CannotStart as error:
            self._refuse(str(error))
            return
        self.terminal_size_changed(*self._channel.get_terminal_size())
        if self._channel.is_closing() or self._login.close_reason:
            self.stop()
        status = await self._process.wait()
        if self._login.close_reason:
            self._refuse(self._login.close_reason)
        elif not self._channel.is_closing():
            self._channel.exit(status if status >= 0 else 128 - status)
        await self._process.close()
        if self._login.close_reason:
            # A client reports a failure if we disconnect it, so let it disconnect first.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._login.connection.wait_closed(), CLOSE_TIMEOUT)

    def _command(self, descriptor: int) -> Command:
        # The cockpit gets none of the daemon's secrets, and only colour settings from the client.
        offered = self._channel.get_environment()
        env = {
            "TERM": "xterm-256color",
            "COLORTERM": "truecolor" if offered.get("COLORTERM") == "truecolor" else "",
            "HARNESS_CONTROL_FD": str(descriptor),
        }
        if offered.get("NO_COLOR"):
            env["NO_COLOR"] = "1"
        inherited = ("HOME", "TZ")
        env |= {k: v for k, v in self._cockpits.settings.environ.items() if k in inherited}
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
