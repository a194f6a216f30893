"""A plan with everything looked up, for a shim. It holds secrets, so it is never stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from harness.execution.terminal import Command
from harness.model.records import Outcome
from harness.payloads.template import Template


class Network(NamedTuple):
    """What a sandbox may reach, and how."""

    hosts: Sequence[str]
    proxies: Mapping[str, str]
    """The daemon's own, by "https", "http" and "no"."""


class Step(NamedTuple):
    label: str
    shown: Sequence[str]
    """Its command line as the operator wrote it."""
    command: Command
    network: Network | None = None
    """If set, `command` starts bubblewrap."""


class Files(NamedTuple):
    """A run's files, or None for those that it lacks. A Path would take longer to pickle."""

    log: str
    shim: str
    result: str
    event: str | None
    prompt: str | None
    workspace: str | None


class Mounts(NamedTuple):
    """What must be there before a sandbox can mount it."""

    folders: Sequence[Path]
    files: Mapping[Path, str]


@dataclass(frozen=True)
class Work:
    """The steps up to the outcome, in their order."""

    main: Step
    template: Template | None = None
    before: Sequence[Step] = ()
    clone: Step | None = None
    seeded: bool = False
    setup: Sequence[Step] = ()
    afresh: Step | None = None
    """Takes the place of `main` if the session that it resumes is gone."""
    checks: Sequence[Step] = ()
    mounts: Mounts | None = None


@dataclass(frozen=True)
class Script:
    run_id: int
    kind: str
    files: Files
    log_limit: int
    durable: bool
    timeout: float
    work: Work | str
    """Or why it cannot be done."""
    after: Sequence[Step]
    stopped_as: Outcome | None
    """It was stopped before it could start."""
    simulated_start: datetime | None
    """The time now, if the daemon's clock is not the machine's."""
    waits_out_limits: bool = False
    """A usage limit puts its firing back, so that is no outcome for `after` steps to report."""
