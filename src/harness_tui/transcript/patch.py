"""A run's changes as a document. Each file is a turn, and every character is shown literally."""

import re

from textual.content import Content

from harness.model.text import one_line
from harness_tui.theme import BAD, FAINT, GOOD, LIVE, MUTED, WARN
from harness_tui.transcript import layout
from harness_tui.transcript.document import Document, Step
from harness_tui.transcript.layout import Detail, LogRow

FILE_START = "diff --git "
_HUNK = re.compile(r"@@ -(?P<old>\d+)\S* \+(?P<new>\d+)\S* @@(?P<within>.*)")
# A link or a program has another mode, and keeps git's own line.
_STATUSES = {
    b"new file mode 100644\n": ("new ", GOOD),
    b"deleted file mode 100644\n": ("deleted ", f"bold {BAD}"),
}


class Patch(Document):
    def rows(self, step: Step, detail: Detail | None = None) -> list[LogRow]:
        if self.raw:
            return super().rows(step, detail)
        if self._is_header(step.start):
            return []
        rows = [LogRow(Content(), body) for body in self._bodies(step)]
        return [layout.GAP, *rows] if self.begins_turn(step) and step.start else rows

    def begins_turn(self, step: Step) -> bool:
        return self.file.line_at(step.start).startswith(FILE_START.encode())

    def _is_header(self, offset: int) -> bool:
        """The `index` line and the two names after it. A changed line can look like those names."""
        for start in (b"+++ ", b"--- "):
            if offset and self.file.line_at(offset).startswith(start):
                offset = self.file.start_of_line(offset - 1)
        return self.file.line_at(offset).startswith(b"index ")

    def _bodies(self, step: Step) -> list[Content]:
        assert isinstance(step.content, bytes)
        line = literal(step.content.decode(errors="replace").removesuffix("\n"))
        if line.startswith(FILE_START):
            name = Content.styled(f"{_file_name(line)} ", f"bold {LIVE}")
            if status := _STATUSES.get(self.file.line_at(step.end)):
                name += Content.styled(*status)
            rule = Content.styled("─" * (self.width - name.cell_length), FAINT)
            return (name + rule).fold(self.width)
        if line.startswith("# "):
            return layout.wrap_words(Content.styled(f"▲ {line[2:]}", WARN), self.width)
        if line.startswith(("+", "-")):
            return layout.wrap_diff_line(Content(line), self.width)
        if line.startswith(" "):
            return layout.wrap_code(Content(line), self.width)
        if hunk := _HUNK.fullmatch(line):
            is_whole_file = "0" in (hunk["old"], hunk["new"])
            line = "" if is_whole_file else f"⋯ line {hunk['new']} {hunk['within']}"
        if not line or step.content in _STATUSES:
            return []
        return layout.wrap_words(Content.styled(line, MUTED), self.width)


def literal(line: str) -> str:
    """A line of code. A colour or a carriage return in it could otherwise hide the rest."""
    more = len(line) - layout.MAX_CHARACTERS
    shown = one_line(line[: layout.MAX_CHARACTERS].expandtabs(4))
    return f"{shown} … {more:,} more characters" if more > 0 else shown


def _file_name(line: str) -> str:
    """The two names are the same, unless the file was renamed."""
    names = line.removeprefix(FILE_START)
    name = names[2 : len(names) // 2]
    return (
        name if names == f"a/{name} b/{name}" else names.removeprefix("a/").replace(" b/", " → ", 1)
    )
