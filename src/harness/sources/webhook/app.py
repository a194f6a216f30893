"""The listener's routes, as an ASGI application."""

import asyncio
import json

from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from harness import log
from harness.core.clock import Clock
from harness.core.schemes import Delivery
from harness.core.strict_json import utf8
from harness.sources.registry import Sources
from harness.sources.webhook.rejections import Rejections
from harness.sources.webhook.route import UNAUTHORIZED, UNAVAILABLE, Answer, Route

MAX_REQUESTS = 64

_HOOKS = "/hooks/"
_FLOWS = "/webhooks/flows/"


def json_response(answer: Answer, **headers: str) -> Response:
    if answer.retry_after:
        headers["Retry-After"] = str(answer.retry_after)
    return Response(json.dumps(answer.body), answer.status, headers, "application/json")


NOT_FOUND = json_response(Answer(404, {"error": "not_found"}))
_NOT_ALLOWED = json_response(Answer(405, {"error": "method_not_allowed"}), Allow="POST")
_REFUSED = json_response(UNAUTHORIZED)
_HEALTHY = PlainTextResponse("ok")


class WebhookApp:
    def __init__(self, sources: Sources, clock: Clock, rejections: Rejections) -> None:
        self._sources = sources
        self._clock = clock
        self._rejections = rejections
        self._in_flight = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._in_flight >= MAX_REQUESTS:
            self._rejections.note("too_many_requests", scope["client"])
            await json_response(UNAVAILABLE)(scope, receive, send)
            return
        self._in_flight += 1
        try:
            response = await self._answer(Request(scope, receive))
        except ClientDisconnect:
            self._rejections.note("incomplete_body", scope["client"])
            return
        except Exception as error:
            if self._rejections.log.admits():
                log.fault("a request failed", error)
            response = json_response(UNAVAILABLE)
        finally:
            self._in_flight -= 1
        await response(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        path, client, routes = request.scope["path"], request.scope["client"], self._sources.routes
        in_url = path.startswith(_FLOWS) and any(map(_has_url_secret, routes.values()))
        if (request.method, path) == ("GET", "/healthz"):
            return _HEALTHY
        if not (in_url or path.startswith(_HOOKS)):
            self._rejections.note("not_found", client)
            return NOT_FOUND
        if request.method != "POST":
            self._rejections.note("method_not_allowed", client)
            return _NOT_ALLOWED
        name, secret = path.removeprefix(_HOOKS), ""
        if in_url:
            name, _, secret = path.removeprefix(_FLOWS).partition("/")
        route = routes.get(name)
        if route and _has_url_secret(route) == in_url:
            return await self._deliver(route, request, utf8(secret))
        # The sender cannot tell a disabled or unbound route from none; the operator can.
        if source := self._sources.by_reference.get(f"webhook.{name}"):
            why = (
                "came to the wrong path for its scheme"
                if route
                else f"came while it was {source.state}"
            )
            source.complain(f"a request {why}, and got 404")
        self._rejections.note("not_found", client, source.reference if source else None)
        return NOT_FOUND

    async def _deliver(self, route: Route, request: Request, url_secret: bytes) -> Response:
        received_at, limit = self._clock.now(), route.table.max_body
        peer = client[0] if (client := request.scope["client"]) else "unknown"
        headers = dict(reversed(request.scope["headers"]))  # the first of a repeated name wins
        declared = int(headers.get(b"content-length", 0))
        if declared > limit or (body := await _read(request, limit)) is None:
            return json_response(route.refuse_oversized(peer))
        answer = route.deliver(Delivery(headers, body, url_secret), peer, received_at)
        if "firings" in answer.body:
            await asyncio.sleep(0)  # the process goes first; the answer is just behind it
        return _REFUSED if answer is UNAUTHORIZED else json_response(answer)


def _has_url_secret(route: Route) -> bool:
    return route.table.verify == "url-secret"


async def _read(request: Request, limit: int) -> bytes | None:
    """The body, or None as soon as it passes `limit`."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            return None
    return bytes(body)
