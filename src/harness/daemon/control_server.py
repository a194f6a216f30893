"""Serves the control protocol: on the Unix socket, and on sockets handed to SSH logins."""

import asyncio
import socket
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

from harness import log
from harness.clock import Clock
from harness.config.problems import ConfigError
from harness.daemon.connection import Connection
from harness.daemon.feed import Feed
from harness.daemon.host import ControlSocket
from harness.daemon.operations import QUERIES, Parts, perform
from harness.daemon.roles import Role, local_user
from harness.model.errors import CannotStart, HarnessError
from harness.model.records import Json
from harness.protocol import frames
from harness.protocol.frames import MAX_REQUEST, Frame, ProtocolError
from harness.sources.webhook.acceptor import Acceptor
from harness.tasks import Tasks
from harness.version import __version__

MAX_CLIENTS = 1024
MAX_CALLS_IN_FLIGHT = 64
HELLO_TIMEOUT = 10
FLUSH_TIMEOUT = 1


class ControlServer:
    def __init__(self, path: Path, feed: Feed, clock: Clock, parts: Parts) -> None:
        self._path = path
        self._feed = feed
        self._clock = clock
        self._parts = parts
        self._socket: ControlSocket | None = None
        self._unreachable = False
        self._acceptor: Acceptor | None = None
        self._clients = Tasks()
        self._connections: set[Connection] = set()

    def bind(self) -> None:
        self._socket = ControlSocket(self._path)

    def start(self) -> None:
        assert self._socket
        self._socket.listener.listen(MAX_CLIENTS)
        # asyncio's own server leaks a connection that arrives just as it closes.
        self._acceptor = Acceptor(self._socket.listener, None, self._new_protocol)
        self._acceptor.resume()

    async def restore(self) -> None:
        """Bind again if the socket's file has gone, as it does at a logout."""
        if not (self._socket and self._acceptor):
            return
        self._acceptor.resume()  # it pauses when descriptors run out
        if not self._socket.is_in_place:
            try:
                self.bind()
            except CannotStart as error:
                if not self._unreachable:
                    log.error("no client can reach the daemon; it keeps trying", error=error)
                self._unreachable = True
            else:
                self._unreachable = False
                await self._acceptor.close()
                self.start()
                log.warning("the socket had been removed, and is back", socket=self._path)

    def serve(self, connected: socket.socket, role: Role, who: str = "ssh") -> None:
        async def connect() -> None:
            await self._serve_client(*await asyncio.open_unix_connection(sock=connected), role, who)

        self._clients.spawn("control client", connect())

    async def close(self) -> None:
        if self._socket:
            self._socket.remove()
            if self._acceptor:
                await self._acceptor.close()
            self._socket.listener.close()
        # A client that waits for a run is told how it ended before its connection closes.
        await asyncio.gather(*(client.finish_tickets() for client in self._connections))
        await self._clients.cancel()

    def _new_protocol(self) -> asyncio.Protocol:
        return asyncio.StreamReaderProtocol(asyncio.StreamReader(), self._accept)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if writer.is_closing() or len(self._clients) >= MAX_CLIENTS:
            writer.close()
            return
        who = local_user(writer.get_extra_info("socket"))
        serving = self._serve_client(reader, writer, "full", who)
        task = self._clients.spawn("control client", serving)
        task.add_done_callback(lambda _: writer.close())  # it may be cancelled before it begins

    async def _serve_client(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, role: Role, who: str
    ) -> None:
        connection = Connection(self._feed, writer, role, who)
        self._connections.add(connection)
        try:
            hello = {"version": frames.VERSION, "harness": __version__, "role": role}
            connection.send(Frame.HELLO, hello)
            async with self._clock.timeout(HELLO_TIMEOUT):
                frames.check_hello(*await frames.read(reader, MAX_REQUEST))
            await _read_requests(self._parts, connection, reader, writer)
        except ProtocolError as error:
            connection.send(Frame.REPLY, {"error": _error_json(error)})
        except (OSError, EOFError):
            pass  # the client left, or never spoke
        finally:
            self._connections.discard(connection)
            try:
                await connection.close()
            finally:  # a shutdown may cancel it just as the client leaves
                await _close_writer(writer)


async def _read_requests(
    parts: Parts, connection: Connection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    envelope = None
    # Only a query can be abandoned. A command always runs to its end.
    queries: WeakValueDictionary[str, asyncio.Task[None]] = WeakValueDictionary()
    while True:
        kind, data = await frames.read(reader, MAX_REQUEST)
        if kind is Frame.TERMINAL:
            connection.type(data)
        elif kind is Frame.ENVELOPE:
            envelope = data
        elif kind is Frame.ABANDON:
            if query := queries.get(str(frames.decode(data).get("id"))):
                query.cancel()
                await asyncio.wait([query])
        elif kind is not Frame.REQUEST:
            raise ProtocolError(f"a client cannot send a {kind.name} frame")
        elif len(connection.tasks) >= MAX_CALLS_IN_FLIGHT:
            raise ProtocolError(f"more than {MAX_CALLS_IN_FLIGHT} operations are waiting")
        else:
            request = frames.decode(data)
            task = connection.tasks.spawn(
                "operation", _answer(parts, connection, request, envelope)
            )
            if str(request.get("op")) in QUERIES:
                queries[str(request.get("id"))] = task
            envelope = None
            await asyncio.sleep(0)  # most finish in this one step
            if connection.backed_up:
                await writer.drain()


async def _answer(
    parts: Parts, connection: Connection, request: Json, envelope: bytes | None
) -> None:
    try:
        reply = {"result": await perform(parts, connection, request, envelope)}
    except HarnessError as error:
        reply = {"error": _error_json(error)}
    except Exception as error:
        log.fault("an operation failed", error)
        reply = {
            "error": {"code": "internal", "message": "an internal error; see the daemon's log"}
        }
    connection.send(Frame.REPLY, {"id": request.get("id"), **reply})


def _error_json(error: HarnessError) -> Json:
    details = {"errors": error.errors} if isinstance(error, ConfigError) else {}
    return {"code": error.code, "message": str(error), **details}


async def _close_writer(writer: asyncio.StreamWriter) -> None:
    writer.close()
    try:
        with suppress(OSError):
            await asyncio.wait_for(writer.wait_closed(), FLUSH_TIMEOUT)
    finally:
        if writer.transport.get_write_buffer_size():
            writer.transport.abort()
