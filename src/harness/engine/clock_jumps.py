"""When the wall clock jumps: postpone expiry, and shorten the waits that a wrong clock set."""

from datetime import datetime, timedelta

from harness import log
from harness.clock import LATE_GRACE, JumpDetector
from harness.engine.context import Context
from harness.engine.gates import Gates
from harness.engine.retention import Retention
from harness.model.announcements import HarnessChanged
from harness.model.pacing import MAX_TRIES
from harness.model.units import rfc3339

STORE_EVERY = timedelta(minutes=10)

_TOPIC = "clock"


class ClockJumps:
    def __init__(self, context: Context, gates: Gates, retention: Retention) -> None:
        self._context = context
        self._gates = gates
        self._retention = retention
        note = context.store.notes.note(_TOPIC, "")
        self._stored = datetime.fromisoformat(note) if note else None
        """A recent time, kept on disk to notice a clock that was set back while no daemon ran."""
        self._wall = context.clock.now()
        self._jumps = JumpDetector(context.clock)

    def tick(self) -> None:
        """If this raises Unavailable, the next tick handles the same jump again."""
        now = self._context.clock.now()
        if self._jumps.check().ahead > LATE_GRACE:
            self._retention.postpone_expiry()  # it may have slept, or the clock may be wrong
        latest = max(self._wall, self._stored or self._wall)
        if went_back := latest - now > LATE_GRACE:
            self._retention.postpone_expiry()
            self._shorten_waits(now)
            log.warning("the clock has been set back", was=rfc3339(latest), now=rfc3339(now))
        self._wall = now
        if went_back or not self._stored or now - self._stored >= STORE_EVERY:
            self._stored = now
            self._context.store.notes.set_note(_TOPIC, "", now.isoformat())

    def _shorten_waits(self, now: datetime) -> None:
        """Make no firing wait longer than if it had just arrived, or just failed."""
        context = self._context
        with context.store.db.transaction():
            self._gates.forget_usage_limits()
            context.store.publications.end_waits(now)
            for harness in context.harnesses_with_backlog():
                retry = harness.retry_policy.delay_after(MAX_TRIES - 1)
                context.store.firings.shorten_waits(
                    harness.name, now, harness.table.overlap.debounce, retry
                )
            context.announce(*map(HarnessChanged, context.config.harnesses))
