"""The operator's request to add a recipe, and the inputs that it may need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from harness.forges.api.registry import FORGES
from harness.model.errors import UsageError


@dataclass(frozen=True)
class RecipeRequest:
    recipe: str
    config: Path
    forge: str | None = None
    url: str | None = None
    repos: Sequence[str] = ()
    hook_url: str | None = None
    listen: str | None = None
    token: str | None = field(default=None, repr=False)
    agent_key: str | None = field(default=None, repr=False)
    sandbox: bool = True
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
AGENT_KEY = Input(
    "agent_key", "Claude key", "An API key, or what `claude setup-token` prints.", secret=True
)


class MissingInput(UsageError):
    """The request can be made again, with `input` filled in."""

    def __init__(self, input: Input, message: str) -> None:
        super().__init__(message)
        self.input = input
