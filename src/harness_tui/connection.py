"""The connection to the daemon. It reconnects, and can start a daemon inside the cockpit."""

import asyncio
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from harness.model.errors import HarnessError
from harness.protocol.client import Client, NoDaemon
from harness.protocol.events import Event
from harness.protocol.operations import Operations

if TYPE_CHECKING:
    from harness.daemon.embedded import EmbeddedDaemon

RETRY_SECONDS = 0.5

Embed = Callable[[], "EmbeddedDaemon"]
ConnectionStatus = Literal["connecting", "live", "lost", "failed"]


class Connection:
    def __init__(
        self, address: Path, embed: Embed, ssh_socket: socket.socket | None = None
    ) -> None:
        self.status: ConnectionStatus = "connecting"
        self.failure: HarnessError | None = None
        """Why no daemon could be reached or started."""
        self.read_only = False
        self.remote = ssh_socket is not None
        self._address = ssh_socket or address
        self._embed = embed
        self._client: Client | None = None
        self._daemon: EmbeddedDaemon | None = None
        self._starting = threading.Lock()
        # Embed only at startup or on request, so as not to take a restarting service's socket.
        self._may_embed = not self.remote

    @property
    def embedded(self) -> bool:
        return self._daemon is not None and self._daemon.running

    @property
    def client(self) -> Client:
        if self._client is None:
            raise NoDaemon("the daemon is not there")
        return self._client

    @property
    def ops(self) -> Operations:
        return self.client.ops

    async def follow(
        self, on_event: Callable[[Event], None], on_change: Callable[[], None]
    ) -> None:
        """Pass on events, and reconnect when the daemon goes. An SSH login cannot reconnect."""
        while True:
            try:
                await self._read_events(await self._connect(), on_event)
            except NoDaemon:
                self.status = "lost"
            except HarnessError as error:
                self.status, self.failure = "failed", error
            on_change()
            if self.remote:
                return
            await asyncio.sleep(RETRY_SECONDS)

    def embed(self) -> None:
        """Start a daemon at the next try, unless one has appeared by then."""
        self._may_embed = not self.remote

    def request_embedded_stop(self) -> None:
        """Begin the embedded daemon's shutdown. Safe in a signal handler."""
        self._may_embed = False
        if self._daemon:
            self._daemon.request_stop()

    def stop_embedded(self) -> None:
        """Block until the daemon has shut down, even if it is still starting."""
        self.request_embedded_stop()
        with self._starting:
            if self._daemon:
                self._daemon.stop()

    def restart_embedded(self) -> None:
        self.stop_embedded()
        self.embed()

    async def _connect(self) -> Client:
        try:
            return await Client.open(self._address)
        except NoDaemon:
            if not self._may_embed:
                raise
        await asyncio.to_thread(self._start_daemon)
        return await Client.open(self._address)

    def _start_daemon(self) -> None:
        with self._starting:
            if not self._may_embed:
                return
            try:
                self._daemon = self._daemon or self._embed()
            except OSError as error:
                raise HarnessError(f"cannot write {error.filename}: {error.strerror}") from error
            self._daemon.stop()  # it may still be shutting down from last time
            self._daemon.start()

    async def _read_events(self, client: Client, on_event: Callable[[Event], None]) -> None:
        self._client, self._may_embed = client, False
        self.read_only = client.role != "full"
        try:
            with suppress(NoDaemon):
                async for event in client.events(progress=True):
                    self.status, self.failure = "live", None
                    on_event(event)
        finally:
            self._client, self.status = None, "lost"
            await client.close()
