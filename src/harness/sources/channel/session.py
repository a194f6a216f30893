"""One listen-only MCP session, whatever carries its messages."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Protocol

from harness.clock import Clock
from harness.model.records import Json
from harness.sources.channel import messages
from harness.sources.channel.errors import ChannelError, Unreachable
from harness.sources.channel.sse import Dropped
from harness.sources.throttled_log import ThrottledLog
from harness.tasks import Tasks

REQUEST_TIMEOUT = 30
MAX_PENDING_REPLIES = 16


class ChannelHandler(Protocol):
    log: ThrottledLog

    async def on_notification(self, params: object, identity: bytes) -> bool:
        """Returns False if the disk failed, so that the server should send it again."""

    def on_dropped(self, reason: str) -> None: ...
    def on_open(self) -> None: ...
    def on_lost(self, error: ChannelError, *, reopening: bool) -> None: ...
    def new_session(self) -> "Session": ...


class Session(ABC):
    def __init__(self, handler: ChannelHandler, clock: Clock) -> None:
        self._handler = handler
        self._clock = clock
        self._replies = Tasks()

    @abstractmethod
    async def initialize(self) -> None: ...

    @abstractmethod
    async def listen(self, on_open: Callable[[], None]) -> None:
        """Handle messages until that fails. It always ends by raising a ChannelError."""

    @abstractmethod
    async def end(self) -> None: ...

    @abstractmethod
    async def _send(self, step: str, message: Json) -> None:
        """`step` names what we were doing, for the errors."""

    async def _handle(self, message: messages.Message, identity: bytes = b"") -> bool:
        """False if it could not be recorded."""
        match message:
            case messages.Notification(params):
                return await self._handler.on_notification(params, identity)
            case Dropped(reason):
                self._handler.on_dropped(reason)
            case messages.ServerRequest() if len(self._replies) < MAX_PENDING_REPLIES:
                self._replies.spawn("channel reply", self._reply(message))
            case messages.ServerRequest():
                self._unanswered("too many at once")
        return True

    async def _reply(self, request: messages.ServerRequest) -> None:
        try:
            await self._send("a reply", request.answer())
        except ChannelError as error:
            self._unanswered(str(error))

    def _unanswered(self, reason: str) -> None:
        self._handler.log.warning("a server request went unanswered", error=reason)

    @asynccontextmanager
    async def _request_timeout(self, step: str) -> AsyncIterator[None]:
        try:
            async with self._clock.timeout(REQUEST_TIMEOUT):
                yield
        except TimeoutError:
            raise Unreachable(f"{step} failed: no answer in {REQUEST_TIMEOUT} s") from None
