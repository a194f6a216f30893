"""The SSH server: authenticating keys, and ending logins that lose their access."""

import socket
from collections.abc import Mapping

import asyncssh

from harness import log
from harness.config.daemon_tables import ServerTable
from harness.daemon.roles import ServeControl
from harness.daemon.settings import Settings
from harness.daemon.ssh.keys import Access, access_by_key, host_key
from harness.daemon.ssh.session import Cockpits, Session
from harness.model.units import Address
from harness.sources.throttled_log import ThrottledLog

MAX_HANDSHAKES = 128
LOGIN_TIMEOUT = 15


class SshServer:
    def __init__(self, listener: socket.socket, settings: Settings, serve: ServeControl) -> None:
        self.address = Address(*listener.getsockname()[:2])
        self.access: Mapping[bytes, Access] = {}
        """By public key."""
        self.clients: dict[Connection, None] = {}
        """In order of arrival."""
        self.cockpits = Cockpits(settings, serve)
        self.log = ThrottledLog(settings.clock, listener="ssh")
        self._listener = listener
        self._host_key = host_key(settings.paths.state / "ssh_host_ed25519_key")
        self._acceptor: asyncssh.SSHAcceptor | None = None

    async def start(self) -> None:
        self._acceptor = await asyncssh.listen(
            sock=self._listener,
            server_factory=lambda: Connection(self),
            server_host_keys=[self._host_key],
            config=None,
            # A leading minus takes these out of the defaults. ssh-rsa is RSA with SHA-1.
            kex_algs="-*sha1*",
            mac_algs="-*sha1*",
            signature_algs="-ssh-rsa,ssh-rsa-cert-v01@openssh.com",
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
        """Apply a new set of keys, and end each login whose access has changed."""
        self.access = access_by_key(server)
        for client in list(self.clients):
            if client.key and self.access.get(client.key) != client.access:
                client.disconnect("this key's access has changed")

    async def close(self) -> None:
        if self._acceptor:
            self._acceptor.close()
        for client in list(self.clients):
            client.disconnect("the daemon has stopped")
        await self.cockpits.tasks.join()


class Connection(asyncssh.SSHServer):
    """One connection. Whatever is not allowed here, such as forwarding, asyncssh refuses."""

    connection: asyncssh.SSHServerConnection

    def __init__(self, server: SshServer) -> None:
        self.key: bytes | None = None
        self.access = Access("read_only", "nobody")
        self._server = server
        self._logged_in = False
        self.sessions: set[Session] = set()
        self.close_reason: str | None = None
        """Set once the connection is being closed."""

    def disconnect(self, reason: str) -> None:
        """Ignore its input, and close once its cockpits have restored their terminals."""
        self.close_reason = reason
        for session in self.sessions:
            session.stop()
        self.close_if_idle()

    def close_if_idle(self) -> None:
        if self.close_reason and not self.sessions:
            self.connection.close()

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self.connection = conn
        self._server.clients[self] = None
        handshaking = [client for client in self._server.clients if not client._logged_in]
        if len(handshaking) > MAX_HANDSHAKES:
            # Drop the oldest, so that stalled handshakes cannot lock an operator out.
            del self._server.clients[handshaking[0]]
            handshaking[0].connection.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.clients.pop(self, None)

    def public_key_auth_supported(self) -> bool:
        return True

    def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        if access := self._server.access.get(key.public_data):
            self.key, self.access = key.public_data, access
        else:
            self._server.log.warning("key refused", peer=self._peer(), key=key.get_fingerprint())
        return access is not None

    def auth_completed(self) -> None:
        self._logged_in = True
        log.info("ssh login", peer=self._peer(), role=self.access.role, who=self.access.owner)

    def session_requested(self) -> Session:
        return Session(self._server.cockpits, self)

    def _peer(self) -> str:
        return str(self.connection.get_extra_info("peername", ["unknown"])[0])
