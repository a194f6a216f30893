"""Verbs for sets of resident harnesses: profiles and projects."""

import os
from pathlib import Path

import click

from harness.cli.arguments import profile_name
from harness.cli.calls import call
from harness.cli.options import Options, verb
from harness.cli.output import Row, print_listing, print_result
from harness.model.errors import UsageError
from harness.protocol.messages import HarnessState, Profile


@verb("profiles")
def profiles(options: Options) -> None:
    """List the profiles, and show which is active.

    A profile is a named set of resident harnesses.

    $ harness profiles
    """
    found = call(options, lambda daemon: daemon.profiles())
    print_listing(options, found, _profile_row, "No [profile.<name>] is declared.")


def _profile_row(profile: Profile) -> Row:
    return {
        "NAME": profile["name"],
        "STATE": "active" if profile["active"] else None,
        "HARNESSES": ", ".join(profile["harnesses"]),
        "DESCRIPTION": profile.get("description"),
    }


@verb("use-profile")
@profile_name
def use_profile(options: Options, name: str) -> None:
    """Stop the active profile's harnesses and start this one's.

    $ harness use-profile work
    """
    result = call(options, lambda daemon: daemon.use_profile(name=name))
    print_result(options, result, f"Profile {name} is active.")


@verb("up")
def up(options: Options) -> None:
    """Start the harnesses of this folder's project.

    A project is a harness.toml in this folder, or in one above it.

    $ harness up
    """
    path = _project_file(options)
    _report(options, call(options, lambda daemon: daemon.up(path=path)))


@verb("down")
@click.argument("project", required=False)
def down(options: Options, project: str | None) -> None:
    """Stop and forget a project's harnesses; by default, this folder's.

    $ harness down
    $ harness down shop
    """
    named = project or _project_file(options)
    _report(options, call(options, lambda daemon: daemon.down(project=named)))


def _report(options: Options, harnesses: list[HarnessState]) -> None:
    lines = [f"{h['name']} is {h['state']}" for h in harnesses]
    print_result(options, harnesses, *lines or ["The project has no harnesses to start or stop."])


def _project_file(options: Options) -> str:
    # The global config may be a symlink into a dotfiles repository.
    here, global_config = Path.cwd(), os.path.realpath(options.paths.config)
    for folder in (here, *here.parents):
        file = folder / "harness.toml"
        if os.path.isfile(file) and os.path.realpath(file) != global_config:
            return str(file)
    raise UsageError(f"there is no project's harness.toml in {here} or above it")
