"""What a run is to do: a list of steps, as plain data that can be sent as JSON.

A plan names env files and programs, and holds no value from either. The executor looks them up on
the machine where the run happens.
"""

from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from pathlib import Path
from typing import Literal, NamedTuple, Self

from harness.agents.base import Options
from harness.execution.ending import Ending
from harness.model.records import Cause, Json
from harness.payloads.template import Template


class RunRef(NamedTuple):
    harness: str
    run_id: int
    """0 for a resident, which has no run records."""


class Phase(StrEnum):
    WORK = auto()
    """Decides the outcome. It ends at the first failure, stop or timeout."""
    PUBLISH = auto()
    """Reports the outcome, whatever it is. It needs only the files that the work phase left."""


class Place(StrEnum):
    CONFIG_FOLDER = auto()
    """Outside the sandbox. There, the program `harness` means this installation."""
    WORKDIR = auto()
    """The workspace or working folder, outside the sandbox."""
    SANDBOX = auto()
    """The same folder, inside the sandbox if the plan has one."""


# Each action has a `type`, which tells them apart in JSON.
@dataclass(frozen=True)
class RunProgram:
    argv: list[str]
    type: Literal["program"] = "program"


@dataclass(frozen=True)
class CallAgent:
    options: Options
    prompt: str | None = None
    prompt_file: Path | None = None
    type: Literal["agent"] = "agent"


@dataclass(frozen=True)
class CloneRepository:
    origin: str
    type: Literal["clone"] = "clone"


@dataclass(frozen=True)
class RenderPrompt:
    template: Template | None
    template_file: Path | None
    suffix: str = ""
    type: Literal["prompt"] = "prompt"


@dataclass(frozen=True)
class RestoreContext:
    file: Path
    type: Literal["context"] = "context"


@dataclass(frozen=True)
class SeedFiles:
    type: Literal["seed"] = "seed"


@dataclass(frozen=True)
class RunGitScript:
    name: Literal["rewind", "ignore", "commit", "clean"]
    args: list[str] = field(default_factory=list)
    type: Literal["git"] = "git"


@dataclass(frozen=True)
class CheckResult:
    schema: str | None
    schema_file: Path | None
    type: Literal["check"] = "check"


Action = (
    RunProgram
    | RunGitScript
    | CallAgent
    | CloneRepository
    | RenderPrompt
    | SeedFiles
    | CheckResult
    | RestoreContext
)


@dataclass(frozen=True)
class Step:
    label: str
    """Its name in the log and in errors, such as `before[0]`."""
    action: Action
    phase: Phase = Phase.WORK
    place: Place = Place.SANDBOX
    env_files: dict[str, list[Path]] = field(default_factory=dict)
    """By the config key that names them. A later file overrides an earlier one."""
    is_main: bool = False
    """It is the agent or `argv`, whose exit status and report go into the run's record."""
    may_skip: bool = False
    """It can end the run as skipped, by exiting 78."""
    may_defer: bool = False
    """It can ask to be tried again later, by exiting 75."""
    reads_result: bool = False
    cause: Cause | None = Cause.SETUP
    """What the record says if it fails. The main step's cause follows from how it ended."""

    @property
    def env_paths(self) -> list[Path]:
        return [path for paths in self.env_files.values() for path in paths]


@dataclass(frozen=True)
class RelaySettings:
    max_cost: float | None
    prices: dict[str, dict[str, float]]
    """By model, and then by kind of token: dollars for a million."""
    is_required: bool = False
    """The harness has a limit on cost that, for its agent, only the relay can keep."""


@dataclass(frozen=True)
class SandboxSettings:
    read: list[Path]
    write: list[Path]
    hosts: list[str]
    private: list[Path]
    """What it must never show, besides the state, config and home folders."""
    home: Path | None = None
    """A HOME that lasts longer than the run."""
    relay: RelaySettings | None = None
    processes: int = 4096
    tmp_size: int = 2**30


@dataclass(frozen=True)
class Plan:
    ref: RunRef
    kind: str
    steps: list[Step]
    workdir: Path | None
    config_folder: Path = Path("/")
    has_workspace: bool = False
    sandbox: SandboxSettings | None = None
    timeout: float = 0
    trigger: str | None = None
    source: str | None = None
    has_event: bool = False
    has_context: bool = False
    withholds_credentials: bool = False
    pass_env: list[str] = field(default_factory=list)
    source_env_files: list[Path] = field(default_factory=list)
    """No step is given these, but one outside the sandbox can read and print them."""
    interactive: bool = False
    durable: bool = False
    on_worker: bool = False
    requeued_on_limit: bool = False
    """If the agent reaches its usage limit, the firing is queued again and nothing is published."""
    may_defer: bool = False
    """If not, exit 75 is a failure: the run has been waited for as long as it may be."""
    needs_approval: bool = False
    """A success is held before its publish phase."""
    original: RunRef | None = None
    """In a trial, the run that this one repeats."""
    notes: list[str] = field(default_factory=list)
    """Lines for the top of the log."""
    work_ending: Json | None = None
    """The work phase's `Ending`, if that phase has already run."""

    @property
    def resident(self) -> bool:
        return not self.ref.run_id

    @property
    def adoptable(self) -> bool:
        """It outlives the daemon or worker that started it, and the next one adopts it."""
        return self.durable or self.on_worker

    @property
    def main_step(self) -> Step | None:
        """None in a plan that only publishes."""
        return next((step for step in self.steps if step.is_main), None)

    def steps_in(self, phase: Phase) -> list[Step]:
        return [step for step in self.steps if step.phase is phase]

    def publishing(self, work_ending: Ending) -> Self:
        """The rest of the publish phase, for work that is done. It outlives the daemon."""
        steps = self.steps_in(Phase.PUBLISH)[work_ending.next_step :]
        return replace(self, steps=steps, work_ending=work_ending.to_json(), durable=True)
