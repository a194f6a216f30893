"""How the Inbox shows an item."""

from textual.content import Content

from harness.protocol.inbox import InboxItem
from harness.protocol.messages import KeptEvent
from harness_tui.inbox import name_of
from harness_tui.session import Session
from harness_tui.text import clock_time, key_hint, short_paths, text
from harness_tui.theme import ACCENT, BAD, MUTED, WARN
from harness_tui.views import describe, facts, symbols
from harness_tui.views.column_layout import Column


def columns(session: Session) -> list[Column[InboxItem]]:
    def fix(item: InboxItem) -> Content | None:
        action, label = main_action(item, session)
        is_offered = session.keys[action] and session.is_allowed(action)
        return key_hint(session.keys[action], label) if is_offered else None

    return [
        Column("WHAT", what, searched=True),
        Column("WHERE", name_of, min_width=14, searched=True),
        Column("CAUSE", _cause, MUTED, drop=2, searched=True),
        Column("WHY", lambda item: why(item, session), min_width=28, searched=True),
        Column("FIX", fix, drop=1),
    ]


def event_columns(session: Session) -> list[Column[KeptEvent]]:
    return [
        Column("RECEIVED", lambda event: clock_time(event["received_at"], session.now()), MUTED),
        Column("RUN", lambda event: event["run_id"], right=True),
        Column("SUBJECT", lambda event: event.get("subject", event["event_id"]), min_width=20),
    ]


def what(item: InboxItem) -> Content:
    count, cause = f"{item['count']:,}", item.get("cause")
    match item["check"]:
        case "approval_wanted":
            return text("◇ result" if "run_id" in item["firing"] else "◇ firing", ACCENT)
        case "unpublished":
            return symbols.status("unpublished", f"{count} unpublished")
        case "kept_events" if cause in ("overlap", "stopping", "outside_hours", "budget"):
            return symbols.status("skipped", f"{count} skipped")
        case "kept_events" | "failing" if cause in ("interrupted", "cancelled", "missed"):
            return text(f"▲ {count} {cause}", WARN)
        case "kept_events" | "failing":
            return symbols.status("failed", f"{count} failed")
        case "source_down":
            return symbols.status("error", "down")
    return text("✗ error", BAD) if item["severity"] == "error" else text("▲ warning", WARN)


def why(item: InboxItem, session: Session) -> Content:
    if "firing" in item:
        return describe.subject(item["firing"])
    source = session.state.sources.get(item["subject"])
    if source and item["check"] == "source_down":
        return text(short_paths(describe.source_error(source, session)))
    # Such a message starts with the count and the cause, which have columns of their own.
    message = item["message"].rpartition("): ")[2] if "cause" in item else item["message"]
    return text(short_paths(session.inbox.log_line(item) or message))


def main_action(item: InboxItem, session: Session) -> tuple[str, str]:
    """The action that deals with the item, and its label."""
    if "firing" in item:
        return "approve", "approve"
    if label := retry_label(item, session):
        return "retry", label
    return ("set_aside", "set aside") if can_set_aside(item) else ("details", "details")


def retry_label(item: InboxItem, session: Session) -> str | None:
    if item["check"] == "source_down":
        return "poll now" if item["subject"].startswith("poll.") else None
    if session.inbox.is_of_setup(item):
        return "check again"
    if name_of(item) not in session.state.harnesses:
        return None
    if item["check"] == "unpublished" or item.get("cause") == "publish":
        return "publish"
    every = "retry all" if item["count"] > 1 else "retry"
    labels = {"kept_events": every, "failing": "run again", "cannot_start": "try now"}
    return labels.get(item["check"])


def can_set_aside(item: InboxItem) -> bool:
    return item["can_set_aside"] or item["check"] in ("kept_events", "events_dropped")


def facts_of(item: InboxItem, session: Session) -> facts.Facts:
    if "firing" in item:
        yield from facts.of_firing(item["firing"], session.now())
        return
    if item["check"] == "source_down":
        if source := session.state.sources.get(item["subject"]):
            yield from facts.of_source(source, session, source.get("url"))
    else:
        yield "log says", text(short_paths(session.inbox.log_line(item) or ""), BAD)
        yield "problem", short_paths(item["message"])
    yield "to fix", short_paths(item["fix"])


def _cause(item: InboxItem) -> str:
    return "approval" if "firing" in item else item.get("cause", item["check"])
