"""Verbs that list harnesses, sources, deliveries and runs."""

import json
import shlex
from collections.abc import Iterator

import click

from harness.cli.arguments import any_harness_name, harness_name, source_name
from harness.cli.calls import call, call_for_listing
from harness.cli.options import Decorator, Options, choice_option, since_option, verb
from harness.cli.output import (
    Row,
    print_fields,
    print_json,
    print_lines,
    print_listing,
    relative_time,
)
from harness.display import phrases
from harness.model.records import Cause, Outcome
from harness.model.refusals import with_hints
from harness.model.text import plural
from harness.protocol.messages import Delivery, Harness, Record, Source

_MAX_HELD_SHOWN = 20
_PLAIN_FIELDS = (
    *("description", "file", "workdir", "pid", "enabled", "error", "restart", "schedule"),
    *("operating_hours", "until", "catch_up", "timeout", "on_overlap", "keep_runs"),
    *("durable", "concurrency", "limited_until"),
)


def _limit_option(default: int) -> Decorator:
    return click.option(
        "--limit",
        type=click.IntRange(1, 100_000),
        default=default,
        show_default=True,
        metavar="N",
        help="How many to show.",
    )


@verb("list")
def list_harnesses(options: Options) -> None:
    """List every harness, with its state and its last run.

    $ harness list
    $ harness list --json
    """
    harnesses = call_for_listing(options, lambda daemon: daemon.list())
    if_empty = "No harnesses yet. `harness init` writes a starter config."
    print_listing(options, harnesses, _harness_row, if_empty)


def _harness_row(harness: Harness) -> Row:
    return {
        "NAME": harness["name"],
        "KIND": harness["kind"],
        **_state_cells(harness),
        "LAST RUN": _last_run(harness),
        "DESCRIPTION": harness.get("description"),
    }


def _state_cells(harness: Harness) -> Row:
    return {
        "STATE": phrases.state(harness),
        "GATE": phrases.closed_gate(harness),
        "FIRED BY": phrases.fired_by(harness),
        "NEXT": relative_time(harness.get("next_run_at")),
    }


@verb("jobs")
def jobs(options: Options) -> None:
    """List the triggered harnesses, with their held firings, failures and spend.

    $ harness jobs
    """
    harnesses = call_for_listing(options, lambda daemon: daemon.jobs())
    print_listing(options, harnesses, _triggered_row, "No harness has a schedule or triggers.")


def _triggered_row(harness: Harness) -> Row:
    return {
        "NAME": harness["name"],
        **_state_cells(harness),
        "HELD": harness.get("held_count") or None,
        "LAST RUN": _last_run(harness),
        "FAILURES": harness.get("consecutive_failures") or None,
        "LAST 24H": phrases.spend(harness),
        "TOTAL": phrases.dollars(harness.get("total_cost_usd")),
    }


@verb("describe")
@harness_name
def describe(options: Options, name: str) -> None:
    """Show one harness in full: its state, its runs in flight and its keys.

    $ harness describe review
    """
    harness = call(options, lambda daemon: daemon.describe(name=name))
    if options.json:
        print_json(harness)
    else:
        print_fields(_description(harness))


def _description(harness: Harness) -> Iterator[tuple[str, object]]:
    yield "name", harness["name"]
    yield "kind", harness["kind"]
    yield "state", phrases.state(harness)
    yield "command", shlex.join(harness["command"])
    yield "gate", phrases.closed_gate(harness)
    for trigger in harness["triggers"]:
        yield "trigger", f"{trigger['source']} ({trigger['state']})"
    for field in _PLAIN_FIELDS:
        yield field, harness.get(field)
    if next_run := harness.get("next_run_at"):
        yield "next run", f"{next_run} ({relative_time(next_run)})"
    for run in harness.get("running", []):
        yield "running", f"{run['run_id']} {run.get('subject', '')}"
    if unpublished := harness.get("unpublished"):
        yield "unpublished", f"{plural(unpublished, 'run')}; see `harness queue`"
    for firing in harness.get("held", [])[:_MAX_HELD_SHOWN]:
        yield "held", " ".join(map(str, firing.values()))
    if (more := harness.get("held_count", 0) - _MAX_HELD_SHOWN) > 0:
        yield "held", f"and {more:,} more; see `harness queue`"
    yield "last run", _last_run(harness)
    yield "last 24h", phrases.spend(harness)
    yield "total cost", phrases.dollars(harness.get("total_cost_usd"))
    yield "recipe", harness.get("recipe_file")
    for entry in harness.get("keys_in_force", []):
        value = json.dumps(entry["value"], ensure_ascii=False)
        yield f"from {entry['origin']}", f"{entry['key']} = {value}"


@verb("triggers")
def triggers(options: Options) -> None:
    """List the sources: each webhook, channel and poll.

    It shows what each has received since the daemon started, and why it refused any.

    $ harness triggers
    """
    sources = call_for_listing(options, lambda daemon: daemon.triggers())
    if_empty = "No sources yet. Add one with `harness webhook add NAME --verify SCHEME`."
    print_listing(options, sources, _source_row, if_empty)
    notes = [f"{source['source']}: {note}" for source in sources for note in _problems(source)]
    if notes and not options.json:
        print_lines("", *notes)


def _source_row(source: Source) -> Row:
    counts = (f"{count} {outcome}" for outcome, count in source["counters"].items() if count)
    return {
        "SOURCE": source["source"],
        "STATE": source["state"],
        "SINCE": relative_time(source["state_since"]),
        "WHERE": source.get("path") or source.get("url") or source.get("program"),
        "FIRES": ", ".join(source["harnesses"]),
        "LAST EVENT": relative_time(source.get("last_event_at")),
        "COUNTS": ", ".join(counts),
    }


@verb("deliveries")
@source_name
@_limit_option(100)
def deliveries(options: Options, source: str | None, limit: int) -> None:
    """Show what became of recent events, from one source or from all.

    Only verified events are listed. `harness triggers` counts the rest.

    $ harness deliveries
    $ harness deliveries webhook.gh --limit 10
    """
    entries = call(options, lambda daemon: daemon.deliveries(source=source, limit=limit))
    if_empty = (
        "Nothing verified has arrived since the daemon started. `harness triggers` counts the rest."
    )
    print_listing(options, entries, _delivery_row, if_empty)


def _delivery_row(delivery: Delivery) -> Row:
    return {
        "RECEIVED": relative_time(delivery["received_at"]),
        "SOURCE": delivery["source"],
        "EVENT": delivery.get("event"),
        "SUBJECT": delivery.get("subject"),
        "EVENT ID": delivery.get("event_id"),
        "DECISION": delivery["decision"],
        "WHY": phrases.delivery_outcome(delivery),
    }


@verb("runs")
@any_harness_name
@_limit_option(20)
@click.option("--search", metavar="TEXT", help="Only those whose subject or event ID holds this.")
@choice_option("--outcome", Outcome, "Only those with this outcome")
@choice_option("--cause", Cause, "Only those with this cause")
@since_option
def runs(options: Options, name: str | None, limit: int, **filters: str | None) -> None:
    """List the runs of one harness or of all, newest first.

    $ harness runs
    $ harness runs review --outcome failed --since 2d
    """
    records = call(options, lambda daemon: daemon.runs(name=name, limit=limit, **filters))
    if any(filters.values()):
        if_empty = "No run matches."
    else:
        if_empty = f"{name} has no runs yet." if name else "Nothing has run yet."
    print_listing(options, records, run_row, if_empty)


def run_row(run: Record) -> Row:
    return {
        "HARNESS": run.get("name"),
        "RUN": run["run_id"],
        "SUBJECT": run.get("subject"),
        "OUTCOME": phrases.outcome(run),
        "CAUSE": run.get("cause"),
        "STARTED": relative_time(run["started_at"]),
        "TOOK": phrases.took(run),
        "TRIGGER": run["trigger"],
        "SOURCE": run.get("source"),
        "COST": phrases.cost(run),
        "WORKER": run.get("worker"),
        "EVENT ID": run.get("event_id"),
        "DETAIL": phrases.detail(run),
    }


def _problems(source: Source) -> list[str]:
    notes = [f"{n} refused for {hint}" for n, hint in with_hints(source.get("refusals", {}))]
    notes += source.get("hints", [])
    if source["unrecorded"]:
        notes.append(
            f"{plural(source['unrecorded'], 'firing')} could not be recorded; check the disk"
        )
    if source["state"] == "no_listener":
        notes.append("set webhook_listen under [server], and restart the daemon")
    if source["state"] == "unbound":
        notes.append("no harness lists it in triggers")
    if "last_error" in source:
        notes.append(f"last error: {source['last_error']}")
    return notes


def _last_run(harness: Harness) -> str:
    run = harness.get("last_run")
    return (
        f"run {run['run_id']} {phrases.outcome(run)}, {relative_time(run['started_at'])}"
        if run
        else ""
    )
