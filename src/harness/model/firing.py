"""A request for a run, from its arrival until that run has ended."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Literal, NamedTuple

from harness.model.kept import EventRef
from harness.model.records import SCHEDULE_TRIGGERS, RunRecord, Trigger
from harness.model.trials import is_trial


class Wait(StrEnum):
    """What a held firing waits for."""

    SLOT = "slot"
    KEY = "key"
    DEBOUNCE = "debounce"
    RETRY = "retry"
    APPROVAL = "approval"
    PUBLISH = "publish"
    PAUSE = "pause"
    HOURS = "hours"
    BUDGET = "budget"
    USAGE_LIMIT = "usage_limit"
    START = "start"
    WORKER = "worker"
    HARNESS = "harness"
    """Its harness has left the config."""


class FiringState(StrEnum):
    UNAPPROVED = "unapproved"
    DELAYED = "delayed"
    READY = "ready"
    RUNNING = "running"


@dataclass(frozen=True)
class Firing:
    harness: str
    trigger: Trigger
    held_at: datetime
    source: str | None = None
    event_id: str | None = None
    subject: str | None = None
    size: int = 0
    """The size of its event's payload, in bytes."""
    key: bytes | None = None
    """A digest of the rendered `queue_key`, which is the sender's text."""
    note: str | None = None
    """A line for its run's log."""
    received_at: datetime | None = None
    """When its event first arrived. A replay keeps that time."""
    retried: bool = False
    """`harness retry` queued it, so it displaces nothing."""
    original: int | None = None
    """In a trial, the live run that it repeats."""

    id: int = 0
    """Zero until it is stored. A retry keeps it."""
    position: int = 0
    state: FiringState = FiringState.READY
    behind: bool = False
    """An earlier firing with its key has not ended yet."""
    attempt: int = 1
    not_before: datetime | None = None
    burst_since: datetime | None = None
    """When the first firing of its debounced burst arrived."""
    limited_since: datetime | None = None
    """When it first met its agent's usage limit."""
    deferred_since: datetime | None = None
    """When a `before` step first asked to be tried later, if its last try did."""
    approved_by: str | None = None
    run_id: int | None = None
    reserved_usd: float | None = None

    @property
    def is_manual(self) -> bool:
        """Whether an operator asked for this try. A retry is not manual, and nor is a trial."""
        return self.trigger is Trigger.MANUAL and self.attempt == 1 and not is_trial(self.harness)

    @property
    def is_scheduled(self) -> bool:
        return self.trigger in SCHEDULE_TRIGGERS

    @property
    def event_ref(self) -> EventRef | None:
        if not (self.source and self.event_id and self.received_at):
            return None
        # An ID that came out of JSON may hold a lone surrogate, which SQLite cannot take as text.
        event_id = self.event_id.encode(errors="backslashreplace").decode()
        return EventRef(self.harness, self.source, event_id, self.received_at.timestamp())

    def waited_ms(self, started_at: datetime) -> int | None:
        """None for a later try, whose wait would include the earlier tries."""
        if self.attempt > 1:
            return None
        return max(0, round((started_at - self.held_at).total_seconds() * 1000))

    def may_supersede(self, other: "Firing") -> bool:
        """An event that is fired again never takes the place of one that arrived after it."""
        if self.retried:
            return False
        if self.trigger is not Trigger.MANUAL or not (self.received_at and other.received_at):
            return True
        return self.received_at >= other.received_at


class Decision(NamedTuple):
    """What one harness did with a firing."""

    harness: str
    decision: Literal["started", "queued", "skipped", "ignored"]
    firing_id: int | None = None
    record: RunRecord | None = None
    """None while the firing is held."""
    refusal: str | None = None
    """Which of the harness's own filters ignored the event, and why."""
    failed: bool = False
    """It could not be recorded."""
