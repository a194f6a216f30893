"""Labels down the left, and their values wrapped beside them."""

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from harness_tui.text import joined, lines, text
from harness_tui.theme import MUTED
from harness_tui.views.facts import Facts
from harness_tui.widgets.titles import set_titles

LABEL_WIDTH = 11
MAX_LINES_EACH = 4


class FactSheet(VerticalScroll):
    def __init__(self, *, focusable: bool = False, classes: str = "") -> None:
        super().__init__(classes=classes, can_focus=focusable)
        self._facts: list[tuple[str, Content]] = []
        self._sheet = Content()
        self._body = Static()

    def compose(self) -> ComposeResult:
        yield self._body

    def show(self, title: str, facts: Facts) -> None:
        set_titles(self, text(title))
        self._facts = [(label, joined(value)) for label, value in facts if value]
        self._lay_out()

    def copy(self) -> "FactSheet":
        sheet = FactSheet(focusable=True)
        sheet.border_title, sheet._facts = self.border_title, self._facts
        return sheet

    def as_text(self) -> str:
        return "\n".join(f"{label:{LABEL_WIDTH}}{value.plain}" for label, value in self._facts)

    def on_resize(self) -> None:
        self._lay_out()

    def _lay_out(self) -> None:
        width, rows = max(10, self.size.width - LABEL_WIDTH - 1), []
        for label, value in self._facts:
            wrapped = value.truncate(width * MAX_LINES_EACH, ellipsis=True).wrap(width)
            for index, line in enumerate(wrapped):
                margin = text(("" if index else label).ljust(LABEL_WIDTH), MUTED)
                rows.append(margin + line)
        old, self._sheet = self._sheet, lines(*rows)
        if not self._sheet.is_same(old):
            self._body.styles.height = len(rows)
            self._body.update(self._sheet, layout=False)  # a new layout repaints the whole screen
