"""The operator's request to add a recipe, and the inputs that it may need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from harness.agents import AGENTS
from harness.config.recipe import Recipe
from harness.forges.api.registry import FORGES
from harness.model.errors import UsageError


@dataclass(frozen=True)
class RecipeRequest:
    recipe: str
    """A built-in recipe's name, or a folder's path."""
    config: Path
    forge: str | None = None
    url: str | None = None
    repos: Sequence[str] = ()
    hook_url: str | None = None
    listen: str | None = None
    token: str | None = field(default=None, repr=False)
    agent_key: str | None = field(default=None, repr=False)
    sandbox: bool | None = None
    agent: str | None = None
    name: str | None = None
    schedule: str | None = None
    prompt: str | None = None
    prompt_file: Path | None = None
    replace: bool = False
    environ: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Where to look for a token or key that is not given."""


class Input(NamedTuple):
    field: str
    """Its name in a `RecipeRequest`."""
    label: str
    help: str
    secret: bool = False
    choices: tuple[str, ...] = ()


FORGE = Input("forge", "Forge", "Which kind of forge.", choices=tuple(FORGES))
URL = Input("url", "Address", "The forge's address. GitHub and GitLab default to their own.")
REPOS = Input("repos", "Repositories", "As in team/app.")
HOOK_URL = Input("hook_url", "Public address", "Where the sender can reach the listener.")
TOKEN = Input("token", "Forge token", "The account that comments and pushes.", secret=True)
AGENT = Input("agent", "Agent", "Which agent does the work.", choices=tuple(AGENTS))
AGENT_KEY = Input(
    "agent_key",
    "Agent's key",
    "An API key. For Claude, what `claude setup-token` prints will also do.",
    secret=True,
)
NAME = Input("name", "Name", "The harness's name, if not the recipe's.")
SCHEDULE = Input("schedule", "Schedule", "When it runs, as in 30 2 * * *.")
PROMPT = Input("prompt", "Task", "What the agent is to do, besides what the recipe says.")


def inputs_of(recipe: Recipe) -> list[Input]:
    """Everything that adding it accepts. `plan_add` raises MissingInput for one that it needs."""
    inputs = [FORGE, URL, REPOS, TOKEN] if recipe.needs.on else []
    if recipe.needs.has_source:
        inputs.append(HOOK_URL)
    if recipe.needs.is_scheduled:
        inputs.append(SCHEDULE)
    if recipe.takes_task or recipe.needs_task:
        inputs.append(PROMPT)
    if recipe.has_agent:
        inputs += [AGENT, AGENT_KEY]
    return [*inputs, NAME]


class MissingInput(UsageError):
    """The request can be made again, with `input` filled in."""

    def __init__(self, input: Input, message: str) -> None:
        super().__init__(message)
        self.input = input
