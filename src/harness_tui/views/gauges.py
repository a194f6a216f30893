"""The header's figures: slots, the queue, the last 24 hours and spend."""

from typing import NamedTuple

from textual.content import Content

from harness.protocol import phrases
from harness.protocol.messages import Overview
from harness_tui.state import State
from harness_tui.text import joined, lines, text
from harness_tui.theme import ACCENT, BAD, FAINT, GOOD, LIVE, MUTED, WARN
from harness_tui.views import describe, symbols

METER_WIDTH = 12


class Gauge(NamedTuple):
    title: str
    reading: Content


def in_two_lines(state: State, width: int) -> Content:
    """Each gauge under its title. Those at the end are left out if there is no room."""
    overview = state.overview
    gauges = [
        Gauge("SLOTS", joined(_slot_meter(overview), _slots(overview), by=" ")),
        Gauge("QUEUE", joined(_held(overview), _to_approve(overview))),
        Gauge("LAST 24 HOURS", _outcomes(overview, by="  ")),
        Gauge("RUNS BY HOUR", symbols.sparkline(overview["runs_by_hour"])),
        Gauge("SPEND IN 24 HOURS", joined(_spend_meter(overview), _spend(state), by=" ")),
    ]
    if state.sources:
        gauges.append(Gauge("SOURCES", _sources(state)))
    gauges += [Gauge("PROFILE", text(p["name"])) for p in state.profiles if p["active"]]
    widths = [max(len(gauge.title), gauge.reading.cell_length) for gauge in gauges]
    while len(gauges) > 1 and sum(widths) + 3 * (len(widths) - 1) > width:
        del gauges[-1], widths[-1]
    gap = " " * min(14, (width - sum(widths)) // max(1, len(widths) - 1))
    sized = list(zip(gauges, widths, strict=True))
    return lines(
        joined(*(text(gauge.title.ljust(size), MUTED) for gauge, size in sized), by=gap),
        joined(*(gauge.reading.truncate(size, pad=True) for gauge, size in sized), by=gap),
    )


def in_one_line(state: State, width: int) -> Content:
    """The sparkline drops its oldest hours to leave room for the figures."""
    overview = state.overview
    before = (_slots(overview), _held(overview), _outcomes(overview, by=" "))
    down = _sources(state) if _sources_down(state) else None
    room = width - joined(*before, _spend(state), down, by="  ").cell_length - 2
    hours = overview["runs_by_hour"][-room:] if room >= 4 else []
    return joined(*before, symbols.sparkline(hours), _spend(state), down, by="  ")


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
        "failed": ended.get("failed", 0) + ended.get("timed_out", 0),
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
    return _meter(share, METER_WIDTH, "━", GOOD if share < 0.8 else over)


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
