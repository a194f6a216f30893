"""The pure decisions of the queue: gates, admission and retries."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from harness.model.firing import Firing, FiringState, Wait
from harness.model.overlap import (
    MAX_DURABLE_BYTES,
    MAX_HELD_BYTES,
    Backlog,
    GateDecision,
    Hold,
    QueuePolicy,
    QueueState,
    Skip,
    Slot,
    decide_gates,
)
from harness.model.records import Outcome, Reason, Trigger
from harness.model.retry import Attempt, RetryDecision, RetryPolicy

NOW = datetime(2025, 1, 6, 12, tzinfo=UTC)


def at(seconds=0, days=0):
    return NOW + timedelta(seconds=seconds, days=days)


@pytest.mark.parametrize(
    ("closed", "plain", "durable"),
    [
        ([], GateDecision(), GateDecision()),
        ([Wait.HOURS], GateDecision(skip=Reason.OUTSIDE_HOURS), GateDecision(hold=Wait.HOURS)),
        ([Wait.BUDGET], GateDecision(skip=Reason.BUDGET), GateDecision(hold=Wait.BUDGET)),
        ([Wait.PAUSE], GateDecision(hold=Wait.PAUSE), GateDecision(hold=Wait.PAUSE)),
        (
            [Wait.USAGE_LIMIT],
            GateDecision(hold=Wait.USAGE_LIMIT),
            GateDecision(hold=Wait.USAGE_LIMIT),
        ),
        ([Wait.SLOT], GateDecision(no_slot=True), GateDecision(no_slot=True)),
        ([Wait.WORKER], GateDecision(no_slot=True), GateDecision(no_slot=True)),
        (
            [Wait.BUDGET, Wait.HOURS],
            GateDecision(skip=Reason.OUTSIDE_HOURS),
            GateDecision(hold=Wait.HOURS),
        ),
        (
            [Wait.BUDGET, Wait.PAUSE, Wait.SLOT],
            GateDecision(Reason.BUDGET, Wait.PAUSE, no_slot=True),
            GateDecision(None, Wait.PAUSE, no_slot=True),
        ),
    ],
)
def test_a_closed_gate_holds_or_skips(closed, plain, durable):
    assert decide_gates(closed, durable=False) == plain
    assert decide_gates(closed, durable=True) == durable


SKIP, QUEUE, REPLACE = QueuePolicy("skip"), QueuePolicy("queue"), QueuePolicy("replace")
DURABLE = QueuePolicy("queue", durable=True, limit=3)
KEYED = QueuePolicy("queue", keyed=True, limit=3)
DEBOUNCED = QueuePolicy("queue", debounce=10, debounce_max=60)

EVENT = Firing("review", Trigger.WEBHOOK, NOW, size=10)
WITH_KEY = replace(EVENT, key=b"pr-1")
MANUAL = replace(EVENT, trigger=Trigger.MANUAL)
WINDOW = replace(EVENT, trigger=Trigger.SCHEDULE)
HELD = replace(EVENT, id=7, held_at=at(-5))
HELD_WITH_KEY = replace(HELD, key=b"pr-1")

RUN, CANCELLING = Slot(), Slot(stopping_as=Outcome.CANCELLED)
TIMING_OUT = Slot(stopping_as=Outcome.TIMED_OUT)
PAUSED, NO_SLOT = GateDecision(hold=Wait.PAUSE), GateDecision(no_slot=True)
OVERLAP, FULL = Skip(Reason.OVERLAP), Skip(Reason.OVERLAP, queue_full=True)


def state(*running, held=0, retries=0, size=0, **rest):
    return QueueState(running, Backlog(held, retries, size), **rest)


def debouncing(firing, since, until):
    return replace(firing, state=FiringState.DELAYED, burst_since=at(since), not_before=at(until))


ADMISSIONS = {
    "idle": (SKIP, EVENT, state(), Hold(EVENT)),
    "skip when busy": (SKIP, EVENT, state(RUN), OVERLAP),
    "a second slot": (replace(SKIP, concurrency=2), EVENT, state(RUN), Hold(EVENT)),
    "queue holds one": (QUEUE, EVENT, state(RUN), Hold(EVENT)),
    "queue holds no second": (QUEUE, EVENT, state(RUN, held=1), OVERLAP),
    "a retry takes no place": (QUEUE, EVENT, state(RUN, held=1, retries=1), Hold(EVENT)),
    "replace holds the newest": (
        REPLACE,
        EVENT,
        state(RUN, held=1, oldest=HELD),
        Hold(EVENT, (HELD, Reason.STOPPING)),
    ),
    "a gate skips": (QUEUE, EVENT, state(gates=GateDecision(Reason.BUDGET)), Skip(Reason.BUDGET)),
    "a pause fills every slot": (SKIP, EVENT, state(gates=PAUSED), OVERLAP),
    "a pause leaves the queue": (QUEUE, EVENT, state(gates=PAUSED), Hold(EVENT)),
    "a full daemon holds": (SKIP, EVENT, state(gates=NO_SLOT), Hold(EVENT)),
    "a full daemon leaves the queue": (QUEUE, EVENT, state(held=1, gates=NO_SLOT), Hold(EVENT)),
    "a full daemon adds no place": (QUEUE, EVENT, state(held=2, gates=NO_SLOT), OVERLAP),
    "stopping": (QUEUE, EVENT, state(CANCELLING), Skip(Reason.STOPPING)),
    "stopping, durable": (DURABLE, EVENT, state(CANCELLING), Hold(EVENT)),
    "timing out": (QUEUE, EVENT, state(TIMING_OUT), Skip(Reason.STOPPING)),
    "timing out, keyed": (KEYED, WITH_KEY, state(TIMING_OUT), Hold(WITH_KEY)),
    "being replaced": (QUEUE, EVENT, state(Slot(stopping_as=Outcome.REPLACED)), Hold(EVENT)),
    "under the limit": (DURABLE, EVENT, state(RUN, held=2), Hold(EVENT)),
    "at the limit, durable": (DURABLE, EVENT, state(RUN, held=3), FULL),
    "at the limit, keyed": (KEYED, WITH_KEY, state(RUN, held=3), OVERLAP),
    "too many bytes": (KEYED, WITH_KEY, state(RUN, held=1, size=MAX_HELD_BYTES), OVERLAP),
    "too many bytes, durable": (DURABLE, EVENT, state(RUN, held=1, size=MAX_DURABLE_BYTES), FULL),
    "one window is held": (DURABLE, WINDOW, state(RUN, held=1, similar=HELD), OVERLAP),
    "a key supersedes, even in a full queue": (
        KEYED,
        WITH_KEY,
        state(RUN, held=3, size=MAX_HELD_BYTES, similar=HELD_WITH_KEY),
        Hold(WITH_KEY, (HELD_WITH_KEY, Reason.SUPERSEDED)),
    ),
    "keep all": (
        replace(KEYED, keep_all=True),
        WITH_KEY,
        state(RUN, held=1, similar=HELD_WITH_KEY),
        Hold(WITH_KEY),
    ),
    "an update goes first": (
        replace(KEYED, supersede=True),
        WITH_KEY,
        state(Slot(b"pr-1"), held=3),
        Hold(WITH_KEY, goes_first=True),
    ),
    "approval": (
        replace(QUEUE, approval=True),
        EVENT,
        state(),
        Hold(replace(EVENT, state=FiringState.UNAPPROVED)),
    ),
    "manual passes approval and debounce": (
        replace(DEBOUNCED, approval=True),
        MANUAL,
        state(),
        Hold(MANUAL),
    ),
    "debounce": (DEBOUNCED, EVENT, state(), Hold(debouncing(EVENT, 0, 10))),
    "debounce_max ends a burst": (
        DEBOUNCED,
        EVENT,
        state(held=1, similar=debouncing(HELD, -55, 5)),
        Hold(debouncing(EVENT, -55, 5), (debouncing(HELD, -55, 5), Reason.SUPERSEDED)),
    ),
    "durable keeps a burst that has ended": (
        replace(DEBOUNCED, durable=True, limit=3),
        EVENT,
        state(RUN, held=1, similar=HELD),
        Hold(debouncing(EVENT, 0, 10)),
    ),
}


@pytest.mark.parametrize(
    ("policy", "new", "queue", "expected"), ADMISSIONS.values(), ids=ADMISSIONS
)
def test_admission(policy, new, queue, expected):
    assert policy.admit(new, queue) == expected


NEVER, ON_FAILURE = RetryPolicy(), RetryPolicy(on_failure=True)
DURABLY = RetryPolicy(on_failure=True, durable=True)
RUNNING = replace(EVENT, state=FiringState.RUNNING)
FAILED, INTERRUPTED = Attempt(Outcome.FAILED, NOW), Attempt(Outcome.INTERRUPTED, NOW)
LIMITED = FAILED._replace(usage_limited=True)
FINISHED = RetryDecision()


def retry(attempt, seconds):
    return RetryDecision(
        replace(EVENT, state=FiringState.DELAYED, attempt=attempt, not_before=at(seconds))
    )


def waits_for_limit(since_days):
    firing = replace(EVENT, limited_since=at(days=since_days))
    return RetryDecision(firing, wait_for_limit_until=at(days=since_days + 8))


RETRIES = {
    "no policy": (NEVER, RUNNING, FAILED, FINISHED),
    "success": (DURABLY, RUNNING, Attempt(Outcome.SUCCESS, NOW), FINISHED),
    "timeout": (DURABLY, RUNNING, Attempt(Outcome.TIMED_OUT, NOW), FINISHED),
    "first failure": (ON_FAILURE, RUNNING, FAILED, retry(2, 1)),
    "fourth failure": (ON_FAILURE, replace(RUNNING, attempt=4), FAILED, retry(5, 8)),
    "fifth failure": (ON_FAILURE, replace(RUNNING, attempt=5), FAILED, FINISHED),
    "restart_delay": (replace(ON_FAILURE, min_delay=45), RUNNING, FAILED, retry(2, 45)),
    "not retryable": (ON_FAILURE, RUNNING, FAILED._replace(retryable=False), FINISHED),
    "interrupted": (ON_FAILURE, RUNNING, INTERRUPTED, FINISHED),
    "interrupted, durable": (DURABLY, RUNNING, INTERRUPTED, retry(2, 1)),
    "interrupted, with no policy": (RetryPolicy(durable=True), RUNNING, INTERRUPTED, FINISHED),
    "a late stop": (DURABLY, RUNNING, FAILED._replace(stopped_as=Outcome.CANCELLED), FINISHED),
    "a late replace": (DURABLY, RUNNING, LIMITED._replace(stopped_as=Outcome.REPLACED), FINISHED),
    "a late shutdown": (
        DURABLY,
        RUNNING,
        FAILED._replace(stopped_as=Outcome.INTERRUPTED),
        retry(2, 1),
    ),
    "never reached its worker": (
        NEVER,
        RUNNING,
        INTERRUPTED._replace(reason=Reason.NOT_TAKEN),
        RetryDecision(EVENT),
    ),
    "usage limit": (ON_FAILURE, RUNNING, LIMITED, retry(2, 1)),
    "usage limit, durable": (RetryPolicy(durable=True), RUNNING, LIMITED, waits_for_limit(0)),
    "usage limit, for a week": (
        DURABLY,
        replace(RUNNING, limited_since=at(days=-7)),
        LIMITED,
        waits_for_limit(-7),
    ),
    "usage limit, for too long": (
        DURABLY,
        replace(RUNNING, limited_since=at(days=-8)),
        LIMITED,
        RetryDecision(error="the agent's usage limit has lasted 8 days"),
    ),
    "usage limit, interrupted": (
        DURABLY,
        RUNNING,
        INTERRUPTED._replace(usage_limited=True),
        FINISHED,
    ),
}


@pytest.mark.parametrize(("policy", "firing", "attempt", "expected"), RETRIES.values(), ids=RETRIES)
def test_retry(policy, firing, attempt, expected):
    assert policy.decide(firing, attempt, NOW) == expected
