"""Writing to a descriptor without blocking."""

import os
from collections.abc import Callable
from typing import Protocol


class Selector(Protocol):
    """What asyncio's loop and the shim's have in common."""

    def add_reader(self, descriptor: int, callback: Callable[[], object], /) -> None: ...

    def remove_reader(self, descriptor: int, /) -> object: ...

    def add_writer(self, descriptor: int, callback: Callable[[], object], /) -> None: ...

    def remove_writer(self, descriptor: int, /) -> object: ...


class WriteBuffer:
    def __init__(self, descriptor: int, loop: Selector) -> None:
        self._descriptor = descriptor
        self._loop = loop
        self._unsent = bytearray()

    @property
    def size(self) -> int:
        return len(self._unsent)

    def write(self, data: bytes) -> None:
        was_empty = not self._unsent
        self._unsent += data
        if was_empty and not self._flush():
            self._loop.add_writer(self._descriptor, self._resume)

    def _resume(self) -> None:
        if self._flush():
            self._loop.remove_writer(self._descriptor)

    def _flush(self) -> bool:
        """Write as much as the descriptor takes, and return whether that was all."""
        try:
            del self._unsent[: os.write(self._descriptor, self._unsent)]
        except BlockingIOError:
            pass
        except OSError:  # the other end is closed, and the reading side will report that
            self._unsent.clear()
        return not self._unsent
