"""`harness add RECIPE`."""

import os
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from harness.cli.options import Options, verb
from harness.cli.output import print_lines, print_result, warn
from harness.cli.remote import reload_if_serving

if TYPE_CHECKING:
    from harness.config.installer import Installer
    from harness.recipes.request import RecipeRequest

_PAST_TENSE = {"add": "Added", "update": "Updated", "remove": "Removed"}


@verb("add")
@click.argument("recipe")
@click.option("--forge", metavar="KIND", help="github, gitea, forgejo or gitlab.")
@click.option("--url", metavar="URL", help="The forge's address, if it is self-hosted.")
@click.option("--repo", "repos", multiple=True, metavar="OWNER/NAME", help="Repeatable.")
@click.option("--hook-url", metavar="URL", help="The listener's public address. Without it: polls.")
@click.option("--listen", metavar="HOST:PORT", help="The listener's own address.")
@click.option("--sandbox/--no-sandbox", default=True, help="Confine the agent (the default).")
@click.option("--dry-run", is_flag=True, help="Print what would change, and change nothing.")
def add(options: Options, dry_run: bool, **given: Any) -> None:
    """Set up a ready-made harness: review, fix or triage.

    \b
    review  reviews each new or updated pull request
    fix     does what a comment that starts with /agent asks, pushes and answers
    triage  triages each group of alerts from Alertmanager

    The forge's token comes from FORGE_TOKEN, and the agent's key from ANTHROPIC_API_KEY or
    CLAUDE_CODE_OAUTH_TOKEN. Either is asked for if it is not set.
    """
    from harness.recipes.request import RecipeRequest

    request = RecipeRequest(config=options.paths.config, environ=os.environ, **given)
    installer = _plan(options, request)
    if dry_run:
        lines = installer.diff.splitlines()
        lines += [f"Would {action} {what}" for action, what in installer.changes]
    else:
        installer.apply()
        lines = [f"{_PAST_TENSE[action]} {what}" for action, what in installer.changes]
        installer.notes.append(_reload_daemon(options, request.recipe))
    result = {
        "harness": request.recipe,
        "config": str(installer.before.path),
        "dry_run": dry_run,
        "changes": [change._asdict() for change in installer.changes],
        "diff": installer.diff,
        "warnings": installer.warnings,
        "notes": installer.notes,
    }
    lines = lines or [f"{request.recipe} is set up already."]
    print_result(options, result, *lines, "", *installer.notes)
    if not options.json:
        for warning in installer.warnings:
            warn(f"warning: {warning}")


def _plan(options: Options, request: "RecipeRequest") -> "Installer":
    from harness.recipes.registry import plan_recipe
    from harness.recipes.request import MissingInput

    while True:
        try:
            return plan_recipe(request)
        except MissingInput as missing:
            if options.json or not (missing.input.secret and sys.stdin.isatty()):
                raise
            print_lines(f"{missing.input.label}: {missing.input.help}")
            typed: Any = click.prompt("Paste it (it is not shown)", hide_input=True)
            request = replace(request, **{missing.input.field: typed})


def _reload_daemon(options: Options, harness: str) -> str:
    """Reload a daemon that runs this config. Returns what the user should do next."""
    if not (status := reload_if_serving(options)):
        return "Next: harness daemon --detach"
    if status["restart_needed"]:
        return "Next: restart the daemon, so that it opens the listener."
    return f"The daemon has loaded it. Follow it with `harness runs {harness}`."
