"""A run's result. If it has findings, they are a list, beside the page of the one selected."""

from itertools import zip_longest
from pathlib import Path

from textual import events
from textual.content import Content

from harness.model.text import plural
from harness_tui.text import joined, lines, text
from harness_tui.theme import FAINT, LIVE, MUTED
from harness_tui.views.result import SEVERITY_STYLES, Result, finding_rows, read_result, text_rows
from harness_tui.widgets.scroller import WHEEL_ROWS, Scroller
from harness_tui.widgets.titles import set_titles

MAX_LIST_WIDTH = 44
ROWS_EACH = 2


class ResultView(Scroller, can_focus=True):
    """The arrows select a finding, and the page keys scroll it."""

    def __init__(self, *, classes: str = "") -> None:
        super().__init__(classes=classes)
        self.border_title = "Result"
        self._result = Result("", [])
        self._workspace: Path | None = None
        self._selected = 0
        """0 is the text, and the findings follow."""
        self._top = 0
        self._page: list[Content] = []

    def open(self, result_file: str, workspace: str | None) -> None:
        try:
            self._result = read_result(Path(result_file))
        except OSError as error:
            self._result = Result(f"The result cannot be read: {error.strerror}", [])
        self._workspace = Path(workspace) if workspace else None
        self._select(0)

    def as_text(self) -> str:
        if not self._selected:
            return self._result.text
        return "\n".join(row.plain.rstrip() for row in self._page)

    def action_move(self, rows: int) -> None:
        if self._result.findings:
            self._select(self._selected + rows)
        else:
            self._scroll(rows)

    def action_page(self, direction: int) -> None:
        self._scroll(direction * self.rows_in_view)

    def action_edge(self, direction: int) -> None:
        self.action_move(direction * (len(self._page) + len(self._result.findings)))

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:  # type: ignore[override]
        event.prevent_default()
        self._scroll(-WHEEL_ROWS)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:  # type: ignore[override]
        event.prevent_default()
        self._scroll(WHEEL_ROWS)

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) and offset.x < self._list_width:
            self._select(self._listed.start + offset.y // ROWS_EACH)

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._lay_out())

    def on_resize(self) -> None:
        self._lay_out()

    def render(self) -> Content:
        page = self._page[self._top : self._top + self.rows_in_view]
        if not self._result.findings:
            return lines(*(text(" ") + row for row in page))
        listed = [row for index in self._listed for row in self._list_rows(index)]
        blank, rule = text(" " * self._list_width), text(" │ ", FAINT)
        pairs = zip_longest(range(self.rows_in_view), listed, page)
        return lines(*((left or blank) + rule + (right or "") for _, left, right in pairs))

    @property
    def _list_width(self) -> int:
        return min(MAX_LIST_WIDTH, self.size.width // 3) if self._result.findings else 0

    @property
    def _listed(self) -> range:
        """The entries of the list that are in view."""
        room = max(1, self.rows_in_view // ROWS_EACH)
        first = self._selected // room * room
        return range(first, min(first + room, len(self._result.findings) + 1))

    def _list_rows(self, index: int) -> list[Content]:
        findings, room = self._result.findings, self._list_width - 1
        title, about = text("Summary"), text(plural(len(findings), "finding"), MUTED)
        if index:
            finding = findings[index - 1]
            severity = text(finding.severity, SEVERITY_STYLES.get(finding.severity, MUTED))
            place = text(finding.place.rpartition("/")[2], MUTED)
            title, about = text(finding.title), joined(severity, place, by=" ")
        rows = [row.truncate(room, ellipsis=True, pad=True) for row in (title, text("  ") + about)]
        if index == self._selected:
            return [(text("▌", LIVE) + row).stylize_before("on $selected") for row in rows]
        return [text(" ") + row for row in rows]

    def _select(self, index: int) -> None:
        self._selected, self._top = max(0, min(index, len(self._result.findings))), 0
        self._lay_out()

    def _lay_out(self) -> None:
        if not self.size.width:  # it is not in view
            return
        width = max(20, self.size.width - self._list_width - 4)
        if self._selected:
            finding = self._result.findings[self._selected - 1]
            self._page = finding_rows(finding, self._workspace, width)
        else:
            self._page = text_rows(self._result.text, width)
        self._scroll(0)

    def _scroll(self, rows: int) -> None:
        last_top = max(0, len(self._page) - self.rows_in_view)
        self._top = max(0, min(self._top + rows, last_top))
        count = len(self._result.findings)
        which = f"↑↓ {self._selected} of {count}" if self._selected else "↓ findings"
        more = "pgdn for more" if self._top < last_top else None
        set_titles(self, subtitle=joined(more, which if count else None))
        self.refresh()
