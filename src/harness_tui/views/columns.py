"""The columns of each table: from one of the daemon's views to its cells."""

from textual.content import Content

from harness.protocol import phrases
from harness.protocol.messages import Delivery, Harness, NamedRecord, Queued, Source, Worker
from harness_tui.session import Session
from harness_tui.text import clock_time, joined, since, text
from harness_tui.theme import ACCENT, BAD, QUIET, WARY
from harness_tui.views import marks, story
from harness_tui.widgets.columns import Column

_REFUSED = ("unauthorized", "too_large", "rate_limited", "invalid")


def harnesses(session: Session) -> list[Column[Harness]]:
    def next_run(view: Harness) -> Content:
        return text(phrases.relative(view.get("next_run_at"), session.now()))

    def last_run(view: Harness) -> Content:
        run = view.get("last_run")
        return text(run and phrases.relative(run["started_at"], session.now()), QUIET)

    return [
        Column("HARNESS", lambda view: text(view["name"]), least=16, searched=True),
        Column("STATE", marks.harness_state, searched=True),
        Column("SUBJECT", _working_on, least=26, searched=True),
        Column("HELD", lambda view: _count(view.get("held_count"), ACCENT), right=True),
        Column("SKIPS", lambda view: _count(view.get("skipped"), WARY), right=True, spare=1),
        Column("RECENT", lambda view: marks.outcome_strip(view.get("recent", [])), spare=2),
        Column("LAST RUN", last_run, right=True, spare=6),
        Column("NEXT", next_run, right=True, spare=3),
        Column("FIRED BY", _fired_by, least=20, spare=5),
        Column("SPENT IN 24H", lambda view: text(phrases.spend(view)), right=True, spare=4),
        Column("KIND", lambda view: text(view["kind"], QUIET), spare=8),
        Column("DESCRIPTION", lambda v: text(v.get("description"), QUIET), least=24, spare=7),
    ]


def sources(session: Session) -> list[Column[Source]]:
    def counter(title: str, *kinds: str, style: str = "", spare: int = 0) -> Column[Source]:
        def total(view: Source) -> Content:
            return _count(sum(view["counters"].get(kind, 0) for kind in kinds), style)

        return Column(title, total, right=True, spare=spare)

    def last_event(view: Source) -> Content:
        return text(phrases.relative(view.get("last_event_at"), session.now()))

    def activity(view: Source) -> Content:
        return marks.sparkline(story.events_by_minute(view, session.now(), 15))

    def state_for(view: Source) -> Content:
        return text(since(view["state_since"], session.now()), QUIET)

    return [
        Column("SOURCE", lambda view: text(view["source"], "bold"), least=20, searched=True),
        Column("STATE", lambda view: marks.status(view["state"]), searched=True),
        Column("FOR", state_for, right=True, spare=5),
        Column("LAST EVENT", last_event, right=True),
        counter("FIRED", "fired"),
        counter("IGNORED", "ignored", spare=3),
        counter("DUPLICATE", "duplicate", spare=6),
        counter("REFUSED", *_REFUSED, style=BAD),
        Column("LAST 15M", activity, spare=1),
        Column("FIRES", lambda view: text(", ".join(view["harnesses"])), least=16, spare=2),
        Column("LAST ERROR", lambda view: text(view.get("last_error"), BAD), least=24, spare=4),
        Column("DESCRIPTION", lambda v: text(v.get("description"), QUIET), least=24, spare=7),
    ]


def runs(session: Session) -> list[Column[NamedRecord]]:
    def detail(run: NamedRecord) -> Content:
        return text(phrases.detail(run), WARY if "reason" in run else "")

    def turns(run: NamedRecord) -> Content:
        return _count(run["agent"].get("turns") if "agent" in run else None, QUIET)

    return [
        Column("STARTED", lambda run: text(clock_time(run["started_at"], session.now()), QUIET)),
        Column("HARNESS", lambda run: text(run["name"]), least=12, searched=True),
        Column("RUN", lambda run: text(run["run_id"]), right=True, searched=True),
        Column("SUBJECT", story.subject, least=24, searched=True),
        Column("OUTCOME", marks.outcome, least=13, searched=True),
        Column("TOOK", lambda run: text(story.took(run, session.now())), right=True, spare=1),
        Column("COST", lambda run: text(phrases.cost(run)), right=True, spare=2),
        Column("TURNS", turns, right=True, spare=6),
        Column("DETAIL", detail, least=20, spare=3),
        Column("FIRED BY", lambda run: text(story.cause(run), QUIET), least=16, spare=5),
        Column("WORKER", lambda run: text(run.get("worker"), QUIET), least=16, spare=4),
    ]


def deliveries(session: Session) -> list[Column[Delivery]]:
    def became(delivery: Delivery) -> Content:
        return story.firings_in_brief(delivery, session.state)

    return [
        Column("RECEIVED", lambda d: text(clock_time(d["received_at"], session.now()), QUIET)),
        Column("SOURCE", lambda delivery: text(delivery["source"]), least=16, spare=1),
        Column("EVENT", lambda delivery: text(delivery.get("event"), QUIET), least=16, spare=2),
        Column("SUBJECT", story.delivery_subject, least=24, searched=True),
        Column("STATUS", story.delivery_status, searched=True),
        Column("WHAT BECAME OF IT", became, least=28, searched=True),
    ]


def queue(session: Session) -> list[Column[Queued]]:
    def until(firing: Queued) -> Content:
        return text(phrases.relative(firing.get("not_before"), session.now()))

    return [
        Column("ID", lambda firing: text(firing["firing_id"], QUIET), right=True, spare=2),
        Column("HARNESS", lambda firing: text(firing["harness"]), least=12, searched=True),
        Column("SUBJECT", story.subject, least=26, searched=True),
        Column("WAITS FOR", story.waiting_for, searched=True),
        Column("UNTIL", until, right=True),
        Column("HELD", lambda f: text(since(f["held_at"], session.now())), right=True, spare=1),
        Column("TRY", lambda firing: _count(firing.get("attempt")), right=True, spare=3),
        Column("FIRED BY", lambda firing: text(story.cause(firing), QUIET), least=16, spare=4),
        Column("EVENT ID", lambda f: text(f.get("event_id"), QUIET), least=16, spare=5),
    ]


def workers(session: Session) -> list[Column[Worker]]:
    def heard(worker: Worker) -> Content:
        return text(phrases.relative(worker["last_heard_at"], session.now()))

    def running(worker: Worker) -> Content:
        return joined(*(f"{run['name']} {run['run_id']}" for run in worker["runs"]))

    return [
        Column("WORKER", lambda worker: text(worker["name"], "bold"), least=20, searched=True),
        Column("POOL", lambda worker: text(worker["pool"]), least=12, searched=True),
        Column("STATE", lambda worker: marks.status(worker["state"]), searched=True),
        Column("SLOTS", lambda w: text(f"{len(w['runs'])} of {w['slots']}"), right=True),
        Column("LAST HEARD", heard, right=True),
        Column("RUNS", running, least=16, spare=1),
        Column("ERROR", lambda worker: text(worker.get("error"), BAD), least=24),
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
    ailing = any(t["state"] in story.DOWN for t in view["triggers"])
    return text(phrases.fired_by(view), WARY if ailing else "")


def _count(number: int | None, style: str = "") -> Content:
    return text(f"{number:,}" if number else "", style)
