"""Counts and logs the requests that a listener rejects before they reach a route."""

from collections import Counter

from harness.clock import Clock
from harness.sources.throttled_log import ThrottledLog


class Rejections:
    def __init__(self, clock: Clock) -> None:
        self.counts: Counter[str] = Counter()
        self.log = ThrottledLog(clock)

    def note(self, reason: str, client: tuple[str, int] | None, source: str | None = None) -> None:
        """Nothing of the request is logged: even its path may hold a secret."""
        self.counts[reason] += 1
        self.log.warning("request refused", source=source, peer=client and client[0], reason=reason)
