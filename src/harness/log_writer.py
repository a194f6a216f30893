"""Writes the log on its own thread, because a pipe that nobody reads would block the daemon."""

import logging
import os
import sys
import threading
from collections import deque
from contextlib import suppress
from io import FileIO, TextIOWrapper
from itertools import islice
from logging.handlers import RotatingFileHandler
from pathlib import Path

from harness.paths import private_opener

MAX_FILE_BYTES = 10 * 2**20
KEPT_FILES = 3
MAX_UNWRITTEN_LINES = 50_000
LINES_PER_WRITE = 1000
FLUSH_TIMEOUT = 1


class BackgroundWriter(logging.Handler):
    """Writes to a rotating file or to stderr. Past a backlog, lines are dropped and counted."""

    def __init__(self, file: Path | None, formatter: logging.Formatter) -> None:
        self._output: logging.Handler = (
            _PrivateFiles(file, maxBytes=MAX_FILE_BYTES, backupCount=KEPT_FILES)
            if file
            else logging.StreamHandler(_unbuffered(FileIO(sys.stderr.fileno(), "w", closefd=False)))
        )
        super().__init__()  # after the output, as at exit `logging` closes the newest first
        self.setFormatter(formatter)
        self._unwritten: deque[str] = deque()
        self._dropped = 0
        self._finished = False
        self._changed = threading.Condition()
        threading.Thread(target=self._write, name="harness log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        with self._changed:
            if self._dropped or len(self._unwritten) >= MAX_UNWRITTEN_LINES:
                self._dropped += 1
            else:
                self._unwritten.append(self.format(record))
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._unwritten, FLUSH_TIMEOUT)
            self._finished = True
            self._changed.notify_all()
        self._output.close()
        super().close()

    def _write(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._unwritten or self._finished)
                if self._finished:
                    return
                lines = list(islice(self._unwritten, LINES_PER_WRITE))
            # Not `handle`, which would hold a lock that `logging` needs at exit.
            self._output.emit(logging.makeLogRecord({"msg": "\n".join(lines)}))
            with self._changed:
                for _ in lines:
                    self._unwritten.popleft()
                if self._dropped and not self._unwritten:
                    self._unwritten.append(self.format(_dropped_notice(self._dropped)))
                    self._dropped = 0
                self._changed.notify_all()


class _PrivateFiles(RotatingFileHandler):
    def emit(self, record: logging.LogRecord) -> None:
        # It may have been deleted, with the whole state folder.
        with suppress(OSError):
            if not os.path.exists(self.baseFilename) and (old := self.setStream(self._open())):
                old.close()
        super().emit(record)

    def _open(self) -> TextIOWrapper:
        Path(self.baseFilename).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return _unbuffered(FileIO(self.baseFilename, "a", opener=private_opener))


def _unbuffered(file: FileIO) -> TextIOWrapper:
    """A buffer's lock, held through a write that never ends, would keep Python from exiting."""
    return TextIOWrapper(file, encoding="utf-8", write_through=True)


def _dropped_notice(dropped: int) -> logging.LogRecord:
    message = f'msg="lines were dropped, as nothing was reading the log" dropped={dropped}'
    return logging.makeLogRecord({"levelname": "WARNING", "msg": message})
