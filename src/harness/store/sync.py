"""Group commit: one fsync, on a thread, for all who ask at about the same time."""

import asyncio
import errno
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from harness.model.errors import Unavailable


class Syncer:
    def __init__(self, journal: Path) -> None:
        self._journal = journal
        self._paths: set[Path] = set()
        self._next: asyncio.Task[None] | None = None
        """The flush that has not begun yet, and so will cover what is written now."""
        self._last: asyncio.Task[None] | None = None

    def sync(self, paths: Iterable[Path] = ()) -> asyncio.Future[None]:
        """Done once `paths` and every commit so far would survive a power cut.

        Callers share the future, so await it through `asyncio.shield`. It raises Unavailable.
        """
        self._paths.update(paths)
        if self._next is None:
            self._next = self._last = asyncio.create_task(
                self._flush_after(self._last), name="sync"
            )
            self._next.add_done_callback(_retrieve_exception)
        return self._next

    async def close(self) -> None:
        if self._last:
            await asyncio.wait([self._last])

    async def _flush_after(self, previous: asyncio.Task[None] | None) -> None:
        if previous and not previous.done():
            await asyncio.wait([previous])
        paths, self._paths, self._next = self._paths, set(), None
        try:
            # The journal goes last, so that no firing is on disk before its event.
            await asyncio.to_thread(_flush, [*paths, self._journal])
        except OSError as error:
            raise Unavailable(f"cannot write to the disk: {error.strerror}") from error


def _retrieve_exception(task: asyncio.Task[None]) -> None:
    """Keeps asyncio from logging a failure when no caller is left to await it."""
    if not task.cancelled():
        task.exception()


def _flush(paths: list[Path]) -> None:
    for path in paths:
        with suppress(FileNotFoundError):  # its firing has ended already
            try:
                descriptor = os.open(path, os.O_RDONLY)
            except OSError as error:
                if error.errno not in (errno.EMFILE, errno.ENFILE):
                    raise
                os.sync()  # slower, but it needs no descriptor
                return
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
