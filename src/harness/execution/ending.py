"""How a run ended, and which of two requests to stop it decides its outcome."""

from dataclasses import dataclass, fields, replace
from datetime import datetime
from enum import StrEnum, auto
from typing import Self

from harness.agents.base import (
    BAD_RESULT,
    LIMITED,
    NO_CREDIT,
    OUT_OF_TURNS,
    OVER_BUDGET,
    UNAUTHORIZED,
    Report,
)
from harness.execution.spend import Spend
from harness.model.facts import Facts
from harness.model.records import Cause, Json, Outcome, Reason

_REPORTED_CAUSES = {
    UNAUTHORIZED: Cause.AUTH,
    NO_CREDIT: Cause.CREDIT,
    BAD_RESULT: Cause.BAD_RESULT,
    LIMITED: Cause.USAGE_LIMIT,
    OUT_OF_TURNS: Cause.TURN_LIMIT,
    OVER_BUDGET: Cause.COST_CAP,
}
_STEP_CAUSES = {
    "before": Cause.SETUP,
    "workspace_": Cause.SETUP,
    "success_check": Cause.CHECK,
    "after": Cause.PUBLISH,
}


def cause_in(error: str | None) -> Cause | None:
    """For what 0.2.0 stored, which has no cause. Its error starts with the step that failed."""
    causes = (cause for step, cause in _STEP_CAUSES.items() if (error or "").startswith(step))
    return next(causes, None)


def overrules(new: Outcome, earlier: Outcome | None) -> bool:
    """Whether a request to stop as `new` decides the outcome, after one to stop as `earlier`.

    The first request decides, unless it was a replacement: a later stop also drops the newer
    firing, so nothing replaces the run after all. A timeout drops no firing.
    """
    return earlier is None or (earlier is Outcome.REPLACED and new is not Outcome.TIMED_OUT)


class Publishing(StrEnum):
    """How far the publish phase has come."""

    UNAPPROVED = auto()
    DEFERRED = auto()
    CUT_OFF = auto()
    """Saved before each step. It becomes the run's ending if the shim dies."""
    PASSED = auto()
    FAILED = auto()


@dataclass(frozen=True)
class Ending:
    outcome: Outcome
    at: datetime
    code: int | None = None
    signal: str | None = None
    error: str | None = None
    cause: Cause | None = None
    """Set if a step other than the agent failed."""
    reason: Reason | None = None
    """Why it was skipped, or never began."""
    report: Report | None = None
    spend: Spend | None = None
    """Set if the run was relayed. It then overrules the figures in `report`."""
    agent_started: bool = True
    """A run whose agent never started cost nothing."""
    retryable: bool = True
    """False if it was cancelled or replaced, or if only its publish phase failed."""

    publishing: Publishing | None = None
    """None if it never came to its publish phase."""
    next_step: int = 0
    """Where a held publish phase goes on."""
    retry_after: int | None = None
    """The seconds that a step which exited 75 asked to wait."""
    facts: Facts | None = None

    @classmethod
    def before_agent(cls, outcome: Outcome, at: datetime, error: str, *, goes_back: bool) -> Self:
        """For a run that a fault of the machine ended before its agent could start."""
        reason = Reason.NOT_STARTED if goes_back else None
        return cls(outcome, at, error=error, reason=reason, agent_started=False)

    @property
    def is_held(self) -> bool:
        """The run is unpublished, and `outcome` is what it will be if its steps pass."""
        return self.publishing in (Publishing.UNAPPROVED, Publishing.DEFERRED, Publishing.CUT_OFF)

    @property
    def failure_cause(self) -> Cause | None:
        if self.outcome is Outcome.TIMED_OUT:
            return Cause.TIMEOUT
        if self.outcome is not Outcome.FAILED:
            return None
        if self.cause:
            return self.cause
        if not self.agent_started:
            return Cause.CANNOT_START
        if self.report and self.report.failure:
            return _REPORTED_CAUSES.get(self.report.failure, Cause.AGENT_ERROR)
        return Cause.KILLED if self.code is None else Cause.EXIT_STATUS

    def failed_to_publish(self, error: str) -> Self:
        """A success becomes a failure. Its work is done, so it is not retried."""
        ending = replace(self, publishing=Publishing.FAILED)
        if self.outcome is not Outcome.SUCCESS:
            return ending
        return replace(
            ending, outcome=Outcome.FAILED, error=error, cause=Cause.PUBLISH, retryable=False
        )

    def __str__(self) -> str:
        """How its process ended."""
        if self.code is not None:
            return f"exit {self.code}"
        if self.reason:
            return self.reason.replace("_", " ")
        return f"killed by {self.signal}" if self.signal else self.error or "never started"

    def last_line(self, run_id: int) -> str:
        """The last line of the run's log."""
        if self.is_held:
            return f"run {run_id} is unpublished ({str(self.publishing).replace('_', ' ')})"
        details = "; ".join(dict.fromkeys([str(self), self.error or str(self)]))
        return f"run {run_id} ended: {self.outcome} ({details})" if run_id else f"ended ({self})"

    def without_answer(self) -> Self:
        """For storing. The answer may be large, and is in the result file."""
        return replace(self, report=self.report and replace(self.report, answer=None))

    def to_json(self) -> Json:
        return vars(self) | {
            "at": self.at.isoformat(),
            "report": self.report and vars(self.report),
            "facts": self.facts and self.facts.to_json(),
        }

    @classmethod
    def from_json(cls, data: Json) -> Self:
        """Another version may have written it, so fields that are not known are ignored."""
        cause = data.get("cause", cause_in(data.get("error")))
        parsed = {
            "outcome": Outcome(data["outcome"]),
            "at": datetime.fromisoformat(data["at"]),
            "reason": data["reason"] and Reason(data["reason"]),
            "cause": cause and Cause(cause),
            "publishing": data.get("publishing") and Publishing(data["publishing"]),
            "report": data["report"] and Report(**_known(Report, data["report"])),
            "facts": data.get("facts") and Facts.from_json(data["facts"]),
        }
        return cls(**_known(cls, data | parsed))


def _known(kind: type[Report | Ending], data: Json) -> Json:
    return {field.name: data[field.name] for field in fields(kind) if field.name in data}
