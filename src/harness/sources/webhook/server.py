"""An HTTP server on the daemon's own loop, for the webhook listener and for metrics."""

import os
import socket
import ssl
from contextlib import suppress
from pathlib import Path

from starlette.types import ASGIApp

from harness.clock import Clock
from harness.model.errors import CannotStart
from harness.model.units import Address
from harness.sources.webhook.acceptor import MAX_CONNECTIONS, Acceptor, connection_cap
from harness.sources.webhook.protocol import Connection, ListenerState
from harness.sources.webhook.rejections import Rejections

SHUTDOWN_GRACE = 5

_SECURITY_HEADERS = (
    b"content-security-policy: default-src 'none'; frame-ancestors 'none'\r\n"
    b"x-frame-options: DENY\r\n"
    b"x-content-type-options: nosniff\r\n"
    b"referrer-policy: strict-origin-when-cross-origin\r\n"
    b"cache-control: no-store\r\n"
)
_TLS_ONLY_HEADER = b"strict-transport-security: max-age=31536000\r\n"


def bind(address: Address, setting: str) -> socket.socket:
    """A listening socket, or CannotStart naming the `setting` that asked for it."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family, backlog=MAX_CONNECTIONS)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise CannotStart(f"cannot listen on {address}: {reason}; change {setting}") from error
    # Connections inherit this. asyncio sets it only on sockets that it made itself.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def tls_context(certificate: Path, key: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        # Without a password, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(certificate, key, password=b"")
    except OSError as error:
        reason = "not a PEM certificate and its unencrypted key"
        reason = reason if isinstance(error, ssl.SSLError) else str(error.strerror)
        raise CannotStart(f"cannot use {certificate} and {key} for TLS: {reason}") from error
    return context


class HttpServer:
    """Drives uvicorn's protocol directly: its own server would poll, and take over signals."""

    def __init__(
        self,
        app: ASGIApp,
        listener: socket.socket,
        clock: Clock,
        tls: ssl.SSLContext | None = None,
        rejections: Rejections | None = None,
    ) -> None:
        self.address = Address(*listener.getsockname()[:2])
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        self.rejections = rejections or Rejections(clock)
        self._clock = clock
        headers = _SECURITY_HEADERS + (_TLS_ONLY_HEADER if tls else b"")
        self._shared = ListenerState(app, headers, clock.monotonic, self.rejections)
        self._acceptor = Acceptor(listener, tls, self._new_connection)

    async def start(self) -> None:
        self._acceptor.resume()

    def tick(self) -> None:
        self._acceptor.resume()
        now = self._clock.monotonic()
        for connection in list(self._shared.connections):
            if connection.overdue(now):
                if not connection.between_requests:
                    self.rejections.note("too_slow", connection.client)
                connection.abort()

    async def close(self) -> None:
        """Accept no more, and give the requests in flight a moment to finish."""
        await self._acceptor.close()
        for connection in list(self._shared.connections):
            connection.shutdown()
        with suppress(TimeoutError):
            async with self._clock.timeout(SHUTDOWN_GRACE):
                await self._shared.answered()
        for connection in list(self._shared.connections):
            connection.abort()
        await self._shared.answered()
        self.rejections.log.flush()

    def _new_connection(self) -> Connection:
        return Connection(self._shared, self._enforce_cap)

    def _enforce_cap(self) -> None:
        if len(self._shared.connections) > connection_cap():
            # Drop the oldest, so that stalled clients cannot lock a sender out.
            longest = min(self._shared.connections, key=lambda c: (c.answering, c.since))
            if not longest.between_requests:
                self.rejections.note("too_many_connections", longest.client)
            longest.abort()
