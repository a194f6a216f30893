"""The messages about what needs a person, and about what people have done."""

from typing import NotRequired, TypedDict

from harness.protocol.messages import Finding, LogLocation, Queued

MAX_APPROVALS = 200


class InboxItem(Finding):
    """One of `doctor`'s findings, or one firing that waits for approval."""

    key: str
    """It stays the same while the count changes."""
    count: int
    can_set_aside: bool
    cause: NotRequired[str]
    run_id: NotRequired[int]
    """The latest run that it is about."""
    firing: NotRequired[Queued]


class FiringDetail(TypedDict):
    """What a held firing would do. A client reads its event and its result from the disk."""

    firing: Queued
    starts: NotRequired[str]
    """The command, or the agent and what it may do."""
    after: NotRequired[list[list[str]]]
    event_file: NotRequired[str]
    prompt: NotRequired[str]
    prompt_file: NotRequired[str]
    is_template: NotRequired[bool]
    run: NotRequired[LogLocation]
    """Only if its work is done."""


class Act(TypedDict):
    """One command that an operator gave."""

    sequence: int
    at: str
    who: str
    did: str
    name: NotRequired[str]
    """The harness, source, profile or project."""
    about: NotRequired[str]
