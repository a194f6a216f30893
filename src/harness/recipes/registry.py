"""The recipes by name, and the function that plans one."""

from collections.abc import Callable
from typing import NamedTuple

from harness.config.installer import Installer
from harness.model.errors import UsageError, suggestion
from harness.recipes import request as inputs
from harness.recipes.agent import missing_programs
from harness.recipes.pull_requests import COMMAND, fix, review
from harness.recipes.request import Input, RecipeRequest
from harness.recipes.triage import triage


class Recipe(NamedTuple):
    description: str
    inputs: tuple[Input, ...]
    """Everything that it accepts. `plan_recipe` raises MissingInput if it lacks one it needs."""
    draft: Callable[[Installer, RecipeRequest], None]


_FORGE = (inputs.FORGE, inputs.URL, inputs.REPOS, inputs.TOKEN)
_ANY = (inputs.HOOK_URL, inputs.AGENT_KEY)
RECIPES = {
    "review": Recipe("Review each new or updated pull request.", _FORGE + _ANY, review),
    "fix": Recipe(f"Do what a {COMMAND} comment asks, push and answer.", _FORGE + _ANY, fix),
    "triage": Recipe("Triage each group of alerts from Alertmanager.", _ANY, triage),
}


def plan_recipe(request: RecipeRequest) -> Installer:
    """Reads the config and the forge, and changes neither until the installer's `apply`."""
    if not (recipe := RECIPES.get(request.recipe)):
        hint = suggestion(request.recipe, RECIPES) or f"; there are {', '.join(RECIPES)}"
        raise UsageError(f'no recipe is named "{request.recipe}"{hint}')
    if inputs.FORGE not in recipe.inputs and (request.forge or request.url or request.repos):
        raise UsageError(f"{request.recipe} talks to no forge; leave out --forge, --url and --repo")
    installer = Installer(request.config)
    recipe.draft(installer, request)
    installer.check()
    sandbox = bool((installer.table(f"harness.{request.recipe}") or {}).get("sandbox"))
    if sandbox != request.sandbox:
        state = "in the sandbox" if sandbox else "outside the sandbox"
        installer.warnings.append(
            f"{request.recipe} stays {state}; edit its sandbox key to change that"
        )
    if not sandbox:
        installer.warnings.append(
            "with no sandbox, the agent can read the forge's token and every other file of yours"
        )
    installer.warnings += missing_programs(request, sandbox=sandbox)
    return installer
