"""`harness forge ...`: verbs that run as a harness's steps, or as a poll's command.

Each verb imports only the part of `harness.forges` that it uses, so that a step starts sooner.
"""

import math
import os
import sys
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import click

from harness.cli.help import Command, Group
from harness.cli.options import checked
from harness.cli.output import print_json, print_lines, warn
from harness.model.deferral import NOTHING_TO_DO, TRY_LATER
from harness.model.errors import HarnessError, UsageError


class _ForgeGroup(Group):
    """Has a command for each registered verb, which returns the verb's name and bound call."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        from harness.forges.verbs.registry import VERBS

        return [*VERBS, *self.commands]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        from harness.forges.verbs.registry import VERBS, load_verb

        if cmd_name not in VERBS:
            return self.commands.get(cmd_name)
        verb = load_verb(cmd_name)
        return Command(
            cmd_name,
            params=list(verb.options),
            help=verb.action.__doc__,
            callback=lambda **options: (cmd_name, partial(verb, **options)),
        )


@click.group("forge", cls=_ForgeGroup, chain=True, subcommand_metavar="VERB...")
def forge() -> None:
    """Talk to GitHub, Gitea, Forgejo or GitLab about a run's pull request, issue or commit.

    These verbs are for a harness's `before` and `after` steps, and not for your shell. They take
    FORGE, FORGE_URL and FORGE_TOKEN from its steps_env_file. Several verbs in one step act as that
    many steps, and start sooner.

    $ harness forge authorize checkout context
    $ harness forge push comment
    """


@forge.result_callback()
def _run_verbs(results: list[Any]) -> None:
    """As with steps, a failure stops the verbs in `before` only, and an outage stops any."""
    from harness.forges.errors import NothingToDo, TryLater
    from harness.forges.verbs.current_run import CurrentRun

    calls = [result for result in results if result]  # `poll` has already run, and returned None
    if not calls:
        return
    run = CurrentRun(os.environ)
    is_before = not run.outcome

    def in_order() -> Iterator[tuple[str, Callable[[], str]]]:
        yield from ((name, partial(call, run)) for name, call in calls)
        yield from ((name, work.result) for name, work in run.background)

    for name, call in in_order():
        try:
            print_lines(f"{name}: {call()}")
        except NothingToDo as reason:
            print_lines(f"{name}: nothing to do: {reason}")
            if is_before:
                sys.exit(NOTHING_TO_DO)
        except TryLater as error:
            warn(f"{name}: {error}")
            if error.seconds and (file := os.environ.get("HARNESS_RETRY_AFTER_FILE")):
                Path(file).write_text(str(math.ceil(error.seconds)))
            sys.exit(TRY_LATER)
        except (HarnessError, OSError) as error:
            warn(f"{name}: {error}")
            run.verb_failed = True
            if is_before:
                break
    if run.verb_failed:
        sys.exit(1)


@forge.command("clean-mirror", hidden=True)
@click.argument("folder", type=Path)
def clean_mirror(folder: Path) -> None:
    """Repack a mirror. `checkout` starts this in the background."""
    from harness.forges.git.mirror import clean

    clean(folder)


def _iso_time(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone()


@forge.command("poll")
@click.option(
    "--repo",
    "repos",
    multiple=True,
    required=True,
    metavar="OWNER/NAME",
    help="A repository to watch.",
)
@click.option(
    "--since",
    type=checked(_iso_time),
    metavar="TIME",
    help="The date or time that a first poll starts from.",
)
@click.option("--on", multiple=True, metavar="KIND", help="Look for this kind of event too.")
def poll(repos: tuple[str, ...], since: datetime | None, on: tuple[str, ...]) -> None:
    """Print new pull requests, commits and comments, as a [poll] source's command.

    $ harness forge poll --repo team/app
    """
    from harness.forges.api.registry import open_forge, parse_repository_name
    from harness.forges.poll import ON_REQUEST, poll

    if not set(on) <= set(ON_REQUEST):
        raise UsageError(f"--on takes {', '.join(ON_REQUEST)}; the other kinds need no asking")
    state = os.environ.get("HARNESS_POLL_STATE")
    names = [parse_repository_name(repo) for repo in repos]
    for event in poll(open_forge(os.environ), names, Path(state) if state else None, since, on):
        print_json(event, indent=None)
