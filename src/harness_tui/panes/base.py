"""What every pane is: a table, and beneath it all about the selected row."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.containers import Container, Vertical
from textual.content import Content

from harness_tui.actions.base import RowActions
from harness_tui.session import Session
from harness_tui.text import joined, key_hint, lines, text
from harness_tui.theme import QUIET
from harness_tui.widgets.columns import Row
from harness_tui.widgets.fact_sheet import FactSheet
from harness_tui.widgets.table import Page, Table, whole
from harness_tui.widgets.titles import retitle

FRAME_ROWS = 3
"""A table's borders and its titles."""


class Pane(Vertical, RowActions[Row]):
    TITLE: ClassVar[str]

    def __init__(self, session: Session, table: Table[Row]) -> None:
        super().__init__()
        self.session, self.table, self.sheet = session, table.add_class("main"), FactSheet()
        self.words = ""
        self.scope: str | None = None
        """The harness or source to which the rows are narrowed."""
        self._beneath = Container(classes="beneath")

    def page(self) -> Page[Row] | None:
        """None while the daemon is being asked."""
        raise NotImplementedError

    def when_empty(self) -> Content:
        raise NotImplementedError

    def beneath(self) -> ComposeResult:
        raise NotImplementedError

    def describe(self, row: Row) -> None:
        raise NotImplementedError

    @property
    def selected(self) -> Row | None:
        return self.table.selected if self.session.has_state else None

    def compose(self) -> ComposeResult:
        yield self.table
        with self._beneath:
            yield from self.beneath()

    def narrow(self, scope: str | None, words: str = "") -> None:
        if (scope, words) != (self.scope, self.words):
            self.scope, self.words, self.table.words = scope, words, words.split()
            self.table.go_to_top()

    def redraw(self) -> None:
        retitle(self.table, joined(self.TITLE, self.scope, self.words and f"/{self.words}"))
        page = self.page()
        if page is None:
            page, empty = whole([]), Content()
        elif self.words:
            empty = self.advise("Nothing matches the filter.", back="clears it")
        else:
            empty = self.when_empty()
        self.table.styles.height = page.total + FRAME_ROWS if page.total else "1fr"
        self.table.show(page, empty)
        self._beneath.display = bool(page.total)
        if row := self.selected:
            self.describe(row)

    def filtered(self, rows: Sequence[Row]) -> Page[Row]:
        return whole([row for row in rows if self.table.matches(row)] if self.words else rows)

    def advise(self, situation: str, *more: str, **next_steps: str) -> Content:
        """An empty state, naming those next steps that this operator may take."""
        keys = self.session.keys
        steps = [
            key_hint(keys[action], label)
            for action, label in next_steps.items()
            if keys[action] and self.session.permits(action)
        ]
        about = [text(line, QUIET) for line in more]
        return lines(text(situation, "bold"), *about, *([""] if steps else []), *steps)
