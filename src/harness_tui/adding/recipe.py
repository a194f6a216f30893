"""The form for a recipe, and the plan that it makes."""

import os
from pathlib import Path

from harness.config.installer import Installer
from harness.recipes.registry import RECIPES, plan_recipe
from harness.recipes.request import REPOS, Input, MissingInput, RecipeRequest
from harness_tui.forms.dialog import FieldError, Values
from harness_tui.forms.field import Field, InputType

_SANDBOX = Field(
    "sandbox", "flag", "Without it, the agent can read the forge's token.", label="Sandbox"
)


def fields(recipe: str) -> list[Field]:
    return [*map(_field, RECIPES[recipe].inputs), _SANDBOX]


def plan(recipe: str, config: Path, values: Values) -> Installer:
    def typed(key: str) -> str | None:
        return str(values[key]) if key in values else None

    repos = values.get("repos")
    request = RecipeRequest(
        recipe,
        config,
        forge=typed("forge"),
        url=typed("url"),
        repos=[str(repo) for repo in repos] if isinstance(repos, list) else [],
        hook_url=typed("hook_url"),
        token=typed("token"),
        agent_key=typed("agent_key"),
        sandbox="sandbox" in values,
        environ=os.environ,
    )
    try:
        return plan_recipe(request)
    except MissingInput as missing:
        raise FieldError(missing.input.field, "this is needed") from None


def _field(asked: Input) -> Field:
    kind: InputType = "words" if asked is REPOS else "text"
    if asked.choices:
        kind = "choice"
    elif asked.secret:
        kind = "secret"
    required = bool(asked.choices)
    return Field(
        asked.field, kind, asked.help, choices=asked.choices, required=required, label=asked.label
    )
