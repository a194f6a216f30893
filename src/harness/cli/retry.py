"""Verbs for the events that have not had a successful run."""

import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import click

from harness.cli.options import Options, verb
from harness.cli.output import Row, print_result, print_table, relative_time
from harness.cli.remote import any_harness_name, call, run_option
from harness.model.errors import UsageError
from harness.model.kept import KEPT_CAUSES, KEPT_OUTCOMES, KeptStatus
from harness.model.records import Cause, Outcome
from harness.model.text import plural
from harness.protocol.messages import KeptEvent
from harness.protocol.operations import Operations
from harness.protocol.phrases import LEFT_OUT

BATCH = 200

_OUTCOMES = [outcome.value for outcome in (*KEPT_OUTCOMES, Outcome.CANCELLED, Outcome.REPLACED)]


def _selection(function: Callable[..., None]) -> Callable[..., None]:
    causes = click.Choice([cause.value for cause in KEPT_CAUSES])
    for option in (
        click.option("--cause", type=causes, metavar="CAUSE", help="As `harness doctor` names it."),
        click.option("--outcome", type=click.Choice(_OUTCOMES), help="Only these."),
        click.option("--since", metavar="WHEN", help="A duration such as 2h, a date, or a time."),
        run_option,
        any_harness_name,
    ):
        function = option(function)
    return function


@verb("retry")
@_selection
@click.option("--as", "to", metavar="NEW", help="Give them to another harness, as after a rename.")
@click.option("--dry-run", is_flag=True, help="List what would be queued.")
def retry(options: Options, to: str | None, dry_run: bool, **wanted: Any) -> None:
    """Queue again the events that were skipped, failed, timed out or were interrupted."""
    name = wanted["name"]
    if to and not name:
        raise UsageError("--as needs the name of the harness that has the events")
    has_filter = any(value is not None for key, value in wanted.items() if key != "name")
    queued: list[KeptEvent] = []
    left_out = Counter[str]()

    async def work(daemon: Operations) -> int:
        chosen = []
        for event in await _list(daemon, wanted):
            if reason := _reason_to_leave(event, wanted):
                left_out[reason] += 1
            else:
                chosen.append(event)
        is_slow = sys.stderr.isatty() and len(chosen) > BATCH
        with click.progressbar(length=len(chosen), file=sys.stderr, hidden=not is_slow) as bar:
            for start in range(0, len(chosen), BATCH):
                batch = chosen[start : start + BATCH]
                verdicts = await daemon.retry(
                    ids=[e["id"] for e in batch], to=to, dry_run=dry_run, name=name
                )
                queued.extend(e for e, v in zip(batch, verdicts, strict=True) if v == "queued")
                left_out.update(verdict for verdict in verdicts if verdict != "queued")
                bar.update(len(batch))
        if not to or has_filter:
            return 0
        moved = await daemon.move_firings(name=name, to=to, dry_run=dry_run)
        count = moved.pop("queued", 0)
        left_out.update(moved)
        return count

    moved = call(options, work)
    if dry_run and queued and not options.json:
        print_table(map(_row, queued))
    result = {"queued": len(queued), "moved": moved, "left_out": left_out, "events": queued}
    print_result(options, result, *_summary(len(queued), moved, left_out, dry_run=dry_run))


@verb("set-aside")
@_selection
def set_aside(options: Options, **wanted: Any) -> None:
    """Decide not to retry kept events, so that `doctor` and `retry` pass over them."""

    async def work(daemon: Operations) -> int:
        ids = [e["id"] for e in await _list(daemon, wanted) if e["status"] == KeptStatus.OPEN]
        for start in range(0, max(1, len(ids)), BATCH):
            await daemon.set_aside(ids=ids[start : start + BATCH], name=wanted["name"])
        return len(ids)

    count = call(options, work)
    print_result(options, {"set_aside": count}, f"Set aside {plural(count, 'event')}.")


async def _list(daemon: Operations, wanted: dict[str, Any]) -> list[KeptEvent]:
    if wanted["run_id"] is not None and not wanted["name"]:
        raise UsageError("--run needs the name of a harness")
    return await daemon.kept(**wanted)


def _reason_to_leave(event: KeptEvent, wanted: dict[str, Any]) -> str | None:
    """Some events are retried only when they are asked for by name."""
    if wanted["run_id"] is not None:
        return None
    if event["status"] == KeptStatus.SET_ASIDE:
        return event["status"]
    is_done = event["cause"] in (Cause.PUBLISH, KeptStatus.NOTHING_TO_DO)
    return event["cause"] if is_done and not wanted["cause"] else None


def _summary(queued: int, moved: int, left_out: Counter[str], *, dry_run: bool) -> list[str]:
    lines = []
    if queued:
        lines.append(f"{'Would queue' if dry_run else 'Queued'} {plural(queued, 'event')}.")
    if moved:
        lines.append(f"{'Would move' if dry_run else 'Moved'} {plural(moved, 'held firing')}.")
    reasons = [f"Left out {count:,}: {LEFT_OUT[reason]}." for reason, count in left_out.items()]
    return [*(lines or ["Nothing to retry."]), *reasons]


def _row(event: KeptEvent) -> Row:
    return {
        "HARNESS": event["harness"],
        "RUN": event["run_id"],
        "SUBJECT": event.get("subject"),
        "OUTCOME": event["outcome"],
        "CAUSE": event["cause"],
        "RECEIVED": relative_time(event["received_at"]),
        "EVENT ID": event["event_id"],
    }
