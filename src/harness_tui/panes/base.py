"""A pane is a table, with the selected row's details beneath it."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.containers import Container, Vertical
from textual.content import Content
from textual.widget import Widget

from harness.protocol.messages import NamedRecord
from harness_tui.actions.base import RowActions, async_action
from harness_tui.session import Session
from harness_tui.text import joined, key_hint, lines, text
from harness_tui.theme import MUTED
from harness_tui.views import columns
from harness_tui.views.column_layout import Row
from harness_tui.widgets.fact_sheet import FactSheet
from harness_tui.widgets.run_log import PreviewGrid
from harness_tui.widgets.table import Page, Table, single_page
from harness_tui.widgets.titles import set_titles

MAX_MARKED = 10_000
MARK_ACTIONS = ("mark", "mark_all")
FRAME_ROWS = 3
"""Taken by a table's two borders and its column titles."""


class Pane(Vertical, RowActions[Row]):
    TITLE: ClassVar[str]

    def __init__(self, session: Session, table: Table[Row]) -> None:
        super().__init__()
        self.session, self.table, self.sheet = session, table.add_class("main"), FactSheet()
        self.words = ""
        self.scope: str | None = None
        """The harness or source that the rows are filtered by."""
        self.details: list[Widget] = []
        """The widgets beneath the table. Each pane sets its own."""

    def page(self) -> Page[Row] | None:
        """The rows to show, or None while they are being fetched."""
        raise NotImplementedError

    def empty_message(self) -> Content:
        raise NotImplementedError

    def no_match_message(self) -> Content:
        return self.placeholder("Nothing matches the filter.", back="clears it")

    def show_details(self, row: Row) -> None:
        raise NotImplementedError

    @property
    def selected(self) -> Row | None:
        return self.table.selected if self.session.has_state else None

    @property
    def marked(self) -> list[Row]:
        return list(self.table.marked.values())

    def clear_marks(self) -> None:
        self.table.marked.clear()
        self.session.changed()

    async def every_row(self) -> Sequence[Row]:
        page = self.page()
        return page.rows if page else []

    def can_mark(self) -> bool:
        return self.selected is not None

    def action_mark(self) -> None:
        self.table.toggle_mark()

    can_mark_all = can_mark

    @async_action
    async def action_mark_all(self) -> None:
        rows = await self.every_row()
        self.table.mark(rows if len(self.marked) < len(rows) else [])
        self.redraw()

    def compose(self) -> ComposeResult:
        yield self.table
        yield Container(*self.details, classes="details")

    def set_filter(self, scope: str | None, words: str = "") -> None:
        if (scope, words) != (self.scope, self.words):
            self.scope, self.words, self.table.words = scope, words, words.split()
            self.table.go_to_top()
            self.clear_marks()

    def heading(self) -> Content:
        return joined(self.TITLE, self.scope, self.words and f"/{self.words}")

    def redraw(self) -> None:
        set_titles(self.table, self.heading())
        page = self.page()
        if page is None:
            page, empty = single_page([]), Content()
        elif self.words:
            empty = self.no_match_message()
        else:
            empty = self.empty_message()
        self.table.styles.height = page.total + FRAME_ROWS if page.total else "1fr"
        self.table.show(page, empty)
        self.query_one(".details").display = bool(page.total)
        if row := self.selected:
            self.show_details(row)

    def filtered(self, rows: Sequence[Row]) -> Page[Row]:
        return single_page([row for row in rows if self.table.matches(row)] if self.words else rows)

    def placeholder(self, title: str, *more: str, **next_steps: str) -> Content:
        """What to show in place of rows. It lists those `next_steps` that are permitted."""
        keys = self.session.keys
        steps = [
            key_hint(keys[action], label)
            for action, label in next_steps.items()
            if keys[action] and self.session.is_enabled(action)
        ]
        about = [text(line, MUTED) for line in more]
        message = lines(text(title, "bold"), *about)
        return lines(message, "", *steps) if steps else message


class InFlightPane(Pane[Row]):
    """A pane that shows runs in flight beneath its table."""

    def __init__(self, session: Session, table: Table[Row]) -> None:
        super().__init__(session, table)
        self._previews, self._in_flight = PreviewGrid(session), Table(columns.in_flight(session))
        self._in_flight.border_title = "In flight"
        self.details = [Container(self.sheet, self._in_flight, classes="side"), self._previews]

    def show_in_flight(self, runs: list[NamedRecord]) -> None:
        self._in_flight.show(single_page(runs), self.placeholder("Nothing is running."))
        self._previews.display = bool(runs) and not self.screen.has_class("-narrow")
        self._previews.show(runs if self._previews.display else [])
