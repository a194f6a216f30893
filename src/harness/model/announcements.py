"""What the engine and the sources announce, once it is committed."""

from datetime import datetime
from typing import NamedTuple

from harness.model.firing import Firing
from harness.model.records import RunRecord, State


class RunStarted(NamedTuple):
    name: str
    record: RunRecord


class RunFinished(NamedTuple):
    """Also sent for a record that had no process, such as a skip."""

    name: str
    record: RunRecord
    dropped: bool = False
    """The record is of a held firing that never started."""


class RunUnpublished(NamedTuple):
    name: str
    record: RunRecord


class SkipCounted(NamedTuple):
    name: str
    record: RunRecord


class FiringDequeued(NamedTuple):
    """A held firing has started, or never will."""

    firing: Firing
    record: RunRecord | None
    """None for a retry that is dropped, as its last try has a record already."""


class FiringsInterrupted(NamedTuple):
    name: str
    firings: int


class EventsDropped(NamedTuple):
    """Kept events that still needed a run have expired, or were past their allowance."""

    name: str
    events: int


class EventsRecovered(NamedTuple):
    """Events that the database had lost were found on disk, and are kept."""

    name: str
    events: int


class HarnessRemoved(NamedTuple):
    """A durable harness has left the config, and its held firings wait for it."""

    name: str
    firings: int


class ApprovalWanted(NamedTuple):
    firing: Firing
    firings: int = 1
    """How many have begun to wait, of which `firing` is the first."""


class QueueFull(NamedTuple):
    name: str


class StateChanged(NamedTuple):
    name: str
    old: State
    new: State


class HarnessChanged(NamedTuple):
    """Something that clients see of the harness may have changed."""

    name: str


class GatesChanged(NamedTuple):
    """A pause or a drain has begun or ended."""


class WorkersChanged(NamedTuple):
    """A worker has joined, left or been heard from."""


class ScheduleChanged(NamedTuple):
    name: str
    next_run_at: datetime | None = None


class SourceStateChanged(NamedTuple):
    source: str
    kind: str
    state: str
    error: str | None


class SourceChanged(NamedTuple):
    source: str
    counted: bool = False


class ConfigApplied(NamedTuple):
    """Harnesses or sources may have come or gone: by a reload, a profile or a project."""


class ConfigReloaded(NamedTuple):
    pass


class ConfigRejected(NamedTuple):
    errors: list[str]
