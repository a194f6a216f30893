"""Verbs that show how things stand."""

import shlex
from collections.abc import Sequence
from datetime import UTC, datetime

import click

from harness.cli.options import Options, verb
from harness.cli.output import fields, print_json, say, table
from harness.cli.remote import any_harness_name, ask, ask_listing, harness_name, source_name
from harness.model.records import Outcome
from harness.model.refusals import explained
from harness.model.text import plural
from harness.protocol import phrases
from harness.protocol.messages import Harness, Record, Source

_SHOWN = 20
_LIMIT = click.IntRange(1, 100_000)


@verb("list")
def list_harnesses(options: Options) -> None:
    """Show every harness."""
    harnesses = ask_listing(options, lambda daemon: daemon.list())
    if options.json:
        return print_json(harnesses)
    rows = (
        (
            *(h["name"], h["kind"], phrases.state(h), phrases.closed_gate(h), phrases.fired_by(h)),
            *(_when(h.get("next_run_at")), _last(h), h.get("description")),
        )
        for h in harnesses
    )
    headings = ("NAME", "KIND", "STATE", "GATE", "FIRED BY", "NEXT", "LAST RUN", "DESCRIPTION")
    return table(headings, rows, "No harnesses yet. `harness init` writes a starter config.")


@verb("jobs")
def jobs(options: Options) -> None:
    """Show triggered harnesses, with their last run and spend."""
    harnesses = ask_listing(options, lambda daemon: daemon.jobs())
    if options.json:
        return print_json(harnesses)
    rows = (
        (
            *(h["name"], phrases.state(h), phrases.closed_gate(h), phrases.fired_by(h)),
            *(_when(h.get("next_run_at")), h.get("held_count") or "", _last(h)),
            *(h.get("consecutive_failures") or "", phrases.spend(h)),
            phrases.dollars(h.get("total_cost_usd")),
        )
        for h in harnesses
    )
    headings = (
        *("NAME", "STATE", "GATE", "FIRED BY", "NEXT", "HELD", "LAST RUN", "FAILURES"),
        *("LAST 24H", "TOTAL"),
    )
    return table(headings, rows, "No harness has a schedule or triggers.")


@verb("describe")
@harness_name
def describe(options: Options, name: str) -> None:
    """Show one harness in full."""
    h = ask(options, lambda daemon: daemon.describe(name=name))
    if options.json:
        return print_json(h)
    more = h.get("held_count", 0) - _SHOWN
    plain = (
        *("description", "file", "workdir", "pid", "enabled", "error", "restart", "schedule"),
        *("operating_hours", "until", "catch_up", "timeout", "on_overlap", "keep_runs"),
        *("durable", "concurrency", "limited_until"),
    )
    return fields(
        [
            *(("name", h["name"]), ("kind", h["kind"]), ("state", phrases.state(h))),
            ("runs", shlex.join(h["command"])),
            ("gate", phrases.closed_gate(h)),
            *(("trigger", f"{t['source']} ({t['state']})") for t in h["triggers"]),
            *((key, h.get(key)) for key in plain),
            (
                "next run",
                f"{upcoming} ({_when(upcoming)})" if (upcoming := h.get("next_run_at")) else "",
            ),
            *(("running", f"{r['run_id']} {r.get('subject', '')}") for r in h.get("running", [])),
            *(("held", " ".join(map(str, held.values()))) for held in h.get("held", [])[:_SHOWN]),
            ("held", f"and {more:,} more; see `harness queue`" if more > 0 else ""),
            ("last run", _last(h)),
            ("last 24h", phrases.spend(h)),
            ("total cost", phrases.dollars(h.get("total_cost_usd"))),
        ]
    )


@verb("triggers")
def triggers(options: Options) -> None:
    """Show each webhook, channel and poll."""
    sources = ask_listing(options, lambda daemon: daemon.triggers())
    if options.json:
        return print_json(sources)
    rows = (
        (
            *(
                s["source"],
                s["state"],
                _when(s["state_since"]),
                s.get("path") or s.get("url") or s.get("program"),
            ),
            *(", ".join(s["harnesses"]), _when(s.get("last_event_at"))),
            ", ".join(f"{count} {outcome}" for outcome, count in s["counters"].items() if count),
        )
        for s in sources
    )
    headings = ("SOURCE", "STATE", "SINCE", "WHERE", "FIRES", "LAST EVENT", "COUNTS")
    table(
        headings, rows, "No sources yet. Add one with `harness webhook add NAME --verify SCHEME`."
    )
    notes = [f"{source['source']}: {note}" for source in sources for note in _problems(source)]
    return say("", *notes) if notes else None


@verb("deliveries")
@source_name
@click.option("--limit", type=_LIMIT, default=100, show_default=True, help="How many to show.")
def deliveries(options: Options, source: str | None, limit: int) -> None:
    """Show what became of recent deliveries and notifications."""
    entries = ask(options, lambda daemon: daemon.deliveries(source=source, limit=limit))
    if options.json:
        return print_json(entries)
    rows = (
        (
            *(_when(d["received_at"]), d["source"], d.get("event"), d.get("subject")),
            d.get("event_id"),
            *(d["decision"], phrases.delivery_outcome(d)),
        )
        for d in entries
    )
    nothing = (
        "Nothing verified has arrived since the daemon started. `harness triggers` counts the rest."
    )
    return table(
        ("RECEIVED", "SOURCE", "EVENT", "SUBJECT", "EVENT ID", "DECISION", "WHY"), rows, nothing
    )


@verb("runs")
@any_harness_name
@click.option("--limit", type=_LIMIT, default=20, show_default=True, help="How many to show.")
@click.option("--search", metavar="TEXT", help="Only those whose subject or event ID holds this.")
@click.option("--outcome", type=click.Choice([o.value for o in Outcome]), help="Only these.")
@click.option("--since", metavar="WHEN", help="A duration such as 2h, a date, or a time.")
def runs(
    options: Options,
    name: str | None,
    limit: int,
    search: str | None,
    outcome: str | None,
    since: str | None,
) -> None:
    """Show the history of one harness or of all, newest first."""
    records = ask(
        options,
        lambda daemon: daemon.runs(
            name=name, limit=limit, search=search, outcome=outcome, since=since
        ),
    )
    if options.json:
        return print_json(records)
    nothing = f"{name} has no runs yet." if name else "Nothing has run yet."
    return print_runs(records, "No run matches." if search or outcome or since else nothing)


def print_runs(records: Sequence[Record], if_empty: str) -> None:
    rows = (
        (
            *(r.get("name"), r["run_id"], r.get("subject"), phrases.outcome(r)),
            *(_when(r["started_at"]), phrases.took(r), r["trigger"], r.get("source")),
            *(phrases.cost(r), r.get("worker"), r.get("event_id"), phrases.detail(r)),
        )
        for r in records
    )
    headings = (
        *("HARNESS", "RUN", "SUBJECT", "OUTCOME", "STARTED", "TOOK", "TRIGGER", "SOURCE"),
        *("COST", "WORKER", "EVENT ID", "DETAIL"),
    )
    table(headings, rows, if_empty)


def _problems(source: Source) -> list[str]:
    notes = [f"{n} refused for {hint}" for n, hint in explained(source.get("refusals", {}))]
    notes += source.get("hints", [])
    if source["unrecorded"]:
        notes.append(
            f"{plural(source['unrecorded'], 'firing')} could not be recorded; check the disk"
        )
    if source["state"] == "no_listener":
        notes.append("set webhook_listen under [server], and restart the daemon")
    if source["state"] == "unbound":
        notes.append("no harness lists it in triggers")
    return notes + ([f"last error: {source['last_error']}"] if "last_error" in source else [])


def _last(harness: Harness) -> str:
    run = harness.get("last_run")
    return f"run {run['run_id']} {phrases.outcome(run)}, {_when(run['started_at'])}" if run else ""


def _when(moment: str | None) -> str:
    return phrases.relative(moment, datetime.now(UTC))
