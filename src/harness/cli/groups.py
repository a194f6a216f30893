"""Verbs for sets of resident harnesses: profiles and projects."""

import os
from pathlib import Path

import click

from harness.cli.options import Options, verb
from harness.cli.output import answer, print_json, table
from harness.cli.remote import ask, profile_name
from harness.model.errors import UsageError
from harness.protocol.messages import HarnessState


@verb("profiles")
def profiles(options: Options) -> None:
    """Show the profiles, and which is active."""
    found = ask(options, lambda daemon: daemon.profiles())
    if options.json:
        print_json(found)
        return
    rows = (
        (
            p["name"],
            "active" if p["active"] else "",
            ", ".join(p["harnesses"]),
            p.get("description"),
        )
        for p in found
    )
    table(("NAME", "STATE", "HARNESSES", "DESCRIPTION"), rows, "No [profile.<name>] is declared.")


@verb("use-profile")
@profile_name
def use_profile(options: Options, name: str) -> None:
    """Stop the active profile's harnesses and start this one's."""
    result = ask(options, lambda daemon: daemon.use_profile(name=name))
    answer(options, result, f"Profile {name} is active.")


@verb("up")
def up(options: Options) -> None:
    """Start the harnesses of the project that holds this folder."""
    path = _project_file(options)
    _report(options, ask(options, lambda daemon: daemon.up(path=path)))


@verb("down")
@click.argument("project", required=False)
def down(options: Options, project: str | None) -> None:
    """Stop and forget a project's harnesses; by default, this folder's."""
    named = project or _project_file(options)
    _report(options, ask(options, lambda daemon: daemon.down(project=named)))


def _report(options: Options, harnesses: list[HarnessState]) -> None:
    lines = [f"{h['name']} is {h['state']}" for h in harnesses]
    answer(options, harnesses, *lines or ["The project has no harnesses to start or stop."])


def _project_file(options: Options) -> str:
    # The global config may be a symlink into a dotfiles repository.
    here, global_config = Path.cwd(), os.path.realpath(options.paths.config)
    for folder in (here, *here.parents):
        file = folder / "harness.toml"
        if os.path.isfile(file) and os.path.realpath(file) != global_config:
            return str(file)
    raise UsageError(f"there is no project's harness.toml in {here} or above it")
