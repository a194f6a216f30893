"""Takes an agent's call, puts the real key in it, and streams the answer back."""

import json
import os
import re
import socket
import ssl
import threading
from collections.abc import Iterable
from contextlib import closing, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

import httpx

from harness.agents.relaying import BUDGET_SPENT, MIN_KEY_LENGTH
from harness.execution.relay.apis import APIS
from harness.execution.relay.call import MAX_EVENT, Call
from harness.execution.relay.meter import Meter
from harness.execution.script import RelayConfig, Route
from harness.model.masking import Masker, masks_for
from harness.model.records import Json
from harness.model.secrets import find_secrets
from harness.model.units import MIB

MAX_CALLS = 8
MAX_REQUEST = 64 * MIB
MAX_VALUES = 1_000_000
AGENT_TIMEOUT = 30
PROVIDER_TIMEOUT = httpx.Timeout(900, connect=30)

_KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key")
# Any other could make a provider leave out the usage, or a gateway send the key elsewhere.
_REQUEST_HEADERS = re.compile(
    r"accept|content-type|user-agent|originator|x-app|x-client-request-id|x-goog-api-client"
    r"|(x-|x-opencode-)?(session|thread)[-_](id|affinity)"
    r"|anthropic-(beta|version|dangerous-direct-browser-access)|openai-beta"
    r"|x-codex-(beta-features|turn-.*|window-id)|x-(claude|openai|stainless)-.*"
)
_RESPONSE_HEADERS = re.compile(
    r"content-type|retry-after(-ms)?|(x-)?request-id|x-should-retry|x-reasoning-included"
    r"|(anthropic|openai|x-codex|x-ratelimit)-.*"
)
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.LocalProtocolError)


class Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Relay:
    """What the calls of one run share."""

    def __init__(self, config: RelayConfig, meter: Meter) -> None:
        self.meter = meter
        self.refusal_status = config.refusal_status
        self.slots = threading.Semaphore(MAX_CALLS)
        self.routes: dict[str, Route] = {route.provider: route for route in config.routes}
        trust = self._trust(config.authorities)
        self.clients = {
            route.provider: httpx.Client(
                verify=trust, proxy=route.proxy, timeout=PROVIDER_TIMEOUT, trust_env=False
            )
            for route in config.routes
        }

    def _trust(self, authorities: Iterable[str]) -> ssl.SSLContext:
        context = httpx.create_ssl_context(trust_env=False)
        context.load_default_certs()
        for path in authorities:
            try:
                context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
            except OSError:
                self.meter.note(f"cannot read the certificates in {path}")
        return context


class CallHandler(BaseHTTPRequestHandler):
    """Serves one request. The end of the connection marks the end of the answer."""

    timeout = AGENT_TIMEOUT

    def __init__(self, connection: socket.socket, relay: Relay) -> None:
        self._relay = relay
        self._meter = relay.meter
        self._agent_listens = True
        super().__init__(connection, ("", 0), None)  # type: ignore[arg-type]

    def log_message(self, *_: object, **__: object) -> None:
        pass

    def do_POST(self) -> None:
        try:
            with self._relay.slots:
                # Read first: a client that is cut off while it sends never sees the refusal.
                self._serve(self._read_body())
        except Refusal as refusal:
            error = {"type": "relay_error", "message": f"Harness's relay {refusal}"}
            self._send_head(refusal.status, [("content-type", "application/json")])
            self._send(json.dumps({"type": "error", "error": error}).encode())

    def _read_body(self) -> bytes:
        size = self.headers.get("content-length", "")
        if not re.fullmatch(r"[0-9]{1,15}", size):
            raise self._refusal(HTTPStatus.LENGTH_REQUIRED, "refused a request of no length")
        if int(size) > MAX_REQUEST:
            reason = f"refused a request of over {MAX_REQUEST // MIB} MiB"
            raise self._refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, reason)
        return self.rfile.read(int(size))

    def _serve(self, body: bytes) -> None:
        provider, slash, rest = self.path.removeprefix("/").partition("/")
        route = self._relay.routes.get(provider)
        if not route or not (path := APIS[route.provider].paths.fullmatch(slash + rest)):
            raise self._refusal(HTTPStatus.NOT_FOUND, f"does not forward {self.path}")
        request = httpx.Request(
            "POST", _url(route, path[0]), headers=self._headers(route), content=body
        )
        asked, parts = self._parse(body), path.groupdict()
        model = str(parts.get("model") or asked.get("model"))
        call = Call(APIS[route.provider], model, len(body))
        if not parts.get("free") and not self._meter.admit(call):
            raise Refusal(self._relay.refusal_status, BUDGET_SPENT)
        try:
            self._forward(route, request, call)
        finally:
            self._meter.settle(call)

    def _headers(self, route: Route) -> dict[str, str]:
        given = {name.lower(): value for name, value in self.headers.items()}
        keys = {
            name: given[name].replace(placeholder, key)
            for name in _KEY_HEADERS
            for placeholder, key in route.keys.items()
            if given.get(name) in (placeholder, f"Bearer {placeholder}")
        }
        if not keys:  # with a stranger's key, the provider would be a way to send data out
            raise self._refusal(HTTPStatus.UNAUTHORIZED, "refused a key that is not the run's")
        headers = {
            name: value
            for name, value in given.items()
            if _REQUEST_HEADERS.fullmatch(name) and value.isascii() and value.isprintable()
        }
        return {**headers, **keys, **route.headers, "accept-encoding": "identity"}

    def _parse(self, body: bytes) -> Json:
        asked = None
        if len(body) < MAX_VALUES or sum(map(body.count, b",[{")) < MAX_VALUES:
            with suppress(ValueError, RecursionError):
                asked = json.loads(body)
        if not isinstance(asked, dict):
            reason = f"refused a request that is not a JSON object of under {MAX_VALUES:,} values"
            raise self._refusal(HTTPStatus.BAD_REQUEST, reason)
        if asked.get("background"):
            reason = "refused a background call, whose cost it could not see"
            raise self._refusal(HTTPStatus.BAD_REQUEST, reason)
        return asked

    def _forward(self, route: Route, request: httpx.Request, call: Call) -> None:
        request.extensions["timeout"] = PROVIDER_TIMEOUT.as_dict()
        try:
            with closing(self._relay.clients[route.provider].send(request, stream=True)) as answer:
                if not answer.is_success:
                    self._meter.discard(call)
                if answer.is_success and "event-stream" in answer.headers.get("content-type", ""):
                    self._pass_stream(answer, call)
                else:
                    self._pass_whole(answer, call, route)
        except httpx.HTTPError as error:
            if isinstance(error, _NOT_SENT):
                self._meter.discard(call)
            # The text of other errors may quote the key.
            detail = error if isinstance(error, httpx.ConnectError) else type(error).__name__
            reason = f"got no answer from {request.url.host}: {detail}"
            raise self._refusal(HTTPStatus.BAD_GATEWAY, reason) from None

    def _pass_stream(self, answer: httpx.Response, call: Call) -> None:
        self._send_head(answer.status_code, answer.headers.items())
        with suppress(httpx.HTTPError):  # the agent sees that the last event is missing
            for data in answer.iter_bytes():
                call.read_stream(data)
                self._send(data)

    def _pass_whole(self, answer: httpx.Response, call: Call, route: Route) -> None:
        body = bytearray()
        for data in answer.iter_bytes():
            body += data
            if len(body) > MAX_EVENT:
                reason = f"got an answer of over {MAX_EVENT // MIB} MiB"
                raise self._refusal(HTTPStatus.BAD_GATEWAY, reason)
        if answer.is_success:
            call.read_whole(bytes(body))
        self._send_head(answer.status_code, answer.headers.items())
        self._send(bytes(body) if answer.is_success else _without_secrets(bytes(body), route))

    def _send_head(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        self.send_response_only(status)
        for name, value in headers:
            if _RESPONSE_HEADERS.fullmatch(name) and value.isascii():
                self.send_header(name, value)
        with suppress(OSError):
            self.end_headers()

    def _send(self, data: bytes) -> None:
        """The answer is read to its end even if the agent has hung up, or has stopped reading."""
        try:
            if self._agent_listens:
                self.wfile.write(data)
        except OSError:
            self._agent_listens = False

    def _refusal(self, status: int, reason: str) -> Refusal:
        self._meter.note(reason)
        return Refusal(status, reason)


def _without_secrets(error: bytes, route: Route) -> bytes:
    """An error may quote the key, or a secret from a gateway's headers or address."""
    masks = masks_for(find_secrets([*route.headers.items(), ("URL", route.base_url)]))
    for placeholder, key in route.keys.items():
        if len(key) >= MIN_KEY_LENGTH:
            masks[key.encode()] = placeholder.encode()
    return Masker(masks).mask(error)


def _url(route: Route, path: str) -> httpx.URL:
    """A gateway's address may have a query of its own."""
    base, _, own_query = route.base_url.partition("?")
    return httpx.URL(base.rstrip("/") + path).copy_merge_params(own_query)
