"""How long to wait before trying again."""

import random
from collections import deque

MAX_TRIES = 5
FLAPPING_EXITS = 3
FLAPPING_SECONDS = 10
RECONNECT_CEILING = 300


def restart_backoff(step: int) -> float:
    """1 s for the first step, doubling to 30 s."""
    return float(min(2 ** min(step - 1, 5), 30))


def start_backoff(step: int) -> float:
    """5 s for the first step, doubling to ten minutes."""
    return float(min(5 * 2 ** min(step - 1, 7), 600))


def usage_limit_backoff(step: int) -> float:
    """A minute for the first step, doubling to an hour."""
    return float(min(60 * 2 ** min(step - 1, 6), 3600))


def reconnect_backoff(step: int) -> float:
    """About 1 s for the first step, doubling to five minutes, with jitter."""
    return float(min(2 ** min(step - 1, 10) * random.uniform(0.8, 1.2), RECONNECT_CEILING))


class CrashLoop:
    """Watches a resident's exits for signs that restarting it does not help."""

    def __init__(self) -> None:
        self._exits: deque[float] = deque(maxlen=FLAPPING_EXITS)
        self.failed_tries = 0
        self.backoff_step = 0
        """Above zero while the resident is degraded."""

    @property
    def exhausted(self) -> bool:
        return self.failed_tries >= MAX_TRIES

    def exited(self, started: float, ended: float, *, failed: bool) -> None:
        if ended - started >= FLAPPING_SECONDS:
            self.failed_tries = self.backoff_step = 0
        else:
            self.failed_tries = self.failed_tries + 1 if failed else 0
        self._exits.append(ended)
        flapping = len(self._exits) == FLAPPING_EXITS and ended - self._exits[0] < FLAPPING_SECONDS
        if flapping or self.backoff_step:
            self.backoff_step += 1
