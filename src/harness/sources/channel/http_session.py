"""A session over Streamable HTTP: initialize, the GET stream, replies, and DELETE."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import httpx

from harness.clock import Clock
from harness.config.channel_table import ChannelTable
from harness.model.records import Json
from harness.sources.channel import errors, messages, responses
from harness.sources.channel.errors import ChannelError
from harness.sources.channel.session import ChannelHandler, Session
from harness.sources.channel.sse import Dropped, EventParser
from harness.sources.channel.transport import Transport, keep_alive

DELETE_TIMEOUT = 2
_REOPEN_REFUSED = "the server answered the reopened stream with an error"


class HttpSession(Session):
    def __init__(self, table: ChannelTable, handler: ChannelHandler, clock: Clock) -> None:
        super().__init__(handler, clock)
        self._transport = Transport(table)
        self._headers: dict[str, str] = {}
        self._last_event_id: str | None = None
        """The ID of the last event that was recorded."""
        self._scope = secrets.token_hex()
        """Event IDs are unique only within a session."""
        self._retry: float | None = None
        self._has_streamed = False
        self._reading: asyncio.Timeout | None = None
        self._session_error: ChannelError | None = None
        """Why the server will take no more requests from this session."""

    async def initialize(self) -> None:
        step = "initialize"
        async with (
            self._request_timeout(step),
            self._request(step, "POST", messages.INITIALIZE) as response,
        ):
            self._headers = responses.session_headers(response)
            self._headers["MCP-Protocol-Version"] = await responses.negotiated_version(response)
        await self._send("notifications/initialized", messages.INITIALIZED)

    async def listen(self, on_open: Callable[[], None]) -> None:
        parser = None
        try:
            async with AsyncExitStack() as stack:
                response = await self._resume(stack)
                keep_alive(response)
                on_open()
                parser = EventParser(self._last_event_id)
                await self._read(response, parser)
        except (errors.StreamEnded, errors.Unreachable) as error:
            if parser:
                if parser.retry is not None:
                    self._retry = parser.retry
                error.retry_after = self._retry
            raise

    async def end(self) -> None:
        try:
            await self._replies.cancel()
            if responses.SESSION_ID in self._headers and not self._session_error:
                # Best effort: a server that misses it will expire the session by itself.
                with suppress(ChannelError, TimeoutError):
                    async with self._clock.timeout(DELETE_TIMEOUT), self._request("end", "DELETE"):
                        pass
        finally:
            await self._transport.close()

    async def _resume(self, stack: AsyncExitStack) -> httpx.Response:
        try:
            return await self._open_stream(stack, self._last_event_id)
        except (errors.RequestRefused, errors.StreamRefused, errors.ServerBusy) as error:
            if self._session_error or self._last_event_id is None or error.retry_after is not None:
                raise
        # A server that keeps no events may refuse to resume at all.
        response = await self._open_stream(stack, None)
        self._last_event_id = None
        return response

    async def _open_stream(self, stack: AsyncExitStack, after: str | None) -> httpx.Response:
        step, resume = "the stream", {"Last-Event-ID": after} if after else {}
        async with self._request_timeout(step):
            response = await stack.enter_async_context(self._request(step, "GET", None, resume))
        if not responses.is_stream(response):
            kind = errors.SessionForgotten if self._has_streamed else errors.ProtocolViolation
            raise kind(f"{step} failed: the answer to GET is not {responses.EVENT_STREAM}")
        if response.headers.get("content-encoding", "identity").lower() != "identity":
            raise errors.ProtocolViolation(
                f"{step} failed: it is compressed, which was not asked for"
            )
        return response

    async def _read(self, response: httpx.Response, parser: EventParser) -> None:
        reopened = self._has_streamed
        self._has_streamed = True
        resumed_from, received = self._last_event_id, False
        try:
            with suppress(TimeoutError):  # a reply found that the session is no longer valid
                async with asyncio.timeout(None) as self._reading:
                    async for chunk in response.aiter_raw():
                        for event in parser.feed(chunk):
                            received |= await self._handle_event(
                                event, parser.last_id, reopened=reopened
                            )
                            await asyncio.sleep(0)  # so that a flood cannot starve other sources
                        self._last_event_id = parser.last_id
        finally:
            self._reading = None
        if self._session_error:
            raise self._session_error
        if reopened and parser.ended_in_error:
            raise errors.SessionForgotten(_REOPEN_REFUSED)
        received = received or parser.last_id != resumed_from or parser.retry is not None
        raise (errors.StreamEnded if received else errors.StreamEmpty)(
            "the server closed the stream"
        )

    async def _handle_event(
        self, event: bytes | Dropped, event_id: str | None, *, reopened: bool
    ) -> bool:
        """Handle its messages, and only then advance the last ID. Returns whether any was valid."""
        can_be_resent = event_id not in (None, self._last_event_id)
        batch = list(messages.read(event)) if isinstance(event, bytes) else [event]
        for index, message in enumerate(batch):
            if reopened and isinstance(message, messages.Failure):
                raise errors.SessionForgotten(_REOPEN_REFUSED)
            # So that what was recorded just before a failure does not fire again when resent.
            identity = f"{self._scope} {index} {event_id}".encode() if can_be_resent else b""
            if not await self._handle(message, identity) and can_be_resent:
                raise errors.NotRecorded("a notification could not be recorded; check the disk")
        self._last_event_id = event_id
        return any(
            isinstance(item, messages.Notification | messages.ServerRequest) for item in batch
        )

    async def _send(self, step: str, message: Json) -> None:
        async with self._request_timeout(step), self._request(step, "POST", message):
            pass

    @asynccontextmanager
    async def _request(
        self,
        step: str,
        method: str,
        message: Json | None = None,
        extra: dict[str, str] | None = None,
    ) -> AsyncIterator[httpx.Response]:
        headers = self._headers | (extra or {})
        body = messages.encode(message) if message else None
        async with self._transport.request(step, method, headers, body) as response:
            if response.is_success:
                yield response
                return
            error = responses.refusal(step, response, self._clock.now())
            if message is messages.INITIALIZE and isinstance(error, errors.RequestRefused):
                await responses.check_for_version_refusal(response)
            if isinstance(error, errors.SessionExpired | errors.AuthenticationFailed):
                self._session_error = error
                if self._reading and not self._reading.expired():
                    self._reading.reschedule(0)
            raise error
