"""Server-sent events, parsed from bytes in bounded memory."""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

from harness.model.units import MIB
from harness.sources.channel.errors import ProtocolViolation

MAX_EVENT = MIB
"""Room for the largest notification, even with every character escaped."""
MAX_DISCARDED = 16 * MIB

_LINE_END = re.compile(rb"\r\n|\n|\r")
_USABLE_ID = re.compile(rb"[!-~]([ -~]{0,1022}[!-~])?")


class Dropped(NamedTuple):
    reason: str


class EventParser:
    def __init__(self, last_id: str | None = None) -> None:
        self.last_id = last_id
        """The ID of the last complete event, for `Last-Event-ID`."""
        self.retry: float | None = None
        """The seconds that the server wants between a stream's end and the next."""
        self._id = last_id
        self._line = bytearray()
        self._line_is_empty = True
        self._data = bytearray()
        self._size = 0
        self._type = self._last_type = b""
        self._has_unknown_lines = False
        self._after_cr = False
        self._first_line = True

    @property
    def ended_in_error(self) -> bool:
        return self._last_type == b"error"

    def feed(self, chunk: bytes) -> Iterator[bytes | Dropped]:
        """The data of each message that `chunk` completes, or why one was dropped."""
        if not chunk:
            return
        start = 1 if self._after_cr and chunk.startswith(b"\n") else 0
        self._after_cr = chunk.endswith(b"\r")
        for end in _LINE_END.finditer(chunk, start):
            yield from self._extend(chunk[start : end.start()])
            yield from self._end_line()
            start = end.end()
        yield from self._extend(chunk[start:])

    def _extend(self, piece: bytes) -> Iterator[Dropped]:
        was_within = self._size <= MAX_EVENT
        self._size += len(piece)
        self._line_is_empty &= not piece
        if self._size > MAX_DISCARDED:
            raise ProtocolViolation(f"the server sent an event of over {MAX_DISCARDED // MIB} MiB")
        if self._size <= MAX_EVENT:
            self._line += piece
        elif was_within:
            self._line.clear()
            self._data.clear()
            yield Dropped(f"it is over {MAX_EVENT // MIB} MiB")

    def _end_line(self) -> Iterator[bytes | Dropped]:
        line, blank = bytes(self._line), self._line_is_empty
        if self._first_line:
            line = line.removeprefix(codecs.BOM_UTF8)
        self._line.clear()
        self._line_is_empty, self._first_line = True, False
        if blank:
            yield from self._end_event()
            return
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            self._data += value + b"\n"
        elif field == b"event":
            self._type = value
        elif field == b"id":
            self._id = value.decode() if _USABLE_ID.fullmatch(value) else None
        elif field == b"retry":
            if value.isdigit():
                self.retry = float(value) / 1000
        elif not field:
            self._size -= len(line)  # keep-alive comments need no blank line between them
        else:
            self._has_unknown_lines = True

    def _end_event(self) -> Iterator[bytes | Dropped]:
        data, wanted = bytes(self._data[:-1]), self._type in (b"", b"message")
        only_junk = self._has_unknown_lines and not self._data and self._size <= MAX_EVENT
        self._data.clear()
        self._last_type, self.last_id = self._type, self._id
        self._size, self._type, self._has_unknown_lines = 0, b"", False
        if data and wanted:
            yield data
        elif only_junk:
            yield Dropped("it is not a server-sent event")
