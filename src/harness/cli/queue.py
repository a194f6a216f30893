"""Verbs for held firings, and for pausing."""

import click

from harness.cli import completion
from harness.cli.arguments import ID, any_harness_name
from harness.cli.calls import call
from harness.cli.options import Options, verb
from harness.cli.output import (
    Row,
    print_coloured,
    print_json,
    print_listing,
    print_result,
    relative_time,
)
from harness.protocol.messages import Queued

_firing_id = click.argument("firing_id", type=ID, shell_complete=completion.firings)


@verb("queue")
@any_harness_name
@click.option(
    "--show",
    type=ID,
    metavar="FIRING_ID",
    shell_complete=completion.firings,
    help="Print what that firing would run or publish.",
)
def queue(options: Options, name: str | None, show: int | None) -> None:
    """List held firings in the order that they will start, and what each waits for.

    A firing is a run that is due and has not started. Results that wait to be published are listed
    too.

    $ harness queue
    $ harness queue --show 41
    """
    if show is not None:
        _show(options, show)
        return
    firings = call(options, lambda daemon: daemon.queue(name=name))
    print_listing(options, firings, _firing_row, "Nothing is held.")


def _show(options: Options, firing_id: int) -> None:
    from harness.display import approval  # imported late, as it slows every other verb here

    sections = approval.sections(call(options, lambda daemon: daemon.firing(firing_id=firing_id)))
    if options.json:
        print_json([{"title": section.title, "text": section.text} for section in sections])
    else:
        print_coloured("\n".join(approval.render(sections)))


def _firing_row(firing: Queued) -> Row:
    return {
        "FIRING": firing["firing_id"],
        "HARNESS": firing["harness"],
        "RUN": firing.get("run_id"),
        "SUBJECT": firing.get("subject"),
        "WAITING FOR": firing["waiting_for"],
        "NOT BEFORE": relative_time(firing.get("not_before")),
        "HELD": relative_time(firing["held_at"]),
        "TRY": firing.get("attempt"),
        "FROM": firing.get("source") or firing["trigger"],
        "EVENT ID": firing.get("event_id"),
    }


@verb("cancel")
@_firing_id
def cancel(options: Options, firing_id: int) -> None:
    """Drop a held firing, or refuse a result that waits to be published.

    `harness queue` lists the IDs. It leaves a record, which `harness replay` takes.

    $ harness cancel 41
    """
    record = call(options, lambda daemon: daemon.cancel(firing_id=firing_id))
    message = f"Cancelled firing {firing_id}; it is record {record['run_id']} of {record['name']}."
    if record["outcome"] == "unpublished":
        message = (
            f"Refused run {record['run_id']} of {record['name']}; its after steps are told so."
        )
    print_result(options, record, message)


@verb("approve")
@_firing_id
def approve(options: Options, firing_id: int) -> None:
    """Let a firing or a result that waits for approval go ahead.

    `harness queue` lists the IDs, and its --show prints what you would agree to.

    $ harness approve 41
    """
    firing = call(options, lambda daemon: daemon.approve(firing_id=firing_id))
    print_result(options, firing, f"Approved firing {firing_id} of {firing['harness']}.")


@verb("pause")
@any_harness_name
def pause(options: Options, name: str | None) -> None:
    """Start nothing new, for one harness or for all, until `harness resume`.

    Runs in flight go on.

    $ harness pause
    $ harness pause review
    """
    result = call(options, lambda daemon: daemon.pause(name=name))
    undo = f"harness resume {name}" if name else "harness resume"
    print_result(options, result, f"{name or 'Every harness'} is paused until `{undo}`.")


@verb("resume")
@any_harness_name
def resume(options: Options, name: str | None) -> None:
    """End one harness's pause, or with no NAME, every pause.

    A wait for an agent's usage limit ends too.

    $ harness resume
    $ harness resume review
    """
    result = call(options, lambda daemon: daemon.resume(name=name))
    if result["paused"]:
        print_result(
            options, result, f"{name} stays paused with all the others until `harness resume`."
        )
    else:
        print_result(options, result, f"{name} has resumed." if name else "Nothing is paused now.")
