"""The keys of `[harness.<name>]` that say what runs, where, and within what limits."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import AfterValidator, ValidationInfo, field_validator

from harness.agents import AGENTS
from harness.config.fields import (
    Argument,
    CommandLine,
    Count,
    Dollars,
    Duration,
    FilePath,
    Name,
    RunPath,
    RunPaths,
    TemplateText,
    Text,
    anchor,
    anchor_program,
    is_for_worker,
    load_context,
)
from harness.config.files import read_prompt
from harness.config.keys import AGENT, COMMAND, TRIGGERED, Table, key
from harness.model.hosts import parse_host
from harness.model.units import KIB
from harness.payloads.template import Template

MAX_PROMPT_ARGUMENT = 128 * KIB - 1
"""Linux caps one argument at 128 KiB, its closing NUL included."""

if TYPE_CHECKING:
    Kind = str
else:
    Kind = Literal[*AGENTS, "command"]

WORKSPACE_KEYS = ("workspace", "workspace_clone", "workspace_files", "workspace_setup")
HostText = Annotated[str, AfterValidator(lambda text: str(parse_host(text)))]


def fit_in_argument(prompt: str) -> str:
    if (size := len(prompt.encode())) > MAX_PROMPT_ARGUMENT:
        raise ValueError(
            f"the prompt is too long for one argument: {size:,} bytes, where the limit is "
            f"{MAX_PROMPT_ARGUMENT:,}; shorten it, or use prompt_template_file, which goes on stdin"
        )
    return prompt


def anchor_repository(folder: Path, origin: str) -> str:
    # As git reads it: a colon before the first slash makes a URL or an scp-like address.
    return origin if re.match(r"[^/]+:", origin) else str(anchor(folder, origin))


class RunKeys(Table):
    removed_keys: ClassVar = {"quiet": "it never had an effect, as crush always gets --quiet"}

    harness: Kind
    """An [agent](agents.md), which is `"claude-code"`, `"codex"`, `"gemini"`, `"opencode"` or
    `"crush"`, or else `"command"`."""
    description: str | None = None
    """Your own note, shown in listings."""
    argv: CommandLine = key([], only=COMMAND, example=["make", "test"])
    """The whole command, which `"command"` requires. A program such as `./run.sh` is found from
    the folder that it runs in if you have set one, and otherwise from the declaring file."""
    prompt: Text | None = key(only=AGENT, multiline=True)
    """What to ask, passed unchanged. The event is in the file that `$HARNESS_EVENT_FILE` names."""
    prompt_file: FilePath | None = key(only=AGENT, example="review.md")
    """In place of `prompt`: a file, which is read again at each start. It must not be empty."""
    prompt_template: TemplateText | None = key(
        only=TRIGGERED, multiline=True, example="Review #{{trigger_event.payload.number}}"
    )
    """In place of `prompt`: a [template](payloads.md#prompt-templates), given on stdin. A
    `"command"` may have one too."""
    prompt_template_file: FilePath | None = key(only=TRIGGERED, example="review.md")
    """In place of `prompt_template`: a file that holds it."""
    workdir: RunPath | None = key(unset="your home folder", example="~/src/project")
    """The folder that it runs in."""

    model: Text | None = key(None, "Agent", only=AGENT, unset="the agent's own")
    """The model to ask for."""
    max_turns: Count | None = key(None, "Agent", only=AGENT, unset="no limit")
    """The most turns that one run may take."""
    auto_accept: bool = key(False, "Agent", only=AGENT)
    """Let the agent use its tools without asking."""
    resume: bool = key(False, "Agent", only=AGENT | TRIGGERED)
    """[Continue the agent's session](agents.md#resuming-a-session) from the last run with the
    same key. It needs `queue_key`."""
    args: list[Argument] = key([], "Agent", only=AGENT, example=["--allowedTools", "Read,Grep"])
    """More arguments for the agent, placed before the prompt."""

    timeout: Duration = key("1h", "Limits", only=TRIGGERED)
    """How long a run may take. `"0"` is no limit."""
    max_runs_per_day: Count | None = key(None, "Limits", only=TRIGGERED, unset="no limit")
    """A [budget](agents.md#budgets) of runs, over the last 24 hours."""
    max_cost_per_day: Dollars | None = key(None, "Limits", only=AGENT | TRIGGERED, unset="no limit")
    """A budget in dollars over the last 24 hours, for an agent that reports its cost."""
    max_cost_per_run: Dollars | None = key(None, "Limits", only=AGENT, unset="no limit")
    """The most dollars that one run may spend."""
    keep_runs: Count = key(20, "Limits", only=TRIGGERED)
    """How many finished records to keep, with their files."""

    env_file: RunPaths = key([], "Place", example="agent.env")
    """An env file, or a list in which later ones win. It is read at each start, and laid over
    the daemon's environment."""
    workspace: bool = key(False, "Place", only=TRIGGERED)
    """Start each run in an empty folder of its own."""
    workspace_clone: Text | None = key(None, "Place", only=TRIGGERED, example="~/src/project")
    """Start each run in a clone of this git URL or path. It may hold no credential."""
    workspace_files: bool = key(False, "Place", only=TRIGGERED)
    """Write the files that the payload declares into the workspace."""
    workspace_setup: list[CommandLine] = key([], "Place", only=TRIGGERED, example=[["npm", "ci"]])
    """Commands that prepare the workspace."""
    runs_on: Name | None = key(None, "Place", only=TRIGGERED, unset="this machine")
    """The pool of [workers](workers.md) to run on. The run's folders, programs and env files are
    then the worker's."""

    before: list[CommandLine] = key([], "Steps", only=TRIGGERED, example=[["./prepare.sh"]])
    """Commands that run first, outside the sandbox. One that exits 78 skips the run."""
    success_check: list[CommandLine] = key([], "Steps", only=TRIGGERED, example=[["make", "test"]])
    """Commands that run after the agent, and where it ran. One that fails, fails the run."""
    after: list[CommandLine] = key([], "Steps", only=TRIGGERED, example=[["./report.sh"]])
    """Commands that run last, outside the sandbox, whether the run succeeded or failed."""
    steps_env_file: RunPaths = key([], "Steps", only=TRIGGERED, example="forge.env")
    """An env file, or a list, that only `before` and `after` get."""

    sandbox: bool = key(False, "Sandbox", only=TRIGGERED)
    """Hide your files, secrets and network from the run. It needs a workspace or a `workdir`."""
    sandbox_read: RunPaths = key([], "Sandbox", only=TRIGGERED, needs="sandbox", example="~/docs")
    """More paths that the run may read."""
    sandbox_write: RunPaths = key([], "Sandbox", only=TRIGGERED, needs="sandbox")
    """More paths that the run may write to."""
    sandbox_hosts: list[HostText] = key(
        [], "Sandbox", only=TRIGGERED, needs="sandbox", example=["*.example.org", "127.0.0.1:3000"]
    )
    """Hosts that it may reach besides the agent's own API."""

    @field_validator("prompt")
    @classmethod
    def _prompt_fits(cls, prompt: str) -> str:
        return fit_in_argument(prompt)

    @field_validator("prompt_file")
    @classmethod
    def _prompt_file_is_usable(cls, path: Path) -> Path:
        fit_in_argument(read_prompt(path))
        return path

    @field_validator("prompt_template_file")
    @classmethod
    def _template_file_is_usable(cls, path: Path) -> Path:
        Template.parse(read_prompt(path))
        return path

    @field_validator("argv")
    @classmethod
    def _anchor_program(cls, argv: list[str], info: ValidationInfo) -> list[str]:
        table = load_context(info).table
        if any(table.get(name) for name in ("runs_on", "workdir", *WORKSPACE_KEYS)):
            return argv  # the program is looked up in the folder that it runs in
        return anchor_program(argv, info)

    @field_validator("workspace_clone")
    @classmethod
    def _anchor_local_repository(cls, origin: str, info: ValidationInfo) -> str:
        if re.match(r"(?i)[\w+]+://([^/:]*:[^/]*@|.*\?)|[\w+]*https?://[^/]*@", origin):
            raise ValueError(
                "must not hold credentials; give git a credential helper or an SSH key"
            )
        return (
            origin if is_for_worker(info) else anchor_repository(load_context(info).folder, origin)
        )

    @property
    def templated(self) -> bool:
        return bool(self.prompt_template or self.prompt_template_file)

    @property
    def has_workspace(self) -> bool:
        return any(getattr(self, name) for name in WORKSPACE_KEYS)
