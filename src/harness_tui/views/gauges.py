"""The header's figures: slots, the queue, the last 24 hours and spend."""

from typing import NamedTuple

from textual.content import Content

from harness.display import phrases
from harness.model.records import FAILURES
from harness.protocol.messages import Overview
from harness_tui.state import State
from harness_tui.text import joined, lines, text
from harness_tui.theme import ACCENT, BAD, FAINT, GOOD, LIVE, MUTED, WARN
from harness_tui.views import describe, symbols

METER_WIDTH = 12
NEAR_BUDGET = 0.8


class Gauge(NamedTuple):
    title: str
    reading: Content
    drop: int = 0
    """When the gauges do not fit, the highest number goes first. Trouble has 0."""

    @property
    def width(self) -> int:
        return max(len(self.title), self.reading.cell_length)


def in_two_lines(state: State, width: int) -> Content:
    """Each gauge under its title."""
    overview = state.overview
    gauges = [
        Gauge("SLOTS", joined(_slot_meter(overview), _slots(overview), by=" "), drop=4),
        Gauge("QUEUE", joined(_held(overview), _to_approve(overview)), drop=2),
        Gauge("LAST 24 HOURS", _outcomes(overview, by="  "), drop=1),
        Gauge("RUNS BY HOUR", symbols.sparkline(overview["runs_by_hour"]), drop=7),
        Gauge(
            "SPEND IN 24H",
            joined(_spend_meter(overview), _spend(state), by=" "),
            drop=0 if _is_near_budget(overview) else 3,
        ),
    ]
    if state.sources:
        gauges.append(Gauge("SOURCES", _sources(state), drop=0 if _sources_down(state) else 5))
    gauges += [Gauge("PROFILE", text(p["name"]), drop=6) for p in state.profiles if p["active"]]
    gauges = _fitted(gauges, width, gap=3)
    gap = " " * min(14, (width - sum(g.width for g in gauges)) // max(1, len(gauges) - 1))
    return lines(
        joined(*(text(gauge.title.ljust(gauge.width), MUTED) for gauge in gauges), by=gap),
        joined(*(gauge.reading.truncate(gauge.width, pad=True) for gauge in gauges), by=gap),
    )


def in_one_line(state: State, width: int) -> Content:
    """The sparkline gets the room that the figures leave, and drops its oldest hours."""
    overview = state.overview
    gauges = [
        Gauge("", _slots(overview), drop=3),
        Gauge("", _held(overview), drop=2),
        Gauge("", _outcomes(overview, by=" "), drop=1),
        Gauge("", _spend(state), drop=0 if _is_near_budget(overview) else 4),
    ]
    if _sources_down(state):
        gauges.append(Gauge("", _sources(state)))
    figures = joined(*(gauge.reading for gauge in _fitted(gauges, width, gap=2)), by="  ")
    room = width - figures.cell_length - 2
    hours = overview["runs_by_hour"][-room:] if room >= 4 else []
    return joined(figures, symbols.sparkline(hours), by="  ")


def _fitted(gauges: list[Gauge], width: int, gap: int) -> list[Gauge]:
    kept = list(gauges)
    while len(kept) > 1 and sum(gauge.width + gap for gauge in kept) - gap > width:
        kept.remove(max(kept, key=lambda gauge: gauge.drop))
    return kept


def _is_near_budget(overview: Overview) -> bool:
    budget = overview.get("max_cost_per_day")
    return bool(budget and overview["cost_24h_usd"] >= NEAR_BUDGET * budget)


def _slots(overview: Overview) -> Content:
    running, cap = overview["running"], overview.get("max_concurrent_runs")
    count = text(f"{running:,} of {cap:,}" if cap else f"{running:,}", f"bold {LIVE}")
    return joined(count, "running", by=" ")


def _slot_meter(overview: Overview) -> Content | None:
    if not (cap := overview.get("max_concurrent_runs")):
        return None
    return _meter(overview["running"] / cap, min(cap, METER_WIDTH), "■", LIVE)


def _held(overview: Overview) -> Content:
    count = text(f"{overview['held']:,}", f"bold {ACCENT}" if overview["held"] else "bold")
    return joined(count, "held", by=" ")


def _to_approve(overview: Overview) -> Content | None:
    waiting = overview["awaiting_approval"]
    return text(f"{waiting:,} to approve", WARN) if waiting else None


def _outcomes(overview: Overview, by: str) -> Content:
    ended = overview["outcomes_24h"]
    counts = {
        "success": ended.get("success", 0),
        "failed": sum(ended.get(outcome, 0) for outcome in FAILURES),
        "skipped": ended.get("skipped", 0),
    }
    shown = ((symbols.status(word, f"{count:,}"), count) for word, count in counts.items())
    return joined(*(s.stylize("bold" if count else MUTED) for s, count in shown), by=by)


def _spend(state: State) -> Content:
    spent, budget = state.overview["cost_24h_usd"], state.overview.get("max_cost_per_day")
    of_budget = f"of {phrases.dollars(budget).removesuffix('.00')}" if budget else None
    return joined(text(phrases.dollars(spent), "bold"), of_budget, by=" ")


def _spend_meter(overview: Overview) -> Content | None:
    if not (budget := overview.get("max_cost_per_day")):
        return None
    share = overview["cost_24h_usd"] / budget
    over = BAD if share >= 1 else WARN
    return _meter(share, METER_WIDTH, "━", GOOD if share < NEAR_BUDGET else over)


def _meter(share: float, cells: int, glyph: str, style: str) -> Content:
    at_least = 1 if share > 0 else 0
    full = min(cells, max(round(share * cells), at_least))
    return Content.assemble((glyph * full, style), (glyph * (cells - full), FAINT))


def _sources_down(state: State) -> int:
    return sum(source["state"] in describe.DOWN for source in state.sources.values())


def _sources(state: State) -> Content:
    if down := _sources_down(state):
        return text(f"▲ {down:,} of {len(state.sources):,} down", WARN)
    up = sum(source["state"] not in ("unbound", "disabled") for source in state.sources.values())
    return symbols.status("connected", f"{up:,} up")
