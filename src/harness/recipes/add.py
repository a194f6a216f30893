"""`harness add`: the wiring that joins a recipe to an agent and to its events."""

import shutil
from collections.abc import Iterator
from typing import NamedTuple

from harness.agents import AGENTS
from harness.config import rules
from harness.config.fields import NAME
from harness.config.harness_table import PROMPTS
from harness.config.installer import Installer, Setting
from harness.config.recipe import Recipe, copied_recipe
from harness.forges.api.forge import Forge
from harness.forges.api.registry import REPO
from harness.forges.errors import ApiError, ForgeError
from harness.forges.targets import CommitTarget
from harness.model.errors import Conflict, UsageError
from harness.model.records import Json, omit_none
from harness.recipes import request as inputs
from harness.recipes.catalog import find_recipe, reference_to
from harness.recipes.companions import add_companions
from harness.recipes.credentials import store_credentials
from harness.recipes.event_filters import (
    FILTERS,
    distinct,
    event_keys,
    repos_in,
    set_filters,
    set_repos,
)
from harness.recipes.forge_source import ForgeSource
from harness.recipes.listener import add_sender
from harness.recipes.request import MissingInput, RecipeRequest, inputs_of

DEFAULT_AGENT = "claude-code"

_COPIED = (*PROMPTS, "before", "after", "args", "resume")
"""The keys in which 0.2.0 spelt out what a recipe does."""


class Addition(NamedTuple):
    name: str
    recipe: Recipe
    installer: Installer


def plan_add(request: RecipeRequest) -> Addition:
    """Reads the config and the forge, and changes neither until the installer's `apply`."""
    recipe = find_recipe(request.recipe)
    name = request.name or recipe.folder.name
    if not NAME.fullmatch(name):
        raise UsageError("a name is up to 64 letters, digits, _, . and -; give one with --name")
    _refuse_needless_inputs(request, recipe)
    addition = Addition(name, recipe, Installer(request.config))
    _Wiring(addition, request).draft()
    addition.installer.warnings += _warnings(addition, request.environ.get("PATH"))
    return addition


def _warnings(addition: Addition, path: str | None) -> Iterator[str]:
    config = addition.installer.check()
    harness = config.harnesses[addition.name]
    for problem in config.problems:
        if problem.table == f"harness.{addition.name}" and not problem.key.endswith("env_file"):
            yield f"{problem.key}: {problem.reason}"
    if harness.sandbox and not shutil.which("bwrap", path=path):
        yield "bwrap is not on your PATH; the sandbox needs Linux with bubblewrap"
    if not (agent := AGENTS.get(harness.harness)):
        return
    if not shutil.which(agent.program, path=path):
        yield f"{agent.program} is not on your PATH, and runs fail without it"
    if "max_cost_per_day" in addition.recipe.keys and not harness.max_cost_per_day:
        yield f"nothing limits what {agent.program} spends here; set max_runs_per_day"
    if not harness.sandbox:
        yield "with no sandbox, the agent can read the forge's token and all your other files"


def _refuse_needless_inputs(request: RecipeRequest, recipe: Recipe) -> None:
    accepted = inputs_of(recipe)
    for asked, flags, is_given in (
        (inputs.FORGE, "--forge, --url and --repo", request.forge or request.url or request.repos),
        (inputs.HOOK_URL, "--hook-url", request.hook_url),
        (inputs.SCHEDULE, "--schedule", request.schedule),
        (inputs.PROMPT, "--prompt and --prompt-file", request.prompt or request.prompt_file),
        (inputs.AGENT, "--agent", request.agent),
    ):
        if is_given and asked not in accepted:
            raise UsageError(f"{recipe.folder.name} has no use for {flags}")
    if request.prompt and request.prompt_file:
        raise UsageError("give either --prompt or --prompt-file")


def _require_readable_checks(forge: Forge, repo: str) -> None:
    """Otherwise every poll would fail, for the other recipes too."""
    try:
        for tip in forge.commits.on_default_branch(repo)[:1]:
            forge.checks.failed(CommitTarget(repo, tip.id))
    except ApiError as error:
        raise ForgeError(f"cannot read the checks of {repo}; {forge.needs}: {error}") from None


class _Wiring:
    """Drafts a new table, or brings one up to date and keeps the operator's edits."""

    def __init__(self, addition: Addition, request: RecipeRequest) -> None:
        self._name, self._recipe, self._installer = addition
        self._request, self._reference = request, f"harness.{addition.name}"
        self._existing = self._installer.before.harnesses.get(self._name)
        self._is_rewritten = request.replace or not self._existing
        self._table: Json = {}

    def draft(self) -> None:
        installer, needs = self._installer, self._recipe.needs
        self._require_same_recipe()
        source = self._connect() if needs.on else None
        self._table = self._kept_keys()
        if self._recipe.has_agent:
            self._wire_agent()
        self._wire_schedule_and_task()
        if needs.webhook:
            sender = add_sender(installer, self._request, needs.webhook)
            self._extend("triggers", [sender])
        if source:
            self._wire_forge(source)
        if self._existing:
            installer.replace_table(self._reference, self._table)
        else:
            installer.add_table(self._reference, "", [Setting(*key) for key in self._table.items()])
        if source:
            add_companions(installer, source, replace=self._request.replace)
            source.sync()

    def _require_same_recipe(self) -> None:
        if not self._existing:
            return
        before, folder = self._installer.before, self._recipe.folder
        use, copied = before.recipes.get(self._name), copied_recipe(self._existing)
        if self._request.replace or (use and use.recipe.folder.resolve() == folder.resolve()):
            return
        if copied != self._request.recipe:
            raise Conflict(
                f"[{self._reference}] in {before.origins[self._reference]} is something else; "
                "choose another name with --name, or rewrite it with --replace"
            )
        self._installer.notes.append(
            f"{self._name} has the keys that 0.2.0 wrote. Add --replace to use today's recipe."
        )

    def _connect(self) -> ForgeSource:
        installer, request = self._installer, self._request
        current = ForgeSource.of_harness(installer, self._name)
        source = current if current and not (request.forge or request.url) else None
        source = source or ForgeSource.requested(installer, request)
        if current and current.name != source.name:
            raise Conflict(f"{self._name} is on another forge; choose another name with --name")
        if not (request.repos or current):
            raise MissingInput(inputs.REPOS, "name at least one repository, with --repo")
        source.connect(request)
        return source

    def _kept_keys(self) -> Json:
        table = self._installer.table(self._reference) or {}
        if not self._is_rewritten:
            return table
        dropped = _COPIED if "recipe" not in table else ()
        if not self._recipe.has_agent:
            table.pop("harness", None)
        kept = {
            key: value
            for key, value in table.items()
            if key not in dropped and value != self._recipe.keys.get(key)
        }
        file = self._installer.before.origins.get(self._reference, self._installer.before.path)
        return kept | {"recipe": reference_to(self._recipe, file.parent)}

    def _wire_agent(self) -> None:
        request, table, existing = self._request, self._table, self._existing
        old_agent = existing.harness if existing and existing.harness in AGENTS else None
        agent = request.agent or old_agent or DEFAULT_AGENT
        is_sandboxed = self._recipe.keys.get("sandbox", False) is True
        was_sandboxed = existing.sandbox if existing else is_sandboxed
        sandbox = was_sandboxed if request.sandbox is None else request.sandbox
        if agent not in AGENTS:
            raise UsageError(f"the agent must be one of {', '.join(AGENTS)}")
        if not self._is_rewritten:
            if request.agent not in (None, old_agent):
                raise Conflict(f"to give {self._name} another agent, add --replace")
            if sandbox != was_sandboxed:
                warning = f"{self._name} keeps its sandbox setting; --replace changes that"
                self._installer.warnings.append(warning)
            sandbox = was_sandboxed and bool(old_agent)
        else:
            if agent != old_agent:
                for key in ("argv", "args", "model", "env_file"):
                    table.pop(key, None)
            table["harness"] = agent
            table.pop("sandbox", None)
            if sandbox != is_sandboxed:
                table["sandbox"] = sandbox
            self._require_access(agent)
        if sandbox:
            self._store_credentials(agent)

    def _require_access(self, agent: str) -> None:
        """Before its key is asked for."""
        in_force = self._recipe.keys | self._table
        for key, reason in (*rules.harness_errors(in_force), *rules.harness_warnings(in_force)):
            if key in ("access", "harness"):
                raise UsageError(f"{agent} cannot be held to the recipe's access: {reason}")

    def _store_credentials(self, agent: str) -> None:
        # Each agent has a file of its own, so that none is given another's key.
        usual = "agent.env" if agent == DEFAULT_AGENT else f"{agent}.env"
        if self._table.setdefault("env_file", usual) not in (usual, [usual]):
            return  # the operator has arranged its key some other way
        stored = self._installer.env(usual).values
        for key, values in store_credentials(agent, self._request, stored).items():
            self._extend(key, values)

    def _wire_schedule_and_task(self) -> None:
        request, table = self._request, self._table
        if request.prompt or request.prompt_file:
            for key in PROMPTS:
                table.pop(key, None)
        file = request.prompt_file and str(request.prompt_file.absolute())
        table |= omit_none(schedule=request.schedule, prompt=request.prompt, prompt_file=file)
        if not (self._recipe.needs.has_source or "schedule" in table):
            raise MissingInput(inputs.SCHEDULE, 'say when it runs, as in --schedule "30 2 * * *"')
        if self._recipe.needs_task and not table.keys() & PROMPTS:
            raise MissingInput(inputs.PROMPT, "give its task, with --prompt or --prompt-file")

    def _wire_forge(self, source: ForgeSource) -> None:
        table, events = self._table, self._recipe.needs.events
        repos = [source.check_repo(repo, has_events=bool(events)) for repo in self._request.repos]
        if any(entry.event == "failed_check" for entry in events):
            for repo in repos:
                _require_readable_checks(source.forge, repo)
        self._extend("steps_env_file", [source.env_file])
        if "schedule" in table:
            self._name_the_repo(source, repos)
        if not events:
            return
        known = repos_in(table, source.kind)
        repos = distinct(known + repos)
        if not repos:
            raise MissingInput(inputs.REPOS, "name at least one repository, with --repo")
        wiring = event_keys(source.kind, events, repos)
        if self._is_rewritten or self._request.hook_url:
            table["triggers"] = source.triggers_for(table)
        if self._is_rewritten:
            set_filters(table, wiring)
            return
        set_repos(table, source.kind, repos)
        if not known:
            self._installer.warnings.append(f"match was edited; see that it passes {repos[-1]}")
        elif "recipe" in table and any(table.get(key) != wiring.get(key) for key in FILTERS):
            self._installer.notes.append(
                f"The filters of {self._name} are not the recipe's. --replace rewrites them."
            )

    def _name_the_repo(self, source: ForgeSource, repos: list[str]) -> None:
        env = self._installer.env(f"{self._name}.repo.env")
        named = repos or list(filter(None, [env.values.get(REPO)]))
        if len(named) != 1:
            raise UsageError("a schedule is for one --repo; add each other with its own --name")
        name = source.check_repo(named[0], has_events=False)
        old = env.values.get(REPO, name)
        if not self._is_rewritten and source.check_repo(old, has_events=False) != name:
            raise Conflict(f"{self._name} is for {old}; add {name} with its own --name")
        env.values[REPO] = name
        self._extend("steps_env_file", [env.path.name])

    def _extend(self, key: str, values: list[str]) -> None:
        """Add to a key that is a list, or a path, and keep what it has from the recipe."""
        old = (self._recipe.keys | self._table).get(key, [])
        old = [old] if isinstance(old, str) else old
        if (new := distinct(old + values)) != old:
            self._table[key] = new[0] if key.endswith("_file") and len(new) == 1 else new
