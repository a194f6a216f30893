"""Each state and outcome has a mark and a word, so that none rests on colour."""

from collections.abc import Sequence
from typing import NamedTuple

from textual.content import Content

from harness.protocol import phrases
from harness.protocol.messages import Harness, Record, RunSummary
from harness_tui.text import text
from harness_tui.theme import ACCENT, BAD, FAINT, GOOD, LIVE, QUIET, WARY


class Mark(NamedTuple):
    sign: str
    style: str
    meaning: str
    words: str = ""


_AT_REST = Mark("○", QUIET, "Stopped or ignored")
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
    _AT_REST,
)
_BY_WORD = {word: mark for mark in MARKS for word in mark.words.split()}
_BARS = "▁▂▃▄▅▆▇█"


def status(word: str, shown: str | None = None) -> Content:
    mark = _BY_WORD.get(word, _AT_REST)
    return text(f"{mark.sign} {word if shown is None else shown}".rstrip(), mark.style)


def is_bad(word: str) -> bool:
    return _BY_WORD.get(word, _AT_REST).style == BAD


def failed(run: Record | RunSummary) -> bool:
    return is_bad(run["outcome"])


def outcome(run: Record) -> Content:
    sign, style = _of_run(run)
    return text(f"{sign} {phrases.outcome(run)}", style)


def outcome_strip(newest_first: Sequence[RunSummary | Record]) -> Content:
    return Content.assemble(*map(_of_run, reversed(newest_first)))


def harness_word(view: Harness) -> str:
    """A daemon that has restarted calls a harness armed, though its last run failed."""
    word = phrases.state(view)
    if word in ("armed", "failed") and view.get("paused"):
        return "paused"
    return "failed" if word == "armed" and view.get("consecutive_failures") else word


def harness_state(view: Harness) -> Content:
    word = harness_word(view)
    if word == "armed" and (gate := phrases.closed_gate(view)):
        return text(f"{_WARNING.sign} {gate.replace('outside', 'off')}", WARY)
    if word == "running" and view.get("concurrency", 1) > 1:
        return status(word, f"running {len(view.get('running', []))}/{view['concurrency']}")
    return status(word)


def sparkline(counts: Sequence[int]) -> Content:
    peak = max(counts, default=0)
    bars = ((_BARS[(n * len(_BARS) - 1) // peak], LIVE) if n else ("▁", FAINT) for n in counts)
    return Content.assemble(*bars)


def _of_run(run: Record | RunSummary) -> tuple[str, str]:
    if "agent" in run and run["agent"].get("denials"):
        return _WARNING.sign, BAD if failed(run) else WARY
    mark = _BY_WORD.get(run["outcome"], _AT_REST)
    return mark.sign, mark.style
