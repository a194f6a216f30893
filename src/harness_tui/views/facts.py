"""All that is known about one harness, source, run, firing or delivery, as labelled lines."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import datetime

from textual.content import Content

from harness.display import phrases
from harness.model.records import ACTIVITY_MINUTES
from harness.model.refusals import with_hints
from harness.model.text import one_line, plural
from harness.protocol.messages import Delivery, Harness, Queued, Record, Source, Worker
from harness_tui.session import Session
from harness_tui.state import State
from harness_tui.text import clock_time, joined, short_paths, since, text, time_and_age
from harness_tui.theme import ACCENT, BAD, MUTED, WARN
from harness_tui.views import describe, symbols

MAX_LISTED = 20
MAX_DESCRIPTION = 160

Fact = tuple[str, Content | str | None]
Facts = Iterator[Fact]
"""The most urgent come first. A fact with no value is not shown."""


def of_harness(view: Harness, now: datetime) -> Facts:
    yield "about", one_line(view.get("description", ""), MAX_DESCRIPTION)
    yield "error", text(view.get("error"), BAD)
    yield from _blockers(view, now)
    running = [
        joined(describe.subject(run), describe.took(run, now)) for run in view.get("running", [])
    ]
    yield from listed("running", running, limit=5)
    if not running and (run := view.get("last_run")):
        ago = phrases.relative(run["started_at"], now)
        yield "last run", joined(symbols.outcome(run), phrases.detail(run), ago)
    if unpublished := view.get("unpublished"):
        yield "unpublished", text(f"{unpublished:,}", ACCENT)
    held = [text(f"◇ {describe.subject(firing).plain}", ACCENT) for firing in view.get("held", [])]
    yield from listed("held", held, limit=3, total=view.get("held_count"))
    if skipped := view.get("skipped"):
        yield "skipped", text(f"{plural(skipped, 'firing')} during this run", WARN)
    yield "runs", short_paths(shlex.join(view["command"]))
    yield "runs on", view.get("runs_on")
    yield "fired by", phrases.fired_by(view)
    yield "next", time_and_age(view.get("next_run_at"), now)
    if spend := phrases.spend(view):
        in_all = phrases.dollars(view.get("total_cost_usd"))
        yield "spent", joined(f"{spend} in 24h", in_all and f"{in_all} in all")
    yield "hours", view.get("operating_hours")
    yield "until", time_and_age(view.get("until"), now)
    yield "policy", _policy(view)
    yield "workdir", short_paths(view.get("workdir", ""))
    yield "file", short_paths(view.get("file", ""))


def _blockers(view: Harness, now: datetime) -> Facts:
    if view.get("paused"):
        yield "paused", text("nothing new starts until it is resumed", WARN)
    if gate := phrases.closed_gate(view):
        label = "holding" if view.get("durable") else "skipping"
        yield label, text(f"{gate}; only a run by hand can start", WARN)
    if "limited_until" in view:
        yield (
            "limited",
            text(f"the agent's usage, until {time_and_age(view['limited_until'], now)}", WARN),
        )
    if view.get("consecutive_failures", 0) > 1:
        yield "failing", text(f"{view['consecutive_failures']} runs in a row", BAD)


def _policy(view: Harness) -> Content:
    return joined(
        "durable" if view.get("durable") else None,
        f"{view['concurrency']} at once" if view.get("concurrency", 1) > 1 else None,
        f"on_overlap {view['on_overlap']}" if "on_overlap" in view else None,
        f"timeout {view['timeout']}" if "timeout" in view else None,
        f"restart {view['restart']}" if view["restart"] != "no" else None,
    )


def of_source(view: Source, session: Session, url: str | None) -> Facts:
    now = session.now()
    yield "about", one_line(view.get("description", ""), MAX_DESCRIPTION)
    yield "to fix", text(_SOURCE_FIXES.get(view["state"]), WARN)
    yield "last error", text(short_paths(describe.source_error(view, session)), BAD)
    yield from listed("refused", refusal_hints(view))
    if lost := view["unrecorded"]:
        yield "lost", text(f"{plural(lost, 'event')} could not be recorded; check the disk", BAD)
    yield "address", text(url or view.get("path") or view.get("program"), "bold")
    yield "every", view.get("every")
    yield "verify", view.get("verify")
    yield "events", ", ".join(view.get("events", []))
    yield from listed("filters", [text(line) for line in view.get("filters", [])])
    yield "fires", ", ".join(view["harnesses"])
    yield "counted", joined(*(f"{n:,} {kind}" for kind, n in view["counters"].items() if n))
    yield "last 30m", symbols.sparkline(describe.events_by_minute(view, now, ACTIVITY_MINUTES))
    yield "last event", time_and_age(view.get("last_event_at"), now)
    yield "down since", time_and_age(view.get("down_since"), now)
    yield "reconnects", str(view.get("reconnects") or "")


def refusal_hints(source: Source) -> list[Content]:
    """Why requests were refused. Unverified ones are only counted, so they appear nowhere else."""
    refusals = (f"{n:,} with {hint}" for n, hint in with_hints(source.get("refusals", {})))
    return [text(hint, WARN) for hint in (*refusals, *source.get("hints", []))]


def of_run(run: Record, now: datetime) -> Facts:
    yield "subject", text(run.get("subject"), "bold")
    yield "outcome", joined(symbols.outcome(run), phrases.detail(run))
    yield "why", _RUN_EXPLANATIONS.get(run.get("reason") or run["outcome"])
    yield "started", time_and_age(run["started_at"], now)
    yield "took", describe.took(run, now)
    yield "fired by", describe.fired_by(run)
    yield "event ID", run.get("event_id")
    yield "link", run.get("link")
    yield "worker", run.get("worker")
    if "windows" in run:
        first, last = clock_time(run["first_window"], now), clock_time(run["last_window"], now)
        yield "windows", f"{first} to {last}"
    if agent := run.get("agent"):
        turns = plural(agent["turns"], "turn") if "turns" in agent else None
        yield "cost", joined(phrases.cost(run), turns)
        tokens = ((agent.get("input_tokens"), "in"), (agent.get("output_tokens"), "out"))
        yield "tokens", joined(*(f"{count:,} {way}" for count, way in tokens if count))
        yield "models", ", ".join(agent.get("models", []))
        yield "session", agent.get("session_id")


def of_firing(firing: Queued, now: datetime) -> Facts:
    yield "subject", text(firing.get("subject"), "bold")
    yield "waits for", describe.waiting_for(firing)
    yield "", describe.why_waiting(firing)
    yield "until", time_and_age(firing.get("not_before"), now)
    yield "held", f"since {clock_time(firing['held_at'], now)} ({since(firing['held_at'], now)})"
    yield "try", str(firing.get("attempt", ""))
    yield "fired by", describe.fired_by(firing)
    yield "event ID", firing.get("event_id")


def of_delivery(delivery: Delivery, state: State, now: datetime) -> Facts:
    yield "subject", text(delivery.get("subject"), "bold")
    yield "status", describe.delivery_status(delivery)
    yield from listed("became", describe.firings(delivery, state))
    yield "received", time_and_age(delivery["received_at"], now)
    yield "event", joined(delivery.get("event"), delivery.get("event_id"))


def of_worker(worker: Worker, now: datetime) -> Facts:
    yield "state", symbols.status(worker["state"])
    yield "error", text(worker.get("error"), BAD)
    yield "pool", worker["pool"]
    yield "slots", f"{len(worker['runs'])} of {worker['slots']} in use"
    yield "last heard", time_and_age(worker["last_heard_at"], now)


def listed(
    label: str, values: Sequence[Content], limit: int = MAX_LISTED, total: int | None = None
) -> Facts:
    """One line for each value, with the label on the first."""
    for index, value in enumerate(values[:limit]):
        yield "" if index else label, value
    if (more := (total or len(values)) - limit) > 0:
        yield "", text(f"and {more:,} more", MUTED)


_SOURCE_FIXES = {
    "unbound": "no harness has this source in its triggers",
    "no_listener": "set webhook_listen under [server], and restart the daemon",
    "disabled": "its table says enabled = false",
}
_RUN_EXPLANATIONS = {
    "overlap": "a run was in flight, and on_overlap left no place to hold these",
    "stopping": "the harness was being stopped",
    "superseded": "a newer firing with the same queue_key took the place of each",
    "outside_hours": "they came outside operating_hours",
    "budget": "the budget for 24 hours was spent",
    "nothing_to_do": "a before step found nothing to do",
    "missed": "no daemon was awake for these windows; catch_up would run once instead",
    "replaced": "it was stopped for a newer firing, or by a restart",
    "cancelled": "it was stopped, or dropped from the queue",
    "interrupted": "the daemon went down under it",
    "timed_out": "it outlived the harness's timeout",
}
