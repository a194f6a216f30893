"""Transcript entries that are the same for every agent."""

import json

from harness.agents.base import Entry, Report
from harness.model.records import Json
from harness.model.text import plural

_SUBJECTS = ("command", "file_path", "filePath", "url", "pattern", "query", "description")
# A diff takes quadratic time at worst, so a larger edit is shown as a plain replacement.
_MAX_DIFF_LINES = 1000


def start_entry(model: object = None) -> Entry:
    return Entry("note", f"started with {model}" if model else "started")


def result_entry(report: Report, *details: object) -> Entry:
    """The outcome and usage on one line, followed by the agent's error messages."""
    facts = [report.failure or "done"]
    if report.turns:
        facts.append(plural(report.turns, "turn"))
    if report.cost_usd is not None:
        facts.append(f"${report.cost_usd:.4f}")
    elif report.input_tokens and report.output_tokens:
        facts.append(f"{report.input_tokens:,} tokens in, {report.output_tokens:,} out")
    if report.denials:
        facts.append(f"{plural(report.denials, 'tool call')} denied")
    lines = [", ".join(facts), *(text for text in details if text and isinstance(text, str))]
    return Entry("error" if report.failure else "result", "\n".join(lines))


def tool_call(name: str, arguments: Json) -> list[Entry]:
    """A call, and the change that it asks for if it edits or writes a file."""
    subjects = (arguments[key] for key in _SUBJECTS if key in arguments)
    subject = next(subjects, None) or json.dumps(arguments, ensure_ascii=False)
    call = Entry("tool", f"{name} {subject}")
    match arguments:
        case {"old_string": str(old), "new_string": str(new)}:
            return [call, _diff(old, new)]
        case {"oldString": str(old), "newString": str(new)}:
            return [call, _diff(old, new)]
        case {"content": str(new)} if "file_path" in arguments or "filePath" in arguments:
            return [call, _diff("", new)]
    return [call]


def of_call(call: object, *entries: Entry) -> list[Entry]:
    """Mark entries with their call's ID, since the results of several calls come in any order."""
    return [entry._replace(call=call if isinstance(call, str) else None) for entry in entries]


def _diff(old: str, new: str) -> Entry:
    """A unified diff without headers, because a tool call gives no line numbers."""
    from difflib import unified_diff  # imported late to keep a run's shim small

    before, after = old.splitlines(), new.splitlines()
    if len(before) + len(after) > _MAX_DIFF_LINES:
        rows = [*(f"-{row}" for row in before), *(f"+{row}" for row in after)]
    else:
        rows = list(unified_diff(before, after, n=_MAX_DIFF_LINES))[3:]
    return Entry("diff", "\n".join(rows))
