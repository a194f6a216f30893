"""A script is a plan with everything looked up, for a shim. It holds secrets: never store one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.agents.relaying import Provider
from harness.execution.plan import (
    Plan,
    RelaySettings,
    RenderPrompt,
    RestoreContext,
    SeedFiles,
    Step,
)
from harness.execution.terminal import Command
from harness.model.hosts import Host
from harness.model.records import Outcome

SESSION_ID = "<session ID>"
"""Stands in an argv for the agent's session, which is known only once it has run."""


class RunFilePaths(NamedTuple):
    """None for a file that the run does not have. Strings pickle faster than Paths."""

    log: str
    shim: str
    result: str
    event: str | None
    prompt: str | None
    workspace: str | None
    cache: str
    mounts: str
    """Where `before` steps list the folders of the cache that the sandbox may read."""
    commit: str
    """Where `workspace_commit` writes its commit's ID."""
    cloned: str
    """Where the commit that `workspace_clone` gave is noted, for trials."""
    context: str | None
    schema: str | None
    retry_after: str
    """Where a step that exits 75 may write how many seconds to wait."""
    facts: str


class Limits(NamedTuple):
    log_bytes: int
    stop_grace: float
    """Seconds from SIGTERM to SIGKILL."""
    silence: float
    """Seconds that an agent may stay silent after its result, before it is stopped."""
    publish: float
    """Seconds for the whole publish phase."""


class Route(NamedTuple):
    """Where the relay sends the calls for one provider."""

    provider: Provider
    base_url: str
    keys: Mapping[str, str]
    """Each real key, by its placeholder."""
    headers: Mapping[str, str]
    proxy: str | None


class RelayConfig(NamedTuple):
    argv: Sequence[str]
    settings: RelaySettings
    routes: Sequence[Route]
    hosts: Sequence[Host]
    """Those that the sandbox may reach only through the relay."""
    authorities: Sequence[str]
    """Files and folders of certificates to trust, besides the usual ones."""
    refusal_status: int
    shim_folder: str


class Network(NamedTuple):
    """What a sandbox may reach, and how."""

    hosts: Sequence[str]
    proxies: Mapping[str, str]
    """The daemon's own proxy settings, by "https", "http" and "no"."""
    relay: RelayConfig | None = None
    why_no_relay: str | None = None
    """For the log, if the harness should have had one."""


class MountSources(NamedTuple):
    """The folders, and the files with their bytes, to make before a sandbox can mount them."""

    folders: Sequence[Path]
    files: Mapping[Path, bytes]
    home: Path
    home_links: Mapping[Path, Path]
    """Symlinks to make, by their paths inside `home`."""


class CommandStep(NamedTuple):
    """A step that starts a process."""

    step: Step
    argv: Sequence[str]
    """As the operator wrote it, for the log."""
    command: Command
    network: Network | None = None
    """If set, `command` starts bubblewrap."""
    without_session: "CommandStep | None" = None
    """What to run instead, if the session that this one resumes is gone."""


class CheckStep(NamedTuple):
    """Checks the answer against `result_schema`. A command is never asked a second time."""

    validate: CommandStep
    schema: str
    prompt: str | None = None
    ask_afresh: CommandStep | None = None
    ask_in_session: CommandStep | None = None


class ChangeSteps(NamedTuple):
    """They record what the run changes in its workspace."""

    before: CommandStep
    after: CommandStep
    output: str
    """The patch that `after` writes, which is not yet masked."""
    saved_as: str


ScriptStep = CommandStep | CheckStep | RenderPrompt | RestoreContext | SeedFiles


class Script(NamedTuple):
    plan: Plan
    paths: RunFilePaths
    limits: Limits
    work: Sequence[ScriptStep]
    publish: Sequence[CommandStep]
    mount_sources: MountSources | None
    error: str | None
    """Why a step could not be looked up. The run then fails with no work done."""
    stopped_as: Outcome | None
    """Set if the run was stopped before it could start."""
    secrets: Mapping[bytes, str] = {}
    """What to mask in its output, with the name of each one's variable."""
    notes: Sequence[str] = ()
    changes: ChangeSteps | None = None
