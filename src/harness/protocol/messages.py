"""The results that cross the control socket. Times are RFC 3339 text."""

from typing import Literal, NotRequired, TypedDict

TomlValue = str | int | float | bool | list["TomlValue"] | dict[str, "TomlValue"]
TomlTable = dict[str, TomlValue]


class AgentUsage(TypedDict, total=False):
    cost_usd: float
    turns: int
    input_tokens: int
    output_tokens: int
    denials: int
    session_id: str
    models: list[str]


class Record(TypedDict):
    run_id: int
    trigger: str
    outcome: str
    started_at: str
    ended_at: NotRequired[str]
    exit_code: NotRequired[int]
    signal: NotRequired[str]
    error: NotRequired[str]
    cause: NotRequired[str]
    source: NotRequired[str]
    event_id: NotRequired[str]
    subject: NotRequired[str]
    attempt: NotRequired[int]
    reason: NotRequired[str]
    coalesced: NotRequired[int]
    first_window: NotRequired[str]
    last_window: NotRequired[str]
    windows: NotRequired[int]
    agent: NotRequired[AgentUsage]
    cost_unknown: NotRequired[bool]
    approved_by: NotRequired[str]
    worker: NotRequired[str]
    succeeded_in: NotRequired[int]
    original: NotRequired[int]
    repository: NotRequired[str]
    link: NotRequired[str]


class NamedRecord(Record):
    """A record among those of several harnesses."""

    name: str


class KeptEvent(TypedDict):
    """An event that has not had a successful run, and that no firing has."""

    id: int
    harness: str
    run_id: int
    source: str
    event_id: str
    received_at: str
    subject: NotRequired[str]
    outcome: str
    cause: str
    status: str


class RunPage(TypedDict):
    runs: list[NamedRecord]
    total: int
    """How many records match, on all pages."""


class RunSummary(TypedDict):
    outcome: str
    agent: NotRequired[AgentUsage]


class Held(TypedDict):
    trigger: str
    held_at: str
    source: NotRequired[str]
    event_id: NotRequired[str]
    subject: NotRequired[str]


class Queued(Held):
    firing_id: int
    harness: str
    waiting_for: str
    not_before: NotRequired[str]
    attempt: NotRequired[int]
    run_id: NotRequired[int]
    """The unpublished run, if its work is done."""


class Binding(TypedDict):
    source: str
    state: str


class KeyInForce(TypedDict):
    key: str
    value: object
    """A prompt is given only as its length."""
    origin: str
    """Either `table` or `recipe`."""


class Harness(TypedDict):
    name: str
    kind: str
    state: str
    triggered: bool
    armed: bool
    in_trial: NotRequired[bool]
    """A run of one of its trials is in flight."""
    restart: str
    triggers: list[Binding]
    command: list[str]
    """The program and its flags, without any prompt."""
    description: NotRequired[str]
    file: NotRequired[str]
    recipe_file: NotRequired[str]
    keys_in_force: NotRequired[list[KeyInForce]]
    """Only from `describe`, for a harness that has a recipe."""
    pid: NotRequired[int]
    workdir: NotRequired[str]
    operating_hours: NotRequired[str]
    in_hours: NotRequired[bool]
    paused: NotRequired[bool]

    # Only for a resident
    enabled: NotRequired[bool]
    until: NotRequired[str]
    error: NotRequired[str]

    # Only for a triggered harness
    schedule: NotRequired[str]
    next_run_at: NotRequired[str]
    catch_up: NotRequired[bool]
    timeout: NotRequired[str]
    on_overlap: NotRequired[str]
    keep_runs: NotRequired[int]
    durable: NotRequired[bool]
    runs_on: NotRequired[str]
    concurrency: NotRequired[int]
    paid: NotRequired[bool]
    """It runs an agent, so each run may cost money."""
    running: NotRequired[list[Record]]
    held: NotRequired[list[Held]]
    """The first in the queue; `held_count` counts them all."""
    held_count: NotRequired[int]
    unpublished: NotRequired[int]
    skipped: NotRequired[int]
    last_run: NotRequired[Record]
    recent: NotRequired[list[RunSummary]]
    consecutive_failures: NotRequired[int]
    total_cost_usd: NotRequired[float]
    cost_24h_usd: NotRequired[float]
    unknown_costs_24h: NotRequired[int]
    """Runs that died without reporting what they spent."""
    runs_24h: NotRequired[int]
    max_runs_per_day: NotRequired[int]
    max_cost_per_day: NotRequired[float]
    over_budget: NotRequired[bool]
    limited_until: NotRequired[str]


class HarnessState(TypedDict):
    """A harness just after a command, and what it did with a firing if that made one."""

    name: str
    state: str
    decision: NotRequired[str]
    run_id: NotRequired[int]


class Fired(TypedDict):
    decision: str
    run_id: NotRequired[int]
    ticket: NotRequired[int]


class Paused(TypedDict):
    paused: bool
    name: NotRequired[str]
    """Absent when the pause is of every harness."""


class Counts(TypedDict):
    source: str
    counters: dict[str, int]
    last_event_at: NotRequired[str]


class Source(Counts):
    kind: str
    state: str
    state_since: str
    harnesses: list[str]
    unrecorded: int
    activity: list[list[int]]
    """Pairs of a minute, in Unix seconds, and the events in it."""
    last_error: NotRequired[str]
    description: NotRequired[str]

    # Only for a webhook
    path: NotRequired[str]
    verify: NotRequired[str]
    events: NotRequired[list[str]]
    filters: NotRequired[list[str]]
    """Each `match` and `ignore` entry, in words."""
    refusals: NotRequired[dict[str, int]]
    hints: NotRequired[list[str]]
    """What refused requests suggest is set up wrongly, as "problem: fix"."""

    # Only for a channel or a poll
    url: NotRequired[str]
    program: NotRequired[str]
    headers: NotRequired[list[str]]
    every: NotRequired[str]
    reconnects: NotRequired[int]
    down_since: NotRequired[str]


class FiringDecision(TypedDict):
    """What one harness did with an event, as the sender was told."""

    harness: str
    decision: str
    run_id: NotRequired[int]
    error: NotRequired[str]


class FiringStatus(FiringDecision):
    """The decision, and what has happened to the firing since."""

    firing_id: NotRequired[int]
    """For one that was queued."""
    reason: NotRequired[str]
    """Why it was skipped, or which of the harness's filters refused it."""
    became: NotRequired[str]
    """For one that was queued and has left the queue: started, superseded, cancelled, and so on."""


class Delivery(TypedDict):
    sequence: int
    received_at: str
    source: str
    decision: str
    event: NotRequired[str]
    event_id: NotRequired[str]
    subject: NotRequired[str]
    filter: NotRequired[str]
    message: NotRequired[str]
    firings: NotRequired[list[FiringStatus]]


class Profile(TypedDict):
    name: str
    active: bool
    harnesses: list[str]
    autostart: bool
    description: NotRequired[str]


class Status(TypedDict):
    running: bool
    pid: int
    version: str
    protocol: str
    embedded: bool
    host: str
    started_at: str
    config: str
    state: str
    socket: str
    zone: str
    harnesses: int
    sources: int
    config_errors: list[str]
    config_warnings: list[str]
    restart_needed: list[str]
    paused: bool
    draining: bool
    webhook_url: NotRequired[str]
    listener_rejections: NotRequired[dict[str, int]]
    metrics_url: NotRequired[str]
    ssh_listen: NotRequired[str]
    state_problem: NotRequired[str]


class Overview(TypedDict):
    """The whole daemon at a glance."""

    running: int
    held: int
    awaiting_approval: int
    paused: bool
    draining: bool
    outcomes_24h: dict[str, int]
    runs_by_hour: list[int]
    """Runs that ended in each of the last 24 hours, oldest first."""
    cost_24h_usd: float
    max_concurrent_runs: NotRequired[int]
    max_cost_per_day: NotRequired[float]


class RunName(TypedDict):
    name: str
    run_id: int


class Stopping(TypedDict):
    left_running: list[RunName]
    """Runs that go on without the daemon."""


class Worker(TypedDict):
    name: str
    pool: str
    slots: int
    runs: list[RunName]
    state: Literal["ready", "draining", "silent", "refused"]
    last_heard_at: str
    error: NotRequired[str]
    """Why it is refused. Its pool is then empty, and its slots are 0."""


class LogLocation(TypedDict):
    """Where a log is, and the run's other files. A client reads them from the disk."""

    name: str
    kind: str
    path: str
    live: bool
    interactive: NotRequired[bool]
    """It is of a resident that takes keys."""
    run_id: NotRequired[int]
    record: NotRequired[Record]
    event_file: NotRequired[str]
    prompt_file: NotRequired[str]
    result_file: NotRequired[str]
    changes_file: NotRequired[str]
    workspace: NotRequired[str]


class LogGrowth(TypedDict):
    live: bool
    size: NotRequired[int]


class Attached(TypedDict):
    writable: bool


class Finding(TypedDict):
    severity: Literal["error", "warning", "note"]
    check: str
    subject: str
    message: str
    fix: str


class FindingCounts(TypedDict):
    posted: int
    fixed: int
    dismissed: int
    withdrawn: int
    open: int


class Figures(TypedDict):
    runs: int
    """All the outcomes but `skipped` and `missed`."""
    outcomes: dict[str, int]
    causes: dict[str, int]
    cost_usd: float
    unknown_costs: int
    waited_ms: int
    ran_ms: int
    mean_waited_ms: NotRequired[int]
    mean_ran_ms: NotRequired[int]
    findings: NotRequired[FindingCounts]
    cost_per_fix_usd: NotRequired[float]


class StatsGroup(Figures):
    name: str | None


class Stats(TypedDict):
    by: str
    since: str | None
    total: Figures
    groups: list[StatsGroup]


class OpenedHarness(TypedDict, total=False):
    files: dict[str, str]
    """With no name: the revision of each file that could take a new harness."""
    file: str
    revision: str
    table: TomlTable
    inherited: TomlTable
    """The keys that it has from its recipe."""


class ConfigProblem(TypedDict):
    file: str
    line: int
    table: str
    key: str
    reason: str


class Preview(TypedDict):
    errors: list[ConfigProblem]
    warnings: list[str]
    diff: str
    revision: str
    next_windows: list[str]
    inherited: TomlTable
