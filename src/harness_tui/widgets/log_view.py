"""A window on a log, which reads and draws only the rows that are in it."""

from itertools import islice
from textwrap import dedent
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content

from harness_tui.text import joined, lines, text
from harness_tui.theme import LIVE, MATCH
from harness_tui.transcript import search
from harness_tui.transcript.document import Document, Position
from harness_tui.transcript.layout import LogRow
from harness_tui.transcript.log_file import LogFile
from harness_tui.transcript.patch import Patch
from harness_tui.widgets.scroller import Scroller
from harness_tui.widgets.titles import set_titles

CONTEXT = 3
"""How many rows are shown above a match."""


class LogView(Scroller, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "pick(-1)", priority=True),
        Binding("right", "pick(1)", priority=True),
    ]

    def __init__(self, *, classes: str = "") -> None:
        super().__init__(classes=classes)
        self.document: Document | None = None
        self.live = False
        self.words = ""
        self._placeholder = Content()
        self._top: Position | None = None
        """The first row in view, or None to follow the end."""
        self._cursor: Position | None = None
        """The highlighted step: the one that was last jumped to or picked."""

    def open(self, path: str, kind: str, *, at_start: bool = False) -> None:
        """`kind` is a harness's, or "diff" for a run's changes."""
        try:
            document = (Patch if kind == "diff" else Document)(LogFile(path), kind)
        except OSError as error:
            self.clear(text(f"Cannot read {path}: {error.strerror}"))
            return
        self.clear()
        self.document, self._top = document, Position(0) if at_start else None
        self.remove_class("-empty")
        self._redraw()

    def clear(self, placeholder: Content | None = None) -> None:
        if self.document:
            self.document.file.close()
        self.document = self._top = self._cursor = None
        self._placeholder = placeholder or Content()
        self.set_class(bool(placeholder), "-empty")
        self._redraw()

    def check_for_output(self) -> None:
        if self.document:
            size = self.document.file.size
            if rotated := self.document.file.check_for_output():
                self._top = self._cursor = None
            if rotated or size != self.document.file.size:
                self.refresh()
        self._update_subtitle()

    def set_format(self, *, raw: bool, folded: bool) -> None:
        if self.document:
            self.document.raw, self.document.folded, self._cursor = raw, folded, None
            self.document.expanded.clear()
            self._go_to(self._top and Position(self._top.offset))

    def as_text(self) -> str:
        rows = ((row.margin + row.body).plain.rstrip() for _, row in self._window())
        return dedent("\n".join(rows))

    def highlight(self, words: str) -> None:
        self.words, self._cursor = words, None
        self._redraw()

    async def jump(self, matcher: search.Matcher, *, backwards: bool = False) -> bool:
        if not (self.document and (window := self._window())):
            return False
        # With no cursor, start just outside the view, so that a match in view is found first.
        edge, beyond = (window[-1][0], 1) if backwards else (window[0][0], -1)
        origin = self._cursor or Position(edge.offset, edge.row + beyond)
        if found := await search.find_next(self.document, matcher, origin, backwards=backwards):
            self._cursor = found
            self._reveal(found)
        return found is not None

    def step_to_expand(self) -> int | None:
        """The first expandable step in view from the cursor on, or else the last one."""
        steps = self._expandable()
        onward = (step for step in steps if self._cursor and step >= self._cursor.offset)
        return next(onward, steps[-1] if steps else None)

    def toggle(self, step: int) -> None:
        assert self.document
        self._top = self._window()[0][0]
        self.document.expanded ^= {step}
        self._cursor = Position(step)
        self._go_to(min(self._top, self._cursor))

    def action_pick(self, direction: int) -> None:
        steps, current = self._expandable(), self.step_to_expand()
        if current is not None:
            position = steps.index(current) + (direction if self._cursor else 0)
            self._cursor = Position(steps[position % len(steps)])
            self.refresh()

    def action_move(self, rows: int) -> None:
        if not (self.can_focus and self.document and (window := self._window())):
            return
        top, self._cursor = window[0][0], None
        if rows > 0:
            passed = list(islice(self.document.after(top), rows + 1))
        else:
            passed = list(islice(self.document.before(top), -rows))
        self._go_to(passed[-1][0] if passed else top)

    def action_edge(self, direction: int) -> None:
        self._cursor = None
        self._go_to(Position(0) if direction < 0 else None)

    def on_click(self, event: events.Click) -> None:
        offset, window = event.get_content_offset(self), self._window()
        if self.can_focus and offset and offset.y < len(window) and not self.text_selection:
            step = window[offset.y][0].offset
            if step in self._expandable():
                self.toggle(step)

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, self._recolour)

    def on_unmount(self) -> None:
        if self.document:
            self.document.file.close()
            self.document = None

    def render(self) -> Content:
        if not self.document:
            return self._placeholder
        window = self._window()
        bodies = [row.body for _, row in window]
        for pieces in search.matches(self.words, [row for _, row in window]):
            for n, start, end in pieces:
                bodies[n] = bodies[n].stylize(MATCH, start, end)
        at_cursor = self._cursor and self._cursor.offset
        return lines(
            *(
                text("▌" if position.offset == at_cursor else " ", LIVE) + row.margin + body
                for (position, row), body in zip(window, bodies, strict=True)
            )
        )

    def _recolour(self, theme: object) -> None:
        if self.document:
            self.document.forget_layout()
            self.refresh()

    def _expandable(self) -> list[int]:
        expanded = self.document.expanded if self.document else set()
        steps = (
            position.offset
            for position, row in self._window()
            if row.shortened or position.offset in expanded
        )
        return list(dict.fromkeys(steps))

    def _reveal(self, position: Position) -> None:
        assert self.document
        if all(position != shown for shown, _ in self._window()):
            above = [shown for shown, _ in islice(self.document.before(position), CONTEXT)]
            self._top = above[-1] if above else position
        self._redraw()

    def _go_to(self, top: Position | None) -> None:
        below = self.document.after(top) if self.document and top else iter(())
        at_end = next(islice(below, self.rows_in_view, None), None) is None
        self._top = None if at_end else top
        self._redraw()

    def _redraw(self) -> None:
        self._update_subtitle()
        self.refresh()

    def _update_subtitle(self) -> None:
        if not (self.can_focus and self.document):
            return
        if self._top is None:
            where = "following" if self.live else "end"
        elif self._top == Position(0):
            where = "top"
        else:
            where = f"{100 * self._top.offset // max(1, self.document.file.size)}%"
        set_titles(self, subtitle=joined(self.words and f"/{self.words[:30]}", where))

    def _window(self) -> list[tuple[Position, LogRow]]:
        if not (document := self.document):
            return []
        document.width, wanted = max(10, self.size.width - 1), self.rows_in_view
        rows = list(islice(document.after(self._top), wanted)) if self._top else []
        if len(rows) < wanted:
            rows = list(islice(document.before(Position(document.file.size)), wanted))[::-1]
        return rows
