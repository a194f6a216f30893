"""uvicorn's httptools protocol, with the limits that it lacks.

This is the only file that uses uvicorn's internals, which is why its version is bounded.
"""

import asyncio
import json
import logging
from collections.abc import Callable
from typing import Any, cast
from urllib.parse import unquote

import httptools
from starlette.types import ASGIApp
from uvicorn.config import Config
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)
from uvicorn.server import ServerState

from harness.model.units import KIB
from harness.sources.webhook.rejections import Rejections

MAX_HEADER_BYTES = 64 * KIB
HEADER_TIMEOUT = 10
REQUEST_TIMEOUT = 30
WRITE_TIMEOUT = 30
IDLE_TIMEOUT = 60

_BLANK_LINE = b"\r\n\r\n"
_CLOSING = b"connection: close\r\n\r\n"

# uvicorn would write a line for each piece of junk that anyone sends.
_muted_logger = logging.Logger("harness.uvicorn", logging.CRITICAL)


class ListenerState:
    """What the connections of one listener share."""

    def __init__(
        self, app: ASGIApp, fixed_headers: bytes, now: Callable[[], float], rejections: Rejections
    ) -> None:
        self.fixed_headers = fixed_headers
        self.now = now
        self.rejections = rejections
        self.state = ServerState()
        self.config = Config(
            app,
            interface="asgi3",
            http="httptools",
            ws="none",
            lifespan="off",
            proxy_headers=False,
            log_config=None,
        )
        self.connections = cast(set[Connection], self.state.connections)

    async def answered(self) -> None:
        while self.state.tasks:
            await asyncio.wait(self.state.tasks)


class _Exchange(RequestResponseCycle):
    """One request and its answer, which has the fixed headers and goes out in one write."""

    _head = b""

    def __init__(self, connection: "Connection", keep_alive: bool) -> None:
        super().__init__(
            connection.scope,
            connection.transport,
            connection.flow,
            _muted_logger,
            _muted_logger,
            False,
            [],
            asyncio.Event(),
            connection.expect_100_continue,
            keep_alive,
            connection.on_response_complete,
        )
        self._fixed_headers = connection.shared.fixed_headers

    async def receive(self) -> Any:
        if self.more_body or self.disconnected:
            return await super().receive()
        # Reading stays paused, so that pipelined requests cannot pile up.
        return {"type": "http.request", "body": bytes(self.body), "more_body": False}

    async def send(self, message: Any) -> None:
        """Supports only a whole body with a Content-Length, as all of ours are."""
        if message["type"] == "http.response.start":
            self.response_started, self.waiting_for_100_continue = True, False
            lines = b"".join([b"%s: %s\r\n" % header for header in message["headers"]])
            self._head = STATUS_LINE[message["status"]] + lines + self._fixed_headers
            return
        if self.flow.write_paused and not self.disconnected:
            await self.flow.drain()
        if self.disconnected:
            return
        body = b"" if self.scope["method"] == "HEAD" else message["body"]
        self.transport.write(self._head + (b"\r\n" if self.keep_alive else _CLOSING) + body)
        self.response_complete = True
        if not self.keep_alive:
            self.transport.close()
        self.on_response()


class Connection(HttpToolsProtocol):
    """Feeds the parser one request at a time, since it reports no offsets and caps nothing."""

    def __init__(self, shared: ListenerState, on_open: Callable[[], None]) -> None:
        super().__init__(shared.config, shared.state, {})
        self.logger = _muted_logger
        self.shared = shared
        self.since = shared.now()
        """When the request began, or when the last one ended if there is none."""
        self.between_requests = False
        self._on_open = on_open
        self._unsent_since: float | None = None
        self._in_body = False
        self._body_left = 0
        """The bytes still to come of a body with a Content-Length."""
        self._framing = 0
        """Bytes of headers, chunk sizes or trailers since the last byte of body."""
        self._last_bytes = b""
        self._unread = b""
        """Pipelined bytes, held until the current request is answered."""

    @property
    def answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def overdue(self, now: float) -> bool:
        """Whether the client has passed the timeout for what it is doing. Called on each tick."""
        if not self.transport.get_write_buffer_size():
            self._unsent_since = None
        elif self._unsent_since is None:
            self._unsent_since = now
        if self._unsent_since is not None and now - self._unsent_since >= WRITE_TIMEOUT:
            return True
        if self.between_requests:
            limit = IDLE_TIMEOUT
        else:
            limit = REQUEST_TIMEOUT if self._in_body or self.answering else HEADER_TIMEOUT
        return now - self.since >= limit

    def abort(self) -> None:
        self.connections.discard(self)
        self.transport.abort()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._on_open()

    def data_received(self, data: bytes) -> None:
        start, view = 0, memoryview(data)
        while start < len(data) and not self.transport.is_closing():
            if not self._in_body and self.answering:
                self._unread += data[start:]
                self.flow.pause_reading()
                return
            if self.between_requests:
                self.since, self.between_requests = self.shared.now(), False
            if self._body_left:
                end = min(len(data), start + self._body_left)
                self._body_left -= end - start
            else:
                end = self._after_blank_line(data, start)
            self._feed(view[start:end])
            start = end

    def _after_blank_line(self, data: bytes, start: int) -> int:
        """A head ends at a blank line, and so does a chunked body. It may straddle two reads."""
        before, self._last_bytes = self._last_bytes, b""
        if before and (found := (before + data[start : start + 3]).find(_BLANK_LINE)) >= 0:
            end = start + found + 4 - len(before)
        else:
            found = data.find(_BLANK_LINE, start)
            end = found + 4 if found >= 0 else len(data)
        self._last_bytes = (before + data[max(start, end - 3) : end])[-3:]
        return end

    def _feed(self, data: bytes | memoryview) -> None:
        self._framing += len(data)
        try:
            if self._in_body or self._framing <= MAX_HEADER_BYTES:
                self.parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            self._decline_upgrade()
        except httptools.HttpParserError:
            self._refuse(400, "bad_request")
        if self._framing > MAX_HEADER_BYTES:
            self._refuse(431, "headers_too_large")

    def _decline_upgrade(self) -> None:
        """The parser skips the body of an Upgrade request, so feed it again without that header."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":
            self._refuse(400, "bad_request")
            return
        lines = [b"%s:%s" % header for header in self.headers if header[0] != b"upgrade"]
        head = b"\r\n".join([b"%s %s HTTP/%s" % (method, self.url, version), *lines])
        self.parser, self._framing = httptools.HttpRequestParser(self), 0
        self._feed(head + _BLANK_LINE)

    def _refuse(self, status: int, error: str) -> None:
        if self.transport.is_closing():
            return
        self.shared.rejections.note(error, self.client)
        if self.answering:
            self.cycle.disconnected = True  # the request has been answered already
        if self.answering or not self._in_body:
            body = json.dumps({"error": error}).encode()
            headers = b"content-type: application/json\r\ncontent-length: %d\r\n" % len(body)
            head = STATUS_LINE[status] + headers + self.shared.fixed_headers
            self.transport.write(head + _CLOSING + body)
        self.transport.close()

    # Parser callbacks

    def on_headers_complete(self) -> None:
        parser, scope = self.parser, self.scope
        if parser.should_upgrade():
            return
        if (version := parser.get_http_version()) not in ("1.1", "1.0"):
            raise ValueError("not HTTP/1")
        url = httptools.parse_url(self.url)
        scope["method"] = parser.get_method().decode()
        scope["path"] = unquote((url.path or b"/").decode("ascii"))
        scope["query_string"] = url.query or b""
        self._body_left = int(dict(self.headers).get(b"content-length", 0))
        self._in_body, self._framing = True, 0
        self.headers = []  # so that trailers cannot pass for headers
        self.cycle = _Exchange(self, version == "1.1" and parser.should_keep_alive())
        self._start_asgi_task(self.cycle, self.app)

    def on_body(self, body: bytes) -> None:
        self._framing = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self._in_body:  # an offer to upgrade
            return
        self._in_body, self._framing, self._last_bytes = False, 0, b""
        if self.answering:
            super().on_message_complete()
        else:
            self._await_next_request()

    def on_response_complete(self) -> None:
        """Like uvicorn's, but with no timer for each request: `overdue` ends idle connections."""
        if self.transport.is_closing():
            return
        self.flow.resume_reading()
        if not self._in_body:
            self._await_next_request()
        if self._unread:
            unread, self._unread = self._unread, b""
            self.data_received(unread)

    def _await_next_request(self) -> None:
        self.since, self.between_requests = self.shared.now(), True
