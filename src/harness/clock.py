"""The one source of time, so that tests can put their own clock behind it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Protocol

LATE_GRACE = timedelta(minutes=1)
"""How late a window may be seen, or how long a channel may be down, with nothing missed."""

CLOCK_SLACK = timedelta(hours=1)
"""A stored time that is further in the future than this was written under a wrong clock."""


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    def now(self) -> datetime:
        """Wall time. It runs on while the machine sleeps, and can step either way."""
        return datetime.now(UTC)

    def from_system(self, moment: datetime) -> datetime:
        """Convert a system time that another process has just read to this clock's time."""
        return moment

    def monotonic(self) -> float:
        return time.monotonic()

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(seconds, callback)

    async def sleep(self, seconds: float) -> None:
        due = asyncio.Event()
        timer = self.call_later(seconds, due.set)
        try:
            await due.wait()
        finally:
            timer.cancel()

    @asynccontextmanager
    async def timeout(self, seconds: float) -> AsyncIterator[None]:
        """Like `asyncio.timeout`, on this clock."""
        async with asyncio.timeout(None) as limit:
            timer = self.call_later(seconds, lambda: limit.reschedule(0))
            try:
                yield
            finally:
                timer.cancel()


class Jump(NamedTuple):
    since: datetime
    """The wall time at the previous check."""
    ahead: timedelta
    """How much further the wall clock moved than the monotonic one. Negative if it was set back."""


class JumpDetector:
    """Notices that the machine has slept, or that its clock has been set."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._wall, self._monotonic = clock.now(), clock.monotonic()

    def check(self) -> Jump:
        wall, monotonic = self._clock.now(), self._clock.monotonic()
        jump = Jump(self._wall, wall - self._wall - timedelta(seconds=monotonic - self._monotonic))
        self._wall, self._monotonic = wall, monotonic
        return jump
