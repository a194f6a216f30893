"""The JSON-RPC messages that a listen-only session sends and receives."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from harness.model.records import Json
from harness.payloads.lookup import MISSING, look_up
from harness.payloads.strict_json import compact, loads, utf8
from harness.sources.channel.errors import MissingCapability, ProtocolViolation
from harness.sources.channel.sse import Dropped
from harness.version import __version__

CAPABILITY = "claude/channel"
VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26")
"""The first is offered. Later revisions have no GET stream."""
MAX_BATCH = 64
_NO_COMMON_VERSION = f"initialize failed: the server speaks none of {', '.join(VERSIONS)}"
_NEWER_VERSIONS_ONLY = (
    f"{_NO_COMMON_VERSION}; it wants MCP 2026-07-28 or later, which has no stream for a "
    "channel, so have it accept one of those too"
)
_NEWER_CODES = (-32020, -32022)
"""HeaderMismatch and UnsupportedProtocolVersion, which came with 2026-07-28."""
_NEWER_MARKERS = re.compile(r"2026-07-28|io\.modelcontextprotocol/")

INITIALIZE = {
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": VERSIONS[0],
        "capabilities": {"experimental": {CAPABILITY: {}}},
        "clientInfo": {"name": "harness", "version": __version__},
    },
}
INITIALIZED = {"method": "notifications/initialized"}


class Notification(NamedTuple):
    params: object


class ServerRequest(NamedTuple):
    id: float | str
    method: str

    def answer(self) -> Json:
        if self.method == "ping":
            return {"id": self.id, "result": {}}
        return {"id": self.id, "error": {"code": -32601, "message": "Method not found"}}


class Failure:
    """A JSON-RPC error that answers no request of ours."""


Message = Notification | ServerRequest | Failure | Dropped


def encode(message: Json) -> bytes:
    return utf8(compact({"jsonrpc": "2.0", **message}))


def read(data: bytes) -> Iterator[Message]:
    """The messages in one event of the stream, except those that a listener ignores."""
    batch = _batch(data)
    if len(batch) > MAX_BATCH:
        yield Dropped(f"it is a batch of over {MAX_BATCH} messages")
        return
    for message in batch:
        match message:
            case {"method": str(method), "id": int() | float() | str() as request_id}:
                yield ServerRequest(request_id, method)
            case {"method": str(method)}:
                if method == f"notifications/{CAPABILITY}":
                    yield Notification(message.get("params"))
            case {"error": _}:
                yield Failure()
            case {"result": _}:
                pass  # a response to no request of ours
            case _:
                yield Dropped("it is not a JSON-RPC message")


def negotiated_version(data: bytes) -> str | None:
    """The version, if `data` answers `initialize`. Raises if the server is not a channel."""
    for message in _batch(data):
        match message:
            case {"id": 1, "result": dict(result)}:
                return _accept(result)
            case {"error": {"code": int(code)}}:
                check_for_version_refusal(data)
                raise ProtocolViolation(
                    f"initialize failed: the server answered with error {str(code)[:12]}"
                )
    return None


def check_for_version_refusal(data: bytes) -> None:
    """Raises if this answer to `initialize` says that we have no revision in common."""
    match _batch(data):
        case [{"error": dict(error)}]:
            if error.get("code") in _NEWER_CODES or _NEWER_MARKERS.search(compact(error)):
                raise ProtocolViolation(_NEWER_VERSIONS_ONLY)
            if isinstance(look_up(error, ("data", "supported")), list):
                raise ProtocolViolation(_NO_COMMON_VERSION)


def _accept(result: Json) -> str:
    if (version := result.get("protocolVersion")) not in VERSIONS:
        is_newer = _NEWER_MARKERS.search(str(version))
        raise ProtocolViolation(_NEWER_VERSIONS_ONLY if is_newer else _NO_COMMON_VERSION)
    if look_up(result, ("capabilities", "experimental", CAPABILITY)) in (MISSING, None, False):
        raise MissingCapability(
            f'the server does not advertise capabilities.experimental["{CAPABILITY}"], so it '
            "would never notify; check that it is a channel's server"
        )
    return str(version)


def _batch(data: bytes) -> list[Any]:
    # The oldest revision that we accept lets a server send several messages as one array.
    try:
        parsed = loads(data.decode())
    except ValueError:
        parsed = MISSING
    return parsed if parsed and isinstance(parsed, list) else [parsed]
