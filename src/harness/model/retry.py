"""Whether a firing goes back into the queue after a try has ended. Pure functions."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from harness.model.deferral import next_try
from harness.model.firing import Firing, FiringState
from harness.model.pacing import MAX_TRIES, restart_backoff
from harness.model.records import Outcome, Reason

MAX_USAGE_WAIT = timedelta(days=8)


def usage_wait_expired(firing: Firing, started_at: datetime) -> bool:
    """Whether the firing has waited as long as it may for the agent's usage limit to lift."""
    return started_at >= (firing.limited_since or started_at) + MAX_USAGE_WAIT


class Attempt(NamedTuple):
    """How one try of a firing ended."""

    outcome: Outcome
    started_at: datetime
    reason: Reason | None = None
    retryable: bool = True
    """False if another try would fail in the same way."""
    usage_limited: bool = False
    stopped_as: Outcome | None = None
    """The stop that was asked for, even if it came too late to change the outcome."""
    retry_after: int | None = None

    @property
    def is_withdrawn(self) -> bool:
        return self.stopped_as in (Outcome.CANCELLED, Outcome.REPLACED)

    @property
    def never_began(self) -> bool:
        return self.reason in (Reason.NOT_TAKEN, Reason.NOT_STARTED)

    @property
    def shows_limit_lifted(self) -> bool:
        """Whether this try shows that the agent's usage limit has lifted."""
        return not (self.usage_limited or self.is_withdrawn or self.never_began)


class RetryDecision(NamedTuple):
    firing: Firing | None = None
    """The firing as it goes back into the queue, or None if it is finished."""
    wait_for_limit_until: datetime | None = None
    """If set, the harness waits for the agent's usage limit to lift, at most until this time."""
    error: str | None = None
    """Replaces the error in the try's record."""


@dataclass(frozen=True)
class RetryPolicy:
    on_failure: bool = False
    durable: bool = False
    min_delay: float = 0
    on_interruption: bool = False

    def decide(self, firing: Firing, attempt: Attempt, now: datetime) -> RetryDecision:
        if attempt.is_withdrawn:
            return RetryDecision()
        if attempt.never_began:
            return RetryDecision(replace(firing, state=FiringState.READY))
        if attempt.reason is Reason.TRY_LATER:
            return RetryDecision(_deferred(firing, attempt, now))
        firing = replace(firing, deferred_since=None)
        if self.durable and attempt.usage_limited:
            return _after_usage_limit(firing, attempt, now)
        if self._retries(attempt.outcome) and attempt.retryable and firing.attempt < MAX_TRIES:
            due = now + timedelta(seconds=self.delay_after(firing.attempt))
            return RetryDecision(
                replace(
                    firing, state=FiringState.DELAYED, attempt=firing.attempt + 1, not_before=due
                )
            )
        return RetryDecision()

    def delay_after(self, tries: int) -> float:
        return max(self.min_delay, restart_backoff(tries))

    def _retries(self, outcome: Outcome) -> bool:
        if outcome is Outcome.INTERRUPTED:
            return self.durable and (self.on_failure or self.on_interruption)
        return self.on_failure and outcome is Outcome.FAILED


def _deferred(firing: Firing, attempt: Attempt, now: datetime) -> Firing:
    """Exit 75 does not use up one of the firing's tries."""
    since = firing.deferred_since or now
    due = next_try(since, now, attempt.retry_after)
    return replace(
        firing, state=FiringState.DELAYED, not_before=due, burst_since=None, deferred_since=since
    )


def _after_usage_limit(firing: Firing, attempt: Attempt, now: datetime) -> RetryDecision:
    """Meeting the limit does not use up one of the firing's tries."""
    if attempt.outcome is not Outcome.FAILED:
        return RetryDecision()
    if usage_wait_expired(firing, attempt.started_at):
        return RetryDecision(error=f"the agent's usage limit has lasted {MAX_USAGE_WAIT.days} days")
    since = firing.limited_since or now
    waiting = replace(firing, state=FiringState.READY, limited_since=since)
    return RetryDecision(waiting, wait_for_limit_until=since + MAX_USAGE_WAIT)
