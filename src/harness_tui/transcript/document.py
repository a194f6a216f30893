"""A log as a sequence of steps, each of which is read and laid out only when it is needed."""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import islice, takewhile
from typing import NamedTuple

from harness.agents import AGENTS
from harness.agents.base import Entry
from harness.agents.stream import begins_turn, entries
from harness_tui.transcript import layout
from harness_tui.transcript.calls import pair_calls
from harness_tui.transcript.layout import Detail, LogRow
from harness_tui.transcript.log_file import LogFile

MAX_FRAGMENTS = 2000
MAX_CALL_DISTANCE = 200
"""The most lines that are searched for a call's result, or for a result's call."""
LOOK_BACK = 8
"""The most hidden lines between two steps of one turn."""


class Position(NamedTuple):
    """A step's byte offset, and a row within it. A step can have several rows, or none."""

    offset: int
    row: int = 0


class Step(NamedTuple):
    """One line of the log, or all the lines of a message that was streamed in fragments."""

    start: int
    end: int
    content: tuple[Entry, ...] | bytes
    """Bytes if the line is not part of an agent's stream."""


class Document:
    def __init__(self, file: LogFile, kind: str) -> None:
        self.file, self.kind = file, kind
        self.width = 80
        self.raw = self.folded = False
        self.expanded: set[int] = set()
        """The offsets of the steps that are shown in full."""
        self._entries = lru_cache(maxsize=512)(entries)
        self._laid_out = lru_cache(maxsize=256)(_lay_out)

    @property
    def has_steps(self) -> bool:
        """Whether it is read as an agent's stream."""
        return not self.raw and self.kind in AGENTS and AGENTS[self.kind].prints_json

    def forget_layout(self) -> None:
        self._laid_out.cache_clear()

    def step_at(self, start: int) -> Step:
        """The step that contains the line at offset `start`."""
        step = self._line(start)
        if isinstance(step.content, tuple) and any(entry.call for entry in step.content):
            earlier = partial(self._entries_around, step, backwards=True)
            later = partial(self._entries_around, step)
            return step._replace(content=pair_calls(step.content, earlier, later))
        if not _is_fragment(step):
            return step
        before = list(islice(self._fragments(step, backwards=True), MAX_FRAGMENTS))
        parts = [*reversed(before), step, *islice(self._fragments(step), MAX_FRAGMENTS)]
        message = "".join(e.text for part in parts for e in part.content if isinstance(e, Entry))
        return Step(parts[0].start, parts[-1].end, (Entry("message", message),))

    def rows(self, step: Step, detail: Detail | None = None) -> list[LogRow]:
        usual: Detail = "folded" if self.folded else "brief"
        detail = detail or ("whole" if step.start in self.expanded else usual)
        rows = self._laid_out(step.content, self.width, detail, self.raw)
        return [layout.GAP, *rows] if rows and self.begins_turn(step) else rows

    def begins_turn(self, step: Step) -> bool:
        """A turn begins at the agent's first message, after a tool's output, and at the result."""
        if isinstance(step.content, bytes) or not step.content or not step.start:
            return False
        entry = step.content[0]
        if entry.role in ("note", "output", "diff", "error"):
            return False
        for earlier in islice(self._steps_before(step.start), LOOK_BACK):
            if isinstance(earlier.content, bytes):
                return True
            if earlier.content:
                previous = earlier.content[-1]
                stands_apart = previous.role in ("note", "diff") or entry.role == "result"
                return stands_apart or begins_turn(previous, entry)
        return False

    def after(self, position: Position) -> Iterator[tuple[Position, LogRow]]:
        """The row at `position`, and each one below it."""
        offset, skip = position
        while offset < self.file.size:
            step = self.step_at(offset)
            rows = self.rows(step)
            yield from ((Position(step.start, n), rows[n]) for n in range(skip, len(rows)))
            offset, skip = max(step.end, offset + 1), 0

    def before(self, position: Position) -> Iterator[tuple[Position, LogRow]]:
        """Each row above `position`, nearest first."""
        if position.row:
            rows = self.rows(self.step_at(position.offset))[: position.row]
            yield from ((Position(position.offset, n), rows[n]) for n in reversed(range(len(rows))))
        for step in self._steps_before(position.offset):
            rows = self.rows(step)
            yield from ((Position(step.start, n), rows[n]) for n in reversed(range(len(rows))))

    def _steps_before(self, offset: int) -> Iterator[Step]:
        while offset > 0:
            step = self.step_at(self.file.start_of_line(offset - 1))
            yield step
            offset = step.start

    def _line(self, start: int) -> Step:
        line = self.file.line_at(start)
        found = self._entries(self.kind, line) if self.has_steps else None
        return Step(start, start + len(line), line if found is None else tuple(found))

    def _entries_around(self, step: Step, *, backwards: bool = False) -> Iterator[Entry]:
        """Nearest first."""
        for line in islice(self._lines_from(step, backwards=backwards), MAX_CALL_DISTANCE):
            found = (Entry("note", ""),) if isinstance(line.content, bytes) else line.content
            yield from reversed(found) if backwards else found

    def _fragments(self, step: Step, *, backwards: bool = False) -> Iterator[Step]:
        return takewhile(_is_fragment, self._lines_from(step, backwards=backwards))

    def _lines_from(self, step: Step, *, backwards: bool) -> Iterator[Step]:
        while True:
            if backwards and step.start > 0:
                step = self._line(self.file.start_of_line(step.start - 1))
            elif not backwards and step.end < self.file.size:
                step = self._line(step.end)
            else:
                return
            yield step


def _is_fragment(step: Step) -> bool:
    return isinstance(step.content, tuple) and any(entry.fragment for entry in step.content)


def _lay_out(
    content: tuple[Entry, ...] | bytes, width: int, detail: Detail, raw: bool
) -> list[LogRow]:
    if isinstance(content, bytes):
        return layout.of_line(content, width, raw=raw)
    shown = (entry for entry in content if entry.text.strip())
    return [row for entry in shown for row in layout.of_entry(entry, width, detail)]
