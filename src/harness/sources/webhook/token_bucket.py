"""A route's rate limit."""

import math

from harness.model.units import Rate


class TokenBucket:
    def __init__(self, rate: Rate, now: float) -> None:
        self.rate = rate
        self._tokens = float(rate.tokens)
        self._filled_at = now

    def seconds_until_token(self, now: float) -> int:
        """Zero when there is one to spend."""
        per_second = self.rate.tokens / self.rate.seconds
        self._tokens = min(self.rate.tokens, self._tokens + (now - self._filled_at) * per_second)
        self._filled_at = now
        return max(0, math.ceil(round((1 - self._tokens) / per_second, 9)))

    def spend(self) -> None:
        self._tokens -= 1
