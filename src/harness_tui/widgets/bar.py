"""One line with a left and a right end, whose pieces can be clicked."""

from collections.abc import Sequence
from typing import NamedTuple

from textual import events
from textual.content import Content
from textual.widget import Widget

GAP = 2


class Piece(NamedTuple):
    content: Content
    action: str | None = None


class Bar(Widget):
    """The right end always shows. Of the left, as many whole pieces as fit."""

    ALLOW_SELECT = False

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self._left: Sequence[Piece] = ()
        self._right: Sequence[Piece] = ()

    def show(self, left: Sequence[Piece], right: Sequence[Piece] = ()) -> None:
        old, self._left, self._right = self.render(), left, right
        if not self.render().is_same(old):
            self.refresh()

    def render(self) -> Content:
        line = Content()
        for start, piece in self._placed():
            line = line.pad_right(start - line.cell_length) + piece.content
        return line

    async def on_click(self, event: events.Click) -> None:
        x = event.x - self.gutter.left
        for start, piece in self._placed():
            if piece.action and start <= x < start + piece.content.cell_length:
                await self.app.run_action(f"perform({piece.action!r})")

    def _placed(self) -> list[tuple[int, Piece]]:
        edge = self.size.width + GAP - sum(p.content.cell_length + GAP for p in self._right)
        placed: list[tuple[int, Piece]] = []
        x = 0
        for piece in self._left:
            room = edge - GAP - x
            if placed and piece.content.cell_length > room:
                break
            fitted = piece.content.truncate(max(1, room), ellipsis=True)
            placed.append((x, Piece(fitted, piece.action)))
            x += fitted.cell_length + GAP
        for piece in self._right:
            placed.append((edge, piece))
            edge += piece.content.cell_length + GAP
        return placed
