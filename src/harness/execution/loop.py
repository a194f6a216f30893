"""The shim's event loop. Importing asyncio would double its memory."""

import os
import select
import signal
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

Callback = Callable[[], object]


@dataclass(eq=False)
class Timer:
    due: float
    callback: Callback
    is_pending: bool = True

    def cancel(self) -> None:
        self.is_pending = False


class Loop:
    def __init__(self) -> None:
        self._readers: dict[int, Callback] = {}
        self._writers: dict[int, Callback] = {}
        self._timers: list[Timer] = []
        self._soon: deque[Callback] = deque()
        self._signals: set[int] = set()
        self._wakeup_read, self._wakeup_write = os.pipe()
        os.set_blocking(self._wakeup_write, False)
        signal.set_wakeup_fd(self._wakeup_write, warn_on_full_buffer=False)
        self.add_reader(self._wakeup_read, lambda: os.read(self._wakeup_read, 4096))

    def add_reader(self, descriptor: int, callback: Callback) -> None:
        self._readers[descriptor] = callback

    def remove_reader(self, descriptor: int) -> None:
        self._readers.pop(descriptor, None)

    def add_writer(self, descriptor: int, callback: Callback) -> None:
        self._writers[descriptor] = callback

    def remove_writer(self, descriptor: int) -> None:
        self._writers.pop(descriptor, None)

    def on_signal(self, number: int, callback: Callback) -> None:
        signal.signal(number, lambda *_: self.call_soon(callback))
        self._signals.add(number)

    def call_soon(self, callback: Callback) -> None:
        """Safe in any thread."""
        self._soon.append(callback)
        with suppress(BlockingIOError):
            os.write(self._wakeup_write, b"\0")

    def call_later(self, seconds: float, callback: Callback) -> Timer:
        timer = Timer(time.monotonic() + seconds, callback)
        self._timers.append(timer)
        return timer

    def run_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self._run_once()

    def sleep(self, seconds: float) -> None:
        timer = self.call_later(seconds, lambda: None)
        self.run_until(lambda: not timer.is_pending)

    def close(self) -> None:
        for number in self._signals:
            signal.signal(number, signal.SIG_DFL)
        signal.set_wakeup_fd(-1)
        os.close(self._wakeup_read)
        os.close(self._wakeup_write)

    def _run_once(self) -> None:
        self._timers = sorted((t for t in self._timers if t.is_pending), key=lambda t: t.due)
        timeout = max(0, self._timers[0].due - time.monotonic()) if self._timers else None
        readable, writable, _ = select.select(self._readers, self._writers, (), timeout)
        for ready, callbacks in ((readable, self._readers), (writable, self._writers)):
            for descriptor in ready:
                if callback := callbacks.get(descriptor):
                    callback()
        while self._soon:
            self._soon.popleft()()
        for timer in self._timers.copy():
            if timer.is_pending and timer.due <= time.monotonic():
                timer.cancel()
                timer.callback()
