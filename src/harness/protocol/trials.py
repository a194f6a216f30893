"""The results of the operations on trials."""

from typing import Literal, NotRequired, TypedDict

from harness.protocol.messages import NamedRecord


class TrialPlan(TypedDict):
    """What a trial would do, for a person to agree to."""

    trial_id: NotRequired[int]
    """Set once it has started."""
    changes: dict[str, object]
    run_ids: list[int]
    runs: int
    paid: bool
    estimate_usd: NotRequired[float]
    most_usd: NotRequired[float]
    risks: list[str]
    """The ways in which it could still have effects."""
    notes: list[str]


class TrialSummary(TypedDict):
    trial_id: int
    harness: str
    started_at: str
    state: Literal["running", "finished", "stopped"]
    """`stopped` means that some of its runs never came to their own end."""
    changes: dict[str, object]
    """Null is a key that was removed. A prompt is only described."""
    events: int
    repeat: NotRequired[int]
    runs: int
    completed: int
    cost_usd: NotRequired[float]
    max_cost: NotRequired[float]
    waiting_for: NotRequired[str]
    """Set while it has no run in flight."""


class RunFiles(TypedDict, total=False):
    result_file: str
    changes_file: str
    facts_file: str


class TrialRun(NamedRecord, RunFiles):
    pass


class Trial(TrialSummary):
    """Its runs are oldest first, and each names its `original`."""

    originals: list[TrialRun]
    changed: list[TrialRun]
    unchanged: list[TrialRun]
