"""A harness as it would be with some keys changed, for a trial. Nothing is written."""

import re
from typing import NamedTuple

from harness.config.drafts import ConfigDraft
from harness.config.harness_table import PROMPTS, HarnessTable
from harness.config.loader import Loader
from harness.config.model import Config
from harness.config.problems import ConfigError, Problem
from harness.model.errors import UnknownHarness, UsageError
from harness.model.records import Json

_PLACEHOLDER = re.compile(r"\{\{\s*(context|trigger_event)")


class Overridden(NamedTuple):
    unchanged: HarnessTable
    changed: HarnessTable
    warnings: list[str]
    """Those that only the changed harness has."""


def override(config: Config, name: str, changes: Json) -> Overridden:
    """None in `changes` removes a key. It reads the config's files. Raises HarnessError."""
    before = Loader(config.path, required=False).load()
    if name not in before.harnesses:
        raise UnknownHarness(f"{name} is no longer in {config.path}")
    reference = f"harness.{name}"
    table = ConfigDraft(before.origins[reference]).table("harness", name) or {}
    for key, value in changes.items():
        if value is None and key not in table:
            raise UsageError(f"the table of {name} has no key {key} to remove")
    if any(changes.get(key) is not None for key in PROMPTS):
        table = {key: value for key, value in table.items() if key not in PROMPTS}
    table = {key: value for key, value in (table | changes).items() if value is not None}
    try:
        after = Loader(config.path, required=False, tables={reference: table}).load()
    except ConfigError as error:  # no line of a file is at fault
        raise UsageError("; ".join(map(_without_place, error.problems))) from None
    known = set(map(_without_place, before.problems))
    warnings = [text for text in map(_without_place, after.problems) if text not in known]
    return Overridden(before.harnesses[name], after.harnesses[name], warnings)


def prompt_key(config: Config, name: str, text: str) -> str:
    """The key under which `text` takes the place of the harness's prompt, or its recipe's task."""
    table, use = config.harnesses[name], config.recipes.get(name)
    is_task = use and use.recipe.takes_task and "prompt_template" in use.inherited
    is_template = table.harness == "command" or (table.templated and not is_task)
    return "prompt_template" if is_template or _PLACEHOLDER.search(text) else "prompt"


def _without_place(problem: Problem) -> str:
    return ": ".join(filter(None, (problem.key or problem.table, problem.reason)))
