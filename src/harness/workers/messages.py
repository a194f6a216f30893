"""The messages between a daemon and a worker. Any of them may safely arrive twice.

A run is named by a random token, because a new state folder would reuse its ID.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, Literal, NamedTuple, TypeVar

from pydantic import Base64Bytes

from harness.execution.executor import HandleState, RunRef
from harness.execution.plan import Plan
from harness.execution.spend import Spend
from harness.model.records import Json, Outcome
from harness.model.units import MIB
from harness.store.folder import JobFolder

CHUNK = MIB
"""The most file data in one message. Temporal refuses a message of more than 2 MB."""
DAEMON_QUEUE = "harness-daemon"

Reply = TypeVar("Reply")
RunFile = Literal["prompt", "context", "result", "changes"]


class Call(Generic[Reply]):
    """A message that gets a reply. Its class name is the name of the Temporal activity."""


class Lease(NamedTuple):
    """Lets the daemon start runs for a short time. The worker dates it, so clocks may differ."""

    boot: str
    """New each time that the worker's process starts."""
    issued: float

    @property
    def queue(self) -> str:
        return f"harness-worker-{self.boot}"


class Challenge(NamedTuple):
    """The daemon issues one with each reply. The next hello echoes it, to prove it is no replay."""

    boot: str
    number: int


@dataclass(frozen=True)
class Welcome:
    challenge: Challenge
    recorded: list[str] | None
    """The ended runs that the worker may prune. None if the hello was ignored, because its
    challenge did not come from this daemon."""
    dropped: list[str] = field(default_factory=list)
    """Those of the hello's unpublished runs that no longer wait to be published."""


@dataclass(frozen=True)
class Hello(Call[Welcome]):
    """A worker's heartbeat. All other calls come from the daemon.

    Keep the name: through this call a worker of any version learns that the versions differ.
    """

    identity: str
    """The same for as long as the worker keeps its state folder."""
    name: str
    pool: str
    slots: int
    state: Literal["ready", "draining", "left"]
    lease: Lease
    challenge: Challenge
    ended: list[str]
    unpublished: dict[str, RunRef]
    """By token, the recorded runs whose files are kept for their `after` steps."""

    def is_later_than(self, other: "Hello") -> bool:
        return (self.challenge, self.lease.issued) > (other.challenge, other.lease.issued)


@dataclass(frozen=True)
class Chunk:
    data: Base64Bytes = b""


@dataclass(frozen=True)
class Progress:
    state: HandleState = HandleState.STARTING
    data: Base64Bytes = b""
    """The next piece of its log."""
    ending: Json | None = None
    """Sent with the last piece of the log."""
    ended_ago: float = 0
    files: dict[RunFile, int] = field(default_factory=dict)
    """The size of each file that the run left."""
    missing: bool = False
    """The worker has no such run, and will not start it from now on."""
    refusal: str | None = None
    """Why the worker could not start the run."""
    spend: Spend | None = None


@dataclass(frozen=True)
class PutEvent(Call[Chunk]):
    """A piece of a large event, sent before the start of its run."""

    token: str
    lease: Lease
    offset: int
    data: Base64Bytes = b""


@dataclass(frozen=True)
class Start:
    """Starts a run. `data` is the last piece of its event, or all of a small one."""

    token: str
    lease: Lease
    plan: Plan
    first_line: str
    """The first line of the run's log, so that both copies match from the first byte."""
    log_size: int
    """Where the daemon's copy of the log ends. A publish phase goes on from there."""
    offset: int = 0
    data: Base64Bytes = b""


@dataclass(frozen=True)
class Query:
    """Asks for a run's progress since this log offset and state. It may also stop the run."""

    token: str
    offset: int
    state: HandleState
    stop: Outcome | None = None


@dataclass(frozen=True)
class BatchReply:
    by_token: dict[str, Progress]


@dataclass(frozen=True)
class Batch(Call[BatchReply]):
    starts: list[Start]
    queries: list[Query]


@dataclass(frozen=True)
class FetchFile(Call[Chunk]):
    token: str
    file: RunFile
    offset: int


REPLIES: dict[type, type] = {Hello: Welcome, PutEvent: Chunk, Batch: BatchReply, FetchFile: Chunk}


def copied_files(folder: JobFolder, run_id: int) -> dict[RunFile, Path]:
    """The files of a run that are copied back from its worker, besides the log."""
    return {
        "prompt": folder.prompt(run_id),
        "context": folder.context(run_id),
        "result": folder.result(run_id),
        "changes": folder.changes(run_id),
    }
