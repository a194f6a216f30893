"""A table for a list of any length. The selection stays on its row as others come and go.

It lays out only the rows in view. Textual's DataTable measures every row that it holds.
"""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic

from textual import events
from textual.content import Content
from textual.message import Message
from textual.style import Style

from harness_tui.text import joined, lines, text
from harness_tui.theme import KEY, LIVE, MATCH, MUTED
from harness_tui.views.column_layout import Column, Row, fit
from harness_tui.widgets.scroller import Scroller
from harness_tui.widgets.titles import set_titles


@dataclass(frozen=True)
class Page(Generic[Row]):
    """Some rows of a list, starting at `offset`."""

    rows: Sequence[Row]
    offset: int
    total: int

    def at(self, index: int) -> Row | None:
        return self.rows[index - self.offset] if 0 <= index - self.offset < len(self.rows) else None


def single_page(rows: Sequence[Row]) -> Page[Row]:
    return Page(rows, 0, len(rows))


class Table(Scroller, Generic[Row]):
    ALLOW_SELECT = False

    class Moved(Message):
        """The operator has selected another row, or more rows have come into view."""

    class Opened(Message):
        """The selected row was clicked."""

    @dataclass
    class TitleClicked(Message):
        title: str

    def __init__(
        self,
        columns: Sequence[Column[Row]],
        key: Callable[[Row], Hashable] | None = None,
        *,
        titles: bool = True,
    ) -> None:
        """With no `key`, rows cannot be selected."""
        super().__init__()
        self.can_focus = bool(key)
        self.top = 0
        self.words: Sequence[str] = ()
        self.sorted_by: tuple[str, bool] | None = None
        """A column's title, and whether the order is descending."""
        self.marked: dict[Hashable, Row] = {}
        self._all_columns, self._key = columns, key
        self._page: Page[Row] = single_page([])
        self._cursor = 0
        self._pending_key: Hashable = None
        self._empty_message = self._content = Content()
        self._widest = [0] * len(columns)
        self._header_rows = 1 if titles else 0

    @property
    def selected(self) -> Row | None:
        return self._page.at(self._cursor)

    @property
    def rows_in_view(self) -> int:
        return max(1, self.size.height - self._header_rows)

    def show(self, page: Page[Row], empty_message: Content) -> None:
        """On the top row the cursor follows new rows. Further down, the view holds still."""
        before, self._page = self.selected, page
        if self._key and before and self._cursor:
            index = self._index_of(self._key(before), self._cursor)
            if self.top:
                self.top += index - self._cursor
            self._cursor = index
        if self._pending_key is not None and (index := self._index_of(self._pending_key, -1)) >= 0:
            self._cursor, self._pending_key = index, None
        self._empty_message = empty_message
        self._update_marked()
        self._draw()

    def toggle_mark(self) -> None:
        if self._key and (row := self.selected):
            if self.marked.pop(self._key(row), None) is None:
                self.marked[self._key(row)] = row
            self.action_move(1)

    def mark(self, rows: Sequence[Row]) -> None:
        assert self._key
        self.marked = {self._key(row): row for row in rows}

    def select(self, key: Hashable) -> None:
        """Select this row at the next redraw, or as soon as it appears."""
        self._pending_key = key

    def go_to_top(self) -> None:
        self._cursor = self.top = 0
        self.forget_widths()

    def forget_widths(self) -> None:
        self._widest = [0] * len(self._all_columns)

    def matches(self, row: Row) -> bool:
        seen = " ".join(c.cell(row).plain for c in self._all_columns if c.searched).lower()
        return all(word.lower() in seen for word in self.words)

    def action_move(self, rows: int) -> None:
        if self._key:
            self._cursor, self._pending_key = self._cursor + rows, None
            self._draw()
            self.post_message(self.Moved())

    def action_edge(self, direction: int) -> None:
        self.action_move(direction * self._page.total)

    def on_resize(self) -> None:
        self._draw()
        self.post_message(self.Moved())

    def on_click(self, event: events.Click) -> None:
        if title := event.style.meta.get("title"):
            self.post_message(self.TitleClicked(title))
        elif self._key and (offset := event.get_content_offset(self)):
            index = self.top + offset.y - self._header_rows
            if index == self._cursor:
                self.post_message(self.Opened())
            elif self.top <= index < self._page.total:
                self.action_move(index - self._cursor)

    def render(self) -> Content:
        return self._content

    def _index_of(self, key: Hashable, default: int) -> int:
        assert self._key
        rows = enumerate(self._page.rows, self._page.offset)
        return next((index for index, row in rows if self._key(row) == key), default)

    def _update_marked(self) -> None:
        """A marked row that has left the list loses its mark."""
        if self._key and self.marked:
            listed = {self._key(row): row for row in self._page.rows}
            is_whole = len(listed) == self._page.total
            kept = (key for key in self.marked if key in listed or not is_whole)
            self.marked = {key: listed.get(key, self.marked[key]) for key in kept}

    def _draw(self) -> None:
        total, in_view = self._page.total, self.rows_in_view
        self._cursor = max(0, min(self._cursor, total - 1))
        self.top = max(self.top, self._cursor - in_view + 1)
        self.top = max(0, min(self.top, self._cursor, total - in_view))
        self.set_class(not total, "-empty")
        if self._key:
            marks = text(f"{len(self.marked):,} marked", KEY) if self.marked else None
            place = f"{self._cursor + 1:,} of {total:,}" if total else None
            set_titles(self, subtitle=joined(marks, place))
        indexes = range(self.top, min(total, self.top + in_view))
        content = lines(*self._lay_out(indexes)) if total else self._empty_message
        if not content.is_same(self._content):
            self._content = content
            self.refresh()

    def _lay_out(self, indexes: range) -> Iterator[Content]:
        rows = [self._page.at(index) for index in indexes]
        cells = {c: [c.cell(row) if row else Content() for row in rows] for c in self._all_columns}
        # A column only grows, so that nothing jumps about as rows come and go.
        self._widest = [
            max([widest, *(cell.cell_length for cell in column)])
            for widest, column in zip(self._widest, cells.values(), strict=True)
        ]
        with_a_match = [c for c in cells if c.searched and any(map(self._first_match, cells[c]))]
        margin = 3 if self.marked else 1
        room = self.size.width - margin - 1
        widths, gap = fit(self._all_columns, self._widest, room, keep=with_a_match)
        if self._header_rows:
            titles = (self._title(column, width, gap) for column, width in widths.items())
            yield Content.assemble(" " * margin, *titles).stylize_before(MUTED)
        for n, (index, row) in enumerate(zip(indexes, rows, strict=True)):
            selected = self._key and index == self._cursor
            fitted = (self._fitted(c, cells[c][n], w).pad_right(gap) for c, w in widths.items())
            is_marked = self._key and row and self._key(row) in self.marked
            mark = text("■ " if is_marked else " " * (margin - 1), KEY)
            line = Content.assemble(text("▌" if selected else " ", LIVE), mark, *fitted)
            line = line.truncate(self.size.width, pad=True)
            yield line.stylize("on $selected") if selected else line

    def _title(self, column: Column[Row], width: int, gap: int) -> Content:
        title, descending = self.sorted_by or ("", False)
        direction = "↓" if descending else "↑"
        arrow = direction if title == column.title else ""
        padded = column.title.rjust(width) if column.right else column.title[:width]
        clickable = Style.from_meta({"title": column.title})
        return Content((padded + arrow).ljust(width + gap)).stylize(clickable)

    def _first_match(self, cell: Content) -> re.Match[str] | None:
        pattern = "|".join(map(re.escape, self.words))
        return re.search(pattern, cell.plain, re.IGNORECASE) if pattern else None

    def _fitted(self, column: Column[Row], cell: Content, width: int) -> Content:
        if column.searched and (match := self._first_match(cell)):
            cell = cell.highlight_regex(match.re, style=MATCH)
            if match.end() >= width and cell.cell_length > width:
                cell = "…" + cell[min(match.start(), cell.cell_length - width + 1) :]
        return cell.right(width) if column.right else cell.truncate(width, ellipsis=True, pad=True)
