"""`harness add RECIPE`."""

import os
import sys
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from harness.cli.options import Options, verb
from harness.cli.output import answer, say, warn
from harness.cli.remote import ask
from harness.protocol.client import NoDaemon, Refused

if TYPE_CHECKING:
    from harness.recipes.plan import Plan
    from harness.recipes.request import Request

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
    from harness.recipes.request import Request

    plan = _plan(options, Request(config=options.paths.config, environ=os.environ, **given))
    if dry_run:
        lines = plan.diff.splitlines()
        lines += [f"Would {action} {what}" for action, what in plan.changes]
    else:
        plan.apply()
        lines = [f"{_PAST_TENSE[action]} {what}" for action, what in plan.changes]
        plan.notes.append(_reload_daemon(options, plan))
    result = {
        "harness": plan.harness,
        "config": str(plan.before.path),
        "dry_run": dry_run,
        "changes": [change._asdict() for change in plan.changes],
        "diff": plan.diff,
        "warnings": plan.warnings,
        "notes": plan.notes,
    }
    lines = lines or [f"{plan.harness} is set up already."]
    answer(options, result, *lines, "", *plan.notes)
    if not options.json:
        for warning in plan.warnings:
            warn(f"warning: {warning}")


def _plan(options: Options, request: "Request") -> "Plan":
    from harness.recipes.registry import plan_recipe
    from harness.recipes.request import MissingInput

    while True:
        try:
            return plan_recipe(request)
        except MissingInput as missing:
            if options.json or not (missing.input.secret and sys.stdin.isatty()):
                raise
            say(f"{missing.input.label}: {missing.input.help}")
            typed: Any = click.prompt("Paste it (it is not shown)", hide_input=True)
            request = replace(request, **{missing.input.field: typed})


def _reload_daemon(options: Options, plan: "Plan") -> str:
    """Reload a daemon that runs this config. Returns what the user should do next."""
    with suppress(NoDaemon, Refused):
        if ask(options, lambda daemon: daemon.status())["config"] == str(plan.before.path):
            if ask(options, lambda daemon: daemon.reload())["restart_needed"]:
                return "Next: restart the daemon, so that it opens the listener."
            return f"The daemon has loaded it. Follow it with `harness runs {plan.harness}`."
    return "Next: harness daemon --detach"
