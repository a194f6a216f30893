"""What is remembered about a firing."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, Self

from harness.model.facts import Facts
from harness.model.text import one_line
from harness.model.units import rfc3339

Json = dict[str, Any]

ACTIVITY_MINUTES = 30
"""How many minutes a source's `activity` holds."""


MAX_SUBJECT = 200


def as_subject(text: str) -> str | None:
    """A sender's text as one short line with no control characters, or None if it is blank."""
    line = one_line(" ".join(text.split(maxsplit=MAX_SUBJECT)[:MAX_SUBJECT]), MAX_SUBJECT)
    return one_line(line, MAX_SUBJECT) or None  # escaping may have made it too long again


def omit_none(**fields: object) -> Json:
    """A JSON object in which a field that does not apply is left out."""
    return {
        name: rfc3339(value) if isinstance(value, datetime) else value
        for name, value in fields.items()
        if value is not None
    }


class State(StrEnum):
    STOPPED = "stopped"
    STARTING = "starting"
    RUNNING = "running"
    DEGRADED = "degraded"
    RESTARTING = "restarting"
    STOPPING = "stopping"
    FAILED = "failed"


class Trigger(StrEnum):
    SCHEDULE = "schedule"
    CATCH_UP = "catch_up"
    MANUAL = "manual"
    CHANNEL = "channel"
    WEBHOOK = "webhook"
    POLL = "poll"
    HARNESS = "harness"

    @classmethod
    def of_source(cls, source: str) -> Self:
        """From a reference such as `webhook.gh`."""
        return cls(source.partition(".")[0])


SCHEDULE_TRIGGERS = (Trigger.SCHEDULE, Trigger.CATCH_UP)


class Outcome(StrEnum):
    RUNNING = "running"
    UNPUBLISHED = "unpublished"
    """Its work is done, and its `after` steps are held."""
    SUCCESS = "success"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    SKIPPED = "skipped"
    REPLACED = "replaced"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"
    MISSED = "missed"

    @property
    def is_final(self) -> bool:
        return self not in (Outcome.RUNNING, Outcome.UNPUBLISHED)


FAILURES = (Outcome.FAILED, Outcome.TIMED_OUT)
NOT_RUNS = (Outcome.SKIPPED, Outcome.MISSED)


class Reason(StrEnum):
    OVERLAP = "overlap"
    STOPPING = "stopping"
    SUPERSEDED = "superseded"
    OUTSIDE_HOURS = "outside_hours"
    BUDGET = "budget"
    NOTHING_TO_DO = "nothing_to_do"
    USAGE_LIMIT = "usage_limit"
    """On a failed try whose firing was put back."""
    TRY_LATER = "try_later"
    """On a skipped try whose `before` step exited 75, and whose firing was put back."""
    NOT_STARTED = "not_started"
    """On a try that the machine ended before its agent started, and whose firing was put back."""
    NOT_TAKEN = "not_taken"
    """On an interrupted try that never reached its worker, and whose firing was put back."""


class Cause(StrEnum):
    """Why a run failed or timed out."""

    AUTH = "auth"
    CREDIT = "credit"
    USAGE_LIMIT = "usage_limit"
    COST_CAP = "cost_cap"
    TURN_LIMIT = "turn_limit"
    AGENT_ERROR = "agent_error"
    EXIT_STATUS = "exit_status"
    KILLED = "killed"
    TIMEOUT = "timeout"
    CANNOT_START = "cannot_start"
    SETUP = "setup"
    BAD_RESULT = "bad_result"
    CHECK = "check"
    PUBLISH = "publish"


@dataclass
class RunRecord:
    """One line of a harness's history. Of a payload it holds only the subject."""

    run_id: int
    trigger: Trigger
    outcome: Outcome
    started_at: datetime
    ended_at: datetime | None = None
    exit_code: int | None = None
    signal: str | None = None
    error: str | None = None
    cause: Cause | None = None
    source: str | None = None
    event_id: str | None = None
    subject: str | None = None
    attempt: int | None = None
    reason: Reason | None = None
    coalesced: int | None = None
    first_window: datetime | None = None
    last_window: datetime | None = None
    windows: int | None = None
    agent: Json | None = None
    cost_unknown: bool | None = None
    approved_by: str | None = None
    worker: str | None = None
    original: int | None = None
    """In a trial, the live run that it repeats."""
    succeeded_in: int | None = None
    """The later run in which its event, or the last of its events, succeeded."""
    repository: str | None = None
    link: str | None = None

    @property
    def failed(self) -> bool:
        """A try that met the agent's usage limit does not count as a failure."""
        return self.outcome in FAILURES and self.reason is not Reason.USAGE_LIMIT

    @property
    def cost_usd(self) -> float | None:
        return (self.agent or {}).get("cost_usd")

    @property
    def duration_ms(self) -> int:
        lasted = (self.ended_at or self.started_at) - self.started_at
        return max(0, round(lasted.total_seconds() * 1000))

    def add_facts(self, facts: Facts | None) -> None:
        if facts:
            self.repository, self.link = facts.repository, facts.link

    def to_json(self) -> Json:
        return omit_none(**vars(self))

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        read = {name: _READERS[name](fields[name]) for name in _READERS.keys() & fields.keys()}
        return cls(**fields | read)


_READERS: dict[str, Callable[[Any], Any]] = {
    "trigger": Trigger,
    "outcome": Outcome,
    "reason": Reason,
    "cause": Cause,
    **dict.fromkeys(
        ("started_at", "ended_at", "first_window", "last_window"), datetime.fromisoformat
    ),
}
