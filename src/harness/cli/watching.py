"""Verbs that stream: a log, a terminal or the daemon's events."""

import sys

import click

from harness.agents.stream import MAX_LINE, Transcript
from harness.cli.arguments import harness_name, one_run
from harness.cli.calls import with_client
from harness.cli.options import Options, verb
from harness.cli.output import print_coloured, print_json, warn
from harness.cli.progress import Progress
from harness.model.lines import LineBuffer
from harness.model.text import safe_output
from harness.protocol import attach as terminal
from harness.protocol.client import Client, NoDaemon
from harness.protocol.logs import read_log
from harness.protocol.messages import LogLocation


@verb("logs")
@harness_name
@one_run(required=False)
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the process ends.")
@click.option(
    "--lines",
    "-n",
    type=click.IntRange(0),
    metavar="N",
    help="Only the last N lines of the raw log.",
)
@click.option(
    "--raw", is_flag=True, help="Print the log as it is, and not as an agent's transcript."
)
def logs(
    options: Options, name: str, run_id: int | None, follow: bool, lines: int | None, raw: bool
) -> None:
    """Print a run's log, or a resident's.

    With no RUN_ID, it is the latest run's.

    $ harness logs review --follow
    $ harness logs review --run 12
    """

    async def show(client: Client) -> None:
        location = await client.ops.logs(name=name, run_id=run_id)
        await print_log(options, client, location, lines=lines, follow=follow, raw=raw)

    with_client(options, show)


async def print_log(
    options: Options,
    client: Client,
    location: LogLocation,
    *,
    lines: int | None = None,
    follow: bool = False,
    raw: bool = False,
) -> None:
    transcript, buffer = Transcript("command" if raw else location["kind"]), LineBuffer(MAX_LINE)

    def show(complete: list[bytes], *, last: bool = False) -> None:
        shown = [text for line in complete if line for text in transcript.feed(line)]
        shown += transcript.flush() if last else []
        shown += transcript.flush_calls() if follow else []
        if options.json:
            for text in shown:
                print_json({"line": click.unstyle(text)}, indent=None)
        elif shown:
            with progress.hidden():
                print_coloured("\n".join(shown))

    waiting = "Running" if follow else "Reading"
    with Progress(options, waiting) as progress:
        async for chunk in read_log(client, location, lines=lines, follow=follow):
            # A pipe gets every byte. A terminal never gets control sequences, even with --raw.
            if raw and not options.json and not sys.stdout.isatty():
                click.echo(chunk, nl=False)
            else:
                show(buffer.feed(chunk))
                progress.text = _own_progress(chunk) or waiting
        show([buffer.flush()], last=True)


def _own_progress(chunk: bytes) -> str:
    """The unfinished line that a step keeps redrawing, as a first clone does."""
    _, is_redrawn, latest = chunk.rpartition(b"\n")[2].rstrip(b"\r").rpartition(b"\r")
    return click.unstyle(safe_output(latest.decode(errors="replace"))).strip() if is_redrawn else ""


@verb("attach")
@harness_name
@one_run(required=False)
@click.option("--ro", "read_only", is_flag=True, help="Watch without typing.")
def attach(options: Options, name: str, run_id: int | None, read_only: bool) -> None:
    """Join the terminal of a run or a resident. Ctrl-b d detaches.

    $ harness attach review
    $ harness attach review --run 12 --ro
    """
    detached = with_client(
        options, lambda client: terminal.attach(client, name, read_only=read_only, run_id=run_id)
    )
    click.echo(err=True)
    warn(f"detached; {name} runs on" if detached else f"{name} has ended")


@verb("events")
@click.option("--progress", is_flag=True, help="Also report counts and views as they change.")
def events(options: Options, progress: bool) -> None:
    """Stream the daemon's own events, such as a run's start, one JSON object a line.

    The first line is a snapshot. For the events that sources received, see `harness deliveries`.

    $ harness events
    """

    async def show(client: Client) -> None:
        async for event in client.events(progress=progress):
            print_json(event, indent=None)
        raise NoDaemon("the daemon has stopped")

    with_client(options, show)
