"""The symbol and colour of each state and outcome. None is told apart by colour alone."""

from collections.abc import Sequence
from typing import NamedTuple

from textual.content import Content

from harness.protocol import phrases
from harness.protocol.messages import Harness, Record, RunSummary
from harness_tui.text import text
from harness_tui.theme import ACCENT, BAD, FAINT, GOOD, LIVE, QUIET, WARY


class Mark(NamedTuple):
    symbol: str
    style: str
    meaning: str
    states: str = ""
    """The states and outcomes that have this mark, with spaces between them."""


_INACTIVE = Mark("○", QUIET, "Stopped or ignored")
_WARNING = Mark(
    "▲",
    WARY,
    "Needs a look",
    "degraded backoff no_listener missed interrupted rate_limited silent",
)
MARKS = (
    Mark("●", LIVE, "Running", "running started"),
    Mark("◐", LIVE, "Starting or stopping", "starting restarting stopping connecting draining"),
    Mark("◆", GOOD, "Armed or listening", "armed listening connected ready"),
    Mark("◇", ACCENT, "Held in the queue", "queued"),
    Mark("‖", WARY, "Paused", "paused"),
    Mark("✓", GOOD, "Succeeded", "success reloaded"),
    Mark(
        "✗",
        BAD,
        "Failed or refused",
        "failed timed_out error invalid too_large unavailable rejected refused",
    ),
    Mark("»", WARY, "Skipped", "skipped"),
    _WARNING,
    _INACTIVE,
)
_BY_STATE = {state: mark for mark in MARKS for state in mark.states.split()}
_BARS = "▁▂▃▄▅▆▇█"


def status(state: str, shown: str | None = None) -> Content:
    mark = _BY_STATE.get(state, _INACTIVE)
    return text(f"{mark.symbol} {state if shown is None else shown}".rstrip(), mark.style)


def is_failure(state: str) -> bool:
    return _BY_STATE.get(state, _INACTIVE).style == BAD


def failed(run: Record | RunSummary) -> bool:
    return is_failure(run["outcome"])


def outcome(run: Record) -> Content:
    symbol, style = _of_run(run)
    return text(f"{symbol} {phrases.outcome(run)}", style)


def outcome_strip(newest_first: Sequence[RunSummary | Record]) -> Content:
    return Content.assemble(*map(_of_run, reversed(newest_first)))


def harness_status(view: Harness) -> str:
    """The state to show. After a restart the daemon says "armed" even if the last run failed."""
    state = phrases.state(view)
    if state in ("armed", "failed") and view.get("paused"):
        return "paused"
    return "failed" if state == "armed" and view.get("consecutive_failures") else state


def harness_state(view: Harness) -> Content:
    state = harness_status(view)
    if state == "armed" and (gate := phrases.closed_gate(view)):
        return text(f"{_WARNING.symbol} {gate.replace('outside', 'off')}", WARY)
    if state == "running" and view.get("concurrency", 1) > 1:
        return status(state, f"running {len(view.get('running', []))}/{view['concurrency']}")
    return status(state)


def sparkline(counts: Sequence[int]) -> Content:
    peak = max(counts, default=0)
    bars = ((_BARS[(n * len(_BARS) - 1) // peak], LIVE) if n else ("▁", FAINT) for n in counts)
    return Content.assemble(*bars)


def _of_run(run: Record | RunSummary) -> tuple[str, str]:
    if "agent" in run and run["agent"].get("denials"):
        return _WARNING.symbol, BAD if failed(run) else WARY
    mark = _BY_STATE.get(run["outcome"], _INACTIVE)
    return mark.symbol, mark.style
