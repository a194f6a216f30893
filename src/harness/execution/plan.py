"""What a start is to do, as plain data that can travel as JSON.

A plan names env files and programs, and holds no value from either: the executor looks them up on
the machine where it runs.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from harness.agents.base import Options
from harness.payloads.template import Template

Argv = list[str]


class RunRef(NamedTuple):
    harness: str
    run_id: int
    """0 for a resident, whose starts have no records."""


@dataclass(frozen=True)
class AgentCall:
    """One prompt for an agent."""

    options: Options
    prompt: str | None = None
    prompt_file: Path | None = None


@dataclass(frozen=True)
class Workspace:
    clone: str | None
    seeded: bool
    setup: list[Argv]


@dataclass(frozen=True)
class Confinement:
    read: list[Path]
    write: list[Path]
    hosts: list[str]
    private: list[Path]
    """What it must never show, besides the state folder, the user's home and the plan's files."""
    home: Path | None = None
    """A HOME that lasts longer than the run."""


@dataclass(frozen=True)
class Plan:
    ref: RunRef
    kind: str
    main: Argv | AgentCall
    workdir: Path | None
    env_files: list[Path]
    interactive: bool = False
    durable: bool = False
    waits_out_limits: bool = False
    on_worker: bool = False
    timeout: float = 0
    trigger: str | None = None
    source: str | None = None
    has_event: bool = False
    template: Template | None = None
    template_file: Path | None = None
    workspace: Workspace | None = None
    before: list[Argv] = field(default_factory=list)
    success_check: list[Argv] = field(default_factory=list)
    after: list[Argv] = field(default_factory=list)
    steps_env_files: list[Path] = field(default_factory=list)
    steps_folder: Path = Path("/")
    sandbox: Confinement | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def resident(self) -> bool:
        return not self.ref.run_id

    @property
    def adoptable(self) -> bool:
        """It goes on without the daemon or worker that started it, for the next to take up."""
        return self.durable or self.on_worker

    @property
    def templated(self) -> bool:
        return bool(self.template or self.template_file)
