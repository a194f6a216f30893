"""A run's result as pages of rows: its text, and each finding with the code that it is about."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from rich.syntax import Syntax
from textual.content import Content

from harness.agents.base import Entry
from harness.model.units import MIB
from harness.store.files import read_untrusted
from harness_tui.text import joined, text
from harness_tui.theme import BAD, FAINT, GOOD, MUTED, WARN
from harness_tui.transcript import layout
from harness_tui.transcript.patch import literal

MAX_FILE = 8 * MIB
MAX_CODE_LINES = 200
CONTEXT_LINES = 4
SEVERITY_STYLES = {"blocker": BAD, "major": WARN, "minor": MUTED}


class Finding(NamedTuple):
    path: str
    line: int
    end_line: int
    severity: str
    title: str
    body: str
    suggestion: str | None

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}" + f"-{self.end_line}" * (self.end_line > self.line)


class Result(NamedTuple):
    text: str
    """Markdown."""
    findings: list[Finding]


def read_result(path: Path) -> Result:
    """Raises OSError."""
    content = read_untrusted(path, MAX_FILE).decode("utf-8-sig", errors="replace")
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(content), dict):
            return _from_fields(fields)
    return Result(content, [])


def _from_fields(fields: dict[str, Any]) -> Result:
    """Fields that the forge verbs do not read, or that have another shape, are shown as JSON."""
    parts, findings = [], []
    for name, mark in (("title", "# "), ("summary", "")):
        if isinstance(fields.get(name), str):
            parts.append(mark + fields.pop(name))
    if isinstance(listed := fields.get("findings"), list):
        findings = [finding for item in listed if (finding := _finding(item))]
        fields["findings"] = [item for item in listed if not _finding(item)]
    if rest := {name: value for name, value in fields.items() if value not in (None, [])}:
        parts.append(f"```json\n{json.dumps(rest, indent=2, ensure_ascii=False)}\n```")
    ranks = {severity: rank for rank, severity in enumerate(SEVERITY_STYLES)}
    findings.sort(key=lambda finding: ranks.get(finding.severity, len(ranks)))
    return Result("\n\n".join(parts), findings)


def _finding(item: Any) -> Finding | None:
    match item:
        case {"path": str(path), "line": int(line), "title": str(title)}:
            end, suggestion = item.get("end_line"), item.get("suggestion")
            return Finding(
                *(path, line, max(line, end) if isinstance(end, int) else line),
                *(str(item.get("severity") or ""), title, str(item.get("body") or "")),
                suggestion if isinstance(suggestion, str) else None,
            )
    return None


def text_rows(markdown: str, width: int) -> list[Content]:
    return [row.body for row in layout.of_entry(Entry("message", markdown), width, "whole")]


def finding_rows(finding: Finding, workspace: Path | None, width: int) -> list[Content]:
    severity = text(finding.severity, SEVERITY_STYLES.get(finding.severity, MUTED))
    return [
        *layout.wrap_words(text(finding.title, "bold"), width),
        *layout.wrap_words(joined(severity, text(finding.place, MUTED)), width),
        Content(),
        *_code_rows(finding, workspace, width),
        Content(),
        *text_rows(finding.body, width),
    ]


def _code_rows(finding: Finding, workspace: Path | None, width: int) -> list[Content]:
    """The finding's lines among their neighbours, and under them what it suggests instead."""
    first, last = max(1, finding.line - CONTEXT_LINES), finding.end_line + CONTEXT_LINES
    source = _read_lines(workspace, finding.path)[first - 1 : last][:MAX_CODE_LINES]
    digits = len(str(first + len(source)))

    def rows(label: object, mark: Content, line: Content, tint: str = "") -> list[Content]:
        room = max(10, width - digits - 3)
        parts = (part.truncate(room, pad=True) for part in layout.wrap_code(line, room))
        return [
            text(f"{'' if n else label:>{digits}} ", MUTED)
            + (text("│ ", FAINT) if n else mark)
            + part.stylize_before(tint)
            for n, part in enumerate(parts)
        ]

    suggested = []
    if finding.suggestion is not None:
        for line in _highlighted(finding.suggestion.splitlines()[:MAX_CODE_LINES], finding.path):
            suggested += rows("", text("+ ", GOOD), line, "on $added")
    if not source:
        why = "The workspace has no such line." if workspace else "The workspace is not here."
        return [text(why, f"italic {MUTED}"), *suggested]
    marked = (text("▌ ", WARN), "on $selected")
    if finding.suggestion is not None:
        marked = (text("- ", BAD), "on $removed")
    above, below = list[Content](), list[Content]()
    for number, line in enumerate(_highlighted(source, finding.path), first):
        if number < finding.line and not (above or line.plain.strip()):
            continue
        is_marked = finding.line <= number <= finding.end_line
        mark, tint = marked if is_marked else (text("│ ", FAINT), "")
        (below if number > finding.end_line else above).extend(rows(number, mark, line, tint))
    return [*above, *suggested, *below]


def _read_lines(workspace: Path | None, name: str) -> list[str]:
    """The agent chose the name, so it may lead anywhere."""
    with suppress(OSError, ValueError, RuntimeError):
        if workspace and (path := (workspace / name).resolve()).is_relative_to(workspace.resolve()):
            content = read_untrusted(path, MAX_FILE).decode("utf-8-sig", errors="replace")
            return content.replace("\r\n", "\n").removesuffix("\n").split("\n")
    return []


def _highlighted(source: list[str], path: str) -> list[Content]:
    syntax = Syntax("", Syntax.guess_lexer(path), theme="ansi_dark")
    code = syntax.highlight("\n".join(map(literal, source)) + "\n")
    return [Content.from_rich_text(line) for line in code.split("\n")][: len(source)]
