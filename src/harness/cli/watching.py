"""Verbs that stream: a log, a terminal or the daemon's events."""

import os
import sys

import click

from harness.agents.stream import MAX_LINE, Transcript
from harness.cli.options import Options, verb
from harness.cli.output import print_json, warn
from harness.cli.remote import harness_name, run_option, with_client
from harness.model.lines import LineBuffer
from harness.protocol import attach as terminal
from harness.protocol.client import Client, NoDaemon
from harness.protocol.logs import read_log
from harness.protocol.messages import LogLocation


@verb("logs")
@harness_name
@run_option
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the process ends.")
@click.option("--lines", "-n", type=click.IntRange(0), metavar="N", help="Only the last N lines.")
@click.option("--raw", is_flag=True, help="The bytes, and not an agent's transcript.")
def logs(
    options: Options, name: str, run_id: int | None, follow: bool, lines: int | None, raw: bool
) -> None:
    """Print a run's log, or a resident's."""

    async def show(client: Client) -> None:
        location = await client.ops.logs(name=name, run_id=run_id)
        await print_log(client, location, lines=lines, follow=follow, raw=raw, as_json=options.json)

    with_client(options, show)


async def print_log(
    client: Client,
    location: LogLocation,
    *,
    lines: int | None = None,
    follow: bool = False,
    raw: bool = False,
    as_json: bool = False,
) -> None:
    transcript, buffer = Transcript("command" if raw else location["kind"]), LineBuffer(MAX_LINE)

    def show(complete: list[bytes], *, last: bool = False) -> None:
        shown = [text for line in complete if line for text in transcript.feed(line)]
        shown += transcript.flush() if last else []
        shown += transcript.flush_calls() if follow else []
        if as_json:
            for text in shown:
                print_json({"line": click.unstyle(text)}, indent=None)
        elif shown:
            click.echo("\n".join(shown), color=False if os.environ.get("NO_COLOR") else None)

    async for chunk in read_log(client, location, lines=lines, follow=follow):
        # A pipe gets every byte. A terminal never gets control sequences, even with --raw.
        if raw and not as_json and not sys.stdout.isatty():
            click.echo(chunk, nl=False)
        else:
            show(buffer.feed(chunk))
    show([buffer.flush()], last=True)


@verb("attach")
@harness_name
@run_option
@click.option("--ro", "read_only", is_flag=True, help="Watch without typing.")
def attach(options: Options, name: str, run_id: int | None, read_only: bool) -> None:
    """Join a running harness's terminal. Ctrl-b d detaches."""
    detached = with_client(
        options, lambda client: terminal.attach(client, name, read_only=read_only, run_id=run_id)
    )
    click.echo(err=True)
    warn(f"detached; {name} runs on" if detached else f"{name} has ended")


@verb("events")
@click.option("--progress", is_flag=True, help="Also report counts and views as they change.")
def events(options: Options, progress: bool) -> None:
    """Print a snapshot and then each event, one JSON object a line."""

    async def show(client: Client) -> None:
        async for event in client.events(progress=progress):
            print_json(event, indent=None)
        raise NoDaemon("the daemon has stopped")

    with_client(options, show)
