"""The wire format: a big-endian uint32 length, a type byte, then a body of length - 1 bytes."""

import asyncio
import json
import struct
from collections.abc import Mapping
from enum import IntEnum

from harness.model.errors import HarnessError
from harness.model.records import Json
from harness.model.units import MIB

VERSION = "1.10"
"""It extends version 1.9, which the specification describes."""

MAX_REQUEST = 4 * MIB
MAX_FRAME = 160 * MIB
"""Room for the envelope of the largest body, with every byte of it escaped."""

_HEADER = struct.Struct(">IB")


class Frame(IntEnum):
    HELLO = 1
    REQUEST = 2
    REPLY = 3
    EVENT = 4
    TERMINAL = 5
    """Raw bytes to or from an attached terminal. An empty one from the daemon ends it."""
    ENVELOPE = 6
    """An event file, unchanged, for the request that follows."""
    ABANDON = 7
    """The `id` of a request whose answer is no longer wanted."""


class ProtocolError(HarnessError):
    code = "protocol"


def encode(kind: Frame, content: Mapping[str, object] | bytes) -> bytes:
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    return _HEADER.pack(len(data) + 1, kind) + data


async def read(reader: asyncio.StreamReader, limit: int) -> tuple[Frame, bytes]:
    """Raises ProtocolError, or IncompleteReadError once the other side has gone."""
    length, number = _HEADER.unpack(await reader.readexactly(_HEADER.size))
    try:
        kind = Frame(number)
    except ValueError:
        raise ProtocolError(f"unknown frame type {number}") from None
    limit = MAX_FRAME if kind is Frame.ENVELOPE else limit
    if not 0 < length <= limit:
        raise ProtocolError(f"a frame of {length:,} bytes is outside the limit of {limit:,}")
    return kind, await reader.readexactly(length - 1)


def decode(data: bytes) -> Json:
    try:
        message = json.loads(data)
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise ProtocolError("a frame does not hold a JSON object")
    return message


def check_hello(kind: Frame, data: bytes) -> Json:
    if kind is not Frame.HELLO:
        raise ProtocolError("a connection must open with a hello")
    hello = decode(data)
    theirs = str(hello.get("version"))[:20]
    if theirs.partition(".")[0] != VERSION.partition(".")[0]:
        raise ProtocolError(
            f"protocol {theirs} cannot talk to {VERSION}; "
            "use the same version of Harness on both sides, and restart the daemon"
        )
    return hello
