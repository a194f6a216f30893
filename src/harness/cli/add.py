"""`harness add` and `harness remove`."""

import os
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harness.cli import completion
from harness.cli.calls import reload_if_serving
from harness.cli.options import Options, dry_run_option, verb, yes_option
from harness.cli.output import print_fields, print_lines, print_listing, print_result, warn
from harness.cli.progress import Progress

if TYPE_CHECKING:
    from harness.config.installer import Installer
    from harness.recipes.add import Addition
    from harness.recipes.request import RecipeRequest

_PAST_TENSE = {"add": "Added", "update": "Updated", "remove": "Removed"}
_PATH = click.Path(path_type=Path)


@verb("add")
@click.argument("recipe", required=False, shell_complete=completion.recipes)
@click.option("--forge", metavar="KIND", help="github, gitea, forgejo or gitlab.")
@click.option("--url", metavar="URL", help="The forge's address, if it is self-hosted.")
@click.option(
    "--repo", "repos", multiple=True, metavar="OWNER/NAME", help="A repository to work on."
)
@click.option(
    "--hook-url",
    metavar="URL",
    help="Where the forge can reach this machine with webhooks. Without it, the forge is polled.",
)
@click.option(
    "--webhook-listen",
    "--listen",
    "listen",
    metavar="HOST:PORT",
    help="Take webhooks on this address.",
)
@click.option(
    "--agent", metavar="KIND", help="claude-code (the default), codex, gemini or opencode."
)
@click.option("--name", metavar="NAME", help="The harness's name, if not the recipe's.")
@click.option("--schedule", metavar="CRON", help="When a scheduled recipe runs.")
@click.option("--prompt", metavar="TEXT", help="The task, for a recipe that takes one.")
@click.option("--prompt-file", type=_PATH, metavar="FILE", help="A file that holds the task.")
@click.option(
    "--sandbox/--no-sandbox", default=None, help="Whether to confine the agent. By default it does."
)
@click.option("--replace", is_flag=True, help="Rewrite the harness's table, after showing how.")
@click.option(
    "--copy",
    type=_PATH,
    metavar="DIR",
    help="Only copy the recipe to this folder, to make your own.",
)
@yes_option
@dry_run_option
def add(
    options: Options, recipe: str | None, copy: Path | None, yes: bool, dry_run: bool, **given: Any
) -> None:
    """Set up a harness from a recipe. With no RECIPE, list them.

    RECIPE is the name of a built-in one, or the path of a folder, such as ./mine.

    The forge's token comes from FORGE_TOKEN, and the agent's key from its usual variable, such as
    ANTHROPIC_API_KEY. Either is asked for if it is not set.

    $ harness add
    $ harness add review --forge github --repo team/app
    $ harness add review --copy ./my-review
    """
    from harness.recipes.request import RecipeRequest

    if not recipe:
        _list(options)
    elif copy:
        _copy(options, recipe, copy, dry_run=dry_run)
    else:
        request = RecipeRequest(recipe, options.paths.config, environ=os.environ, **given)
        _add(options, request, yes=yes, dry_run=dry_run)


@verb("remove")
@click.argument("name", shell_complete=completion.harnesses_in_config)
@dry_run_option
def remove(options: Options, name: str, dry_run: bool) -> None:
    """Undo `harness add`.

    The harness's sources, and the webhook on the forge, go too if nothing else uses them. Its
    records and env files stay.

    $ harness remove review --dry-run
    """
    from harness.recipes.remove import plan_remove

    installer = plan_remove(options.paths.config, name)
    if not dry_run:
        with Progress(options, "Making the changes"):
            installer.apply()
        reload_if_serving(options)
    _report(options, name, installer, dry_run=dry_run)


def _add(options: Options, request: "RecipeRequest", *, yes: bool, dry_run: bool) -> None:
    from harness.recipes import catalog

    name, found, installer = _plan(options, request)
    own = [r for r in (found, *catalog.companions_of(found)) if not catalog.is_built_in(r)]
    if installer.changes and not options.json:
        for each in own:
            print_fields(catalog.powers(each))
            print_lines("")
        if request.replace and not dry_run:
            print_lines(*installer.diff.splitlines(), "")
        if (own or request.replace) and sys.stdin.isatty() and not (yes or dry_run):
            click.confirm("Go on?", abort=True)
    if not dry_run:
        with Progress(options, "Making the changes"):
            installer.apply()
        installer.notes.append(_reload_daemon(options, name))
    _report(options, name, installer, dry_run=dry_run)


def _list(options: Options) -> None:
    from harness.recipes.catalog import built_in_recipes

    about = {name: recipe.keys["description"] for name, recipe in built_in_recipes().items()}
    listing = [{"name": name, "description": text} for name, text in about.items()]
    print_listing(options, listing, lambda r: {"RECIPE": r["name"], "DOES": r["description"]}, "")
    if not options.json:
        print_lines("", "Next: `harness add RECIPE`. With `--copy DIR`, it starts one of your own.")


def _copy(options: Options, recipe: str, target: Path, *, dry_run: bool) -> None:
    from harness.recipes.catalog import copy_recipe, find_recipe

    found, target = find_recipe(recipe), target.absolute()
    if not dry_run:
        copy_recipe(found, target)
    done = f"{'Would copy' if dry_run else 'Copied'} {recipe} to {target}."
    hint = f"Next: edit it, then harness add {shlex.quote(str(target))}"
    print_result(options, {"folder": str(target)}, done, hint)


def _plan(options: Options, request: "RecipeRequest") -> "Addition":
    from harness.recipes.add import plan_add
    from harness.recipes.request import MissingInput

    while True:
        try:
            with Progress(options, "Checking"):
                return plan_add(request)
        except MissingInput as missing:
            if options.json or not (missing.input.secret and sys.stdin.isatty()):
                raise
            print_lines(f"{missing.input.label}: {missing.input.help}")
            typed: Any = click.prompt("Paste it (it is not shown)", hide_input=True)
            request = replace(request, **{missing.input.field: typed})


def _report(options: Options, name: str, installer: "Installer", *, dry_run: bool) -> None:
    if dry_run:
        lines = installer.diff.splitlines()
        lines += [f"Would {action} {what}" for action, what in installer.changes]
    else:
        lines = [f"{_PAST_TENSE[action]} {what}" for action, what in installer.changes]
    result = {
        "harness": name,
        "config": str(installer.before.path),
        "dry_run": dry_run,
        "changes": [change._asdict() for change in installer.changes],
        "diff": installer.diff,
        "warnings": installer.warnings,
        "notes": installer.notes,
    }
    print_result(options, result, *lines or [f"{name} is set up already."], "", *installer.notes)
    if not options.json:
        for warning in installer.warnings:
            warn(f"warning: {warning}")


def _reload_daemon(options: Options, harness: str) -> str:
    """Reload a daemon that runs this config. Returns what the user should do next."""
    if not (status := reload_if_serving(options)):
        return "Next: harness daemon --detach"
    if status["restart_needed"]:
        return "Next: restart the daemon, so that it opens the listener."
    return f"The daemon has loaded it. Follow it with `harness runs {harness}`."
