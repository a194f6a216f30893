"""What needs a person: approvals one by one, and those of `doctor`'s findings that will last."""

import hashlib
from collections.abc import Iterable
from datetime import datetime

from harness.daemon import views
from harness.daemon.doctor.finding import Finding
from harness.daemon.status import StatusView
from harness.engine.engine import Engine
from harness.engine.queue import Waiting
from harness.protocol.inbox import MAX_APPROVALS, InboxItem

SET_ASIDE = "findings set aside"
"""The notes' topic. Each has an item's key, and its message at the time."""

_LEFT_OUT = (
    *("approval_wanted", "queue_full"),  # listed as approvals, and as kept events
    *("paused", "draining", "outside_hours", "slots_full", "retrying"),  # working as it was told to
)
_COUNTERS = ("refusals", "misdirected", "turned_away", "listener_full")
"""These say what has happened, so no fix clears them."""


def approvals(engine: Engine) -> list[InboxItem]:
    return list(map(_approval, engine.awaiting_approval(MAX_APPROVALS)))


def items(view: StatusView, findings: Iterable[Finding], *, of_setup: bool) -> list[InboxItem]:
    """An item that was set aside returns once it says something else."""
    set_aside = view.engine.store.notes.notes(SET_ASIDE)
    wanted = (f for f in findings if f.severity != "note" and f.check not in _LEFT_OUT)
    listed = (_item(finding, view.started_at, of_setup=of_setup) for finding in wanted)
    return [item for item in listed if set_aside.get(item["key"]) != item["message"]]


def _approval(waiting: Waiting) -> InboxItem:
    firing = views.queued(waiting)
    number = firing["firing_id"]
    return InboxItem(
        severity="warning",
        check="approval_wanted",
        subject=f"harness.{firing['harness']}",
        message="holds a result for approval"
        if "run_id" in firing
        else "holds a firing for approval",
        fix=f"read `harness queue --show {number}`, then approve or cancel it",
        key=f"approval {number}",
        count=1,
        can_set_aside=False,
        firing=firing,
    )


def _item(finding: Finding, started_at: datetime, *, of_setup: bool) -> InboxItem:
    runs = finding.runs
    identity: tuple[str, ...] = (
        finding.check,
        finding.subject,
        runs.cause if runs else finding.fix,
    )
    if of_setup:
        identity += (finding.message,)
    if finding.check in _COUNTERS:  # each daemon counts from zero, so a message can recur
        identity += (started_at.isoformat(),)
    is_past_failure = finding.check == "failing" and runs is not None
    is_advice = of_setup and finding.severity == "warning"
    item = InboxItem(
        severity=finding.severity,
        check=finding.check,
        subject=finding.subject,
        message=finding.message,
        fix=finding.fix,
        key=hashlib.sha256(ascii(identity).encode()).hexdigest()[:32],
        count=runs.number if runs else 1,
        can_set_aside=is_past_failure or is_advice or finding.check in _COUNTERS,
    )
    if runs:
        item["cause"], item["run_id"] = runs.cause, runs.last_run_id
    return item
