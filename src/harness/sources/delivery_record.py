"""The outcome of one verified event, as `harness deliveries` shows it."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from harness.model.firing import Decision
from harness.model.records import Outcome, Reason, RunRecord
from harness.model.units import rfc3339
from harness.protocol.messages import Delivery, FiringDecision, FiringStatus


@dataclass(eq=False)
class Accepted:
    decisions: list[Decision]
    durable: bool

    @property
    def fired(self) -> bool:
        """Whether any harness took it, as opposed to filtering it out or failing."""
        return any(d.decision != "ignored" and not d.failed for d in self.decisions)

    @property
    def missed_by(self) -> set[str]:
        """The harnesses that could not take it."""
        return {decision.harness for decision in self.decisions if decision.failed}

    @property
    def firings(self) -> list[FiringDecision]:
        """For the response to the sender."""
        return [_summary(decision) for decision in self.decisions]

    def update(self, firing_id: int, record: RunRecord | None) -> bool:
        """Attach its record to a firing that has left the queue. False if it is not one of ours."""
        for index, decision in enumerate(self.decisions):
            if decision.firing_id == firing_id and not decision.record:
                self.decisions[index] = decision._replace(record=record)
                return True
        return False


class DeliveryRecord(NamedTuple):
    sequence: int
    source: str
    at: datetime
    decision: str | None
    event: str | None
    event_id: str | None
    subject: str | None
    filter: str | None
    message: str | None
    accepted: Accepted | None

    def view(self) -> Delivery:
        view = Delivery(
            sequence=self.sequence,
            received_at=rfc3339(self.at),
            source=self.source,
            decision=self.decision or "unavailable",
        )
        for field in ("event", "event_id", "subject", "filter", "message"):
            if (value := getattr(self, field)) is not None:
                view[field] = value
        if self.accepted:
            view["firings"] = [_status(decision) for decision in self.accepted.decisions]
        return view


def _summary(decision: Decision) -> FiringDecision:
    summary = FiringDecision(harness=decision.harness, decision=decision.decision)
    if decision.record and decision.decision != "queued":
        summary["run_id"] = decision.record.run_id
    return summary


def _status(decision: Decision) -> FiringStatus:
    status = FiringStatus(harness=decision.harness, decision=decision.decision)
    record = decision.record
    if decision.failed:
        status["error"] = "unavailable"
    if decision.firing_id and decision.decision == "queued":
        status["firing_id"] = decision.firing_id
    if reason := decision.refusal or (record and record.reason):
        status["reason"] = reason
    if record:
        status["run_id"] = record.run_id
        if decision.decision == "queued":
            status["became"] = _became(record)
    return status


def _became(record: RunRecord) -> str:
    if record.outcome is Outcome.RUNNING:
        return "started"
    return record.reason if record.reason is Reason.SUPERSEDED else record.outcome
