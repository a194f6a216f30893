"""Reading an agent's JSON stream, for its record and for people."""

from harness.agents import AGENTS
from harness.agents.base import Agent, Entry, Report, Role
from harness.model.lines import LineBuffer
from harness.model.log_notes import note_text, resembles_note
from harness.model.records import Json
from harness.model.text import ERASE_LINE, safe_output, without_colour
from harness.model.units import MIB
from harness.payloads import strict_json

MAX_LINE = 8 * MIB
HEAD_LINES = TAIL_LINES = 6
MAX_OPEN_CALLS = 100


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
        if self._agent.prints_json and (message := _parse_line(line)[1]):
            self._agent.observe(message, self.report)
        else:
            self._agent.observe_text(without_colour(_plain_text(line)), self.report)


def entries(kind: str, line: bytes) -> list[Entry] | None:
    """One line of a log as transcript entries, or None if it is to be shown as it is.

    Their text is the agent's own, and is not yet safe for a terminal.
    """
    agent = AGENTS.get(kind) if note_text(line) is None else None
    before, message = _parse_line(line) if agent else (line, None)
    described = agent.describe(message) if agent and message else None
    if described is None:
        return None
    stderr = Entry("note", before.decode(errors="replace"))
    return [e for e in (stderr, *described) if e.fragment or e.is_result or e.text.strip()]


def repeated_call(call: Entry | None) -> Entry:
    """What stands above a result, when other things were shown since its call."""
    return Entry("tool", call.text.partition("\n")[0] if call else "(an earlier call)")


def begins_turn(previous: Entry, entry: Entry) -> bool:
    """Whether `entry` is the model's first output after a tool result."""
    return previous.role in ("output", "error") and entry.role in ("thought", "message", "tool")


class Transcript:
    """A log as lines for a person: safe for a terminal, with ANSI colour.

    A tool call is held until its result comes, so that each result is under its own call.
    """

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._fragments = ""
        self._held: list[Entry] = []
        self._unanswered: dict[str | None, Entry] = {}
        """Calls that have been shown, by ID."""
        self._last_call: str | None = None
        """Of the entry that was shown last."""

    def feed(self, line: bytes) -> list[str]:
        """The rows to show for the next line of the log. Fragments are held until they end."""
        described = entries(self._kind, line)
        if described is None:
            text = _plain_text(line)
            is_forged = note_text(line) is None and resembles_note(text)
            return [*self.flush(), f"(printed by the run) {text}" if is_forged else text]
        shown = []
        for entry in described:
            if entry.fragment and len(self._fragments) < MAX_LINE:
                shown += self.flush_calls()
                self._fragments += entry.text
            elif entry.is_call:
                shown += self.flush() if len(self._held) >= MAX_OPEN_CALLS else self._flush_text()
                self._held.append(entry)
            elif entry.is_result:
                shown += [*self._flush_text(), *self._show(*self._take_call(entry), entry)]
            else:
                shown += [*self.flush(), *self._show(entry)]
        return shown

    def flush(self) -> list[str]:
        return [*self._flush_text(), *self.flush_calls()]

    def flush_calls(self) -> list[str]:
        """Show the calls that have no result yet, as when the log has no more for now."""
        held, self._held = self._held, []
        self._unanswered |= {entry.call: entry for entry in held if entry.role == "tool"}
        while len(self._unanswered) > MAX_OPEN_CALLS:
            del self._unanswered[next(iter(self._unanswered))]
        return self._show(*held)

    def _flush_text(self) -> list[str]:
        text, self._fragments = self._fragments, ""
        return self._show(Entry("message", text)) if text.strip() else []

    def _take_call(self, result: Entry) -> list[Entry]:
        """What to show above the result."""
        call = [entry for entry in self._held if entry.call == result.call]
        self._held = [entry for entry in self._held if entry.call != result.call]
        shown_before = self._unanswered.pop(result.call, None)
        if call or self._last_call == result.call or not result.text.strip():
            return call
        return [repeated_call(shown_before)]

    def _show(self, *described: Entry) -> list[str]:
        rows = []
        for entry in described:
            if entry.text.strip():
                rows += _rows(entry)
                self._last_call = self._last_call if entry.role == "note" else entry.call
        return rows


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


def _parse_line(line: bytes) -> tuple[bytes, Json | None]:
    """Any leading text, and the JSON message. stderr can leave an unfinished line before it."""
    before, brace, rest = line.partition(b"{")
    try:
        return before, strict_json.loads((brace + rest).decode()) if brace else None
    except ValueError:
        return line, None


def _plain_text(line: bytes) -> str:
    """Without what the program itself has erased, such as its progress."""
    kept = line.decode(errors="replace").rpartition(ERASE_LINE)[2]
    return safe_output(kept.removesuffix("\n"))
