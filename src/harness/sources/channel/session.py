"""One listen-only MCP session: initialize, the GET stream, replies, and DELETE."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import httpx

from harness import __version__
from harness.core.clock import Clock
from harness.core.payload import MISSING, look_up, media_type, parse_or_missing
from harness.core.records import Json
from harness.sources.channel.errors import (
    ChannelError,
    MissingCapability,
    ProtocolViolation,
    RequestRefused,
    SessionExpired,
    StreamEnded,
    StreamRefused,
    Unreachable,
)
from harness.sources.channel.sse import MAX_EVENT, EventParser
from harness.sources.channel.transport import Transport, keep_alive

CAPABILITY = "claude/channel"
VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26")
"""The first is offered. Later revisions have no GET stream."""
REQUEST_TIMEOUT = 30
GOODBYE_TIMEOUT = 2

_EVENT_STREAM = "text/event-stream"
_INITIALIZE = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": VERSIONS[0],
        "capabilities": {"experimental": {CAPABILITY: {}}},
        "clientInfo": {"name": "harness", "version": __version__},
    },
}


class Session:
    def __init__(self, transport: Transport, clock: Clock) -> None:
        self._transport = transport
        self._clock = clock
        self._headers: dict[str, str] = {}
        self._last_event_id: str | None = None

    async def initialize(self) -> None:
        step = "initialize"
        async with self._within(step), self._request(step, "POST", _INITIALIZE) as response:
            if session_id := response.headers.get("mcp-session-id"):
                if not re.fullmatch(r"[!-~]{1,1024}", session_id):
                    raise ProtocolViolation(f"{step} failed: the session ID is not visible ASCII")
                self._headers["Mcp-Session-Id"] = session_id
            result = await _initialize_result(response)
        if (version := result.get("protocolVersion")) not in VERSIONS:
            raise ProtocolViolation(
                f"{step} failed: the server speaks none of {', '.join(VERSIONS)}"
            )
        self._headers["MCP-Protocol-Version"] = str(version)
        if look_up(result, ("capabilities", "experimental", CAPABILITY)) in (MISSING, None, False):
            raise MissingCapability(
                f'the server does not advertise capabilities.experimental["{CAPABILITY}"], so it '
                "would never notify; check that url is a channel's endpoint"
            )
        await self._post("initialized", {"method": "notifications/initialized"})

    async def listen(
        self, on_open: Callable[[], None], on_data: Callable[[bytes | None], None]
    ) -> None:
        """Read the stream until it fails. It always ends in a ChannelError."""
        async with AsyncExitStack() as stack:
            try:
                response = await self._open_stream(stack)
            except (RequestRefused, StreamRefused) as error:
                if isinstance(error, SessionExpired) or self._last_event_id is None:
                    raise
                # A server that keeps no events may refuse to resume at all.
                self._last_event_id = None
                response = await self._open_stream(stack)
            keep_alive(response)
            on_open()
            parser = EventParser(self._last_event_id)
            async for chunk in response.aiter_raw():
                for data in parser.feed(chunk):
                    on_data(data)
                self._last_event_id = parser.last_id
        raise StreamEnded("the server closed the stream")

    async def reply(self, request_id: object, method: str) -> None:
        unknown = {"error": {"code": -32601, "message": "Method not found"}}
        await self._post(
            "a reply", {"id": request_id, **({"result": {}} if method == "ping" else unknown)}
        )

    async def end(self) -> None:
        if "Mcp-Session-Id" in self._headers:
            # A courtesy: a server that misses it will expire the session by itself.
            with suppress(ChannelError, TimeoutError):
                async with self._clock.timeout(GOODBYE_TIMEOUT), self._request("end", "DELETE"):
                    pass

    async def _open_stream(self, stack: AsyncExitStack) -> httpx.Response:
        step = "the stream"
        resume = {"Last-Event-ID": self._last_event_id} if self._last_event_id else {}
        async with self._within(step):
            response = await stack.enter_async_context(self._request(step, "GET", None, resume))
        if media_type(response.headers.get("content-type", "")) != _EVENT_STREAM:
            raise ProtocolViolation(f"{step} failed: the answer to GET is not {_EVENT_STREAM}")
        return response

    async def _post(self, step: str, message: Json) -> None:
        async with self._within(step), self._request(step, "POST", {"jsonrpc": "2.0", **message}):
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
        async with self._transport.request(step, method, headers, message) as response:
            status = response.status_code
            if status == 404 and "Mcp-Session-Id" in headers:
                raise SessionExpired(
                    f"{step} failed: the server does not know the session (HTTP 404)"
                )
            if status == 405 and method == "GET":
                raise StreamRefused(f"{step} failed: the server offers no GET stream (HTTP 405)")
            if not response.is_success:
                hint = "; check url" if status in (404, 405) else ""
                raise RequestRefused(f"{step} failed: HTTP {status}{hint}")
            yield response

    @asynccontextmanager
    async def _within(self, step: str) -> AsyncIterator[None]:
        try:
            async with self._clock.timeout(REQUEST_TIMEOUT):
                yield
        except TimeoutError:
            raise Unreachable(f"{step} failed: no answer in {REQUEST_TIMEOUT} s") from None


async def _initialize_result(response: httpx.Response) -> Json:
    streamed = media_type(response.headers.get("content-type", "")) == _EVENT_STREAM
    parser, body = EventParser(), bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MAX_EVENT:
            raise ProtocolViolation("initialize failed: the answer is over 1 MiB")
        for data in parser.feed(chunk) if streamed else ():
            if (result := _result_in(parse_or_missing(data or b""))) is not None:
                return result
    if (result := _result_in(parse_or_missing(bytes(body)))) is None:
        raise ProtocolViolation("initialize failed: the answer is not MCP; check url")
    return result


def _result_in(message: Any) -> Json | None:
    match message:
        case {"id": 1, "result": dict(result)}:
            return result
        case {"error": {"code": int(code)}}:
            raise ProtocolViolation(f"initialize failed: the server answered with error {code}")
    return None
