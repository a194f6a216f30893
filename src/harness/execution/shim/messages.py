"""The messages between a daemon and a shim.

A newer daemon may adopt an older shim. Adding a message or a field is safe, as each side ignores
what it does not know. Any other change needs a new `ShimFolder.VERSION`.
"""

import json
import socket
import struct
from collections.abc import Callable
from enum import IntEnum

from harness.execution.write_buffer import Selector, WriteBuffer
from harness.model.units import KIB

SCROLLBACK = 16 * KIB
LOG_SIZE = struct.Struct("!Q")
_HEADER = struct.Struct("!BI")


class Message(IntEnum):
    """Each carries JSON, unless it says otherwise."""

    SCRIPT = 1
    """To the shim, first and once: a pickled Script."""
    STOP = 2
    """To the shim: the outcome to end with."""
    KEYS = 3
    """To the shim: bytes as typed."""
    RESIZE = 4
    """To the shim: rows and columns."""
    STATUS = 6
    """From the shim: `pid`, `started`, `stopping`, and for a relayed run `spend`."""
    OUTPUT = 7
    """From the shim: the log's size as LOG_SIZE, then bytes as written."""
    LOG_ERROR = 8
    """From the shim: why the log cannot be written."""
    ENDING = 9
    """From the shim. It hangs up later, once the run's leftover processes are gone."""
    FAULT = 10
    """From the shim, as it dies: plain text that names the error and its line."""


class MessageSocket:
    def __init__(
        self,
        connection: socket.socket,
        loop: Selector,
        on_message: Callable[[int, bytes], None],
        on_hangup: Callable[[], None],
    ) -> None:
        connection.setblocking(False)
        self._unsent = WriteBuffer(connection.fileno(), loop)
        self.closed = False
        self._on_message = on_message
        self._on_hangup = on_hangup
        self._connection = connection
        self._loop = loop
        self._received = bytearray()
        loop.add_reader(connection.fileno(), self._read)

    @property
    def backlog(self) -> int:
        return 0 if self.closed else self._unsent.size

    def send(self, kind: Message, content: object) -> None:
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        if not self.closed:
            self._unsent.write(frame(kind, data))

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._loop.remove_reader(self._connection.fileno())
            self._loop.remove_writer(self._connection.fileno())
            self._connection.close()

    def _read(self) -> None:
        try:
            data = self._connection.recv(64 * KIB)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self.close()
            self._on_hangup()
        self._received += data
        while len(self._received) >= _HEADER.size and not self.closed:
            kind, length = _HEADER.unpack_from(self._received)
            if len(self._received) < (end := _HEADER.size + length):
                break
            content = bytes(self._received[_HEADER.size : end])
            del self._received[:end]
            self._on_message(kind, content)


def frame(kind: Message, data: bytes) -> bytes:
    return _HEADER.pack(kind, len(data)) + data


def read_first_message(connection: socket.socket) -> bytes | None:
    """Wait for one whole message, and read no further. None if the other side hangs up first."""

    def exactly(size: int) -> bytes | None:
        data = connection.recv(size, socket.MSG_WAITALL)
        return data if len(data) == size else None

    header = exactly(_HEADER.size)
    return header and exactly(_HEADER.unpack(header)[1])
