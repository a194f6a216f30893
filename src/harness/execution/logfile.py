"""Writing a log: a process's output up to a limit, and lines of our own."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime

from harness.model.log_notes import FORGERY_MASK, note_line
from harness.model.masking import Masker, masks_for
from harness.paths import StrPath, private_opener


class LogFile:
    """Only opening it raises OSError: a log that is full or failing never blocks a process."""

    def __init__(
        self,
        path: StrPath,
        limit: int,
        now: Callable[[], datetime],
        secrets: Mapping[bytes, str] = {},
        *,
        interactive: bool = False,
    ) -> None:
        self.on_data: Callable[[bytes], None] = lambda _: None
        """Called with all output, masked, even what did not fit in the file."""
        self.on_error: Callable[[str], None] = lambda _: None
        self._path = path
        self._limit = limit
        self._now = now
        masks = masks_for(secrets)
        self.has_secrets = bool(secrets)
        self.mask = Masker(masks).mask
        """Masks the run's secrets in a whole text."""
        self._masker = Masker(masks | FORGERY_MASK, echo=interactive)
        self._file = open(path, "ab", buffering=0, opener=private_opener)  # noqa: SIM115
        self.size = self._file.tell()
        self._at_line_start = True
        self._waiting_notes: list[str] = []
        self._lost = 0

    def write(self, data: bytes) -> None:
        self._write_output(self._masker.feed(data))
        if self._at_line_start:
            self._flush_notes()

    def note(self, text: str) -> None:
        self._write_output(self._masker.flush())
        self._flush_notes()
        self._write_note(text)

    def note_between_lines(self, text: str) -> None:
        """A note that waits for the end of the line that a process is writing."""
        self._waiting_notes.append(text)
        if self._at_line_start:
            self._flush_notes()

    def close(self, last_line: str) -> None:
        if self._lost:
            self.note(f"{self._lost:,} bytes of output were left out: the log or disk was full")
        self.note(last_line)
        self._file.close()

    def _flush_notes(self) -> None:
        notes, self._waiting_notes = self._waiting_notes, []
        for text in notes:
            self._write_note(text)

    def _write_note(self, text: str) -> None:
        text = self.mask(text.encode(errors="replace")).decode(errors="replace")
        data = (b"" if self._at_line_start else b"\n") + note_line(text, self._now())
        with suppress(OSError):
            self._append(data)
        self.on_data(data)

    def _write_output(self, data: bytes) -> None:
        if not data:
            return
        kept = data[: self._make_room(len(data))]
        try:
            self._append(kept)
            self._lost += len(data) - len(kept)
        except OSError as error:
            if not self._lost:
                self.on_error(str(error.strerror))
            self._lost += len(data)
        self.on_data(data)

    def _make_room(self, wanted: int) -> int:
        return max(0, min(wanted, self._limit - self.size))

    def _append(self, data: bytes) -> None:
        while data:
            written = self._file.write(data)
            self.size += written
            self._at_line_start = data[written - 1 : written] == b"\n"
            data = data[written:]


class RotatingLogFile(LogFile):
    """A resident has no end, so its log starts over, keeping the last one as `.1`."""

    def _make_room(self, wanted: int) -> int:
        if self.size + wanted > self._limit:
            try:
                os.replace(self._path, f"{self._path}.1")
                fresh = open(self._path, "ab", buffering=0, opener=private_opener)  # noqa: SIM115
            except OSError:
                return 0
            self._file.close()
            self._file, self.size = fresh, 0
        return wanted
