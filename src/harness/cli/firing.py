"""Verbs that start and stop harnesses."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import click

from harness.cli.arguments import harness_name, one_run
from harness.cli.calls import call, with_client
from harness.cli.options import Options, checked, verb
from harness.cli.output import print_json, print_lines, print_result, warn
from harness.cli.progress import Progress
from harness.cli.watching import print_log
from harness.display import phrases
from harness.model.errors import InvalidEvent
from harness.model.units import parse_duration
from harness.payloads.envelope import MAX_BODY, largest_file
from harness.protocol.client import Client, NoDaemon, Refused, connect
from harness.protocol.messages import Fired, HarnessState, Record
from harness.protocol.operations import Operations

_EXIT_STATUS = {"success": 0, "timed_out": 124, "skipped": 75}

_wait = click.option("--wait", is_flag=True, help="Stream the log, and exit as the run does.")


@verb("trigger")
@harness_name
@click.option(
    "--event",
    metavar="FILE",
    type=click.Path(),
    help="Fire it with this event file, or - for stdin.",
)
@_wait
def trigger(options: Options, name: str, event: str | None, wait: bool) -> None:
    """Fire a triggered harness now.

    No pause, operating hours, budget or approval holds it back, but it waits for a free slot.

    $ harness trigger review --wait
    $ harness trigger review --event event.json
    """
    envelope = None if event is None else read_event(event)
    _fire(
        options, name, wait, lambda daemon: daemon.trigger(name=name, envelope=envelope, wait=wait)
    )


@verb("replay")
@harness_name
@one_run(required=True)
@_wait
def replay(options: Options, name: str, run_id: int, wait: bool) -> None:
    """Fire one past run's event again, as a new run.

    A firing that was skipped or cancelled has a RUN_ID too.

    $ harness replay review 12 --wait
    """
    _fire(options, name, wait, lambda daemon: daemon.replay(name=name, run_id=run_id, wait=wait))


@verb("publish")
@harness_name
@one_run(required=True)
@click.option("--wait", is_flag=True, help="Wait for the steps, and exit as the run does.")
def publish(options: Options, name: str, run_id: int, wait: bool) -> None:
    """Run a finished run's `after` steps again, without its agent.

    $ harness publish review 12 --wait
    """
    if not wait:
        result = call(options, lambda daemon: daemon.publish(name=name, run_id=run_id))
        print_result(options, result, f"Publishing run {run_id} of {name}.")
        return

    async def publish_and_wait(client: Client) -> Record:
        fired = await client.ops.publish(name=name, run_id=run_id, wait=True)
        return await client.ops.await_firing(ticket=fired["ticket"], until="ended")

    with Progress(options, f"Publishing run {run_id} of {name}"):
        record = with_client(options, publish_and_wait)
    _exit_as(options, name, record)


@verb("start")
@harness_name
@click.option(
    "--for",
    "seconds",
    type=checked(parse_duration),
    metavar="DURATION",
    help="How long a resident may run outside its operating hours. The default is 1h.",
)
def start(options: Options, name: str, seconds: float | None) -> None:
    """Start a resident harness, or run a triggered one now.

    $ harness start assistant
    $ harness start assistant --for 2h
    """
    _report(options, call(options, lambda daemon: daemon.start(name=name, seconds=seconds)))


@verb("stop")
@harness_name
@one_run(required=False)
def stop(options: Options, name: str, run_id: int | None) -> None:
    """Stop a resident, or end a harness's runs and drop its held firings.

    Given a run, it ends that one alone. The next firing starts a triggered harness again; to
    prevent that, use `harness pause`.

    $ harness stop review
    $ harness stop review --run 12
    """
    _report(options, call(options, lambda daemon: daemon.stop(name=name, run_id=run_id)))
    if not options.json and run_id is None:
        jobs = call(options, lambda daemon: daemon.jobs())
        if any(job["name"] == name and not job.get("paused") for job in jobs):
            print_lines(
                f"Its next firing will start it. To hold firings back, run `harness pause {name}`."
            )


@verb("restart")
@harness_name
def restart(options: Options, name: str) -> None:
    """Stop a harness's process and start a new one.

    On a triggered harness, it replaces the oldest run in flight.

    $ harness restart assistant
    """
    _report(options, call(options, lambda daemon: daemon.restart(name=name)))


def _report(options: Options, result: HarnessState) -> None:
    print_result(options, result, phrases.state_after(result))


def read_event(path: str) -> bytes:
    limit = largest_file(MAX_BODY)
    try:
        with click.open_file(path, "rb") as file:
            envelope: bytes = file.read(limit + 1)
    except OSError as error:
        raise InvalidEvent(f"cannot read {path}: {error.strerror}") from None
    if len(envelope) > limit:
        raise InvalidEvent(f"{path} is too large to be an event")
    return envelope


def _fire(
    options: Options, name: str, wait: bool, fire: Callable[[Operations], Awaitable[Fired]]
) -> None:
    if not wait:
        result = call(options, fire)
        print_result(options, result, f"{name} {phrases.decision(result)}")
        return

    async def fire_and_wait(client: Client) -> Record:
        fired = await fire(client.ops)
        await_firing = partial(client.ops.await_firing, ticket=fired["ticket"])
        if options.json:
            return await await_firing(until="ended")
        if fired["decision"] == "queued":
            warn(f"{name} cannot start it yet; waiting for its turn")
        with Progress(options, "Waiting for its turn"):
            run_id = (await await_firing(until="recorded"))["run_id"]
        # Ask before streaming the log: the daemon may shut down before we have printed it all.
        ending = asyncio.ensure_future(await_firing(until="ended"))
        try:
            await _stream(options, name, run_id)
            if await _is_unpublished(options, name, run_id):
                warn(
                    f"run {run_id} of {name} is unpublished; `harness queue` says what it waits for"
                )
            return await ending
        finally:
            ending.cancel()

    _exit_as(options, name, with_client(options, fire_and_wait))


def _exit_as(options: Options, name: str, record: Record) -> None:
    if options.json:
        print_json(record)
    elif phrases.outcome(record) != "success" or "error" in record:
        ending = ", ".join(filter(None, (phrases.outcome(record), phrases.detail(record))))
        warn(f"run {record['run_id']} of {name}: {ending}")
    if record["outcome"] == "success" and "error" in record:  # it was published again, in vain
        sys.exit(1)
    sys.exit(_EXIT_STATUS.get(record["outcome"], record.get("exit_code") or 1))


async def _is_unpublished(options: Options, name: str, run_id: int) -> bool:
    with suppress(Refused, NoDaemon):
        async with connect(options.paths.socket) as client:
            first = await client.ops.queue(name=name, limit=1000)
            return any(firing.get("run_id") == run_id for firing in first)
    return False


async def _stream(options: Options, name: str, run_id: int) -> None:
    """Uses a second connection: a failed write on the first would lose the unread record."""
    with suppress(Refused, NoDaemon):  # it never had a process, or the daemon has stopped
        async with connect(options.paths.socket) as client:
            location = await client.ops.logs(name=name, run_id=run_id)
            await print_log(options, client, location, follow=True)
