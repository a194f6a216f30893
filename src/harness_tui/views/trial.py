"""A trial's report as rows: its events, its totals, and one event's runs side by side."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path

from textual.content import Content

from harness.display import phrases
from harness.trials import text as words
from harness.trials.findings import Finding, Kind
from harness.trials.report import EventReport, Report, RunReport
from harness.trials.side_by_side import MAX_SHOWN, side_by_side
from harness_tui.text import joined, text
from harness_tui.theme import BAD, FAINT, GOOD, LIVE, MUTED, WARN
from harness_tui.transcript import layout
from harness_tui.views import symbols
from harness_tui.views.column_layout import OPTIONAL, Column
from harness_tui.views.result import SEVERITY_STYLES, read_result, text_rows

_VERDICTS: dict[Kind, tuple[str, str, str]] = {
    "fixed_found_again": ("The team fixed it.", "found again", GOOD),
    "fixed_missed": ("The team fixed it.", "missed", BAD),
    "dismissed_raised_again": ("The team dismissed it.", "raised again", WARN),
    "dismissed_dropped": ("The team dismissed it.", "dropped", GOOD),
    "undecided_found_again": ("The team has not decided.", "found again", MUTED),
    "undecided_dropped": ("The team has not decided.", "dropped", MUTED),
    "new": ("", "new", LIVE),
}
"""What the team did with a finding, what the trial did, and the style for the latter."""
_TO_LOOK_AT: dict[Kind, str] = {
    "fixed_missed": "fixed but missed",
    "dismissed_raised_again": "dismissed but raised",
    "new": "new",
    "dismissed_dropped": "dismissed and dropped",
}
_SIGNS = {"+": GOOD, "-": BAD}


def _outcome(report: RunReport | None) -> Content:
    if report is None:
        return text("not started", MUTED)
    cost = "cost unknown" if report.run.get("cost_unknown") else phrases.cost(report.run)
    return joined(symbols.outcome(report.run), text(cost, MUTED), by=" ")


def _to_look_at(event: EventReport) -> Content:
    findings = event.changed[0].findings if event.is_compared else None
    counts = Counter(finding.kind for finding in findings or [])
    kinds = filter(counts.get, _TO_LOOK_AT)
    return joined(*(text(f"{counts[k]} {_TO_LOOK_AT[k]}", _VERDICTS[k][2]) for k in kinds))


EVENT_COLUMNS: list[Column[EventReport]] = [
    Column("EVENT", lambda event: event.subject or _run_number(event), min_width=16),
    Column(
        "ORIGINAL", lambda event: _outcome(event.original) if event.original else "", drop=OPTIONAL
    ),
    Column("TRIAL", lambda event: _outcome(next(iter(event.changed), None))),
    Column("FINDINGS", _to_look_at, min_width=12),
]


def _run_number(event: EventReport) -> str:
    return f"run {event.original.run['run_id']}" if event.original else "from a file"


def total_rows(report: Report, width: int) -> Iterator[Content]:
    if rows := list(map(words.total_row, report.totals)):
        table = _as_table(rows)
        fits = max(line.cell_length for line in table) <= width
        differences_first = sorted(rows, key=_differs, reverse=True)
        yield from table if fits else chain.from_iterable(map(_as_list, differences_first))
    else:
        yield text("There are none until all of an event's runs have come to their own end.", MUTED)
    for note in report.notes:
        yield from (Content(), text(note, MUTED))


def _as_table(rows: Sequence[dict[str, str]]) -> list[Content]:
    titles = words.filled_headings(rows)
    widths = {title: max(len(title), *(len(row[title]) for row in rows)) for title in titles}

    def line(cells: dict[str, str], style: str) -> Content:
        return text(
            "  ".join(cells[title].ljust(widths[title]) for title in titles).rstrip(), style
        )

    headings = line({title: title for title in titles}, MUTED)
    return [headings, *(line(row, "bold" if _differs(row) else "") for row in rows)]


def _as_list(row: dict[str, str]) -> Iterator[Content]:
    """Ranges make the table too wide for most terminals."""
    yield joined(
        text(row["FIGURE"], "bold"), text(row["DIFFERENCE"], LIVE if _differs(row) else "")
    )
    titles = filter(row.get, ("ORIGINAL", "UNCHANGED", "TRIAL"))
    yield from (text(f"  {title.lower():11}", MUTED) + text(row[title]) for title in titles)


def _differs(row: dict[str, str]) -> bool:
    if row["DIFFERENCE"]:
        return row["DIFFERENCE"] != "within spread"
    return row["TRIAL"] != row["ORIGINAL"]


def comparison_rows(report: Report, event: EventReport, width: int) -> list[Content]:
    """Of repeats, only the first is shown."""
    pair = next(side_by_side(replace(report, events=[event]), "changes_file"), None)
    if not (pair and event.original) or event.changed[0].run["outcome"] == "running":
        is_to_come = report.trial["state"] == "running"
        return [text("It has no result yet." if is_to_come else "It was not tried.", MUTED)]
    room, runs = max(16, (width - 3) // 2), (event.original, event.changed[0])
    verdicts = event.changed[0].findings if event.is_compared else None
    sections = [
        [_heading(title, run) for title, run in zip(("Original", "Trial"), runs, strict=True)],
        *map(_finding_cells, verdicts or ()),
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


def _finding_cells(finding: Finding) -> list[list[Content]]:
    by_team, by_trial, style = _VERDICTS[finding.kind]
    severity = text(finding.severity, SEVERITY_STYLES.get(finding.severity, MUTED))
    title, place = text(finding.title), text(f"{finding.path}:{finding.line}", MUTED)
    verdict, about = text(by_trial, f"bold {style}"), joined(severity, place, by=" ")
    if finding.kind == "new":
        return [[], [joined(verdict, title, by=" "), about]]
    return [[title, about], [verdict, text(by_team, MUTED)]]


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
