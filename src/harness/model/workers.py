"""A worker, as the daemon last heard from it."""

from datetime import datetime
from enum import StrEnum
from typing import Literal, NamedTuple


class WorkerState(StrEnum):
    READY = "ready"
    DRAINING = "draining"
    SILENT = "silent"
    REFUSED = "refused"


class LinkProblem(NamedTuple):
    """Why Temporal cannot be used just now."""

    check: Literal["temporal_unreachable", "standalone_activities_off"]
    message: str


class WorkerStatus(NamedTuple):
    name: str
    pool: str
    slots: int
    state: WorkerState
    last_heard_at: datetime
    error: str | None = None
    """Why a run cannot start on it, or why it is refused. Then its pool and slots are unknown."""
