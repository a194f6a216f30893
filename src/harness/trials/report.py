"""A trial's runs beside their originals, with totals and their spread."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from math import comb
from statistics import fmean
from typing import Literal

from harness.display.phrases import dollars
from harness.model.records import Json
from harness.model.text import plural
from harness.protocol.trials import Trial, TrialRun
from harness.trials import findings
from harness.trials.findings import Finding

FEW_EVENTS = 10
FEW_REPEATS = 4
"""From this many on, chance alone parts two ranges less than one time in twenty."""

Verdict = Literal["lower", "higher", "within spread"]


@dataclass
class RunReport:
    run: TrialRun
    figures: dict[str, float | None]
    """What is summed over the events, by name. None is unknown; what does not apply is left out."""
    findings: list[Finding] | None = None
    """If it is a review: the original's findings, with what it did about each, and its new ones."""


@dataclass
class EventReport:
    subject: str
    original: RunReport | None
    unchanged: list[RunReport]
    changed: list[RunReport]
    is_compared: bool
    """All of its runs came to their own end. Only such events are in the totals."""


@dataclass
class Spread:
    """A total, over the repeats."""

    mean: float
    low: float
    high: float


@dataclass
class Total:
    name: str
    original: float | None
    unchanged: Spread | None
    changed: Spread | None
    verdict: Verdict | None
    """Changed against unchanged. Without repeats there is no spread, and so no verdict."""


@dataclass
class Report:
    trial: Trial
    events: list[EventReport]
    totals: list[Total]
    notes: list[str]

    def to_json(self) -> Json:
        """The trial's own fields are at the top, and each run is only under its event."""
        fields = asdict(self)
        trial = fields.pop("trial")
        runs = ("originals", "changed", "unchanged")
        return {key: value for key, value in trial.items() if key not in runs} | fields


def build_report(trial: Trial) -> Report:
    originals: Sequence[TrialRun | None] = trial["originals"] or [None]
    events = [_event(trial, original) for original in originals]
    compared = [event for event in events if event.is_compared]
    runs = (run for event in compared for run in (event.original, *event.unchanged, *event.changed))
    names = dict.fromkeys(name for run in runs if run for name in run.figures)
    totals = [_total(name, compared) for name in names]
    tried = [[report.run for report in (*event.unchanged, *event.changed)] for event in compared]
    notes = [*_notes(trial, len(compared), totals), *findings.notes(tried)]
    return Report(trial, events, totals, notes)


def _event(trial: Trial, original: TrialRun | None) -> EventReport:
    run_id = original and original["run_id"]
    unchanged, changed = (
        [run for run in runs if run.get("original") == run_id]
        for runs in (trial["unchanged"], trial["changed"])
    )
    completed = sum(_is_complete(trial, run) for run in (*unchanged, *changed))
    named = original or next(iter(changed), None)
    known = findings.first_original([*unchanged, *changed])
    own = known.compare(list(known.posted)) if known else None
    return EventReport(
        subject=named.get("subject", "") if named else "",
        original=_run(original, own) if original else None,
        unchanged=[_run(run, findings.judge(run)) for run in unchanged],
        changed=[_run(run, findings.judge(run)) for run in changed],
        is_compared=completed == trial["runs"] // trial["events"],
    )


def _run(run: TrialRun, judged: list[Finding] | None) -> RunReport:
    figures: dict[str, float | None] = {"succeeded": int(run["outcome"] == "success")}
    usage = run.get("agent", {})
    if "cost_usd" in usage or run.get("cost_unknown"):
        figures["cost_usd"] = usage.get("cost_usd")
    figures["seconds"] = None
    if "ended_at" in run:
        start, end = map(datetime.fromisoformat, (run["started_at"], run["ended_at"]))
        figures["seconds"] = max(0, (end - start).total_seconds())
    if "turns" in usage:
        figures["turns"] = usage["turns"]
    if judged is not None:
        figures |= findings.counts(judged)
    return RunReport(run, figures, judged)


def was_cut_short(run: TrialRun) -> bool:
    return run["outcome"] in ("cancelled", "interrupted") or run.get("reason") == "budget"


def _is_complete(trial: Trial, run: TrialRun) -> bool:
    if run["outcome"] == "running" or was_cut_short(run):
        return False
    return not (run.get("cause") == "cost_cap" and _has_spent_all(trial))


def _has_spent_all(trial: Trial) -> bool:
    return "max_cost" in trial and trial.get("cost_usd", 0) >= trial["max_cost"]


def _total(name: str, events: Sequence[EventReport]) -> Total:
    original = _sum(name, [event.original for event in events if event.original])
    unchanged = _spread(name, [event.unchanged for event in events])
    changed = _spread(name, [event.changed for event in events])
    verdict: Verdict | None = None
    if unchanged and changed and len(events[0].changed) > 1:
        verdict = "within spread"
        if changed.high < unchanged.low:
            verdict = "lower"
        elif changed.low > unchanged.high:
            verdict = "higher"
    return Total(name, original, unchanged, changed, verdict)


def _spread(name: str, by_event: Sequence[Sequence[RunReport]]) -> Spread | None:
    """A repeat's total has one run of each event."""
    totals = [_sum(name, repeat) for repeat in zip(*by_event, strict=True)]
    known = [total for total in totals if total is not None]
    if not known or len(known) < len(totals):
        return None
    return Spread(round(fmean(known), 9), min(known), max(known))


def _sum(name: str, runs: Sequence[RunReport]) -> float | None:
    values = [run.figures[name] for run in runs if name in run.figures]
    known = [value for value in values if value is not None]
    return round(sum(known), 9) if known and len(known) == len(values) else None


def _notes(trial: Trial, compared: int, totals: Sequence[Total]) -> Iterator[str]:
    runs, repeat = [*trial["changed"], *trial["unchanged"]], trial.get("repeat", 1)
    if any(run.get("reason") == "budget" for run in runs) or _has_spent_all(trial):
        limit = f"--max-cost {dollars(trial['max_cost'])} or " if "max_cost" in trial else ""
        yield f"It was cut short by {limit}a daily budget."
    if any(run["outcome"] == "interrupted" for run in runs):
        yield "It was cut short when the daemon stopped."
    if 0 < compared < trial["events"]:
        yield f"The totals have only the {plural(compared, 'event')} whose runs all came to an end."
    if 0 < compared < FEW_EVENTS:
        yield f"With only {plural(compared, 'event')}, these figures say little about other events."
    if compared and repeat == 1 and any("agent" in run for run in runs):
        yield "An agent's answers vary. --repeat shows whether a difference is more than that."
    if repeat < FEW_REPEATS and any(total.verdict in ("lower", "higher") for total in totals):
        odds = comb(2 * repeat, repeat) // 2
        yield f"With {repeat} repeats, chance alone parts two ranges one time in {odds}."
