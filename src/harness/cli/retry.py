"""Verbs for the events that have not had a successful run."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import click

from harness.cli import completion
from harness.cli.arguments import any_harness_name, run_option
from harness.cli.calls import call
from harness.cli.options import Options, choice_option, dry_run_option, since_option, verb
from harness.cli.output import Row, print_result, print_table, relative_time
from harness.cli.progress import Progress
from harness.display import phrases
from harness.model.kept import KEPT_CAUSES, RETRIABLE_OUTCOMES, KeptStatus
from harness.model.records import Cause
from harness.model.text import plural
from harness.protocol.messages import KeptEvent
from harness.protocol.operations import Operations

BATCH = 200


def _selection(function: Callable[..., None]) -> Callable[..., None]:
    for option in (
        since_option,
        choice_option("--cause", KEPT_CAUSES, "Only those with this cause"),
        choice_option("--outcome", RETRIABLE_OUTCOMES, "Only those with this outcome"),
        run_option("Only the event of this run."),
        any_harness_name,
    ):
        function = option(function)
    return function


@verb("retry")
@_selection
@click.option(
    "--as",
    "to",
    metavar="NEW",
    shell_complete=completion.harnesses,
    help="Give them to another harness, as after a rename.",
)
@dry_run_option
def retry(options: Options, to: str | None, dry_run: bool, **wanted: Any) -> None:
    """Queue again the events that were skipped, failed, timed out or were interrupted.

    With no NAME, it takes those of every harness.

    $ harness retry --dry-run
    $ harness retry review --since 2h
    $ harness retry old-name --as new-name
    """
    name = wanted["name"]
    if to and not name:
        raise click.UsageError("--as needs the NAME of the harness that has the events.")
    queued: list[KeptEvent] = []
    left_out = Counter[str]()

    async def work(daemon: Operations) -> int:
        chosen = []
        for event in await _list(daemon, wanted):
            if reason := _reason_to_leave(event, wanted):
                left_out[reason] += 1
            else:
                chosen.append(event)
        for batch in _batches(chosen, progress):
            verdicts = await daemon.retry(
                ids=[e["id"] for e in batch], to=to, dry_run=dry_run, name=name
            )
            queued.extend(e for e, v in zip(batch, verdicts, strict=True) if v == "queued")
            left_out.update(verdict for verdict in verdicts if verdict != "queued")
        if not to or _has_filter(wanted):
            return 0
        moved = await daemon.move_firings(name=name, to=to, dry_run=dry_run)
        count = moved.pop("queued", 0)
        left_out.update(moved)
        return count

    with Progress(options, "Finding the events") as progress:
        moved = call(options, work)
    if dry_run and queued and not options.json:
        print_table(map(_row, queued))
    result = {"queued": len(queued), "moved": moved, "left_out": left_out, "events": queued}
    print_result(options, result, *_summary(len(queued), moved, left_out, dry_run=dry_run))


@verb("set-aside")
@_selection
@dry_run_option
def set_aside(options: Options, dry_run: bool, **wanted: Any) -> None:
    """Decide not to retry events, so that `doctor` and `retry` pass over them.

    It selects events as `harness retry` does.

    $ harness set-aside review --run 12
    """

    async def work(daemon: Operations) -> list[KeptEvent]:
        chosen = [e for e in await _list(daemon, wanted) if e["status"] == KeptStatus.OPEN]
        if not dry_run:
            for batch in _batches(chosen, progress):
                await daemon.set_aside(ids=[e["id"] for e in batch], name=wanted["name"])
            if not _has_filter(wanted):  # the warning about dropped events goes too
                await daemon.set_aside(ids=[], name=wanted["name"])
        return chosen

    with Progress(options, "Finding the events") as progress:
        chosen = call(options, work)
    if dry_run and chosen and not options.json:
        print_table(map(_row, chosen))
    done = f"{'Would set' if dry_run else 'Set'} aside {plural(len(chosen), 'event')}."
    print_result(options, {"set_aside": len(chosen)}, done)


def _has_filter(wanted: dict[str, Any]) -> bool:
    return any(value is not None for key, value in wanted.items() if key != "name")


def _batches(events: list[KeptEvent], progress: Progress) -> Iterator[list[KeptEvent]]:
    for start in range(0, len(events), BATCH):
        progress.text = f"{start:,} of {plural(len(events), 'event')}"
        yield events[start : start + BATCH]


async def _list(daemon: Operations, wanted: dict[str, Any]) -> list[KeptEvent]:
    if wanted["run_id"] is not None and not wanted["name"]:
        raise click.UsageError("--run needs the NAME of a harness.")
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
    return [*(lines or ["Nothing to retry."]), *phrases.left_out(left_out)]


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
