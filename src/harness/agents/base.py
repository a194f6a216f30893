"""The interface that each agent's module implements, and the types that it uses."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple
from urllib.parse import urlsplit

from harness.agents.relaying import BUDGET_SPENT, NotRelayed, RelaySetup
from harness.model.records import Json, omit_none

FAILED = "the agent reported an error"
LIMITED = "the agent reached its usage or rate limit"
OUT_OF_TURNS = "the agent reached its turn limit"
OVER_BUDGET = "the agent reached its spending limit"
UNAUTHORIZED = "the agent's key or login was refused"
NO_CREDIT = "the agent's account has no credit"
BAD_RESULT = "the agent could not give an answer that fits result_schema"
MAX_ANSWER = 200_000

_CREDIT = re.compile(
    r"credit balance|insufficient[ _](quota|credits?|balance)|402 Payment Required", re.IGNORECASE
)
_AUTH = re.compile(
    r"(invalid|incorrect) (x-)?api[ -]key|API key (is )?(not valid|missing|expired)|not logged in"
    r"|run /login|401 Unauthorized",
    re.IGNORECASE,
)

Role = Literal["note", "message", "thought", "tool", "diff", "output", "result", "error"]
Access = Literal["read", "edit"]


class Options(NamedTuple):
    model: str | None = None
    auto_accept: bool = False
    max_turns: int | None = None
    args: Sequence[str] = ()
    resume: str | None = None
    """The ID of a session to continue."""
    max_cost: float | None = None
    has_triggers: bool = False
    """Events can start the harness, so the agent is allowed to read the event file."""
    access: Access | None = None
    sandboxed: bool = False
    trust: bool | None = None
    """Whether to obey its folder's settings and instructions. None leaves that to the agent."""
    settings_folders: tuple[str, ...] = ()
    """Its home and working folders, where they can be read before it starts."""

    @property
    def accepts_all(self) -> bool:
        """For an agent with no mode of its own for `access`. The sandbox then enforces "read"."""
        return self.auto_accept or self.access is not None


class Entry(NamedTuple):
    """One item of a transcript. The last "message" entry is the agent's final answer."""

    role: Role
    text: str
    fragment: bool = False
    """Part of a streamed message. Consecutive fragments are joined without a separator."""
    call: str | None = None
    """The ID of the tool call that this is, or is the result of."""

    @property
    def is_call(self) -> bool:
        return self.call is not None and self.role in ("tool", "diff")

    @property
    def is_result(self) -> bool:
        return self.call is not None and not self.is_call


@dataclass
class Report:
    """What an agent reported about its run. Only `answer` holds text that the agent wrote."""

    concluded: bool = False
    """It printed its result, and has not started work again since."""
    failure: str | None = None
    cost_usd: float | None = None
    turns: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    denials: int | None = None
    session_id: str | None = None
    answer: str | None = None
    limited: bool = False
    """The run ended on a usage or rate limit."""
    resets_at: float | None = None
    """When that limit lifts, in Unix seconds."""
    open_tasks: int = 0
    """Background tasks that it reported and that have not ended."""
    session_lost: bool = False
    """The session to resume no longer exists. This can be set without `concluded`."""

    def conclude(self, failure: str | None) -> None:
        self.concluded, self.failure, self.limited = True, failure, failure == LIMITED

    def reopen(self) -> None:
        """The agent has started work again, so its earlier result no longer counts."""
        self.concluded, self.failure, self.limited = False, None, False

    def add_to_answer(self, text: str) -> None:
        self.answer = ((self.answer or "") + text)[-MAX_ANSWER:]

    def to_json(self) -> Json | None:
        """What a run's record keeps. A cost counts even if the run then died."""
        if not self.concluded and self.cost_usd is None:
            return None
        return omit_none(
            cost_usd=self.cost_usd,
            turns=self.turns,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            denials=self.denials,
            session_id=self.session_id,
        )


class StartConditions(NamedTuple):
    """How and where a harness would start its agent."""

    auto_accept: bool
    args: Sequence[str]
    one_shot: bool
    as_root: bool
    in_repository: bool
    access: Access | None = None


class StartProblem(NamedTuple):
    """Why an agent would refuse to start, or is not held as its args suggest, for `doctor`."""

    check: str
    message: str
    fix: str
    severity: Literal["error", "warning"] = "error"


class Agent(ABC):
    program: ClassVar[str]
    flags: ClassVar[frozenset[str]]
    """The config keys that this agent has a flag for."""
    api_keys: ClassVar[tuple[str, ...]]
    """Variables from which it takes a provider's key."""
    nesting_markers: ClassVar[tuple[str, ...]] = ()
    """Variables that it sets for its tools. An agent that inherits them thinks it is nested."""
    asks_permission: ClassVar[bool] = True
    """Without `auto_accept`, it refuses tool calls that could do harm."""
    has_read_mode: ClassVar[bool] = False
    """It can be held to `access = "read"` without the sandbox."""
    permission_flags: ClassVar[tuple[str, ...]] = ()
    """Those that would overrule `access`."""
    can_ignore_workspace: ClassVar[bool] = True
    """It can be kept from obeying its folder's hooks, MCP servers and instruction files."""
    credential_prefixes: ClassVar[tuple[str, ...]] = ()
    """How the names of its own providers' credentials start."""
    support_files: ClassVar[Path | None] = None
    """A folder of ours that its flags refer to."""
    prints_json: ClassVar[bool] = True
    reports_cost: ClassVar[bool] = False
    can_relay: ClassVar[bool] = False
    can_resume: ClassVar[bool] = False
    can_resume_in_other_folder: ClassVar[bool] = False
    """A session can be resumed in a folder other than the one where it began."""
    cumulative_fields: ClassVar[frozenset[str]] = frozenset()
    """The figures of a report that count from the start of a resumed session."""

    @abstractmethod
    def one_shot(self, options: Options, prompt: str | None) -> list[str]:
        """The command line for one run. With no `prompt`, the agent is to read it from stdin."""

    @abstractmethod
    def api_hosts(self, env: Mapping[str, str]) -> list[str]:
        """The hosts of its model's API when run with `env`, in the form of `sandbox_hosts`."""

    def environment(self, options: Options, env: Mapping[str, str]) -> dict[str, str]:
        """Variables for the options that it has no flag for, to add to `env`. Raises ValueError."""
        return {}

    def schema_flags(self, schema: Json, file: str) -> list[str]:
        """For `result_schema`, which describes an object. With none, it is told in its prompt."""
        return []

    def sandbox_setup(self, options: Options) -> list[str] | None:
        """A command that prepares the sandbox's empty home folder."""
        return None

    def access_problem(self, options: Options) -> str | None:
        """Why it cannot be held to `options.access`."""
        if options.access == "read" and not (self.has_read_mode or options.sandboxed):
            return f"only the sandbox can hold {self.program} to reading; set sandbox = true"
        if overruling := find_flag(options.args, *self.permission_flags):
            return f"{overruling} in args would overrule it; remove one of them"
        return None

    def cannot_ignore_workspace(self) -> str:
        return (
            f"{self.program} cannot be kept from obeying the settings and instructions in a "
            "workspace; if you trust what fills it, set trust_workspace = true"
        )

    def is_own_credential(self, name: str, env: Mapping[str, str]) -> bool:
        """Whether it may sign in with that variable, when it runs with `env`."""
        return name in self.api_keys or name.startswith(self.credential_prefixes)

    def relay_setup(self, env: Mapping[str, str], options: Options, relay: str) -> RelaySetup:
        """How to send its calls to the URL `relay`, under which each provider has a path.

        `env` is what the env files set. Raises NotRelayed.
        """
        raise NotRelayed(f"it does not serve {self.program}")

    def start_problems(self, conditions: StartConditions) -> Iterator[StartProblem]:
        yield from ()

    def observe(self, message: Json, report: Report) -> None:  # noqa: B027
        """Update `report` from one message of the JSON stream."""

    def observe_text(self, line: str, report: Report) -> None:  # noqa: B027
        """Update `report` from a line that is not JSON, given without colour or line end."""

    def describe(self, message: Json) -> list[Entry] | None:
        """One message of the JSON stream as transcript entries, or None if it is not understood."""
        return None

    def report_of(self, message: Json) -> Report:
        """A report from this message alone."""
        report = Report()
        self.observe(message, report)
        return report


def account_failure(status: object, message: object) -> str | None:
    """Whether a failed API call blames the account. Providers share no status for that."""
    if BUDGET_SPENT in str(message):
        return OVER_BUDGET
    if status == 402 or _CREDIT.search(str(message)):
        return NO_CREDIT
    return UNAUTHORIZED if status == 401 or _AUTH.search(str(message)) else None


def flag(name: str, value: object) -> list[str]:
    """A switch for true, an option for any other value, and nothing for false or None."""
    if value is None or value is False:
        return []
    return [name] if value is True else [name, str(value)]


def find_flag(args: Sequence[str], *names: str) -> str | None:
    """The first of `names` that `args` has, alone or as `name=value`."""
    given = (argument.partition("=")[0] for argument in args)
    return next((name for name in given if name in names), None)


def hosts_of(base_url: str | None, *defaults: str) -> list[str]:
    """The host of `base_url`, with any port that it names, or `defaults` if it is not set."""
    if not base_url:
        return list(defaults)
    try:
        host = urlsplit(base_url).netloc.rpartition("@")[2].lower()
    except ValueError:
        return []
    return [host] if host else []
