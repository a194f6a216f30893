"""What a shell offers for an argument. Whatever goes wrong, it offers nothing and says nothing."""

from collections.abc import Awaitable, Callable, Mapping
from functools import wraps
from typing import Any, TypeVar

import click
from click.shell_completion import CompletionItem

from harness.cli.calls import call
from harness.cli.options import Options
from harness.model.errors import HarnessError
from harness.model.text import one_line
from harness.protocol.operations import Operations

T = TypeVar("T")
Words = Mapping[Any, str | None]
"""Each with a description, which zsh and fish show."""
Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]

MAX_IDS = 100


def _completer(find: Callable[[click.Context], Words]) -> Completer:
    @wraps(find)
    def complete(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
        try:
            words = find(context)
        except (HarnessError, OSError):
            return []
        return [
            CompletionItem(str(word), help=one_line(about or "", 60))
            for word, about in words.items()
            if str(word).startswith(typed)
        ]

    return complete


def _ask(context: click.Context, operation: Callable[[Operations], Awaitable[T]]) -> T:
    return call(context.ensure_object(Options), operation)


@_completer
def harnesses(context: click.Context) -> Words:
    return {h["name"]: h.get("description") for h in _ask(context, lambda daemon: daemon.list())}


@_completer
def harnesses_in_config(context: click.Context) -> Words:
    """For the verbs that need no daemon."""
    from harness.config.loader import load_config

    config = load_config(context.ensure_object(Options).paths.config)
    return {name: table.description for name, table in config.harnesses.items()}


@_completer
def profiles(context: click.Context) -> Words:
    found = _ask(context, lambda daemon: daemon.profiles())
    return {profile["name"]: profile.get("description") for profile in found}


@_completer
def sources(context: click.Context) -> Words:
    return {s["source"]: s["state"] for s in _ask(context, lambda daemon: daemon.triggers())}


@_completer
def webhooks(context: click.Context) -> Words:
    found = (s for s in _ask(context, lambda daemon: daemon.triggers()) if s["kind"] == "webhook")
    return {source["source"].removeprefix("webhook."): source["state"] for source in found}


@_completer
def runs(context: click.Context) -> Words:
    """The latest of the harness that has been named."""
    # While an option's value is being completed, click has not yet given the arguments theirs.
    if not (name := context.params.get("name") or next(iter(context.args), None)):
        return {}
    found = _ask(context, lambda daemon: daemon.runs(name=name, limit=MAX_IDS))
    return {run["run_id"]: f"{run['outcome']} {run.get('subject', '')}".strip() for run in found}


@_completer
def firings(context: click.Context) -> Words:
    found = _ask(context, lambda daemon: daemon.queue(limit=MAX_IDS))
    return {f["firing_id"]: f"{f['harness']} {f.get('subject', '')}".strip() for f in found}


@_completer
def trials(context: click.Context) -> Words:
    found = _ask(context, lambda daemon: daemon.trials())
    return {trial["trial_id"]: f"{trial['harness']} {trial['state']}" for trial in found}


def recipes(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    """A built-in one, or a folder."""
    from harness.recipes.catalog import built_in_recipes

    if "/" in typed or typed.startswith((".", "~")):
        return [CompletionItem(typed, type="dir")]
    found = ((name, r) for name, r in built_in_recipes().items() if name.startswith(typed))
    return [CompletionItem(name, help=recipe.keys["description"]) for name, recipe in found]
