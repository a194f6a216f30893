"""The cockpit over SSH. A login gets a cockpit on a PTY, and a connection with its key's role."""

import asyncio
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import asyncssh

from harness import log
from harness.config.daemon_tables import ServerTable
from harness.config.files import read_text, write_atomically
from harness.core.errors import CannotStart
from harness.core.units import MIB, Address
from harness.daemon.connection import Role, Serve
from harness.daemon.settings import Settings
from harness.runs.process import Command, Process
from harness.sources.folded_log import FoldedLog
from harness.tasks import Tasks

MAX_LOGINS = 16
MAX_HANDSHAKES = 128
LOGIN_TIMEOUT = 15
CLOSE_TIMEOUT = 2
MAX_UNSENT = 8 * MIB


class SshServer:
    def __init__(self, listener: socket.socket, settings: Settings, serve: Serve) -> None:
        self.address = Address(*listener.getsockname()[:2])
        self.settings = settings
        self.serve = serve
        self.roles: Mapping[bytes, Role] = {}
        """By public key."""
        self.visitors: dict[_Visitor, None] = {}
        """In order of arrival."""
        self.cockpits = Tasks()
        self.log = FoldedLog(settings.clock, listener="ssh")
        self._listener = listener
        self._host_key = _host_key(settings.places.state / "ssh_host_ed25519_key")
        self._acceptor: asyncssh.SSHAcceptor | None = None

    async def start(self) -> None:
        self._acceptor = await asyncssh.listen(
            sock=self._listener,
            server_factory=lambda: _Visitor(self),
            server_host_keys=[self._host_key],
            config=None,
            backlog=1024,
            login_timeout=LOGIN_TIMEOUT,
            keepalive_interval=60,
            password_auth=False,
            kbdint_auth=False,
            gss_host=None,
            agent_forwarding=False,
            x11_forwarding=False,
            line_editor=False,
            encoding=None,
        )

    def authorize(self, server: ServerTable) -> None:
        """Take up a new set of keys, and end the logins that it no longer allows as they are."""
        keys: list[tuple[str, Role]] = [(line, "full") for line in _key_file(server)]
        # Read-only entries go last, so that they win for a key that is listed twice.
        for entry in sorted(server.key, key=lambda entry: entry.read_only):
            keys.append((entry.key, "read_only" if entry.read_only else "full"))
        roles = {}
        for line, role in keys:
            try:
                # A line with options is refused here: we could not honour its restrictions.
                roles[asyncssh.import_public_key(line).public_data] = role
            except ValueError:
                log.warning("an SSH key is ignored: it is malformed, or has options before it")
        self.roles = roles
        for visitor in list(self.visitors):
            if visitor.key and roles.get(visitor.key) != visitor.role:
                visitor.dismiss("this key's access has changed")

    async def close(self) -> None:
        if self._acceptor:
            self._acceptor.close()
        for visitor in list(self.visitors):
            visitor.dismiss("the daemon has stopped")
        await self.cockpits.join()


class _Visitor(asyncssh.SSHServer):
    """One connection. Whatever is not allowed here, such as forwarding, asyncssh refuses."""

    connection: asyncssh.SSHServerConnection

    def __init__(self, server: SshServer) -> None:
        self.key: bytes | None = None
        self.role: Role = "read_only"
        self._server = server
        self._logged_in = False
        self.sessions: set[_Cockpit] = set()
        self.farewell: str | None = None
        """Why the connection is being ended, once it is."""

    def dismiss(self, reason: str) -> None:
        """Take no more keys from it, but let its cockpits put their terminals back first."""
        self.farewell = reason
        for session in self.sessions:
            session.stop()
        self.hang_up_if_done()

    def hang_up_if_done(self) -> None:
        if self.farewell and not self.sessions:
            self.connection.close()

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self.connection = conn
        self._server.visitors[self] = None
        strangers = [visitor for visitor in self._server.visitors if not visitor._logged_in]
        if len(strangers) > MAX_HANDSHAKES:
            # Whoever has stalled longest makes way.
            del self._server.visitors[strangers[0]]
            strangers[0].connection.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.visitors.pop(self, None)

    def public_key_auth_supported(self) -> bool:
        return True

    def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        if role := self._server.roles.get(key.public_data):
            self.key, self.role = key.public_data, role
        else:
            self._server.log.warning("key refused", peer=self._peer(), key=key.get_fingerprint())
        return role is not None

    def auth_completed(self) -> None:
        self._logged_in = True
        log.info("ssh login", peer=self._peer(), role=self.role)

    def session_requested(self) -> "_Cockpit":
        return _Cockpit(self._server, self)

    def _peer(self) -> str:
        return str(self.connection.get_extra_info("peername", ["unknown"])[0])


class _Cockpit(asyncssh.SSHServerSession[bytes]):
    """One session. Exec and subsystem requests are refused by default."""

    _channel: asyncssh.SSHServerChannel[bytes]

    def __init__(self, server: SshServer, visitor: _Visitor) -> None:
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
        self._server.serve(ours, self._visitor.role)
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
            "PYTHONUTF8": "1",
            "HARNESS_CONTROL_FD": str(descriptor),
        }
        inherited = ("HOME", "TZ", "PYTHONPATH")
        env |= {k: v for k, v in self._server.settings.environ.items() if k in inherited}
        argv = [sys.executable, "-P", "-m", "harness", "tui"]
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


def _host_key(path: Path) -> asyncssh.SSHKey:
    try:
        if not path.exists():
            write_atomically(
                path, asyncssh.generate_private_key("ssh-ed25519").export_private_key()
            )
        return asyncssh.read_private_key(path)
    except (OSError, ValueError) as error:
        raise CannotStart(f"cannot use the SSH host key {path}: {error}") from error


def _key_file(server: ServerTable) -> list[str]:
    try:
        text = read_text(server.authorized_keys_file) if server.authorized_keys_file else ""
    except ValueError as error:
        log.error("authorized_keys_file is ignored", error=error)
        return []
    return [line for line in map(str.strip, text.splitlines()) if line and line[0] != "#"]
