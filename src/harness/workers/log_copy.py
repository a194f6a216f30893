"""The daemon's copy of a log that a worker writes."""

from contextlib import suppress
from pathlib import Path

from harness import log
from harness.clock import Clock
from harness.execution import output
from harness.execution.logfile import note_line
from harness.execution.output import Output
from harness.model.units import MIB

ROOM_FOR_NOTES = MIB
"""A log at its limit still takes Harness's own lines."""


class LogCopy:
    """It matches the worker's log byte for byte, so its size is the offset to resume from."""

    def __init__(self, path: Path, clock: Clock, offset: int | None) -> None:
        self.output = Output(path, clock)
        self.offset = self.output.size if offset is None else offset
        self._clock = clock
        self._failed = False

    def add(self, data: bytes) -> None:
        if not data:
            return
        if not self._failed and self.offset < output.MAX_RUN_LOG + ROOM_FOR_NOTES:
            try:
                self._write(data)
            except OSError as error:  # as for a local run, a full disk holds nothing up
                self._failed = True
                log.error("cannot write a log", file=self.output.path, error=error.strerror)
        self.offset += len(data)
        self.output.append(data, self.output.size)

    def close_with(self, last_line: str) -> None:
        """Append a line that the worker's log lacks. Later output overwrites it."""
        line = note_line(last_line, self._clock.now())
        line = line if self.output.scrollback[-1:] in (b"", b"\n") else b"\n" + line
        with suppress(OSError):
            self._write(line)
        self.output.append(line, self.output.size)

    def drop_last_line(self) -> None:
        with suppress(OSError):
            self._write(b"")

    def _write(self, data: bytes) -> None:
        with open(self.output.path, "r+b") as file:
            file.seek(min(self.offset, self.output.size))
            file.write(data)
            self.output.size = file.truncate()
