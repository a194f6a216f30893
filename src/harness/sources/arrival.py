"""What became of one verified event. It is put into words only if someone asks."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, cast

from harness.model.firing import Decision
from harness.model.records import Outcome, Reason, RunRecord, omit_none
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
    def firings(self) -> list[FiringDecision]:
        """As the sender is told."""
        return [_taken(decision) for decision in self.decisions]

    def settle(self, firing_id: int, record: RunRecord | None) -> bool:
        """Note the record that a held firing has come to, if it is one of these."""
        for index, decision in enumerate(self.decisions):
            if decision.firing_id == firing_id and not decision.record:
                self.decisions[index] = decision._replace(record=record)
                return True
        return False


class Arrival(NamedTuple):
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
        view = omit_none(
            sequence=self.sequence,
            received_at=self.at,
            source=self.source,
            decision=self.decision or "unavailable",
            event=self.event,
            event_id=self.event_id,
            subject=self.subject,
            filter=self.filter,
            message=self.message,
            firings=self.accepted and [_status(decision) for decision in self.accepted.decisions],
        )
        return cast(Delivery, view)


def _taken(decision: Decision) -> FiringDecision:
    taken = FiringDecision(harness=decision.harness, decision=decision.decision)
    if decision.record and decision.decision != "queued":
        taken["run_id"] = decision.record.run_id
    if decision.failed:
        taken["error"] = "unavailable"
    return taken


def _status(decision: Decision) -> FiringStatus:
    status, record = cast(FiringStatus, _taken(decision)), decision.record
    if decision.firing_id and decision.decision == "queued":
        status["firing_id"] = decision.firing_id
    if reason := decision.refusal or (record and record.reason):
        status["reason"] = reason
    if record and decision.decision == "queued":
        status["run_id"], status["became"] = record.run_id, _became(record)
    return status


def _became(record: RunRecord) -> str:
    if record.outcome is Outcome.RUNNING:
        return "started"
    return record.reason if record.reason is Reason.SUPERSEDED else record.outcome
