"""A clock that moves only when a test moves it."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from harness.clock import Clock

MONDAY_NOON = datetime(2030, 1, 7, 12, 0, tzinfo=UTC)


@dataclass(eq=False)
class FakeTimer:
    due: float
    callback: object
    pending: list

    def cancel(self):
        if self in self.pending:
            self.pending.remove(self)


class FakeClock(Clock):
    def __init__(self, start=MONDAY_NOON):
        self.wall = start
        self.elapsed = 0.0
        self.timers = []
        self._sleeps_due = []

    @classmethod
    def at_real_time(cls):
        """For a test in which another process signs a timestamp."""
        return cls(datetime.now(UTC))

    def now(self):
        return self.wall

    def from_system(self, moment):
        return self.wall

    async def sleep(self, seconds):
        self._sleeps_due.append(due := self.elapsed + seconds)
        try:
            await super().sleep(seconds)
        finally:
            self._sleeps_due.remove(due)

    def sleeps(self, *, longer_than):
        """The seconds left of each sleep that is under way."""
        return [left for due in self._sleeps_due if (left := due - self.elapsed) > longer_than]

    def monotonic(self):
        return self.elapsed

    def call_later(self, seconds, callback):
        if seconds < 0.1:  # the throttle on progress events, which no test is about
            return super().call_later(seconds, callback)
        self.timers.append(timer := FakeTimer(self.elapsed + seconds, callback, self.timers))
        return timer

    async def advance(self, seconds=0.5):
        """Let `seconds` pass at one stroke. Half a second is one tick of the daemon."""
        await self._settle()
        self.wall += timedelta(seconds=seconds)
        self.elapsed += seconds
        while due := [timer for timer in self.timers if timer.due <= self.elapsed]:
            first = min(due, key=lambda timer: timer.due)
            first.cancel()
            first.callback()
        await self._settle()

    async def jump_to(self, wall):
        """Move the wall clock alone, as sleep or NTP does, and tick once on arriving."""
        self.wall = wall - timedelta(seconds=0.5)
        await self.advance(0.5)

    async def _settle(self):
        for _ in range(5):  # woken tasks take their step, and set their next timer
            await asyncio.sleep(0)
