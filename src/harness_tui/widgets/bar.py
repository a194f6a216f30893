"""One line with a left and a right end, whose items can be clicked."""

from collections.abc import Sequence
from typing import NamedTuple

from textual import events
from textual.content import Content
from textual.widget import Widget

from harness_tui.theme import CURRENT, MUTED


class BarItem(NamedTuple):
    content: Content
    action: str | None = None
    style: str = ""
    """Covers the space on each side of the item too."""

    @property
    def width(self) -> int:
        return self.content.cell_length + 2


def tab(content: Content, action: str, *, current: bool) -> BarItem:
    return BarItem(content, action, CURRENT if current else MUTED)


class Bar(Widget):
    """The items on the right always show. Those on the left show as far as they fit."""

    ALLOW_SELECT = False

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self._left: Sequence[BarItem] = ()
        self._right: Sequence[BarItem] = ()

    def show(self, left: Sequence[BarItem], right: Sequence[BarItem] = ()) -> None:
        old, self._left, self._right = self.render(), left, right
        if not self.render().is_same(old):
            self.refresh()

    def render(self) -> Content:
        line = Content()
        for start, item in self._placed():
            drawn = item.content.pad(1, 1).stylize_before(item.style)
            line = line.pad_right(start - line.cell_length) + drawn
        return line

    async def on_click(self, event: events.Click) -> None:
        for start, item in self._placed():
            if item.action and start <= event.x < start + item.width:
                await self.run_action(f"screen.perform({item.action!r})")

    def _placed(self) -> list[tuple[int, BarItem]]:
        edge = self.size.width - sum(item.width for item in self._right)
        placed: list[tuple[int, BarItem]] = []
        x = 0
        for item in self._left:
            if item.action and placed and item.width > edge - x:
                break
            if (room := edge - x - 2) > 0:
                fitted = item._replace(content=item.content.truncate(room, ellipsis=True))
                placed.append((x, fitted))
                x += fitted.width
        for item in self._right:
            placed.append((edge, item))
            edge += item.width
        return placed
