"""A table for a list of any length. The selection stays on its row as others come and go.

The DataTable is given only the rows in view, since it measures every row that it holds.
"""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic

from rich.text import Text
from textual.binding import BindingType
from textual.content import Content
from textual.coordinate import Coordinate
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import DataTable

from harness_tui.text import text
from harness_tui.theme import LIVE, MATCH
from harness_tui.views.column_layout import Column, Row, fit
from harness_tui.widgets.scroller import SCROLL_BINDINGS, Scroller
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


class Table(DataTable[Content], Scroller, Generic[Row], inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = SCROLL_BINDINGS

    class Moved(Message):
        """The operator has selected another row, or more rows have come into view."""

    @dataclass
    class TitleClicked(Message):
        title: str

    def __init__(
        self,
        columns: Sequence[Column[Row]],
        key: Callable[[Row], Hashable] | None = None,
        *,
        failed: Callable[[Row], bool] = lambda row: False,
        titles: bool = True,
    ) -> None:
        """With no `key`, rows cannot be selected."""
        super().__init__(
            show_header=titles,
            show_cursor=bool(key),
            cursor_type="row",
            cursor_foreground_priority="renderable",
            cursor_background_priority="css",
            cell_padding=0,
        )
        self.can_focus = bool(key)
        self.top = 0
        self.words: Sequence[str] = ()
        self.sorted_by: tuple[str, bool] | None = None
        """A column's title, and whether the order is descending."""
        self._all_columns, self._key, self._failed = columns, key, failed
        self._page: Page[Row] = single_page([])
        self._cursor = 0
        self._pending_key: Hashable = None
        self._empty_message = Content()
        self._widest = [0] * len(columns)
        self._titles: list[str] = []

    @property
    def selected(self) -> Row | None:
        return self._page.at(self._cursor)

    @property
    def rows_in_view(self) -> int:
        return max(1, self.size.height - self.show_header)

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
        if not (page.total or empty_message.is_same(self._empty_message)):
            self.refresh()
        self._empty_message = empty_message
        self._draw()

    def select(self, key: Hashable) -> None:
        """Select this row at the next redraw, or as soon as it appears."""
        self._pending_key = key

    def go_to_top(self) -> None:
        self._cursor = self.top = 0
        self._widest = [0] * len(self._all_columns)

    def matches(self, row: Row) -> bool:
        seen = " ".join(c.cell(row).plain for c in self._all_columns if c.searched).lower()
        return all(word.lower() in seen for word in self.words)

    def move(self, rows: int) -> None:
        if self._key:
            self._cursor, self._pending_key = self._cursor + rows, None
            self._draw()
            self.post_message(self.Moved())

    def action_edge(self, direction: int) -> None:
        self.move(direction * self._page.total)

    def on_resize(self) -> None:
        self._draw()
        self.post_message(self.Moved())

    def on_data_table_row_highlighted(self, event: DataTable.RowHighlighted) -> None:
        self.move(self.top + event.cursor_row - self._cursor)

    def on_data_table_header_selected(self, event: DataTable.HeaderSelected) -> None:
        self.post_message(self.TitleClicked(event.label.plain.strip(" ↑↓")))

    def render(self) -> Content:
        return self._empty_message

    def render_line(self, y: int) -> Strip:
        return super().render_line(y) if self._page.total else Widget.render_line(self, y)

    def _index_of(self, key: Hashable, default: int) -> int:
        assert self._key
        rows = enumerate(self._page.rows, self._page.offset)
        return next((index for index, row in rows if self._key(row) == key), default)

    def _draw(self) -> None:
        total, in_view = self._page.total, self.rows_in_view
        self._cursor = max(0, min(self._cursor, total - 1))
        self.top = max(self.top, self._cursor - in_view + 1)
        self.top = max(0, min(self.top, self._cursor, total - in_view))
        self.set_class(not total, "-empty")
        if self._key:
            set_titles(self, subtitle=text(f"{self._cursor + 1:,} of {total:,}" if total else ""))
        with self.prevent(DataTable.RowHighlighted):
            self._fill(*self._lay_out(range(self.top, min(total, self.top + in_view))))
            self.cursor_coordinate = Coordinate(self._cursor - self.top, 0)

    def _lay_out(self, indexes: range) -> tuple[list[str], list[list[Content]]]:
        """The titles and cells, each padded to its column's width so that a tint has no gaps."""
        rows = [self._page.at(index) for index in indexes]
        cells = {c: [c.cell(row) if row else Content() for row in rows] for c in self._all_columns}
        # A column only grows, so that nothing jumps about as rows come and go.
        self._widest = [
            max([widest, *(cell.cell_length for cell in column)])
            for widest, column in zip(self._widest, cells.values(), strict=True)
        ]
        room = self.size.width - 2
        widths, gap = fit(self._all_columns, self._widest, room)
        gaps = [gap] * (len(widths) - 1)
        gaps.append(max(0, room + 1 - sum(widths.values()) - sum(gaps)))
        shown = list(zip(widths.items(), gaps, strict=False))
        titles = [" ", *(self._title(column, width, after) for (column, width), after in shown)]
        grid = []
        for n, (index, row) in enumerate(zip(indexes, rows, strict=True)):
            line = [text("▌" if self._key and index == self._cursor else " ", LIVE)]
            line += [self._fitted(c, cells[c][n], width).pad_right(g) for (c, width), g in shown]
            tinted = row and self._failed(row)
            grid.append([cell.stylize_before("on $removed") for cell in line] if tinted else line)
        return titles, grid

    def _title(self, column: Column[Row], width: int, gap: int) -> str:
        title, descending = self.sorted_by or ("", False)
        direction = "↓" if descending else "↑"
        arrow = direction if title == column.title else ""
        padded = column.title.rjust(width) if column.right else column.title[:width]
        return (padded + arrow).ljust(width + gap)

    def _fitted(self, column: Column[Row], cell: Content, width: int) -> Content:
        if column.searched and self.words:
            pattern = re.compile("|".join(map(re.escape, self.words)), re.IGNORECASE)
            cell = cell.highlight_regex(pattern, style=MATCH)
            match = pattern.search(cell.plain)
            if match and match.end() >= width and cell.cell_length > width:
                cell = "…" + cell[min(match.start(), cell.cell_length - width + 1) :]
        return cell.right(width) if column.right else cell.truncate(width, ellipsis=True, pad=True)

    def _fill(self, titles: list[str], grid: list[list[Content]]) -> None:
        if titles != self._titles or len(grid) != self.row_count:
            self._titles = titles
            self.clear(columns=True)
            for title in titles:
                self.add_column(Text(title), width=len(title))
            self.add_rows(grid)
            return
        for y, line in enumerate(grid):
            for x, (old, new) in enumerate(zip(self.get_row_at(y), line, strict=True)):
                if not new.is_same(old):
                    self.update_cell_at(Coordinate(y, x), new)
