"""How each kind of step looks: its mark, its colours, and how much of it shows until expanded."""

import re
from typing import Literal, NamedTuple

from rich.text import Text
from textual.content import Content

from harness.agents.base import Entry, Role
from harness.model.log_notes import note_text
from harness.model.text import plural, safe_output, without_colour
from harness_tui.text import text
from harness_tui.theme import BAD, FAINT, GOOD, LIVE, MUTED

MAX_CHARACTERS = 20_000
"""The most characters that are shown of one line or one message."""

Detail = Literal["folded", "brief", "whole"]


class LogRow(NamedTuple):
    margin: Content
    body: Content
    """What a search looks at."""
    shortened: bool = False
    """Expanding the step would show more here."""


class _Format(NamedTuple):
    first_margin: Content
    margin: Content
    style: str = ""
    head_and_tail: tuple[int, int] = (3, 4)
    """How many lines of its head and of its tail are shown in brief."""


_RULE, _INDENT = text("  │ ", FAINT), text("  ")
# Nothing that a run prints is shown in the margin, so only Harness's own lines can have this.
_OWN_MARK = text("■ ", MUTED)
_FORMATS: dict[Role, _Format] = {
    "message": _Format(text("● "), _INDENT),
    "note": _Format(text("· ", MUTED), _INDENT, MUTED),
    "thought": _Format(text("∴ ", MUTED), _INDENT, f"italic {MUTED}", (2, 0)),
    "tool": _Format(text("▸ ", LIVE), _INDENT, head_and_tail=(3, 0)),
    "output": _Format(_RULE, _RULE, MUTED),
    "diff": _Format(_RULE, _RULE, head_and_tail=(10, 4)),
    "error": _Format(text("  ✗ ", BAD), text("  │ ", BAD), head_and_tail=(3, 6)),
    "result": _Format(text("✓ ", GOOD), _INDENT, GOOD),
}
_WHOLE = (1000, 1000)
GAP = LogRow(Content(), Content())


def of_entry(entry: Entry, width: int, detail: Detail) -> list[LogRow]:
    form = _FORMATS[entry.role]
    room = max(10, width - form.first_margin.cell_length)
    if entry.role == "message":
        # Slow to import, and not needed for the first frame.
        from harness_tui.transcript.markdown import markdown

        source = without_colour(safe_output(_truncated(entry.text)))
        bodies = [(body, False) for body in markdown(source, room)]
    else:
        bodies = _bodies(entry, form, room, detail)
    return [LogRow(form.margin if n else form.first_margin, *body) for n, body in enumerate(bodies)]


def of_line(line: bytes, width: int, *, raw: bool) -> list[LogRow]:
    """A line that is not from an agent: a command's output, or a note from Harness."""
    content = line.decode(errors="replace").removesuffix("\n")
    if raw:
        return [LogRow(Content(), part) for part in _coloured(content, raw=True).fold(width)]
    if (note := note_text(line)) is not None:
        first, *rest = of_entry(Entry("note", note), width, "whole")
        return [first._replace(margin=_OWN_MARK), *rest]
    room = max(1, width - _INDENT.cell_length)
    return [LogRow(_INDENT, part) for part in wrap_words(_coloured(content), room)]


def _bodies(entry: Entry, form: _Format, room: int, detail: Detail) -> list[tuple[Content, bool]]:
    """Each row's text, and whether it was shortened."""
    lines = entry.text.strip("\n").split("\n")
    folds = detail == "folded" and entry.role in ("output", "diff", "thought")
    head, tail = (0, 0) if folds else form.head_and_tail
    if detail == "whole":
        head, tail = _WHOLE
    hidden = len(lines) - head - tail
    if hidden <= (0 if folds else 1):
        head, tail, hidden = len(lines), 0, 0

    def laid_out(line: str) -> list[tuple[Content, bool]]:
        wrap = wrap_diff_line if entry.role == "diff" else wrap_words
        parts = wrap(_coloured(line).stylize_before(form.style), room)
        if detail == "whole" or len(parts) <= 3:
            return [(part, False) for part in parts]
        return [(parts[0], False), (parts[1], False), (parts[2][: room - 1] + "…", True)]

    bodies = [body for line in lines[:head] for body in laid_out(line)]
    if hidden:
        more = plural(hidden, "more line" if head else "line")
        bodies.append((text(f"⋯ {more}", f"italic {LIVE}"), detail != "whole"))
    bodies += [body for line in lines[head + hidden :] for body in laid_out(line)]
    if entry.role == "tool":
        call, shortened = bodies[0]
        bodies[0] = call.stylize(f"bold {LIVE}", 0, len(call.plain.partition(" ")[0])), shortened
    return bodies


def wrap_words(line: Content, room: int) -> list[Content]:
    return line.wrap(room) if line.cell_length > room else [line]


def wrap_code(line: Content, room: int) -> list[Content]:
    """Further rows are indented past the line's start, so that none looks like a line itself."""
    if line.cell_length <= room:
        return [line]
    indent = min(len(line.plain) - len(line.plain.lstrip(" +-")), room // 2)
    first, *rest = line[indent:].wrap(room - indent - 2) or [Content()]
    return [line[:indent] + first, *(part.pad_left(indent + 2) for part in rest)]


def wrap_diff_line(line: Content, room: int) -> list[Content]:
    sign = line.plain[:1]
    if sign not in ("+", "-"):
        return wrap_code(line.stylize_before(MUTED), room)
    colour, tint = (GOOD, "on $added") if sign == "+" else (BAD, "on $removed")
    parts = wrap_code(line.stylize(f"bold {colour}", 0, 1), room)
    return [part.truncate(room, pad=True).stylize_before(tint) for part in parts]


def _coloured(line: str, *, raw: bool = False) -> Content:
    if not raw:
        line = line.rstrip("\r").rpartition("\r")[2]  # a carriage return redraws its line
    styled = Text.from_ansi(safe_output(_truncated(line)))
    styled.expand_tabs()
    return Content.from_rich_text(styled)


def _truncated(content: str) -> str:
    if (more := len(content) - MAX_CHARACTERS) <= 0:
        return content
    # The cut can leave half a colour code behind.
    kept = re.sub(r"\x1b(\[[0-9;:]*)?$", "", content[:MAX_CHARACTERS])
    return f"{kept}\x1b[0m … {more:,} more characters; `harness logs` has them all"
