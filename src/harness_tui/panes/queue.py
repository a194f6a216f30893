"""The held firings in the order in which they would start, and the runs that they wait behind."""

from collections.abc import Sequence

from textual.content import Content

from harness.protocol.messages import Harness, Queued
from harness_tui.actions.base import bindings, rows_action
from harness_tui.actions.firings import approve_each, cancel_all
from harness_tui.actions.runs import (
    pause_label,
    toggle_pause,
)
from harness_tui.panes.base import MARK_ACTIONS, MAX_MARKED, InFlightPane
from harness_tui.panes.pager import Pager
from harness_tui.session import Session
from harness_tui.views import columns, facts
from harness_tui.widgets.table import Page, Table


class QueuePane(InFlightPane[Queued]):
    TITLE = "Queue"
    BINDINGS = bindings("approve", "cancel", "pause", *MARK_ACTIONS)

    def __init__(self, session: Session) -> None:
        super().__init__(session, Table(columns.queue(session), lambda firing: firing["firing_id"]))
        self._pager = Pager(session, self.table, self._fetch)

    def page(self) -> Page[Queued] | None:
        return self._pager.page(self.scope, (self.words, self.state.queue_revision))

    async def every_row(self) -> Sequence[Queued]:
        return (await self._fetch(0, MAX_MARKED)).rows

    def empty_message(self) -> Content:
        about = "A firing waits here when it cannot start at once: for a slot, say, or an approval."
        return self.placeholder("Nothing is held.", about)

    def show_details(self, row: Queued) -> None:
        title = f"{row['harness']} · firing {row['firing_id']}"
        self.sheet.show(title, facts.of_firing(row, self.session.now()))
        self.show_in_flight(self.state.in_flight())

    def labels(self) -> dict[str, str]:
        return pause_label(self._harnesses_of(self.rows_for("pause")))

    def can_approve(self, firing: Queued) -> bool:
        return firing["waiting_for"] == "approval"

    @rows_action
    async def action_approve(self, firings: list[Queued]) -> None:
        await approve_each(self, firings)

    @rows_action
    async def action_cancel(self, firings: list[Queued]) -> None:
        await cancel_all(self, firings)

    def can_pause(self, firing: Queued) -> bool:
        return firing["harness"] in self.state.harnesses

    @rows_action
    async def action_pause(self, firings: list[Queued]) -> None:
        await toggle_pause(self, self._harnesses_of(firings))

    def _harnesses_of(self, firings: Sequence[Queued]) -> list[Harness]:
        names = dict.fromkeys(firing["harness"] for firing in firings)
        return [view for name in names if (view := self.state.harnesses.get(name))]

    async def _fetch(self, offset: int, limit: int) -> Page[Queued]:
        state, words = self.state, self.words.split()
        firings = await self.ops.queue(name=self.scope, words=words, offset=offset, limit=limit)
        total = offset + len(firings)
        if len(firings) == limit:  # there may be more
            view = state.harnesses.get(self.scope or "")
            held = (
                view.get("held_count", 0) + view.get("unpublished", 0)
                if view
                else state.overview["held"]
            )
            total = max(total, total + 1 if words else held)
        return Page(firings, offset, total)
