"""Events that are kept because they have not had a successful run."""

from datetime import timedelta
from enum import StrEnum
from typing import NamedTuple

from harness.model.records import FAILURES, Cause, Outcome, Reason
from harness.model.units import MIB

KEPT_FOR = timedelta(days=7)
MAX_KEPT_EVENTS = 10_000
MAX_KEPT_BYTES = 1024 * MIB
"""A harness has this allowance twice: once for its open events, and once for all the others."""

KEPT_OUTCOMES = (Outcome.SKIPPED, *FAILURES, Outcome.INTERRUPTED)
RETRIABLE_OUTCOMES = (*KEPT_OUTCOMES, Outcome.CANCELLED, Outcome.REPLACED)
"""A cancelled event is kept if its harness or source left the config, and a replaced one if no
newer event took its place."""
# A failure that format 2 recorded has no cause, so its outcome stands for one.
_WITH_NO_CAUSE = (Outcome.INTERRUPTED, Outcome.CANCELLED, Outcome.REPLACED, *FAILURES)
KEPT_CAUSES = list(dict.fromkeys([*Cause, *Reason, *_WITH_NO_CAUSE]))


class KeptStatus(StrEnum):
    OPEN = "open"
    """It still needs a run."""
    NOTHING_TO_DO = "nothing_to_do"
    SET_ASIDE = "set_aside"
    """A person has cancelled it, or decided not to retry it."""
    OVERTAKEN = "overtaken"
    """A newer event has taken its place."""
    REPEATED = "repeated"
    """A later record, or another harness, has the event now."""
    SUCCEEDED = "succeeded"

    @property
    def has_file(self) -> bool:
        return self not in (KeptStatus.REPEATED, KeptStatus.SUCCEEDED)


class EventRef(NamedTuple):
    """One event of one harness. Senders reuse IDs, so the time of arrival is part of it."""

    harness: str
    source: str
    event_id: str
    received_at: float


class KeptEvent(NamedTuple):
    """An event, and the record of one time that it did not succeed."""

    harness: str
    source: str
    event_id: str
    received_at: float
    run_id: int
    subject: str | None
    key: bytes | None
    outcome: str
    cause: str
    """The record's cause, or else its reason, or else its outcome."""
    status: KeptStatus
    size: int
    log_size: int
    kept_at: float
    id: int = 0

    @property
    def ref(self) -> EventRef:
        return EventRef(self.harness, self.source, self.event_id, self.received_at)
