"""Short descriptions of a run, a held firing or a delivery."""

from datetime import datetime
from pathlib import Path

from textual.content import Content

from harness.display import phrases
from harness.protocol.logs import stderr_file, stderr_note
from harness.protocol.messages import Delivery, FiringStatus, Held, Queued, Record, RunName, Source
from harness_tui.session import Session
from harness_tui.state import State
from harness_tui.text import joined, since, text
from harness_tui.theme import ACCENT, BAD, MUTED, WARN
from harness_tui.transcript.cause import line_from_stderr
from harness_tui.views import symbols

DOWN = ("backoff", "error", "no_listener")
"""The states in which a source is not working."""

_TRIGGERS = {"manual": "by hand", "schedule": "on schedule", "catch_up": "catching up"}
_WAIT_EXPLANATIONS = {
    "slot": "It starts when a run ends and leaves a slot free.",
    "key": "A run with the same queue_key is in flight, or is ahead of it.",
    "debounce": "It starts once no newer event has come for the debounce time.",
    "retry": "Its last try failed or was deferred, and it is tried again after a delay.",
    "pause": "The harness is paused, so nothing new starts.",
    "hours": "It came outside operating_hours.",
    "budget": "The budget for 24 hours is spent.",
    "usage_limit": "The agent reported that its usage limit was reached.",
    "approval": "It does not start until someone approves it.",
    "publish": "Its work is done, and its after steps are tried again after a delay.",
    "start": "A run of its harness could not start, so it is tried again after a delay.",
    "harness": "Its harness has left the config.",
    "worker": "No worker in its pool has a free slot.",
}


def subject(item: Record | Held) -> Content:
    """The subject in bold, or if there is none, what fired it."""
    if "subject" in item:
        return text(item["subject"], "bold")
    return text(" ".join(filter(None, (fired_by(item), item.get("event_id")))), MUTED)


def fired_by(item: Record | Held) -> str:
    return item.get("source") or _TRIGGERS.get(item["trigger"], item["trigger"])


def took(run: Record, now: datetime) -> str:
    return since(run["started_at"], now) if run["outcome"] == "running" else phrases.took(run)


def run_title(name: str, run: Record) -> Content:
    return joined(f"{name} {run['run_id']}", text(run.get("subject"), "bold"))


def waiting_for(firing: Queued) -> Content:
    reason = firing["waiting_for"]
    style = WARN if reason in ("approval", "pause", "budget", "usage_limit") else ACCENT
    return text(f"◇ {reason}", style)


def why_waiting(firing: Queued) -> str:
    if "run_id" in firing and firing["waiting_for"] == "approval":
        return f"Run {firing['run_id']} is done, and is not published until someone approves it."
    return _WAIT_EXPLANATIONS.get(firing["waiting_for"], "")


def events_by_minute(source: Source, now: datetime, minutes: int) -> list[int]:
    """Counts for the last `minutes` minutes, oldest first."""
    events = {second // 60: count for second, count in source["activity"]}
    this_minute = int(now.timestamp() // 60)
    return [events.get(this_minute - age, 0) for age in reversed(range(minutes))]


def delivery_subject(delivery: Delivery) -> Content:
    if "subject" in delivery:
        return text(delivery["subject"], "bold")
    return text(delivery.get("event_id"), MUTED)


def delivery_state(delivery: Delivery) -> str:
    """The most advanced state among its firings."""
    states = [_firing_state(firing) for firing in delivery.get("firings", [])]
    furthest = (status for status in ("started", "queued", "error", "skipped") if status in states)
    return next(furthest, states[0] if states else delivery["decision"])


def first_accepting_harness(delivery: Delivery) -> str | None:
    """The first harness whose filters let it through."""
    accepted = _accepted(delivery)
    return accepted[0]["harness"] if accepted else None


def delivery_status(delivery: Delivery) -> Content:
    return symbols.status(delivery_state(delivery))


def firings(delivery: Delivery, state: State) -> list[Content]:
    """What each harness did with it, those that ignored it last. Or why it reached none."""
    ordered = sorted(
        delivery.get("firings", []), key=lambda firing: _firing_state(firing) == "ignored"
    )
    described = [_describe_firing(firing, state) for firing in ordered]
    return described or [text(delivery.get("message") or phrases.delivery_outcome(delivery), MUTED)]


def firings_summary(delivery: Delivery, state: State) -> Content:
    """On one line: the firings that were accepted, or else the reasons why none was."""
    accepted = [_describe_firing(firing, state) for firing in _accepted(delivery)]
    reasons = [text(f["reason"], MUTED) for f in delivery.get("firings", []) if "reason" in f]
    return joined(*(accepted or reasons or firings(delivery, state)))


def run_of(delivery: Delivery) -> RunName | None:
    """The first run that it started, or else the first record that tells why it did not."""
    recorded = [firing for firing in delivery.get("firings", []) if "run_id" in firing]
    firing = min(recorded, key=lambda firing: _firing_state(firing) != "started", default=None)
    return {"name": firing["harness"], "run_id": firing["run_id"]} if firing else None


def _accepted(delivery: Delivery) -> list[FiringStatus]:
    return [firing for firing in delivery.get("firings", []) if _firing_state(firing) != "ignored"]


def _firing_state(firing: FiringStatus) -> str:
    return "error" if "error" in firing else firing.get("became", firing["decision"])


def _describe_firing(firing: FiringStatus, state: State) -> Content:
    name, reason = firing["harness"], firing.get("reason")
    match _firing_state(firing):
        case "error":
            return text(f"{name} could not take it: {firing['error']}", BAD)
        case "started":
            run = state.runs.get((name, firing.get("run_id", 0)))
            return joined(
                f"{name} run {firing.get('run_id')}", run and symbols.outcome(run), by=" "
            )
        case "queued":
            return text(f"waits in {name}'s queue")
        case "superseded":
            return text(f"{name} took a newer event in its place", MUTED)
        case "skipped" | "ignored" as status:
            return joined(f"{name} {status} it", text(reason, MUTED), by=": ")
        case status:
            return joined(f"{status} in {name}'s queue", text(reason, MUTED), by=": ")


def source_error(source: Source, session: Session) -> str:
    """Its last error, with what its program said in place of the file that holds that."""
    error = source.get("last_error", "")
    file = stderr_file(Path(session.state.daemon["state"]), source["source"])
    ending = error.removesuffix(stderr_note(file))
    # Only the secrets that Harness knows of are masked there.
    if ending == error or session.connection.read_only:
        return ending
    return f"{said} ({ending})" if (said := line_from_stderr(file)) else error
