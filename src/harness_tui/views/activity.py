"""The feed of what just happened: runs, other deliveries, changes of state, and who did what."""

from collections.abc import Iterator
from heapq import nlargest
from itertools import islice
from typing import NamedTuple

from textual.content import Content

from harness.display import phrases
from harness.protocol.inbox import Act
from harness.protocol.messages import Delivery, NamedRecord
from harness_tui.session import Session
from harness_tui.state import Change, State
from harness_tui.text import clock_time, joined, text
from harness_tui.theme import ACCENT, MUTED
from harness_tui.views import describe, symbols
from harness_tui.views.column_layout import OPTIONAL, Column


class FeedItem(NamedTuple):
    at: str
    name: str
    status: Content
    about: Content
    detail: str = ""


def columns(session: Session) -> list[Column[FeedItem]]:
    return [
        Column("", lambda item: clock_time(item.at, session.now()), MUTED),
        Column("", lambda item: item.status, min_width=12),
        Column("", lambda item: item.name, min_width=10),
        Column("", lambda item: item.about, min_width=20),
        Column("", lambda item: item.detail, MUTED, min_width=12, drop=OPTIONAL),
    ]


def latest(state: State, count: int) -> list[FeedItem]:
    """Newest first."""
    runs = nlargest(count, reversed(state.runs.values()), key=_last_change)
    items = [
        *map(_of_change, reversed(state.changes)),
        *map(_of_delivery, islice(_deliveries_without_a_run(state), count)),
        *map(_of_run, runs),
        *map(_of_act, reversed(state.acts)),
    ]
    return nlargest(count, items, key=lambda item: item.at)


def _deliveries_without_a_run(state: State) -> Iterator[Delivery]:
    return (entry for entry in reversed(state.deliveries.values()) if not describe.run_of(entry))


def _last_change(run: NamedRecord) -> str:
    return run.get("ended_at", run["started_at"])


def _of_run(run: NamedRecord) -> FeedItem:
    about, detail = describe.subject(run), phrases.detail(run) or phrases.cost(run)
    word = "started" if run["outcome"] == "running" else run["outcome"]
    status = joined(symbols.outcome_strip([run]), symbols.status(word)[2:], by=" ")
    return FeedItem(_last_change(run), run["name"], status, about, detail)


def _of_delivery(delivery: Delivery) -> FeedItem:
    name = describe.first_accepting_harness(delivery) or delivery["source"].partition(".")[2]
    status, about = describe.delivery_status(delivery), describe.delivery_subject(delivery)
    return FeedItem(delivery["received_at"], name, status, about, delivery.get("message", ""))


def _of_change(change: Change) -> FeedItem:
    status = symbols.status(change.state)
    return FeedItem(change.at, change.what, status, text(change.detail, MUTED))


def _of_act(act: Act) -> FeedItem:
    about = joined(f"by {act['who']}", text(act.get("about"), MUTED))
    return FeedItem(act["at"], act.get("name", ""), text(f"▸ {act['did']}", ACCENT), about)
