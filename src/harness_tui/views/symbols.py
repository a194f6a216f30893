"""The symbol and colour of each state and outcome. None is told apart by colour alone."""

from collections.abc import Sequence
from typing import NamedTuple

from textual.content import Content

from harness.display import phrases
from harness.protocol.messages import Harness, Record, RunSummary
from harness_tui.text import text
from harness_tui.theme import ACCENT, BAD, FAINT, GOOD, LIVE, MUTED, WARN


class Symbol(NamedTuple):
    glyph: str
    style: str
    meaning: str
    states: str = ""
    """The states and outcomes that have this mark, with spaces between them."""


_INACTIVE = Symbol("○", MUTED, "Stopped or ignored")
_WARNING = Symbol(
    "▲",
    WARN,
    "Needs a look",
    "degraded backoff no_listener missed interrupted rate_limited silent",
)
SYMBOLS = (
    Symbol("●", LIVE, "Running", "running started trial"),
    Symbol("◐", LIVE, "Starting or stopping", "starting restarting stopping connecting draining"),
    Symbol("◆", GOOD, "Armed or listening", "armed listening connected ready"),
    Symbol("◇", ACCENT, "Held in the queue", "queued unpublished"),
    Symbol("‖", WARN, "Paused", "paused"),
    Symbol("✓", GOOD, "Succeeded", "success reloaded"),
    Symbol(
        "✗",
        BAD,
        "Failed or refused",
        "failed timed_out error invalid too_large unavailable rejected refused",
    ),
    Symbol("»", WARN, "Skipped", "skipped"),
    _WARNING,
    _INACTIVE,
)
_BY_STATE = {state: symbol for symbol in SYMBOLS for state in symbol.states.split()}
_BARS = "▁▂▃▄▅▆▇█"


def status(state: str, shown: str | None = None) -> Content:
    symbol = _BY_STATE.get(state, _INACTIVE)
    return text(f"{symbol.glyph} {state if shown is None else shown}".rstrip(), symbol.style)


def is_failure(state: str) -> bool:
    return _BY_STATE.get(state, _INACTIVE).style == BAD


def failed(run: Record | RunSummary) -> bool:
    return is_failure(run["outcome"])


def outcome(run: Record) -> Content:
    glyph, style = _of_run(run)
    return text(f"{glyph} {phrases.outcome(run)}", style)


def outcome_strip(newest_first: Sequence[RunSummary | Record]) -> Content:
    return Content.assemble(*map(_of_run, reversed(newest_first)))


def harness_status(view: Harness) -> str:
    """The state to show. After a restart the daemon says "armed" even if the last run failed."""
    state = phrases.state(view)
    if state in ("armed", "trial", "failed") and view.get("paused"):
        return "paused"
    return "failed" if state == "armed" and view.get("consecutive_failures") else state


def harness_state(view: Harness) -> Content:
    state = harness_status(view)
    if state == "armed" and (gate := phrases.closed_gate(view)):
        return text(f"{_WARNING.glyph} {gate.replace('outside', 'off')}", WARN)
    if state == "running" and view.get("concurrency", 1) > 1:
        return status(state, f"running {len(view.get('running', []))}/{view['concurrency']}")
    return status(state)


def sparkline(counts: Sequence[int]) -> Content:
    peak = max(counts, default=0)
    bars = ((_BARS[(n * len(_BARS) - 1) // peak], LIVE) if n else ("▁", FAINT) for n in counts)
    return Content.assemble(*bars)


def _of_run(run: Record | RunSummary) -> tuple[str, str]:
    if "agent" in run and run["agent"].get("denials"):
        return _WARNING.glyph, BAD if failed(run) else WARN
    symbol = _BY_STATE.get(run["outcome"], _INACTIVE)
    return symbol.glyph, symbol.style
