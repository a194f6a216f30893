"""Where a harness's runs cannot start, and when to try there again."""

from datetime import datetime, timedelta
from typing import NamedTuple

from harness.clock import Clock
from harness.model.pacing import start_backoff


class StartFailure(NamedTuple):
    error: str
    step: int
    retry_at: datetime


class StartFailures:
    """It is not stored, so a new daemon tries at once."""

    def __init__(self, clock: Clock) -> None:
        self.by_place: dict[tuple[str, str | None], StartFailure] = {}
        """By harness and worker, which is None for this machine."""
        self._clock = clock

    def retry_at(self, name: str, worker: str | None) -> datetime | None:
        """When the wait ends, or None if a run may be tried there now."""
        if not (failure := self.by_place.get((name, worker))):
            return None
        wait = (failure.retry_at - self._clock.now()).total_seconds()
        # A longer wait means that the clock has been set back.
        return failure.retry_at if 0 < wait <= start_backoff(failure.step) else None

    def add(self, name: str, worker: str | None, error: str) -> None:
        if self.retry_at(name, worker):
            return  # runs that were started together count once
        earlier = self.by_place.get((name, worker))
        step = earlier.step + 1 if earlier else 1
        retry_at = self._clock.now() + timedelta(seconds=start_backoff(step))
        self.by_place[name, worker] = StartFailure(error, step, retry_at)

    def remove(self, name: str, worker: str | None) -> None:
        self.by_place.pop((name, worker), None)

    def clear(self, name: str | None = None) -> None:
        """Try again at once, for one harness or for all: an operator may have fixed the cause."""
        for harness, worker in list(self.by_place):
            if name in (None, harness):
                self.remove(harness, worker)
