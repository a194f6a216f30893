"""The listener's routes, as an ASGI application."""

import asyncio
import json
from collections.abc import Callable, Mapping

from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from harness import log
from harness.core.clock import Clock
from harness.core.schemes import Delivery
from harness.core.strict_json import utf8
from harness.sources.folded_log import FoldedLog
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
    def __init__(self, routes: Callable[[], Mapping[str, Route]], clock: Clock) -> None:
        self._routes = routes
        self._clock = clock
        self._in_flight = 0
        self._log = FoldedLog(clock, listener="webhook")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        peer = scope["client"][0] if scope["client"] else "unknown"
        if self._in_flight >= MAX_REQUESTS:
            self._log.warning("request refused", peer=peer, reason="too_many_requests")
            await json_response(UNAVAILABLE)(scope, receive, send)
            return
        self._in_flight += 1
        try:
            response = await self._answer(Request(scope, receive), peer)
        except ClientDisconnect:
            self._log.warning("request abandoned before its body arrived", peer=peer)
            return
        except Exception as error:
            if self._log.admits():
                log.fault("a request failed", error, peer=peer)
            response = json_response(UNAVAILABLE)
        finally:
            self._in_flight -= 1
        await response(scope, receive, send)

    async def _answer(self, request: Request, peer: str) -> Response:
        path, routes = request.scope["path"], self._routes()
        in_url = path.startswith(_FLOWS) and any(map(_has_url_secret, routes.values()))
        if not (in_url or path.startswith(_HOOKS)):
            return _HEALTHY if (request.method, path) == ("GET", "/healthz") else NOT_FOUND
        if request.method != "POST":
            return _NOT_ALLOWED
        name, secret = path.removeprefix(_HOOKS), ""
        if in_url:
            name, _, secret = path.removeprefix(_FLOWS).partition("/")
        route = routes.get(name)
        if route is None or _has_url_secret(route) != in_url:
            # The path is left out: it may hold a secret.
            self._log.warning("delivery refused", peer=peer, reason="no_such_route")
            return NOT_FOUND
        received_at = self._clock.now()
        headers = dict(reversed(request.scope["headers"]))  # the first of a repeated name wins
        limit = route.table.max_body
        if (
            int(headers.get(b"content-length", 0)) > limit
            or (body := await _read(request, limit)) is None
        ):
            return json_response(route.refuse_oversized(peer))
        answer = route.deliver(Delivery(headers, body, utf8(secret)), peer, received_at)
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
