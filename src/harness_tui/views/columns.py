"""The columns of each table: their titles, widths and cells."""

from textual.content import Content

from harness.protocol import phrases
from harness.protocol.messages import Delivery, Harness, NamedRecord, Queued, Source, Worker
from harness_tui.session import Session
from harness_tui.text import clock_time, joined, since, text
from harness_tui.theme import ACCENT, BAD, QUIET, WARY
from harness_tui.views import marks, story
from harness_tui.views.column_layout import Column

_REFUSED = ("unauthorized", "too_large", "rate_limited", "invalid")


def harnesses(session: Session) -> list[Column[Harness]]:
    def next_run(view: Harness) -> Content:
        return text(phrases.relative(view.get("next_run_at"), session.now()))

    def last_run(view: Harness) -> Content:
        run = view.get("last_run")
        return text(run and phrases.relative(run["started_at"], session.now()), QUIET)

    return [
        Column("HARNESS", lambda view: text(view["name"]), min_width=16, searched=True),
        Column("STATE", marks.harness_state, searched=True),
        Column("SUBJECT", _working_on, min_width=26, searched=True),
        Column("HELD", lambda view: _count(view.get("held_count"), ACCENT), align_right=True),
        Column(
            "SKIPS", lambda view: _count(view.get("skipped"), WARY), align_right=True, drop_order=1
        ),
        Column("RECENT", lambda view: marks.outcome_strip(view.get("recent", [])), drop_order=2),
        Column("LAST RUN", last_run, align_right=True, drop_order=6),
        Column("NEXT", next_run, align_right=True, drop_order=3),
        Column("FIRED BY", _fired_by, min_width=20, drop_order=5),
        Column(
            "SPENT IN 24H", lambda view: text(phrases.spend(view)), align_right=True, drop_order=4
        ),
        Column("KIND", lambda view: text(view["kind"], QUIET), drop_order=8),
        Column(
            "DESCRIPTION", lambda v: text(v.get("description"), QUIET), min_width=24, drop_order=7
        ),
    ]


def sources(session: Session) -> list[Column[Source]]:
    def counter(title: str, *kinds: str, style: str = "", drop_order: int = 0) -> Column[Source]:
        def total(view: Source) -> Content:
            return _count(sum(view["counters"].get(kind, 0) for kind in kinds), style)

        return Column(title, total, align_right=True, drop_order=drop_order)

    def last_event(view: Source) -> Content:
        return text(phrases.relative(view.get("last_event_at"), session.now()))

    def activity(view: Source) -> Content:
        return marks.sparkline(story.events_by_minute(view, session.now(), 15))

    def state_for(view: Source) -> Content:
        return text(since(view["state_since"], session.now()), QUIET)

    return [
        Column("SOURCE", lambda view: text(view["source"], "bold"), min_width=20, searched=True),
        Column("STATE", lambda view: marks.status(view["state"]), searched=True),
        Column("FOR", state_for, align_right=True, drop_order=5),
        Column("LAST EVENT", last_event, align_right=True),
        counter("FIRED", "fired"),
        counter("IGNORED", "ignored", drop_order=3),
        counter("DUPLICATE", "duplicate", drop_order=6),
        counter("REFUSED", *_REFUSED, style=BAD),
        Column("LAST 15M", activity, drop_order=1),
        Column(
            "FIRES", lambda view: text(", ".join(view["harnesses"])), min_width=16, drop_order=2
        ),
        Column(
            "LAST ERROR", lambda view: text(view.get("last_error"), BAD), min_width=24, drop_order=4
        ),
        Column(
            "DESCRIPTION", lambda v: text(v.get("description"), QUIET), min_width=24, drop_order=7
        ),
    ]


def runs(session: Session) -> list[Column[NamedRecord]]:
    def detail(run: NamedRecord) -> Content:
        return text(phrases.detail(run), WARY if "reason" in run else "")

    def turns(run: NamedRecord) -> Content:
        return _count(run["agent"].get("turns") if "agent" in run else None, QUIET)

    return [
        Column("STARTED", lambda run: text(clock_time(run["started_at"], session.now()), QUIET)),
        Column("HARNESS", lambda run: text(run["name"]), min_width=12, searched=True),
        Column("RUN", lambda run: text(run["run_id"]), align_right=True, searched=True),
        Column("SUBJECT", story.subject, min_width=24, searched=True),
        Column("OUTCOME", marks.outcome, min_width=13, searched=True),
        Column(
            "TOOK", lambda run: text(story.took(run, session.now())), align_right=True, drop_order=1
        ),
        Column("COST", lambda run: text(phrases.cost(run)), align_right=True, drop_order=2),
        Column("TURNS", turns, align_right=True, drop_order=6),
        Column("DETAIL", detail, min_width=20, drop_order=3),
        Column(
            "FIRED BY", lambda run: text(story.fired_by(run), QUIET), min_width=16, drop_order=5
        ),
        Column("WORKER", lambda run: text(run.get("worker"), QUIET), min_width=16, drop_order=4),
    ]


def deliveries(session: Session) -> list[Column[Delivery]]:
    def outcome(delivery: Delivery) -> Content:
        return story.firings_summary(delivery, session.state)

    return [
        Column("RECEIVED", lambda d: text(clock_time(d["received_at"], session.now()), QUIET)),
        Column("SOURCE", lambda delivery: text(delivery["source"]), min_width=16, drop_order=1),
        Column(
            "EVENT", lambda delivery: text(delivery.get("event"), QUIET), min_width=16, drop_order=2
        ),
        Column("SUBJECT", story.delivery_subject, min_width=24, searched=True),
        Column("STATUS", story.delivery_status, searched=True),
        Column("WHAT BECAME OF IT", outcome, min_width=28, searched=True),
    ]


def queue(session: Session) -> list[Column[Queued]]:
    def until(firing: Queued) -> Content:
        return text(phrases.relative(firing.get("not_before"), session.now()))

    return [
        Column(
            "ID", lambda firing: text(firing["firing_id"], QUIET), align_right=True, drop_order=2
        ),
        Column("HARNESS", lambda firing: text(firing["harness"]), min_width=12, searched=True),
        Column("SUBJECT", story.subject, min_width=26, searched=True),
        Column("WAITS FOR", story.waiting_for, searched=True),
        Column("UNTIL", until, align_right=True),
        Column(
            "HELD",
            lambda f: text(since(f["held_at"], session.now())),
            align_right=True,
            drop_order=1,
        ),
        Column("TRY", lambda firing: _count(firing.get("attempt")), align_right=True, drop_order=3),
        Column(
            "FIRED BY",
            lambda firing: text(story.fired_by(firing), QUIET),
            min_width=16,
            drop_order=4,
        ),
        Column("EVENT ID", lambda f: text(f.get("event_id"), QUIET), min_width=16, drop_order=5),
    ]


def workers(session: Session) -> list[Column[Worker]]:
    def heard(worker: Worker) -> Content:
        return text(phrases.relative(worker["last_heard_at"], session.now()))

    def running(worker: Worker) -> Content:
        return joined(*(f"{run['name']} {run['run_id']}" for run in worker["runs"]))

    return [
        Column("WORKER", lambda worker: text(worker["name"], "bold"), min_width=20, searched=True),
        Column("POOL", lambda worker: text(worker["pool"]), min_width=12, searched=True),
        Column("STATE", lambda worker: marks.status(worker["state"]), searched=True),
        Column("SLOTS", lambda w: text(f"{len(w['runs'])} of {w['slots']}"), align_right=True),
        Column("LAST HEARD", heard, align_right=True),
        Column("RUNS", running, min_width=16, drop_order=1),
        Column("ERROR", lambda worker: text(worker.get("error"), BAD), min_width=24),
    ]


def in_flight(session: Session) -> list[Column[NamedRecord]]:
    titles = ("STARTED", "HARNESS", "RUN", "SUBJECT", "TOOK", "WORKER")
    return [column for column in runs(session) if column.title in titles]


def _working_on(view: Harness) -> Content:
    """What is in flight, or else what ran last."""
    running = view.get("running", [])
    if running:
        more = text(f"+{len(running) - 1}", QUIET) if len(running) > 1 else None
        return joined(story.subject(running[0]), more, by=" ")
    last = view.get("last_run")
    if not last:
        return text(view.get("error"), BAD)
    return text(last.get("subject") or phrases.detail(last) or story.subject(last).plain, QUIET)


def _fired_by(view: Harness) -> Content:
    if not view["triggered"]:
        return text("by hand" if view["restart"] == "no" else "resident", QUIET)
    source_is_down = any(t["state"] in story.DOWN for t in view["triggers"])
    return text(phrases.fired_by(view), WARY if source_is_down else "")


def _count(number: int | None, style: str = "") -> Content:
    return text(f"{number:,}" if number else "", style)
