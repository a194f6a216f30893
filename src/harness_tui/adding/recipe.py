"""The form for a recipe, and the plan that it makes."""

import os
from pathlib import Path

from harness.recipes.add import Addition, plan_add
from harness.recipes.catalog import find_recipe
from harness.recipes.request import PROMPT, REPOS, Input, MissingInput, RecipeRequest, inputs_of
from harness_tui.forms.dialog import FieldError, Values
from harness_tui.forms.field import Field, InputType

_SANDBOX = Field(
    "sandbox", "flag", "Without it, the agent can read the forge's token.", label="Sandbox"
)


def fields(recipe: str) -> list[Field]:
    return [*map(_field, inputs_of(find_recipe(recipe))), _SANDBOX]


def plan(recipe: str, config: Path, values: Values) -> Addition:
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
        agent=typed("agent"),
        name=typed("name"),
        schedule=typed("schedule"),
        prompt=typed("prompt"),
        sandbox="sandbox" in values,
        environ=os.environ,
    )
    try:
        return plan_add(request)
    except MissingInput as missing:
        raise FieldError(missing.input.field, "this is needed") from None


def _field(asked: Input) -> Field:
    kind: InputType = "words" if asked is REPOS else "text"
    if asked.choices:
        kind = "choice"
    elif asked.secret:
        kind = "secret"
    elif asked is PROMPT:
        kind = "prose"
    required = bool(asked.choices)
    return Field(
        asked.field, kind, asked.help, choices=asked.choices, required=required, label=asked.label
    )
