"""The daemon's live view of a run's log."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from harness.clock import Clock
from harness.execution.shim.messages import SCROLLBACK
from harness.model.log_notes import note_line
from harness.model.units import MIB
from harness.store.files import write_private

MAX_RUN_LOG = 256 * MIB
MAX_RESIDENT_LOG = 16 * MIB

Watcher = Callable[[bytes], None]
"""Called with each piece of output, and with empty bytes at the end."""


def start_log(path: Path, text: str, clock: Clock) -> None:
    """Create a run's log, with one line of our own. Raises OSError."""
    write_private(path, note_line(text, clock.now()))


class Output:
    def __init__(self, path: Path, clock: Clock) -> None:
        self.path = path
        self.watchers: set[Watcher] = set()
        self.scrollback = b""
        self.last_written = clock.monotonic()
        self.closed = False
        self.size = 0
        with suppress(OSError):  # a resident may have no log yet
            self.size = path.stat().st_size
        self._clock = clock

    def append(self, data: bytes, size: int) -> None:
        """Pass on new output. The file is now `size` bytes long."""
        self.size, self.last_written = size, self._clock.monotonic()
        self.scrollback = (self.scrollback + data)[-SCROLLBACK:]
        if data:
            self._notify(data)

    def close(self) -> None:
        self.closed = True
        self._notify(b"")
        self.watchers.clear()

    async def wait_for_change(self, size: int) -> None:
        """Return once the log is no longer `size` bytes long, or is closed."""
        changed = asyncio.Event()

        def watch(_: bytes) -> None:
            if self.size != size or self.closed:
                changed.set()

        watch(b"")
        self.watchers.add(watch)
        try:
            await changed.wait()
        finally:
            self.watchers.discard(watch)

    def _notify(self, data: bytes) -> None:
        for watcher in list(self.watchers):
            watcher(data)
