"""A recipe: a folder whose `recipe.toml` gives a harness the keys that its table leaves out."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field

from harness.config import rules
from harness.config.document import Document
from harness.config.fields import LoadContext, Name, Text, resolve_path
from harness.config.files import read_prompt, read_text
from harness.config.harness_table import PROMPTS, HarnessTable
from harness.config.keys import AGENT, Table, keys_of
from harness.config.problems import ConfigError
from harness.config.raw_table import keys_in
from harness.model.errors import suggestion
from harness.model.records import Json

BUILT_IN = Path(__file__).parents[1] / "recipes" / "builtin"
FILE = "recipe.toml"
TASK = "{{task}}"
"""In a recipe's template, the place for the table's own `prompt` or `prompt_file`."""

_KEYS = keys_of(HarnessTable)
_WIRING = ("recipe", "triggers", "schedule", "env_file", "steps_env_file", "runs_on")
_PROMPT_FILES = {"prompt_file": "prompt", "prompt_template_file": "prompt_template"}
_OPTIONAL = ("max_cost_per_day", "max_cost_per_run", "max_turns", "resume")
"""Keys that a harness goes without if its agent cannot honour them."""


class Subscription(Table):
    """An entry of `on`."""

    event: Name
    command: Text | None = None
    """The word that a comment must start with."""
    label: Text | None = None
    """The label that an issue must get."""


def _as_subscription(entry: object) -> object:
    return {"event": entry} if isinstance(entry, str) else entry


class Sender(Table):
    """The source of a recipe whose events come from something other than a forge."""

    name: Name
    verify: Text
    instructions: Text
    """How to set the sender up. `{url}` and `{secret}` are filled in."""


class Needs(Table):
    """The keys of `recipe.toml` that are for `harness add`, and are not a harness's."""

    on: list[Annotated[Subscription, BeforeValidator(_as_subscription)]] = Field([])
    companions: list[Text] = Field([], alias="with")
    webhook: Sender | None = None

    @property
    def events(self) -> list[Subscription]:
        """The forge's events that it is for."""
        return [entry for entry in self.on if entry.event != "schedule"]

    @property
    def has_source(self) -> bool:
        return bool(self.events or self.webhook)

    @property
    def is_scheduled(self) -> bool:
        return self.events != self.on or not self.has_source


@dataclass(frozen=True)
class Recipe:
    folder: Path
    needs: Needs
    keys: Json
    """A harness's keys. Prompts are inline, as a worker has no copy of the folder."""

    @property
    def file(self) -> Path:
        return self.folder / FILE

    @property
    def has_agent(self) -> bool:
        return "harness" not in self.keys

    @property
    def needs_task(self) -> bool:
        """Whether the table must say what to do, as no event or prompt of the recipe's does."""
        has_prompt = keys_in(self.keys, *PROMPTS)
        return self.has_agent and (
            not has_prompt or (self.takes_task and not self.needs.has_source)
        )

    @property
    def takes_task(self) -> bool:
        return TASK in str(self.keys.get("prompt_template"))

    def under(self, table: Json, folder: Path) -> tuple[Json, Json]:
        """The keys in force for `table`, and those of them that come from the recipe."""
        own, keys = dict(table), dict(self.keys)
        del own["recipe"]
        if self.takes_task and not keys_in(own, "prompt_template", "prompt_template_file"):
            task = _take_task(own, folder).replace("{{", '{{"{{"}}')
            if self.needs_task and not task.strip():
                raise ValueError("needs its task, in prompt or prompt_file")
            keys["prompt_template"] = keys["prompt_template"].replace(TASK, task)
        unwanted = set(own)
        if keys_in(own, *PROMPTS):
            unwanted.update(PROMPTS)
        if own.get("harness") == "command":
            unwanted.update(name for name, key in _KEYS.items() if AGENT in key.only)
        problems = (*rules.harness_errors(keys | own), *rules.harness_warnings(keys | own))
        unwanted.update(key for key, _ in problems if key in _OPTIONAL)
        inherited = {key: value for key, value in keys.items() if key not in unwanted}
        return inherited | own, inherited


class RecipeUse(NamedTuple):
    recipe: Recipe
    own: Json
    """The keys of the harness's table."""
    inherited: Json
    """The keys that the harness has from it."""


def built_in_names() -> list[str]:
    return sorted(file.parent.name for file in BUILT_IN.glob(f"*/{FILE}"))


def copied_recipe(table: HarnessTable) -> str | None:
    """The recipe whose keys 0.2.0's `harness add` wrote out in this table, if any."""
    if "--strict-mcp-config" not in table.args:
        return None
    if ["harness", "forge", "authorize", "checkout", "status"] in table.before:
        return "review"
    if ["harness", "forge", "push", "comment"] in table.after:
        return "fix"
    return "triage" if "webhook.alertmanager" in table.triggers else None


def is_path(reference: str) -> bool:
    """Whether `reference` is a folder's path. Any other is the name of a built-in recipe."""
    return "/" in reference or reference in (".", "..", "~")


def read_recipe(
    reference: object, start: Path, watch: Callable[[Path], None] = lambda path: None
) -> Recipe:
    """`watch` is told of each file before it is read. Raises ValueError."""
    folder = _find(reference, start)
    watch(file := folder / FILE)
    try:
        document = Document(file, read_text(file), LoadContext(folder, {}))
        ours = keys_in(document.data, "on", "with", "webhook")
        keys = {key: value for key, value in document.data.items() if key not in ours}
        needs = document.validate(Needs, (), {key: document.data[key] for key in ours})
        for key, value in keys.items():
            if reason := _refusal(key, value):
                document.error((key,), "", reason)
        if not (document.data or document.errors):  # a table would go on with no steps or sandbox
            raise ValueError(f"{file} is empty")
        if needs and needs.on and needs.webhook:
            document.error(("webhook",), "", "cannot be combined with on, which is for a forge")
        if document.errors or not needs:
            raise ConfigError(document.errors)
    except ConfigError as error:
        raise ValueError("; ".join(map(str, error.problems))) from None
    return Recipe(folder, needs, _anchored(keys, folder, watch))


def _find(reference: object, start: Path) -> Path:
    if not isinstance(reference, str) or "\0" in reference:
        raise ValueError('expected a name such as "review", or a path such as "./my-recipe"')
    if is_path(reference):
        return Path(os.path.normpath(resolve_path(start, reference)))
    if reference not in (names := built_in_names()):
        hint = suggestion(reference, names) or f"; there are {', '.join(names)}"
        if (start / reference / FILE).exists():
            hint = f'; write "./{reference}" for the folder'
        raise ValueError(f'no recipe is named "{reference}"{hint}')
    return BUILT_IN / reference


def _refusal(key: str, value: object) -> str | None:
    if key not in _KEYS:
        return f"unknown key{suggestion(key, [*_KEYS, 'on', 'with'])}"
    if key in _WIRING or (key == "harness" and value != "command"):
        return "belongs in the harness's own table, as a recipe names no agent and no source"
    return None


def _anchored(keys: Json, folder: Path, watch: Callable[[Path], None]) -> Json:
    """The keys, with nothing left that depends on where the recipe's folder is."""
    anchored: Json = {}
    for key, value in keys.items():
        if key in (*_PROMPT_FILES, "result_schema") and isinstance(value, str):
            watch(path := resolve_path(folder, value))
            if key == "result_schema":
                value = str(path)
            elif _PROMPT_FILES[key] not in keys:
                key, value = _PROMPT_FILES[key], read_prompt(path)
        elif key in ("before", "after") and isinstance(value, list):
            value = [_with_program_in(folder, argv) for argv in value]
        elif key == "argv":
            value = _with_program_in(folder, value)
        anchored[key] = value
    return anchored


def _with_program_in(folder: Path, argv: Any) -> Any:
    match argv:
        case [str(program), *arguments] if "/" in program:
            return [str(resolve_path(folder, program)), *arguments]
    return argv


def _take_task(table: Json, folder: Path) -> str:
    """Remove the table's prompt, and return its text."""
    match table.pop("prompt", None), table.pop("prompt_file", None):
        case None, None:
            return ""
        case str(text), None:
            return text
        case None, str(path):
            return read_prompt(resolve_path(folder, path))
    raise ValueError("takes either prompt or prompt_file, as a string")
