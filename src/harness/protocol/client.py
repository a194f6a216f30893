"""A connection to a daemon. The CLI, the cockpit and programs all use this one."""

import asyncio
import socket as sockets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import count
from typing import Any, Self, cast

from harness.model.errors import HarnessError
from harness.model.records import Json
from harness.paths import Paths, StrPath
from harness.protocol import frames
from harness.protocol.events import Event
from harness.protocol.frames import MAX_FRAME, Frame, ProtocolError
from harness.protocol.operations import Operations
from harness.version import __version__

HELLO_TIMEOUT = 15
MAX_UNREAD_EVENTS = 10_000


class NoDaemon(HarnessError):
    code = "no_daemon"


class Refused(HarnessError):
    """The daemon's answer to an operation that failed."""

    def __init__(self, error: Json) -> None:
        super().__init__(error.get("message"))
        self.code = str(error.get("code"))
        self.errors: list[str] = error.get("errors", [])


@asynccontextmanager
async def connect(socket: StrPath | None = None) -> AsyncIterator["Client"]:
    """Connect to the daemon on `socket`, by default the user's. Raises HarnessError."""
    client = await Client.open(Paths.find(socket=socket).socket)
    try:
        yield client
    finally:
        await client.close()


class _Calls:
    def __init__(self, client: "Client") -> None:
        self._client = client

    def __getattr__(self, operation: str) -> object:
        return partial(self._client.call, operation)


class Client:
    """Get one from `connect`. `call` and `events` are public; the rest is internal."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, hello: Json
    ) -> None:
        self.role: str = hello.get("role", "full")
        self.ops = cast(Operations, _Calls(self))
        """`call`, with types."""
        self._version = hello.get("harness", __version__)
        self._writer = writer
        self._ids = count(1)
        self._calls: dict[int, asyncio.Future[Json]] = {}
        self._events: asyncio.Queue[Json | None] = asyncio.Queue()
        self.on_terminal: Callable[[bytes], None] = lambda data: None
        self._awaiting_snapshot = False
        self._closed_error = NoDaemon("the daemon closed the connection")
        self._receiver = asyncio.create_task(self._receive(reader), name="control client")

    async def call(self, operation: str, /, *, envelope: bytes | None = None, **args: Any) -> Any:
        """Perform one operation and return its JSON result. Raises HarnessError."""
        if self._receiver.done():
            raise self._closed_error
        call_id = next(self._ids)
        answer = self._calls[call_id] = asyncio.get_running_loop().create_future()
        if envelope is not None:
            self.send(Frame.ENVELOPE, envelope)
        self.send(Frame.REQUEST, {"id": call_id, "op": operation, "args": args})
        try:
            reply = await answer
        except asyncio.CancelledError:
            self.send(Frame.ABANDON, {"id": call_id})
            raise
        finally:
            del self._calls[call_id]
        if error := reply.get("error"):
            if error.get("code") == "usage" and self._version != __version__:
                error["message"] += (
                    f". The daemon is version {self._version} and this is {__version__}; "
                    "after an upgrade, restart the daemon"
                )
            raise Refused(error)
        return reply["result"]

    async def events(self, *, progress: bool = False) -> AsyncIterator[Event]:
        """A `snapshot`, then each event after it, until the daemon goes away."""
        await self.call("subscribe", progress=progress)
        while event := await self._events.get():
            if event["type"] == "overflow":
                await self.call("subscribe", progress=progress)
            else:
                yield cast(Event, event)

    @classmethod
    async def open(cls, where: StrPath | sockets.socket) -> Self:
        """Connect to a path, or take over a socket that is connected already."""
        try:
            if isinstance(where, sockets.socket):
                reader, writer = await asyncio.open_unix_connection(sock=where)
            else:
                reader, writer = await asyncio.open_unix_connection(str(where))
        except (FileNotFoundError, ConnectionRefusedError):
            raise NoDaemon(
                f"no daemon is listening on {where}; start one with `harness daemon --detach`"
            ) from None
        except OSError as error:
            raise NoDaemon(f"cannot connect to {where}: {error.strerror or error}") from None
        try:
            writer.write(frames.encode(Frame.HELLO, {"version": frames.VERSION}))
            async with asyncio.timeout(HELLO_TIMEOUT):
                return cls(
                    reader, writer, frames.check_hello(*await frames.read(reader, MAX_FRAME))
                )
        except BaseException as error:
            writer.close()
            if isinstance(error, OSError | EOFError):
                raise NoDaemon(f"whatever listens on {where} did not answer as a daemon") from None
            raise

    async def wait_closed(self) -> None:
        await asyncio.wait([self._receiver])

    async def close(self) -> None:
        self._receiver.cancel()
        await self.wait_closed()
        self._writer.transport.abort()
        with suppress(OSError):
            await self._writer.wait_closed()

    def send(self, kind: Frame, content: Json | bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(frames.encode(kind, content))

    async def _receive(self, reader: asyncio.StreamReader) -> None:
        try:
            while True:
                self._dispatch(*await frames.read(reader, MAX_FRAME))
        except (OSError, EOFError):
            pass
        except HarnessError as error:
            self._closed_error = NoDaemon(f"the connection broke: {error}")
        finally:
            self._events.put_nowait(None)
            self.on_terminal(b"")
            for answer in self._calls.values():
                if not answer.done():
                    answer.set_exception(self._closed_error)

    def _dispatch(self, kind: Frame, data: bytes) -> None:
        if kind is Frame.TERMINAL:
            self.on_terminal(data)
        elif kind is Frame.EVENT:
            self._queue(frames.decode(data))
        elif "id" not in (reply := frames.decode(data)):
            raise ProtocolError(reply.get("error", {}).get("message"))
        elif (answer := self._calls.get(reply["id"])) and not answer.done():
            answer.set_result(reply)

    def _queue(self, event: Json) -> None:
        """Once too many events are unread, drop the rest until a new snapshot comes."""
        if self._awaiting_snapshot and event["type"] != "snapshot":
            return
        self._awaiting_snapshot = self._events.qsize() >= MAX_UNREAD_EVENTS
        self._events.put_nowait({"type": "overflow"} if self._awaiting_snapshot else event)
