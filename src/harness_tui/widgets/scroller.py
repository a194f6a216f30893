"""The keys and the wheel, for widgets that are too long to be laid out whole."""

from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.widget import Widget

WHEEL_ROWS = 3


class Scroller(Widget, can_focus=True):
    # With priority, as actions have: or a quick `j r` would run the row above.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "step(-1)", priority=True),
        Binding("down,j", "step(1)", priority=True),
        Binding("pageup", "turn(-1)", priority=True),
        Binding("pagedown", "turn(1)", priority=True),
        Binding("home,g", "edge(-1)", priority=True),
        Binding("end,G", "edge(1)", priority=True),
    ]

    @property
    def page(self) -> int:
        return max(1, self.size.height)

    def move(self, rows: int) -> None:
        raise NotImplementedError

    def action_edge(self, direction: int) -> None:
        raise NotImplementedError

    def action_step(self, direction: int) -> None:
        self.move(direction)

    def action_turn(self, direction: int) -> None:
        self.move(direction * self.page)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.move(-WHEEL_ROWS)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.move(WHEEL_ROWS)
