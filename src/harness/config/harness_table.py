"""`[harness.<name>]`: each of its keys. `rules` checks how they combine."""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field, ValidationInfo, field_validator

from harness.agents import AGENTS
from harness.agents.base import Access
from harness.config.fields import (
    Argument,
    CommandLine,
    Count,
    Dollars,
    Duration,
    HostText,
    HoursText,
    Name,
    Prompt,
    PromptFile,
    Repository,
    RunPath,
    RunPaths,
    ScheduleText,
    SchemaFile,
    Seconds,
    Size,
    TemplateFile,
    TemplateText,
    Text,
    load_context,
    resolve_program,
)
from harness.config.keys import AGENT, COMMAND, RESIDENT, TRIGGERED, key
from harness.config.source_table import FilterKeys
from harness.model.overlap import OnOverlap, QueuePolicy
from harness.model.units import MIB
from harness.payloads.template import Placeholder, Template

if TYPE_CHECKING:
    Kind = str
else:
    Kind = Literal[*AGENTS, "command"]
Restart = Literal["no", "on-failure", "on-interruption", "always", "unless-stopped"]
VariablePattern = Annotated[str, Field(pattern=r"^[A-Za-z0-9_*]+$")]
PROMPTS = ("prompt", "prompt_file", "prompt_template", "prompt_template_file")
WORKSPACE_KEYS = (
    *("workspace", "workspace_clone", "workspace_files"),
    *("workspace_setup", "workspace_commit"),
)

FILLING_KEYS = ("before", "workspace_clone", "workspace_files", "workspace_setup")
"""With one of these, a workspace may hold a stranger's files."""


class HarnessTable(FilterKeys):
    """An agent or command, and when it runs."""

    removed_keys: ClassVar = {"quiet": "it never had an effect, as crush always gets --quiet"}

    harness: Kind
    """An [agent](agents.md), which is `"claude-code"`, `"codex"`, `"gemini"`, `"opencode"` or
    `"crush"`, or else `"command"`."""
    description: str | None = None
    """Your own note, shown in listings."""
    argv: CommandLine = key([], only=COMMAND, example=["make", "test"])
    """The whole command, which `"command"` requires. A program such as `./run.sh` is found from
    the folder that it runs in if you have set one, and otherwise from the declaring file."""
    prompt: Prompt | None = key(only=AGENT, multiline=True)
    """What to ask, passed unchanged. The event is in the file that `$HARNESS_EVENT_FILE` names."""
    prompt_file: PromptFile | None = key(only=AGENT, example="review.md")
    """In place of `prompt`: a file, which is read again at each start. It must not be empty."""
    prompt_template: TemplateText | None = key(
        only=TRIGGERED, multiline=True, example="Review #{{trigger_event.payload.number}}"
    )
    """In place of `prompt`: a [template](sources.md#templates), given on stdin. A
    `"command"` may have one too."""
    prompt_template_file: TemplateFile | None = key(only=TRIGGERED, example="review.md")
    """In place of `prompt_template`: a file that holds it."""
    workdir: RunPath | None = key(unset="your home folder", example="~/src/project")
    """The folder that it runs in."""

    triggers: Annotated[list[str], Field(min_length=1)] = key(
        [], "Triggers", example=["webhook.gh", "poll.issues", "harness.nightly"]
    )
    """What fires it: sources, or harnesses whose success it follows."""
    schedule: ScheduleText | None = key(None, "Triggers", example="30 2 * * *")
    """A [cron expression or interval](sources.md#schedules). It may be combined with `triggers`."""
    catch_up: bool = key(False, "Triggers")
    """Run once after a schedule's missed windows, a channel's outage or closed hours. It needs
    one of those three."""
    operating_hours: HoursText | None = key(None, "Triggers", example="Mon-Fri 09:00-18:00")
    """[Weekly windows](runs.md#operating-hours) outside which it starts only by hand. Not with
    `schedule`."""
    approval: bool | Literal["result"] = key(False, "Triggers", only=TRIGGERED)
    """`true` holds each firing until someone approves it. `"result"` holds a successful run's
    [`after` steps](steps.md#approving-a-result) instead."""

    concurrency: Annotated[int, Field(ge=1, le=1000)] = key(1, "Queue", only=TRIGGERED)
    """How many runs it may have at once, up to 1,000."""
    on_overlap: OnOverlap | None = key(
        None, "Queue", only=TRIGGERED, unset="queue with triggers, or else skip"
    )
    """What a firing does when the harness is busy: `"queue"`, `"skip"` or `"replace"`."""
    durable: bool = key(False, "Queue", only=TRIGGERED)
    """Hold every event, and let held firings and runs outlast the daemon."""
    queue_key: TemplateText | None = key(
        None, "Queue", only=TRIGGERED, example="{{trigger_event.payload.number}}"
    )
    """A template that says what a firing is about. Firings with the same key never run together.
    It needs `on_overlap = "queue"`."""
    queue_keep: Literal["latest", "all"] = key("latest", "Queue", only=TRIGGERED, needs="queue_key")
    """Which of a key's firings are held: the `"latest"`, or `"all"`."""
    queue_limit: Annotated[int, Field(ge=1, le=100_000)] | None = key(
        None, "Queue", only=TRIGGERED, unset="100, or 10,000 if durable"
    )
    """How many firings are held: up to 1,000 with `queue_key`, or 100,000 with `durable`. It
    needs one of the two."""
    supersede_on_update: bool = key(False, "Queue", only=TRIGGERED, needs="queue_key")
    """A firing stops the run that has its key, and goes next. Not with `queue_keep = "all"`."""
    debounce: Duration = key("0", "Queue", only=TRIGGERED, example="30s")
    """How long a firing waits for a newer one to take its place."""
    debounce_max: Duration | None = key(
        None, "Queue", only=TRIGGERED, needs="debounce", unset="ten times debounce"
    )
    """The longest that the waits of `debounce` may add up to."""

    model: Text | None = key(None, "Agent", only=AGENT, unset="the agent's own")
    """The model to ask for."""
    max_turns: Count | None = key(None, "Agent", only=AGENT, unset="no limit")
    """The most turns that one run may take."""
    access: Access | None = key(None, "Agent", only=AGENT, unset="the agent's own rules")
    """[What the agent may do](agents.md#access): `"read"` its folder and the git history, or also
    `"edit"` files and run commands. Not with `auto_accept`."""
    trust_workspace: bool | None = key(
        None, "Agent", only=AGENT | TRIGGERED, unset="false for a workspace that a step fills"
    )
    """Let the agent obey the hooks, MCP servers and instruction files in its folder."""
    auto_accept: bool = key(False, "Agent", only=AGENT)
    """Let the agent use its tools without asking."""
    resume: bool = key(False, "Agent", only=AGENT | TRIGGERED)
    """[Continue the agent's session](agents.md#resuming-a-session) from the last run with the
    same key. It needs `queue_key`."""
    args: list[Argument] = key([], "Agent", only=AGENT, example=["--effort", "high"])
    """More arguments for the agent, placed before the prompt."""

    timeout: Duration = key("1h", "Limits", only=TRIGGERED)
    """How long a run may take. `"0"` is no limit."""
    max_runs_per_day: Count | None = key(None, "Limits", only=TRIGGERED, unset="no limit")
    """A [budget](agents.md#budgets) of runs, over the last 24 hours."""
    max_cost_per_day: Dollars | None = key(None, "Limits", only=AGENT | TRIGGERED, unset="no limit")
    """A budget in dollars over the last 24 hours, for an agent whose cost is known."""
    max_cost_per_run: Dollars | None = key(None, "Limits", only=AGENT, unset="no limit")
    """The most dollars that one run may spend."""
    keep_runs: Count = key(20, "Limits", only=TRIGGERED)
    """How many finished records to keep, with their files."""

    env_file: RunPaths = key([], "Place", example="agent.env")
    """An env file, or a list in which later ones win. It is read at each start, and laid over
    the daemon's environment."""
    pass_env: list[VariablePattern] = key(
        [], "Place", only=TRIGGERED, example=["NPM_TOKEN", "AWS_*"]
    )
    """Variables of the daemon's to give the run, which the sandbox or
    [the rule on credentials](agents.md#credentials) would withhold. `*` matches any text."""
    workspace: bool = key(False, "Place", only=TRIGGERED)
    """Start each run in an empty folder of its own."""
    workspace_clone: Repository | None = key(None, "Place", only=TRIGGERED, example="~/src/project")
    """Start each run in a clone of this git URL or path. It may hold no credential."""
    workspace_files: bool = key(False, "Place", only=TRIGGERED)
    """Write the files that the payload declares into the workspace."""
    workspace_setup: list[CommandLine] = key([], "Place", only=TRIGGERED, example=[["npm", "ci"]])
    """Commands that prepare the workspace."""
    workspace_commit: bool = key(False, "Place", only=TRIGGERED)
    """Commit what the agent left in the workspace, and run `success_check` on exactly that."""
    runs_on: Name | None = key(None, "Place", only=TRIGGERED, unset="this machine")
    """The pool of [workers](workers.md) to run on. The run's folders, programs and env files are
    then the worker's."""

    before: list[CommandLine] = key([], "Steps", only=TRIGGERED, example=[["./prepare.sh"]])
    """Commands that run first, outside the sandbox. One that exits 78 skips the run."""
    result_schema: SchemaFile | None = key(None, "Steps", only=TRIGGERED, example="schema.json")
    """A file with a JSON Schema that [the answer must fit](steps.md#a-result-as-data)."""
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
    sandbox_processes: Annotated[int, Field(ge=16, le=1_000_000)] = key(
        4096, "Sandbox", only=TRIGGERED, needs="sandbox"
    )
    """How many processes and threads a step may have at once."""
    sandbox_tmp_size: Annotated[Size, Field(ge=MIB, le=MIB * MIB)] = key(
        "1GiB", "Sandbox", only=TRIGGERED, needs="sandbox"
    )
    """How much each of its folders in memory, `/tmp` and `/dev/shm`, may hold."""
    relay: bool = key(True, "Sandbox", only=AGENT | TRIGGERED, needs="sandbox")
    """Keep the agent's key outside the sandbox, in [a relay](security.md#the-relay) that counts
    the cost."""

    enabled: bool = key(False, "Restarts")
    """Start a resident with the daemon. A triggered harness is always armed; to hold one back,
    use `harness pause`."""
    restart: Restart | None = key(None, "Restarts", unset="no, or always for a resident")
    """`"no"` or `"on-failure"`. A durable harness also takes `"on-interruption"`, and a resident
    `"always"` or `"unless-stopped"`. For a resident with a prompt, the default is `"no"`."""
    restart_delay: Seconds = key(1, "Restarts")
    """The least wait before a restart or retry, in seconds or as a duration."""
    hours_shutdown: Literal["graceful", "immediate"] = key(
        "graceful", "Restarts", only=RESIDENT, needs="operating_hours"
    )
    """At closing time, `"graceful"` [waits until it is quiet](runs.md#residents), and
    `"immediate"` does not."""
    hours_shutdown_timeout: Duration = key(
        "15m", "Restarts", only=RESIDENT, needs="operating_hours"
    )
    """The longest that `"graceful"` waits."""

    @field_validator("argv")
    @classmethod
    def _resolve_program(cls, argv: list[str], info: ValidationInfo) -> list[str]:
        table = load_context(info).table
        if any(table.get(name) for name in ("runs_on", "workdir", *WORKSPACE_KEYS)):
            return argv  # the program is looked up in the folder that it runs in
        return resolve_program(argv, info)

    @field_validator("queue_key")
    @classmethod
    def _has_a_placeholder(cls, template: Template) -> Template:
        if not any(isinstance(part, Placeholder) for part in template.parts):
            raise ValueError('needs a placeholder, such as "{{trigger_event.payload.number}}"')
        if template.uses_context:
            raise ValueError("cannot use {{context}}, which exists only once a run has started")
        return template

    @field_validator("debounce_max")
    @classmethod
    def _is_at_least_debounce(cls, longest: float, info: ValidationInfo) -> float:
        if longest < info.data.get("debounce", 0):
            raise ValueError("cannot be shorter than debounce")
        return longest

    @property
    def templated(self) -> bool:
        return bool(self.prompt_template or self.prompt_template_file)

    @property
    def has_workspace(self) -> bool:
        return any(getattr(self, name) for name in WORKSPACE_KEYS)

    @property
    def trusts_folder(self) -> bool | None:
        """None for a folder of the operator's own, where the agent's usual rules apply."""
        if self.trust_workspace is not None or not self.has_workspace:
            return self.trust_workspace
        return not any(getattr(self, name) for name in FILLING_KEYS)

    @property
    def triggered(self) -> bool:
        return bool(self.schedule or self.triggers)

    @property
    def one_shot(self) -> bool:
        return bool(self.triggered or self.prompt or self.prompt_file)

    @property
    def restart_policy(self) -> Restart:
        return self.restart or ("no" if self.one_shot else "always")

    @cached_property
    def overlap(self) -> QueuePolicy:
        mode = self.on_overlap or ("queue" if self.triggers else "skip")
        limit = None
        if mode == "queue" and (self.durable or self.queue_key):
            limit = self.queue_limit or (10_000 if self.durable else 100)
        return QueuePolicy(
            mode=mode,
            concurrency=self.concurrency,
            durable=self.durable,
            keyed=bool(self.queue_key),
            limit=limit,
            keep_all=self.queue_keep == "all",
            supersede=self.supersede_on_update,
            approval=self.approval is True,
            debounce=self.debounce,
            debounce_max=self.debounce_max or 10 * self.debounce,
        )
