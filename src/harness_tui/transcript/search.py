"""Finding the next match, error or turn in a document."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing
from typing import NamedTuple

from harness.model.text import without_colour
from harness_tui.transcript.document import Document, Position, Step
from harness_tui.transcript.layout import LogRow
from harness_tui.transcript.patch import FILE_START

_FAILURE = re.compile(r"\b(error|failed|fatal|panic|traceback|timed.out)\b")


class Matcher(NamedTuple):
    may_match: Callable[[str], object]
    """A quick first test on lower-case text. It may give false positives."""
    rows: Callable[[Document, Step], list[int]]
    """The rows of a step that match."""


def words(typed: str) -> Matcher:
    """Matches the text as shown, whatever escapes, Markdown, colours or line breaks it has."""
    parts = re.findall(r"\w+", typed.lower()) or [typed.strip()]

    def may_match(content: str) -> bool:
        return all(part in content for part in parts)

    def rows(document: Document, step: Step) -> list[int]:
        if not isinstance(step.content, bytes):
            if not may_match(without_colour("\n".join(e.text for e in step.content)).lower()):
                return []
            in_full = _starts(typed, document.rows(step, "whole"))
            if len(in_full) > len(_starts(typed, document.rows(step))):  # a match is hidden
                document.expanded.add(step.start)
        return _starts(typed, document.rows(step))

    return Matcher(may_match, rows)


def matches(typed: str, rows: Sequence[LogRow]) -> Iterator[list[tuple[int, int, int]]]:
    """Each match, as the row, start and end of each of its pieces."""
    pattern = r"\s+".join("\n?".join(map(re.escape, word)) for word in typed.split())
    shown = "\n".join(row.body.plain for row in rows)
    for match in re.finditer(pattern, shown, re.IGNORECASE) if pattern else ():
        row = shown.count("\n", 0, match.start())
        start, pieces = match.start() - shown.rfind("\n", 0, match.start()) - 1, []
        for n, piece in enumerate(match[0].split("\n"), row):
            pieces.append((n, start, start + len(piece)))
            start = 0
        yield pieces


def _starts(typed: str, rows: Sequence[LogRow]) -> list[int]:
    return [pieces[0][0] for pieces in matches(typed, rows)]


def _failure(document: Document, step: Step) -> list[int]:
    if isinstance(step.content, bytes):
        return [0] if _FAILURE.search(_plain(step.content)) else []
    return [0] if any(entry.role == "error" for entry in step.content) else []


def _turn(document: Document, step: Step) -> list[int]:
    first_row = 1 if step.start else 0  # after the gap above the turn
    return [first_row] if document.begins_turn(step) else []


ERROR = Matcher(_FAILURE.search, _failure)
# Only JSON lines can match, and `find_next` tries them all.
TURN = Matcher(lambda content: False, _turn)
FILE = Matcher(lambda content: FILE_START in content, _turn)


async def find_next(
    document: Document, matcher: Matcher, origin: Position, *, backwards: bool = False
) -> Position | None:
    """The nearest match after `origin`, wrapping around at the end."""

    def may_match(content: bytes) -> bool:
        return (document.has_steps and b"{" in content) or bool(matcher.may_match(_plain(content)))

    step = document.step_at(origin.offset)
    rows = matcher.rows(document, step)
    if nearer := [row for row in rows if (row < origin.row if backwards else row > origin.row)]:
        return Position(step.start, nearer[-1 if backwards else 0])
    lines = document.file.scan(
        step.start if backwards else step.end, may_match, backwards=backwards
    )
    checked = range(0)
    async with aclosing(lines):
        async for offset in lines:
            if offset not in checked:
                step = document.step_at(offset)
                if rows := matcher.rows(document, step):
                    return Position(step.start, rows[-1 if backwards else 0])
                checked = range(step.start, step.end)
    return None


def _plain(content: bytes) -> str:
    return without_colour(content.decode(errors="replace")).lower()
