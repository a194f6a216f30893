"""Verbs that try a change on past events, and show how it did."""

import sys
import tomllib
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import Any

import click

from harness.cli import completion
from harness.cli.arguments import ID, harness_name, run_option
from harness.cli.calls import call, with_client
from harness.cli.firing import read_event
from harness.cli.options import Options, checked, dry_run_option, verb, yes_option
from harness.cli.output import (
    Row,
    print_columns,
    print_json,
    print_lines,
    print_listing,
    print_result,
    print_table,
    relative_time,
    warn,
)
from harness.cli.progress import Progress
from harness.config.files import read_prompt
from harness.model.errors import UsageError
from harness.model.text import one_line
from harness.model.trials import MAX_EVENTS, MAX_REPEAT
from harness.protocol.client import Client, NoDaemon
from harness.protocol.trials import Trial, TrialPlan, TrialSummary
from harness.trials import text
from harness.trials.markdown import to_markdown
from harness.trials.report import build_report
from harness.trials.side_by_side import File, side_by_side


def _parse_change(setting: str) -> tuple[str, object]:
    """A value is TOML if it can be, and otherwise plain text."""
    key, equals, value = (part.strip() for part in setting.partition("="))
    if not (key and equals):
        raise ValueError("expected KEY=VALUE")
    try:
        parsed = tomllib.loads(f"value = {value}")["value"]
    except (ValueError, RecursionError):
        return key, value
    return key, parsed if isinstance(parsed, str | int | float | list | dict) else value


def _report_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request."),
        click.option("--diffs", is_flag=True, help="Add each event's diffs, side by side."),
        click.option("--results", is_flag=True, help="Add each event's results, side by side."),
    ):
        function = option(function)
    return function


@verb("try")
@harness_name
@click.option(
    "--last",
    type=click.IntRange(1, MAX_EVENTS),
    metavar="N",
    help="Use the latest N events. The default is 10.",
)
@run_option("Use the event of this run.", "run_ids", multiple=True)
@click.option(
    "--event", metavar="FILE", type=click.Path(), help="Use this event file, or - for stdin."
)
@click.option("--prompt-file", metavar="FILE", type=click.Path(), help="Use this prompt instead.")
@click.option(
    "--set",
    "settings",
    type=checked(_parse_change),
    metavar="KEY=VALUE",
    multiple=True,
    help="Change a key.",
)
@click.option("--unset", metavar="KEY", multiple=True, help="Remove a key.")
@click.option(
    "--repeat",
    type=click.IntRange(1, MAX_REPEAT),
    metavar="N",
    help="Run the unchanged harness and the changed one N times each.",
)
@click.option(
    "--max-cost",
    type=click.FloatRange(0, min_open=True),
    metavar="DOLLARS",
    help="Stop once it has cost this much.",
)
@yes_option
@dry_run_option
@click.option("--detach", "-d", is_flag=True, help="Run in the background.")
@_report_options
def try_(
    options: Options,
    name: str,
    last: int | None,
    run_ids: Sequence[int],
    event: str | None,
    prompt_file: str | None,
    settings: Sequence[tuple[str, object]],
    unset: Sequence[str],
    repeat: int | None,
    max_cost: float | None,
    yes: bool,
    dry_run: bool,
    detach: bool,
    **shown: bool,
) -> None:
    """Try a new prompt or setting on past events, and compare the runs.

    The agent really runs, but no `after` step does, so nothing is published. The config stays as it
    is.

    $ harness try review --prompt-file new.md --last 5
    $ harness try review --set timeout=20m --dry-run
    """
    request: dict[str, Any] = {"name": name, "repeat": repeat, "max_cost": max_cost}
    request["changes"] = dict.fromkeys(unset) | dict(settings)
    request["envelope"] = None if event is None else read_event(event)
    if prompt_file is not None:
        request |= {"prompt": _read_prompt(prompt_file), "prompt_name": Path(prompt_file).name}
    plan = call(
        options,
        lambda daemon: daemon.start_trial(**request, last=last, run_ids=[*run_ids], dry_run=True),
    )
    if dry_run:
        print_result(options, plan, *text.plan_lines(name, plan))
        return
    _confirm(name, plan, yes=yes)
    # The runs that were agreed to, even if newer ones have ended since.
    plan = call(options, lambda daemon: daemon.start_trial(**request, run_ids=plan["run_ids"]))
    trial_id = plan["trial_id"]
    if detach:
        started = f"Started trial {trial_id}. `harness trials {trial_id}` shows its report."
        print_result(options, plan, started)
        return
    try:
        click.echo(f"Started trial {trial_id}. Ctrl-C stops it.", err=True)
        _follow(options, trial_id)
    except KeyboardInterrupt:
        warn(f"stopping trial {trial_id}")
        call(options, lambda daemon: daemon.stop_trial(trial_id=trial_id))
        _follow(options, trial_id)
    trial = call(options, lambda daemon: daemon.trial(trial_id=trial_id))
    _print_report(options, trial, **shown)
    sys.exit(trial["state"] != "finished")


@verb("trials")
@click.argument("trial_id", type=ID, required=False, shell_complete=completion.trials)
@click.option("--wait", is_flag=True, help="Wait until the trial ends.")
@click.option("--stop", is_flag=True, help="End the trial now.")
@_report_options
def trials(options: Options, trial_id: int | None, wait: bool, stop: bool, **shown: bool) -> None:
    """List the trials that `harness try` started, or show one's report.

    $ harness trials
    $ harness trials 3 --results
    """
    if trial_id is None:
        if wait or stop or any(shown.values()):
            raise click.UsageError("That option needs a TRIAL_ID.")
        listed = call(options, lambda daemon: daemon.trials())
        print_listing(options, listed, _row, "No trials yet. `harness try` starts one.")
        return
    if stop:
        call(options, lambda daemon: daemon.stop_trial(trial_id=trial_id))
    if wait or stop:
        _follow(options, trial_id)
    _print_report(options, call(options, lambda daemon: daemon.trial(trial_id=trial_id)), **shown)


def _read_prompt(path: str) -> str:
    try:
        return read_prompt(Path(path))
    except ValueError as error:
        raise UsageError(f"--prompt-file: {error}") from None


def _confirm(name: str, plan: TrialPlan, *, yes: bool) -> None:
    for line in text.plan_lines(name, plan):
        click.echo(one_line(line), err=True)
    if yes or not (plan["paid"] or plan["risks"]):
        return
    if not sys.stdin.isatty():
        raise UsageError("there is no terminal to ask on; add --yes to go ahead")
    click.confirm("Go on?", abort=True, err=True)


def _follow(options: Options, trial_id: int) -> None:
    """Wait until it ends."""

    async def updates(client: Client) -> AsyncIterator[TrialSummary]:
        async for event in client.events(progress=True):
            if event["type"] == "snapshot":
                yield await client.ops.trial(trial_id=trial_id)
            elif event["type"] == "trial_updated" and event["trial_id"] == trial_id:
                yield event

    async def follow(client: Client) -> None:
        async for trial in updates(client):
            progress.text = text.progress(trial)
            if trial["state"] != "running":
                return
        raise NoDaemon(f"the daemon has stopped, and trial {trial_id} with it")

    with Progress(options, f"Trial {trial_id}") as progress:
        with_client(options, follow)


def _print_report(
    options: Options, trial: Trial, *, markdown: bool, results: bool, diffs: bool
) -> None:
    report = build_report(trial)
    files: dict[File, bool] = {"result_file": results, "changes_file": diffs}
    pairs = [pair for file in files if files[file] for pair in side_by_side(report, file)]
    if options.json:
        print_json(report.to_json())
    elif markdown:
        click.echo(to_markdown(report, pairs))
    else:
        print_lines(text.headline(trial), f"Changes: {text.changes(trial['changes'])}")
        print_lines(f"{trial['state'].capitalize()}: {text.progress(trial)}")
        for title, rows in text.sections(report):
            print_lines("", title)
            print_table(map(dict, rows))
        if report.notes:
            print_lines("", *report.notes)
        for subject, sides in pairs:
            print_lines("", subject)
            print_columns(dict(sides))


def _row(trial: TrialSummary) -> Row:
    return {
        "TRIAL": trial["trial_id"],
        "HARNESS": trial["harness"],
        "STATE": trial["state"],
        "PROGRESS": text.progress(trial),
        "STARTED": relative_time(trial["started_at"]),
        "CHANGES": text.changes(trial["changes"]),
    }
