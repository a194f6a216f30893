"""A rate limit on the log lines that outsiders can cause, so that they cannot fill a disk."""

from harness import log
from harness.clock import Clock, Timer

LINES_PER_MINUTE = 20


class ThrottledLog:
    def __init__(self, clock: Clock, **fields: object) -> None:
        self._clock = clock
        self._fields = fields
        self._seen = 0
        self._minute: Timer | None = None

    def allow(self) -> bool:
        """Count one line, and return whether it may be written."""
        self._seen += 1
        if self._minute is None:
            self._minute = self._clock.call_later(60, self.flush)
        return self._seen <= LINES_PER_MINUTE

    def warning(self, message: str, /, **fields: object) -> None:
        if self.allow():
            log.warning(message, **self._fields, **fields)

    def flush(self) -> None:
        if self._seen > LINES_PER_MINUTE:
            log.warning("more rejections", **self._fields, folded=self._seen - LINES_PER_MINUTE)
        if self._minute:
            self._minute.cancel()
        self._seen, self._minute = 0, None
