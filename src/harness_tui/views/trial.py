"""A trial's report as rows: its events, its totals, and one event's runs side by side."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from textual.content import Content

from harness.protocol import phrases
from harness.trials import text as words
from harness.trials.findings import Kind
from harness.trials.report import EventReport, Report, RunReport
from harness.trials.side_by_side import MAX_SHOWN, side_by_side
from harness_tui.text import joined, text
from harness_tui.theme import BAD, FAINT, GOOD, LIVE, MUTED, WARN
from harness_tui.transcript import layout
from harness_tui.views import symbols
from harness_tui.views.column_layout import Column
from harness_tui.views.result import SEVERITY_STYLES, read_result, text_rows

_VERDICTS: dict[Kind, tuple[str, str, str]] = {
    "fixed_found_again": ("fixed", "found again", GOOD),
    "fixed_missed": ("fixed", "missed", BAD),
    "dismissed_raised_again": ("dismissed", "raised again", WARN),
    "dismissed_dropped": ("dismissed", "dropped", GOOD),
    "undecided_found_again": ("undecided", "found again", MUTED),
    "undecided_dropped": ("undecided", "dropped", MUTED),
    "new": ("", "new", LIVE),
}
"""What the team did with a finding, what the trial did, and the style for the latter."""
_TO_LOOK_AT: tuple[Kind, ...] = ("fixed_missed", "dismissed_raised_again", "new")
_SIGNS = {"+": GOOD, "-": BAD}


def _outcome(report: RunReport | None) -> Content:
    if report is None:
        return text("not started", MUTED)
    return joined(symbols.outcome(report.run), text(phrases.cost(report.run), MUTED), by=" ")


def _to_look_at(event: EventReport) -> Content:
    findings = event.changed[0].findings if event.is_compared else None
    counts = Counter(finding.kind for finding in findings or [])
    kinds = filter(counts.get, _TO_LOOK_AT)
    return joined(*(text(f"{counts[k]} {_VERDICTS[k][1]}", _VERDICTS[k][2]) for k in kinds))


EVENT_COLUMNS: list[Column[EventReport]] = [
    Column("EVENT", lambda event: event.subject or _run_number(event), min_width=16),
    Column("ORIGINAL", lambda event: event.original and _outcome(event.original), drop=1),
    Column("TRIAL", lambda event: _outcome(next(iter(event.changed), None))),
    Column("FINDINGS", _to_look_at, min_width=12),
]


def _run_number(event: EventReport) -> str:
    return f"run {event.original.run['run_id']}" if event.original else "from a file"


def total_rows(report: Report) -> Iterator[Content]:
    rows = list(map(words.total_row, report.totals))
    if not rows:
        yield text("No event has all of its runs yet.", MUTED)
    titles = [title for title in (rows[0] if rows else ()) if any(row[title] for row in rows)]
    widths = {title: max(len(title), *(len(row[title]) for row in rows)) for title in titles}
    for row in [dict(zip(titles, titles, strict=True)), *rows] if rows else ():
        line = "  ".join(row[title].ljust(width) for title, width in widths.items()).rstrip()
        yield text(line, "" if row in rows else MUTED)
    for note in report.notes:
        yield from (Content(), text(note, MUTED))


def comparison_rows(report: Report, event: EventReport, width: int) -> list[Content]:
    """Of repeats, only the first is shown."""
    pair = next(side_by_side(replace(report, events=[event]), "changes_file"), None)
    if not (pair and event.original) or event.changed[0].run["outcome"] == "running":
        return [text("The trial has no result for this event yet.", MUTED)]
    room, runs = max(16, (width - 3) // 2), (event.original, event.changed[0])
    verdicts = event.changed[0].findings if event.is_compared else None
    sections = [
        [_heading(title, run) for title, run in zip(("Original", "Trial"), runs, strict=True)],
        *(_finding_cells(event.changed[0], index) for index in range(len(verdicts or ()))),
        [_result_rows(run, room) for run in runs],
        [_diff_rows(side.text) if _has_diff(runs) else [] for side in pair.sides],
    ]
    rows: list[Content] = []
    for left, right in filter(any, sections):
        wrapped = (_wrapped([*side, Content()], room) for side in (left, right))
        for one, other in zip_longest(*wrapped, fillvalue=Content()):
            rows.append(one.truncate(room, pad=True) + text(" │ ", FAINT) + other)
    return rows[:-1]


def _heading(title: str, report: RunReport) -> list[Content]:
    figures = text(phrases.took(report.run), MUTED)
    return [joined(text(title, "bold"), _outcome(report), figures, by="  ")]


def _finding_cells(report: RunReport, index: int) -> list[list[Content]]:
    finding = (report.findings or [])[index]
    by_team, by_trial, style = _VERDICTS[finding.kind]
    severity = text(finding.severity, SEVERITY_STYLES.get(finding.severity, MUTED))
    place = text(f"{finding.path}:{finding.line}", MUTED)
    about = [text(finding.title), joined(severity, place, by_team)]
    verdict = text(by_trial, f"bold {style}")
    return [about, [verdict]] if by_team else [[], [joined(verdict, about[0], by="  "), about[1]]]


def _result_rows(report: RunReport, width: int) -> list[Content]:
    with suppress(KeyError, OSError):
        return text_rows(read_result(Path(report.run["result_file"])).text[:MAX_SHOWN], width)
    return [text(report.run.get("error") or "It left no result.", MUTED)]


def _has_diff(runs: Sequence[RunReport]) -> bool:
    return any("changes_file" in report.run for report in runs)


def _diff_rows(patch: str) -> list[Content]:
    return [text(line, _SIGNS.get(line[:1], MUTED)) for line in patch.split("\n")]


def _wrapped(rows: Sequence[Content], width: int) -> list[Content]:
    return [part for row in rows for part in layout.wrap_words(row, width) or [row]]
