"""How a run ended, and which of two requests to stop it decides its outcome."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Self

from harness.agents.base import Report
from harness.execution.spend import Spend
from harness.model.records import Json, Outcome, Reason


def overrules(new: Outcome, earlier: Outcome | None) -> bool:
    """Whether a request to stop as `new` decides the outcome, after one to stop as `earlier`.

    The first request decides, unless it was a replacement: a later stop also drops the newer
    firing, so nothing replaces the run after all. A timeout drops no firing.
    """
    return earlier is None or (earlier is Outcome.REPLACED and new is not Outcome.TIMED_OUT)


@dataclass(frozen=True)
class Ending:
    outcome: Outcome
    at: datetime
    code: int | None = None
    signal: str | None = None
    error: str | None = None
    reason: Reason | None = None
    """Why it was skipped, or never began."""
    report: Report | None = None
    spend: Spend | None = None
    """Set if the run was relayed. It then overrules the figures in `report`."""
    agent_started: bool = True
    """A run whose agent never started cost nothing."""
    retryable: bool = True
    """False if it was cancelled or replaced, or if only its publish phase failed."""

    def __str__(self) -> str:
        """How its process ended."""
        if self.code is not None:
            return f"exit {self.code}"
        if self.reason:
            return self.reason.replace("_", " ")
        return f"killed by {self.signal}" if self.signal else self.error or "never started"

    def last_line(self, run_id: int) -> str:
        """The last line of the run's log."""
        details = "; ".join(dict.fromkeys([str(self), self.error or str(self)]))
        return f"run {run_id} ended: {self.outcome} ({details})" if run_id else f"ended ({self})"

    def to_json(self) -> Json:
        return vars(self) | {"at": self.at.isoformat(), "report": self.report and vars(self.report)}

    @classmethod
    def from_json(cls, data: Json) -> Self:
        """Another version may have written it, so fields that are not known are ignored."""
        parsed = {
            "outcome": Outcome(data["outcome"]),
            "at": datetime.fromisoformat(data["at"]),
            "reason": data["reason"] and Reason(data["reason"]),
            "report": data["report"] and Report(**_known(Report, data["report"])),
        }
        return cls(**_known(cls, data | parsed))


def _known(kind: type[Report | Ending], data: Json) -> Json:
    return {field.name: data[field.name] for field in fields(kind) if field.name in data}
