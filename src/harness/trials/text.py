"""A report in words, the same for a terminal, for Markdown and for the cockpit."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.display import phrases
from harness.model.text import plural
from harness.model.units import brief_duration
from harness.protocol.trials import TrialPlan, TrialRun, TrialSummary
from harness.trials.findings import Kind
from harness.trials.report import EventReport, Report, RunReport, Spread, Total, was_cut_short

_LABELS = {
    "cost_usd": "cost",
    "seconds": "time",
    "fixed_found_again": "fixed and found again",
    "fixed_missed": "fixed but missed",
    "dismissed_raised_again": "dismissed but raised again",
    "dismissed_dropped": "dismissed and dropped",
    "undecided_found_again": "undecided and found again",
    "undecided_dropped": "undecided and dropped",
    "new": "new findings",
}
_LISTS: dict[Kind, str] = {
    "fixed_missed": "Fixed by the team, and missed",
    "dismissed_raised_again": "Dismissed by the team, and raised again",
    "new": "New, for you to judge",
}


class Section(NamedTuple):
    title: str
    rows: list[dict[str, str]]
    """Each has the same headings. A cell may hold a sender's or an agent's text."""


def plan_lines(name: str, plan: TrialPlan) -> Iterator[str]:
    events = plural(len(plan["run_ids"]) or 1, "event")
    yield f"A trial of {name}: {plural(plan['runs'], 'run')} on {events}. No after step runs."
    yield f"Changes: {changes(plan['changes'])}"
    most = f" The limit is {phrases.dollars(plan['most_usd'])}." if "most_usd" in plan else ""
    if "estimate_usd" in plan:
        estimate = phrases.dollars(plan["estimate_usd"])
        yield f"Going by earlier runs, it should cost about {estimate}.{most}"
    elif plan["paid"]:
        yield f"No earlier run says what it should cost.{most}"
    yield from (*plan["notes"], *plan["risks"])


def headline(trial: TrialSummary) -> str:
    repeats = f", {trial['repeat']} times each" if trial.get("repeat", 1) > 1 else ""
    events = plural(trial["events"], "event")
    return f"Trial {trial['trial_id']} of {trial['harness']} on {events}{repeats}"


def changes(changed: dict[str, object]) -> str:
    parts = (
        f"no {key}" if value is None else f"{key} = {_value(value)}"
        for key, value in changed.items()
    )
    return ", ".join(parts) or "none"


def progress(trial: TrialSummary) -> str:
    parts = [
        f"{trial['completed']:,} of {plural(trial['runs'], 'run')}",
        phrases.dollars(trial.get("cost_usd")),
        f"waiting for {trial['waiting_for']}" if "waiting_for" in trial else "",
    ]
    return ", ".join(filter(None, parts))


def filled_headings(rows: Sequence[dict[str, str]]) -> list[str]:
    return [heading for heading in rows[0] if any(row[heading] for row in rows)]


def sections(report: Report) -> list[Section]:
    every = (
        Section("Each event", [row for event in report.events for row in _event_rows(event)]),
        Section("In total", list(map(total_row, report.totals))),
        *(Section(title, list(_finding_rows(report, kind))) for kind, title in _LISTS.items()),
    )
    return [section for section in every if section.rows]


def run_name(run: TrialRun) -> str:
    """As `harness logs` takes it."""
    return f"{run['name']} --run {run['run_id']}"


def _value(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _event_rows(event: EventReport) -> Iterator[dict[str, str]]:
    """What was dropped before it could start is left out."""
    runs = [("unchanged", run) for run in event.unchanged if not was_dropped(run.run)]
    runs += [("trial", run) for run in event.changed if not was_dropped(run.run)]
    if runs and event.original:
        runs.insert(0, ("original", event.original))
    for index, (label, run) in enumerate(runs):
        yield {"EVENT": "" if index else event.subject, "AS": label} | _run_cells(run)


def was_dropped(run: TrialRun) -> bool:
    return was_cut_short(run) and run.get("ended_at") == run["started_at"]


def _run_cells(report: RunReport) -> dict[str, str]:
    run, usage = report.run, report.run.get("agent", {})
    why = run.get("cause") or run.get("reason")
    return {
        "OUTCOME": phrases.outcome(run) + (f" ({why})" if why else ""),
        "COST": phrases.cost(run),
        "TIME": phrases.took(run),
        "TURNS": str(usage.get("turns", "")),
        "RUN": run_name(run),
    }


def _finding_rows(report: Report, kind: Kind) -> Iterator[dict[str, str]]:
    for event in report.events:
        runs = event.changed if event.is_compared else []
        found = Counter(f for run in runs for f in run.findings or [] if f.kind == kind)
        for finding, count in found.items():
            yield {
                "EVENT": event.subject,
                "ID": finding.id or "",
                "WHERE": f"{finding.path}:{finding.line}",
                "SEVERITY": finding.severity,
                "FINDING": finding.title,
                "RUNS": f"{count} of {len(runs)}" if len(runs) > 1 else "",
            }


def total_row(total: Total) -> dict[str, str]:
    return {
        "FIGURE": _LABELS.get(total.name, total.name.replace("_", " ")),
        "ORIGINAL": "" if total.original is None else _figure(total.name, total.original),
        "UNCHANGED": _spread(total.name, total.unchanged),
        "TRIAL": _spread(total.name, total.changed) or "unknown",
        "DIFFERENCE": total.verdict or "",
    }


def _spread(name: str, spread: Spread | None) -> str:
    if spread is None:
        return ""
    mean, low, high = (_figure(name, value) for value in (spread.mean, spread.low, spread.high))
    return mean if low == high else f"{mean} ({low} to {high})"


def _figure(name: str, value: float) -> str:
    if name == "cost_usd":
        return phrases.dollars(value)
    if name == "seconds":
        return brief_duration(value)
    return f"{value:,.1f}".removesuffix(".0")
