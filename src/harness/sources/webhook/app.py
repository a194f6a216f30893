"""The listener's routes, as an ASGI application."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from typing import Protocol

from starlette.requests import ClientDisconnect
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from harness import log
from harness.clock import Clock
from harness.config.webhook_table import FLOWS_PREFIX, HOOKS_PREFIX
from harness.payloads.strict_json import utf8
from harness.schemes import Delivery
from harness.sources.source import Source
from harness.sources.webhook.near_misses import near_misses
from harness.sources.webhook.rejections import Rejections
from harness.sources.webhook.responses import NOT_ALLOWED, NOT_FOUND, UNAUTHORIZED, UNAVAILABLE
from harness.sources.webhook.route import Route

MAX_REQUESTS = 64
MAX_WAITING = 256
SLOT_WAIT = 5
"""Seconds. It lets a burst through, and is half of what GitHub waits for an answer."""

_HEALTHY = PlainTextResponse("ok")


class RouteTable(Protocol):
    routes: Mapping[str, Route]
    by_reference: dict[str, Source]


class WebhookApp:
    def __init__(self, sources: RouteTable, clock: Clock, rejections: Rejections) -> None:
        self._sources = sources
        self._clock = clock
        self._rejections = rejections
        self._slots = asyncio.Semaphore(MAX_REQUESTS)
        self._waiting = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not await self._take_slot(scope["path"]):
            self._rejections.note("too_many_requests", scope["client"])
            await UNAVAILABLE(scope, receive, send)
            return
        try:
            response = await self._answer(scope, receive)
        except ClientDisconnect:
            self._rejections.note("incomplete_body", scope["client"])
            return
        except Exception as error:
            if self._rejections.log.allow():
                log.fault("a request failed", error)
            response = UNAVAILABLE
        finally:
            self._slots.release()
        await response(scope, receive, send)

    async def _take_slot(self, path: str) -> bool:
        if not self._slots.locked():
            return await self._slots.acquire()
        name = path.removeprefix(HOOKS_PREFIX).removeprefix(FLOWS_PREFIX).partition("/")[0]
        route = self._sources.routes.get(name)
        if not (route and route.table.wait_when_busy) or self._waiting >= MAX_WAITING:
            return False
        self._waiting += 1
        try:
            return await asyncio.wait_for(self._slots.acquire(), SLOT_WAIT)
        except TimeoutError:
            return False
        finally:
            self._waiting -= 1

    async def _answer(self, scope: Scope, receive: Receive) -> Response:
        method, path, routes = scope["method"], scope["path"], self._sources.routes
        if path.startswith(HOOKS_PREFIX):
            name, secret, methods = path.removeprefix(HOOKS_PREFIX), None, ["POST"]
        elif path.startswith(FLOWS_PREFIX) and any(r.scheme.secret_in_url for r in routes.values()):
            name, _, secret = path.removeprefix(FLOWS_PREFIX).partition("/")
            methods = ["POST", "HEAD"]
        elif path == "/healthz" and method in ("GET", "HEAD"):
            return _HEALTHY
        else:
            return self._not_found(scope, None)
        if method not in methods:
            self._rejections.note("method_not_allowed", scope["client"])
            return NOT_ALLOWED
        route = routes.get(name)
        if not route or route.scheme.secret_in_url == (secret is None):
            return self._not_found(scope, name)
        answer = await self._deliver(route, scope, receive, utf8(secret or ""))
        if secret and answer is UNAUTHORIZED and secret.endswith("/"):
            _note_near_miss(route, "with a trailing slash, and got 401")
        return answer

    async def _deliver(
        self, route: Route, scope: Scope, receive: Receive, url_secret: bytes
    ) -> Response:
        received_at, limit = self._clock.now(), route.table.max_body
        peer = client[0] if (client := scope["client"]) else "unknown"
        headers = dict(reversed(scope["headers"]))  # the first of a repeated name wins
        repeated = []
        if len(headers) < len(scope["headers"]):
            counts = Counter(name for name, _ in scope["headers"])
            repeated = [name for name, count in counts.items() if count > 1]
        if scope["method"] == "HEAD":
            return route.probe(Delivery(headers, b"", url_secret), peer, received_at)
        declared = int(headers.get(b"content-length", 0))
        if declared > limit or (body := await _read(receive, limit)) is None:
            return route.refuse_oversized(peer)
        return await route.deliver(Delivery(headers, body, url_secret, repeated), peer, received_at)

    def _not_found(self, scope: Scope, name: str | None) -> Response:
        """The sender gets a plain 404. The operator is told of a disabled route or a near miss."""
        routes = self._sources.routes
        source = self._sources.by_reference.get(f"webhook.{name}") if name else None
        if source:
            state = f"came while it was {source.state}"
            why = "came to the wrong path for its scheme" if name in routes else state
            source.report_error(f"a request {why}, and got 404")
        if scope["method"] in ("POST", "HEAD"):
            for meant, difference in near_misses(scope["path"], routes):
                _note_near_miss(routes[meant], f"{difference}, and got 404")
        self._rejections.note("not_found", scope["client"], source.reference if source else None)
        return NOT_FOUND


def _note_near_miss(route: Route, how: str) -> None:
    path = route.table.path(route.source.name)
    route.source.hint(f"came {how}", f"have the sender or the proxy use exactly {path}")


async def _read(receive: Receive, limit: int) -> bytes | None:
    """The body, or None as soon as it passes `limit`."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        piece: bytes = message["body"]
        if len(body) + len(piece) > limit:
            return None
        if not message["more_body"]:
            return b"".join((body, piece)) if body else piece
        body += piece
    raise ClientDisconnect
