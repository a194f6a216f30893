"""Scrolling by key and wheel, for widgets that lay out only the rows in view."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

WHEEL_ROWS = 3


class Scroller(Widget):
    # These have priority, as actions do. Otherwise a quick `j r` would run the row above.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", priority=True),
        Binding("down,j", "move(1)", priority=True),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
        Binding("home,g", "edge(-1)", priority=True),
        Binding("end,G", "edge(1)", priority=True),
    ]

    @property
    def rows_in_view(self) -> int:
        return max(1, self.size.height)

    def action_move(self, rows: int) -> None:
        raise NotImplementedError

    def action_edge(self, direction: int) -> None:
        raise NotImplementedError

    def action_page(self, direction: int) -> None:
        self.action_move(direction * self.rows_in_view)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-WHEEL_ROWS)

    def on_mouse_scroll_down(self) -> None:
        self.action_move(WHEEL_ROWS)
