"""A log read by byte offset. Nothing is indexed, so its size makes no difference to opening it."""

import asyncio
import os
import re
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import suppress

from harness.model.units import KIB, MIB

MAX_LINE = MIB
"""A longer line is read in pieces."""
CHUNK = 128 * KIB

_READ_SIZES = (4 * KIB, 64 * KIB, MAX_LINE)


class LogFile:
    def __init__(self, path: str) -> None:
        """Raises OSError. The file is held open, so it is readable even after pruning."""
        self._path = path
        self._descriptor = os.open(path, os.O_RDONLY)
        self.size = os.fstat(self._descriptor).st_size

    def close(self) -> None:
        os.close(self._descriptor)

    def check_for_output(self) -> bool:
        """Update `size`. Returns whether the log was rotated or truncated."""
        known, rotated = self.size, False
        with suppress(OSError):  # pruned
            if not os.path.samestat(os.stat(self._path), os.fstat(self._descriptor)):
                self._descriptor, old = os.open(self._path, os.O_RDONLY), self._descriptor
                os.close(old)
                rotated = True
        self.size = os.fstat(self._descriptor).st_size
        return rotated or self.size < known

    def line_at(self, start: int) -> bytes:
        for size in _READ_SIZES:
            line, newline, _ = self._read(start, start + size).partition(b"\n")
            if newline:
                break
        return line + newline

    def start_of_line(self, offset: int) -> int:
        """The offset of the line that contains the byte at `offset`."""
        for size in _READ_SIZES:
            floor = max(0, offset + 1 - size)
            if (newline := self._read(floor, offset).rfind(b"\n")) >= 0:
                return floor + newline + 1
        return floor

    async def scan(
        self, origin: int, may_match: Callable[[bytes], bool], *, backwards: bool = False
    ) -> AsyncGenerator[int, None]:
        """The offsets of the lines that pass `may_match`, from `origin` on and wrapping around.

        For speed, `may_match` is first tried on a whole chunk of lines.
        """
        chunks = [*self._chunks(origin, self.size), *self._chunks(0, origin)]
        for start, end in reversed(chunks) if backwards else chunks:
            if may_match(chunk := self._read(start, end)):
                lines = [(start + m.start(), m[0]) for m in re.finditer(rb".*\n|.+", chunk)]
                for offset, line in reversed(lines) if backwards else lines:
                    if may_match(line):
                        yield offset
            await asyncio.sleep(0)

    def _chunks(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        while start < end:
            stop = min(end, start + CHUNK + len(self.line_at(start + CHUNK)))
            yield start, stop
            start = stop

    def _read(self, start: int, end: int) -> bytes:
        return os.pread(self._descriptor, max(0, min(end, self.size) - start), start)
