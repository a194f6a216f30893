"""The keys that every recipe's harness has: its agent, its sandbox and its budget."""

import shutil

from harness.agents import AGENTS
from harness.config.installer import Installer, Setting
from harness.model.errors import Conflict, UsageError
from harness.recipes.request import AGENT_KEY, MissingInput, RecipeRequest

AGENT = "claude-code"
ENV_FILE = "agent.env"
READING_TOOLS = "Read,Grep,Glob"

_API_KEY, _SUBSCRIPTION = "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"
_KEYS = (*AGENTS[AGENT].api_keys, _SUBSCRIPTION)
_GATEWAY = "ANTHROPIC_BASE_URL"


def is_added(installer: Installer, name: str, *sources: str) -> bool:
    """Whether an earlier `harness add` made this harness. Raises Conflict if someone else did."""
    harness = installer.before.harnesses.get(name)
    if harness and not set(sources).intersection(harness.triggers):
        raise Conflict(
            f"[harness.{name}] in {installer.before.origins[f'harness.{name}']} "
            "takes its events from elsewhere; rename it, and add the recipe again"
        )
    return harness is not None


def agent_keys(
    installer: Installer, request: RecipeRequest, *, tools: str, cost: float
) -> list[Setting]:
    # A repository's own settings could name hooks and servers to run, with the agent's key.
    args = ["--allowedTools", tools, "--setting-sources", "user", "--strict-mcp-config"]
    keys = [
        Setting("args", args, "The tools that it may use. A checkout's own settings are ignored.")
    ]
    if request.sandbox:
        _store_key(installer, request)
        about = "It sees only its workspace, and reaches only its model's API and sandbox_hosts."
        keys += [Setting("sandbox", True, about), Setting("env_file", ENV_FILE)]
    return [
        *keys,
        Setting("durable", True, "Held events, and runs in flight, last through a restart."),
        Setting("concurrency", 4),
        Setting("timeout", "30m"),
        Setting("max_cost_per_run", cost, "In dollars. Past the day's budget, events wait."),
        Setting("max_cost_per_day", 10 * cost),
        Setting("keep_runs", 500),
    ]


def missing_programs(request: RecipeRequest, *, sandbox: bool) -> list[str]:
    program, path = AGENTS[AGENT].program, request.environ.get("PATH")
    needs = {program: "install Claude Code"}
    if sandbox:
        needs["bwrap"] = "the sandbox needs Linux with bubblewrap, or else set sandbox = false"
    return [
        f"{name} is not on your PATH, and runs fail without it: {fix}"
        for name, fix in needs.items()
        if not shutil.which(name, path=path)
    ]


def _store_key(installer: Installer, request: RecipeRequest) -> None:
    """A sandboxed agent needs a key in its env file, as it cannot see the user's own login."""
    values = installer.env(ENV_FILE).values
    if key := (request.agent_key or "").strip():
        if not key.isprintable() or " " in key:
            raise UsageError("the agent's key holds a space or a line break; paste it again")
        values[_SUBSCRIPTION if key.startswith("sk-ant-oat") else _API_KEY] = key
    elif not any(map(values.get, _KEYS)):
        name = next(filter(request.environ.get, _KEYS), None)
        if name is None:
            raise MissingInput(
                AGENT_KEY,
                f"a sandboxed agent needs a key of its own: set {_API_KEY}, or {_SUBSCRIPTION} "
                "to what `claude setup-token` prints",
            )
        values[name] = request.environ[name].strip()
        if gateway := request.environ.get(_GATEWAY):  # the key may be valid only there
            values[_GATEWAY] = gateway.strip()
