"""What a subscriber is sent. Match on `type`."""

from typing import Literal, NotRequired, TypedDict

from harness.protocol import messages as m
from harness.protocol.inbox import Act
from harness.protocol.trials import TrialSummary


class CockpitSettings(TypedDict):
    theme: str
    keys: dict[str, str]
    bell: bool


class Snapshot(TypedDict):
    type: Literal["snapshot"]
    daemon: m.Status
    overview: m.Overview
    harnesses: list[m.Harness]
    sources: list[m.Source]
    runs: list[m.NamedRecord]
    deliveries: list[m.Delivery]
    profiles: list[m.Profile]
    tui: CockpitSettings
    acts: list[Act]
    workers: NotRequired[list[m.Worker]]


# Written this way because `from` is a keyword.
StateChanged = TypedDict(
    "StateChanged", {"type": Literal["harness_state_changed"], "name": str, "from": str, "to": str}
)


class RunStarted(m.NamedRecord):
    type: Literal["job_run_started"]


class RunUnpublished(m.NamedRecord):
    type: Literal["job_run_unpublished"]


class RunFinished(m.NamedRecord):
    type: Literal["job_run_finished"]
    duration_ms: NotRequired[int]


class ScheduleChanged(TypedDict):
    type: Literal["job_schedule_changed"]
    name: str
    next_run_at: NotRequired[str]


class SourceStateChanged(TypedDict):
    type: Literal["trigger_source_changed"]
    source: str
    kind: str
    state: str
    error: NotRequired[str]


class ConfigReloaded(TypedDict):
    type: Literal["config_reloaded"]


class ConfigRejected(TypedDict):
    type: Literal["config_rejected"]
    errors: list[str]


# The rest are throttled, and sent only to those who ask for progress.


class SkipCounted(TypedDict):
    type: Literal["skip_counted"]
    name: str
    run_id: int
    coalesced: int


class SourceCounted(m.Counts):
    type: Literal["source_counted"]


class HarnessUpdated(m.Harness):
    """Also sent whenever the harness's queue changes."""

    type: Literal["harness_updated"]


class SourceUpdated(m.Source):
    type: Literal["source_updated"]


class DeliveryRecorded(m.Delivery):
    """Sent again, with the same `sequence`, when one of its firings leaves the queue."""

    type: Literal["delivery_recorded"]


class OverviewUpdated(m.Overview):
    type: Literal["overview_updated"]


class TrialUpdated(TrialSummary):
    type: Literal["trial_updated"]


class WorkersUpdated(TypedDict):
    type: Literal["workers_updated"]
    workers: list[m.Worker]


class OperatorActed(Act):
    type: Literal["operator_acted"]


Event = (
    Snapshot
    | StateChanged
    | RunStarted
    | RunUnpublished
    | RunFinished
    | ScheduleChanged
    | SourceStateChanged
    | ConfigReloaded
    | ConfigRejected
    | SkipCounted
    | SourceCounted
    | HarnessUpdated
    | SourceUpdated
    | DeliveryRecorded
    | OverviewUpdated
    | WorkersUpdated
    | TrialUpdated
    | OperatorActed
)
