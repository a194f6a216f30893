"""Scrolling by key and wheel, for widgets that lay out only the rows in view."""

from textual import events
from textual.binding import Binding, BindingType

WHEEL_ROWS = 3

# These have priority, as actions do. Otherwise a quick `j r` would run the row above.
SCROLL_BINDINGS: list[BindingType] = [
    Binding("up,k", "move(-1)", priority=True),
    Binding("down,j", "move(1)", priority=True),
    Binding("pageup", "page(-1)", priority=True),
    Binding("pagedown", "page(1)", priority=True),
    Binding("home,g", "edge(-1)", priority=True),
    Binding("end,G", "edge(1)", priority=True),
]


class Scroller:
    """The actions behind `SCROLL_BINDINGS`."""

    @property
    def rows_in_view(self) -> int:
        raise NotImplementedError

    def action_move(self, rows: int) -> None:
        raise NotImplementedError

    def action_edge(self, direction: int) -> None:
        raise NotImplementedError

    def action_page(self, direction: int) -> None:
        self.action_move(direction * self.rows_in_view)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.action_move(-WHEEL_ROWS)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.action_move(WHEEL_ROWS)
