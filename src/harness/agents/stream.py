"""Reading an agent's JSON stream, for its record and for people."""

import re

from harness.agents import AGENTS
from harness.agents.base import Agent, Entry, Report, Role
from harness.model.lines import LineBuffer
from harness.model.records import Json
from harness.model.text import safe_output
from harness.model.units import MIB
from harness.payloads import strict_json

MAX_LINE = 8 * MIB
HEAD_LINES = TAIL_LINES = 6

_COLOUR = re.compile(r"\x1b\[[0-9;:]*m")


# The mark that opens an entry, and its colour.
_STYLES: dict[Role, tuple[str, str]] = {
    "note": ("·", "2"),
    "message": ("●", "0"),
    "thought": ("…", "2;3"),
    "tool": ("→", "36"),
    "diff": (" ", "2"),
    "output": (" ", "2"),
    "result": ("✔", "32"),
    "error": ("✘", "31"),
}
_CHANGE_COLOURS = {"+": "32", "-": "31"}


class ReportReader:
    """Builds a report from output as it arrives."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._lines = LineBuffer(MAX_LINE)
        self.report = Report()

    def feed(self, data: bytes) -> None:
        for line in self._lines.feed(data):
            self._read(line)

    def finish(self) -> Report:
        if rest := self._lines.flush():
            self._read(rest)
        return self.report

    def _read(self, line: bytes) -> None:
        if self._agent.prints_json and (message := _split(line)[1]):
            self._agent.observe(message, self.report)
        else:
            self._agent.observe_text(_COLOUR.sub("", _as_it_is(line)), self.report)


def entries(kind: str, line: bytes) -> list[Entry] | None:
    """One line of a log as steps of a transcript, or None if it is to be shown as it is.

    Their text is the agent's own, and is not yet safe for a terminal.
    """
    agent = AGENTS.get(kind)
    before, message = _split(line) if agent else (line, None)
    steps = agent.describe(message) if agent and message else None
    if steps is None:
        return None
    stray = Entry("note", before.decode(errors="replace"))
    return [step for step in (stray, *steps) if step.fragment or step.text.strip()]


def begins_turn(previous: Entry, entry: Entry) -> bool:
    """Whether the model speaks again at `entry`, having been given what its tools returned."""
    return previous.role in ("output", "error") and entry.role in ("thought", "message", "tool")


class Transcript:
    """A log as lines for a person: safe for a terminal, with ANSI colour."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._fragments = ""

    def feed(self, line: bytes) -> list[str]:
        """What one more line of the log shows. A message in fragments waits until it is whole."""
        steps = entries(self._kind, line)
        if steps is None:
            return [*self.flush(), _as_it_is(line)]
        shown = []
        for step in steps:
            if step.fragment and len(self._fragments) < MAX_LINE:
                self._fragments += step.text
            else:
                shown += [*self.flush(), *_rows(step)]
        return shown

    def flush(self) -> list[str]:
        text, self._fragments = self._fragments, ""
        return _rows(Entry("message", text)) if text.strip() else []


def _rows(entry: Entry) -> list[str]:
    mark, colour = _STYLES[entry.role]
    colours = _CHANGE_COLOURS if entry.role == "diff" else {}
    rows = safe_output(entry.text).strip("\n").split("\n")
    hidden = len(rows) - HEAD_LINES - TAIL_LINES
    if entry.role in ("tool", "diff", "output", "error") and hidden > 1:
        rows[HEAD_LINES:-TAIL_LINES] = [f"({hidden} more lines in the raw log)"]
    return [
        f"\x1b[{colours.get(row[:1], colour)}m{' ' if number else mark} {row}\x1b[0m"
        for number, row in enumerate(rows)
    ]


def _split(line: bytes) -> tuple[bytes, Json | None]:
    """A message, and what is in front of it: stderr shares the terminal, and may end no line."""
    before, brace, rest = line.partition(b"{")
    try:
        return before, strict_json.loads((brace + rest).decode()) if brace else None
    except ValueError:
        return line, None


def _as_it_is(line: bytes) -> str:
    return safe_output(line.decode(errors="replace").removesuffix("\n"))
