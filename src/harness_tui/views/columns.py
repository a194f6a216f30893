"""The columns of each table: their titles, widths and cells."""

from collections.abc import Callable

from textual.content import Content

from harness.display import phrases
from harness.protocol.messages import Delivery, Harness, NamedRecord, Queued, Source, Worker
from harness_tui.session import Session
from harness_tui.text import clock_time, joined, since, text
from harness_tui.theme import ACCENT, BAD, MUTED, WARN
from harness_tui.views import describe, symbols
from harness_tui.views.column_layout import Column

_REFUSED = ("unauthorized", "too_large", "rate_limited", "invalid")


def harnesses(session: Session) -> list[Column[Harness]]:
    def last_run(harness: Harness) -> str:
        return session.relative(harness["last_run"]["started_at"]) if "last_run" in harness else ""

    return [
        Column("HARNESS", lambda h: h["name"], min_width=16, searched=True),
        Column("STATE", symbols.harness_state, searched=True),
        Column("SUBJECT", _working_on, min_width=26, searched=True),
        Column("HELD", lambda h: phrases.count(h.get("held_count")), ACCENT, right=True),
        Column("SKIPS", lambda h: phrases.count(h.get("skipped")), WARN, right=True, drop=1),
        Column("RECENT", lambda h: symbols.outcome_strip(h.get("recent", [])), drop=2),
        Column("LAST RUN", last_run, MUTED, right=True, drop=6),
        Column("NEXT", lambda h: session.relative(h.get("next_run_at")), right=True, drop=3),
        Column("FIRED BY", _fired_by, min_width=20, drop=5, searched=True),
        Column("SPENT IN 24H", phrases.spend, right=True, drop=4),
        Column("KIND", lambda h: h["kind"], MUTED, drop=8, searched=True),
        Column(
            "DESCRIPTION",
            lambda h: h.get("description"),
            MUTED,
            min_width=24,
            drop=7,
            searched=True,
        ),
    ]


def sources(session: Session) -> list[Column[Source]]:
    def total(*kinds: str) -> Callable[[Source], str]:
        return lambda source: phrases.count(sum(source["counters"].get(kind, 0) for kind in kinds))

    def activity(source: Source) -> Content:
        return symbols.sparkline(describe.events_by_minute(source, session.now(), 15))

    return [
        Column("SOURCE", lambda s: s["source"], "bold", min_width=20, searched=True),
        Column("STATE", lambda s: symbols.status(s["state"]), searched=True),
        Column("FOR", lambda s: since(s["state_since"], session.now()), MUTED, right=True, drop=5),
        Column("LAST EVENT", lambda s: session.relative(s.get("last_event_at")), right=True),
        Column("FIRED", total("fired"), right=True),
        Column("IGNORED", total("ignored"), right=True, drop=3),
        Column("DUPLICATE", total("duplicate"), right=True, drop=6),
        Column("REFUSED", total(*_REFUSED), BAD, right=True),
        Column("LAST 15M", activity, drop=1),
        Column("FIRES", lambda s: ", ".join(s["harnesses"]), min_width=16, drop=2, searched=True),
        Column(
            "LAST ERROR",
            lambda s: describe.source_error(s, session),
            BAD,
            min_width=24,
            drop=4,
            searched=True,
        ),
        Column(
            "DESCRIPTION",
            lambda s: s.get("description"),
            MUTED,
            min_width=24,
            drop=7,
            searched=True,
        ),
    ]


def runs(session: Session) -> list[Column[NamedRecord]]:
    def detail(run: NamedRecord) -> Content:
        return text(phrases.detail(run), WARN if "reason" in run else "")

    def outcome(run: NamedRecord) -> Content:
        count = run.get("coalesced", 1)
        return joined(
            symbols.outcome(run), text(f"x{count:,}", WARN) if count > 1 else None, by=" "
        )

    def turns(run: NamedRecord) -> str:
        return phrases.count(run["agent"].get("turns")) if "agent" in run else ""

    return [
        Column("STARTED", lambda run: clock_time(run["started_at"], session.now()), MUTED),
        Column("HARNESS", lambda run: run["name"], min_width=12, searched=True),
        Column("RUN", lambda run: run["run_id"], right=True, searched=True),
        Column("SUBJECT", describe.subject, min_width=24, searched=True),
        Column("OUTCOME", outcome),  # a match here is in every row, so it is not highlighted
        Column("CAUSE", lambda run: run.get("cause"), drop=2, searched=True),
        Column("TOOK", lambda run: describe.took(run, session.now()), right=True, drop=1),
        Column("COST", phrases.cost, right=True, drop=2),
        Column("TURNS", turns, MUTED, right=True, drop=6),
        Column("DETAIL", detail, min_width=20, drop=3),
        Column("FIRED BY", describe.fired_by, MUTED, min_width=16, drop=5),
        Column("WORKER", lambda run: run.get("worker"), MUTED, min_width=16, drop=4),
    ]


def deliveries(session: Session) -> list[Column[Delivery]]:
    def outcome(delivery: Delivery) -> Content:
        return describe.firings_summary(delivery, session.state)

    return [
        Column("RECEIVED", lambda d: clock_time(d["received_at"], session.now()), MUTED),
        Column("SOURCE", lambda d: d["source"], min_width=16, drop=1, searched=True),
        Column("EVENT", lambda d: d.get("event"), MUTED, min_width=16, drop=2, searched=True),
        Column("SUBJECT", describe.delivery_subject, min_width=24, searched=True),
        Column("STATUS", describe.delivery_status, searched=True),
        Column("WHAT BECAME OF IT", outcome, min_width=28, searched=True),
    ]


def queue(session: Session) -> list[Column[Queued]]:
    return [
        Column("ID", lambda f: f["firing_id"], MUTED, right=True, drop=2),
        Column("HARNESS", lambda f: f["harness"], min_width=12, searched=True),
        Column("SUBJECT", describe.subject, min_width=26, searched=True),
        Column("WAITS FOR", describe.waiting_for, searched=True),
        Column("UNTIL", lambda f: session.relative(f.get("not_before")), right=True),
        Column("HELD", lambda f: since(f["held_at"], session.now()), right=True, drop=1),
        Column("TRY", lambda f: phrases.count(f.get("attempt")), right=True, drop=3),
        Column("FIRED BY", describe.fired_by, MUTED, min_width=16, drop=4),
    ]


def workers(session: Session) -> list[Column[Worker]]:
    def running(worker: Worker) -> Content:
        return joined(*(f"{run['name']} {run['run_id']}" for run in worker["runs"]))

    return [
        Column("WORKER", lambda w: w["name"], "bold", min_width=20, searched=True),
        Column("POOL", lambda w: w["pool"], min_width=12, searched=True),
        Column("STATE", lambda w: symbols.status(w["state"]), searched=True),
        Column("SLOTS", lambda w: f"{len(w['runs'])} of {w['slots']}", right=True),
        Column("LAST HEARD", lambda w: session.relative(w["last_heard_at"]), right=True),
        Column("RUNS", running, min_width=16, drop=1),
        Column("ERROR", lambda w: w.get("error"), BAD, min_width=24),
    ]


def in_flight(session: Session) -> list[Column[NamedRecord]]:
    titles = ("STARTED", "HARNESS", "RUN", "SUBJECT", "TOOK", "WORKER")
    return [column for column in runs(session) if column.title in titles]


def _working_on(view: Harness) -> Content:
    """What is in flight, or else what ran last."""
    running = view.get("running", [])
    if running:
        more = text(f"+{len(running) - 1}", MUTED) if len(running) > 1 else None
        return joined(describe.subject(running[0]), more, by=" ")
    last = view.get("last_run")
    if not last:
        return text(view.get("error"), BAD)
    return text(last.get("subject") or phrases.detail(last) or describe.subject(last).plain, MUTED)


def _fired_by(view: Harness) -> Content:
    if not view["triggered"]:
        return text("by hand" if view["restart"] == "no" else "resident", MUTED)
    source_is_down = any(t["state"] in describe.DOWN for t in view["triggers"])
    return text(phrases.fired_by(view), WARN if source_is_down else "")
