"""What a run, a held firing or a delivery was about, and what became of it."""

from datetime import datetime

from textual.content import Content

from harness.protocol import phrases
from harness.protocol.messages import Delivery, FiringStatus, Held, Queued, Record, RunName, Source
from harness_tui.state import State
from harness_tui.text import joined, since, text
from harness_tui.theme import ACCENT, BAD, QUIET, WARY
from harness_tui.views import marks

DOWN = ("backoff", "error", "no_listener")
"""The states in which a source that should bring events does not."""

_CAUSES = {"manual": "by hand", "schedule": "on schedule", "catch_up": "catching up"}
_WAITS = {
    "slot": "It starts when a run ends and leaves a slot free.",
    "key": "A run with the same queue_key is in flight, or is ahead of it.",
    "debounce": "It starts once no newer event has come for the debounce time.",
    "retry": "Its last try failed, and it is tried again after a delay.",
    "pause": "The harness is paused, so nothing new starts.",
    "hours": "It came outside operating_hours.",
    "budget": "The budget for 24 hours is spent.",
    "usage_limit": "The agent reported that its usage limit was reached.",
    "approval": "It does not start until someone approves it.",
    "worker": "No worker in its pool has a free slot.",
}


def subject(about: Record | Held) -> Content:
    """In bold. With no subject, whatever fired it stands in, quietly."""
    if "subject" in about:
        return text(about["subject"], "bold")
    return text(" ".join(filter(None, (cause(about), about.get("event_id")))), QUIET)


def cause(about: Record | Held) -> str:
    return about.get("source") or _CAUSES.get(about["trigger"], about["trigger"])


def took(run: Record, now: datetime) -> str:
    return since(run["started_at"], now) if run["outcome"] == "running" else phrases.took(run)


def run_title(name: str, run: Record) -> Content:
    return joined(f"{name} {run['run_id']}", text(run.get("subject"), "bold"))


def waiting_for(firing: Queued) -> Content:
    reason = firing["waiting_for"]
    style = WARY if reason in ("approval", "pause", "budget", "usage_limit") else ACCENT
    return text(f"◇ {reason}", style)


def why_waiting(firing: Queued) -> str:
    return _WAITS.get(firing["waiting_for"], "")


def events_by_minute(source: Source, now: datetime, minutes: int) -> list[int]:
    """Ending with this minute."""
    events = {second // 60: count for second, count in source["activity"]}
    this_minute = int(now.timestamp() // 60)
    return [events.get(this_minute - age, 0) for age in reversed(range(minutes))]


def delivery_subject(delivery: Delivery) -> Content:
    if "subject" in delivery:
        return text(delivery["subject"], "bold")
    return text(delivery.get("event_id"), QUIET)


def delivery_word(delivery: Delivery) -> str:
    """The furthest that it has got with any harness."""
    words = [_word(firing) for firing in delivery.get("firings", [])]
    furthest = (word for word in ("started", "queued", "error", "skipped") if word in words)
    return next(furthest, words[0] if words else delivery["decision"])


def taker(delivery: Delivery) -> str | None:
    """The first harness whose filters let it through."""
    takers = (
        firing["harness"] for firing in delivery.get("firings", []) if _word(firing) != "ignored"
    )
    return next(takers, None)


def delivery_status(delivery: Delivery) -> Content:
    return marks.status(delivery_word(delivery))


def firings(delivery: Delivery, state: State) -> list[Content]:
    """What each harness did with it, or why it reached none. Those that took it come first."""
    each = sorted(delivery.get("firings", []), key=lambda firing: _word(firing) == "ignored")
    told = [_firing(firing, state) for firing in each]
    return told or [text(delivery.get("message") or phrases.delivery_outcome(delivery), QUIET)]


def firings_in_brief(delivery: Delivery, state: State) -> Content:
    """What those that took it did, or if none did, only the reasons."""
    each = delivery.get("firings", [])
    takers = [_firing(firing, state) for firing in each if _word(firing) != "ignored"]
    reasons = [text(firing["reason"], QUIET) for firing in each if "reason" in firing]
    return joined(*takers or reasons or firings(delivery, state))


def run_of(delivery: Delivery) -> RunName | None:
    """The first run that it started, or else the first record that tells why it did not."""
    recorded = [firing for firing in delivery.get("firings", []) if "run_id" in firing]
    firing = min(recorded, key=lambda firing: _word(firing) != "started", default=None)
    return {"name": firing["harness"], "run_id": firing["run_id"]} if firing else None


def _word(firing: FiringStatus) -> str:
    return "error" if "error" in firing else firing.get("became", firing["decision"])


def _firing(firing: FiringStatus, state: State) -> Content:
    name, reason = firing["harness"], firing.get("reason")
    match _word(firing):
        case "error":
            return text(f"{name} could not take it: {firing['error']}", BAD)
        case "started":
            run = state.runs.get((name, firing.get("run_id", 0)))
            return joined(f"{name} run {firing.get('run_id')}", run and marks.outcome(run), by=" ")
        case "queued":
            return text(f"waits in {name}'s queue")
        case "superseded":
            return text(f"{name} took a newer event in its place", QUIET)
        case "skipped" | "ignored" as word:
            return joined(f"{name} {word} it", text(reason, QUIET), by=": ")
        case word:
            return joined(f"{word} in {name}'s queue", text(reason, QUIET), by=": ")
