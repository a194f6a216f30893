"""Accepting connections. asyncio's own server would let TLS handshakes pile up without limit."""

import asyncio
import resource
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress

from harness.sources.webhook.protocol import HEADER_TIMEOUT
from harness.tasks import Tasks

MAX_CONNECTIONS = 2048
MAX_HANDSHAKES = 512
_ACCEPTS_AT_ONCE = 64


def connection_cap() -> int:
    """A quarter of the descriptors, so that two full listeners still leave room for runs."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return MAX_CONNECTIONS if limit == resource.RLIM_INFINITY else min(MAX_CONNECTIONS, limit // 4)


class Acceptor:
    def __init__(
        self,
        listener: socket.socket,
        tls: ssl.SSLContext | None,
        new_protocol: Callable[[], asyncio.Protocol],
    ) -> None:
        self._listener = listener
        self._tls = tls
        self._new_protocol = new_protocol
        self._tasks = Tasks()
        self._handshakes: dict[asyncio.Task[None], None] = {}
        """Oldest first."""
        self._accepting = False

    def resume(self) -> None:
        if not self._accepting and self._listener.fileno() >= 0:
            self._listener.setblocking(False)
            asyncio.get_running_loop().add_reader(self._listener, self._accept)
            self._accepting = True

    async def close(self) -> None:
        self._pause()
        self._listener.close()
        await asyncio.sleep(0)  # so that each task has taken charge of its socket
        await self._tasks.cancel()

    def _pause(self) -> None:
        if self._accepting:
            asyncio.get_running_loop().remove_reader(self._listener)
            self._accepting = False

    def _accept(self) -> None:
        # These hold descriptors too, before the server counts them as connections.
        max_handshakes = min(MAX_HANDSHAKES, connection_cap() // 4 + 1)
        for _ in range(min(_ACCEPTS_AT_ONCE, max_handshakes // 4 + 1)):
            try:
                connection, _ = self._listener.accept()
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError:  # out of descriptors; the next tick resumes
                self._pause()
                return
            task = self._tasks.spawn("handshake", self._handshake(connection))
            self._handshakes[task] = None
            task.add_done_callback(lambda done: self._handshakes.pop(done, None))
            if self._tls and len(self._handshakes) > max_handshakes:
                # Drop the oldest, so that stalled clients cannot lock a sender out.
                oldest = next(iter(self._handshakes))
                del self._handshakes[oldest]
                oldest.cancel()

    async def _handshake(self, connection: socket.socket) -> None:
        timeout = HEADER_TIMEOUT if self._tls else None
        with suppress(OSError):  # a client that hung up, stalled or does not speak TLS
            await asyncio.get_running_loop().connect_accepted_socket(
                self._new_protocol, connection, ssl=self._tls, ssl_handshake_timeout=timeout
            )
