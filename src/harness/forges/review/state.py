"""What a harness knows of one pull request, and what follows from that. It does no I/O."""

import base64
import json
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from enum import Enum, auto
from typing import Literal, NamedTuple, Self

from harness.forges.review.findings import Finding, Severity
from harness.model.text import plural

MAX_AUTOMATIC_REVIEWS = 10
MAX_DIFF = 200_000
"""In bytes. A larger change is reviewed only on request, and its agent is given this much."""
MAX_NOTES = 5


class Change(NamedTuple):
    """What a review is of."""

    commit: str
    base_branch: str
    diff_id: str


@dataclass(frozen=True)
class ReviewState:
    findings: Sequence[Finding] = ()
    reviewed: Change | None = None
    """What the last valid review was of, or was carried over to."""
    reviewed_at: float = 0
    review_id: str | None = None
    """Tells that review from any other, so that publishing it again changes nothing."""
    new_ids: Sequence[str] = ()
    """The findings that it added."""
    is_first_comment: bool = False
    """Whether it started the summary, which has then notified the author."""
    summary: str = ""
    """The agent's own."""
    automatic_reviews: int = 0
    notes: Sequence[str] = ()
    """Why there has been no review since."""
    fail_on: Severity = "blocker"
    sets_status: bool = True

    @property
    def blocking(self) -> list[Finding]:
        return [f for f in self.findings if f.state == "open" and f.is_at_least(self.fail_on)]

    def has_reviewed(self, commit: str, base_branch: str) -> bool:
        last = self.reviewed
        return last is not None and last.commit == commit and last.base_branch == base_branch

    def with_note(self, note: str) -> Self:
        return self if note in self.notes else replace(self, notes=[*self.notes, note][-MAX_NOTES:])

    def encode(self) -> str:
        """In base64, so that no text in it can end the HTML comment that holds it."""
        data = json.dumps(asdict(self), ensure_ascii=False).encode()
        return base64.b64encode(zlib.compress(data)).decode()

    @classmethod
    def decode(cls, text: str) -> Self | None:
        """None if someone's edit has damaged it."""
        try:
            data = json.loads(zlib.decompress(base64.b64decode(text)))
            findings = [Finding(**finding) for finding in data["findings"]]
            reviewed = data["reviewed"] and Change(*data["reviewed"])
            return cls(**data | {"findings": findings, "reviewed": reviewed})
        except (ValueError, KeyError, TypeError, zlib.error):
            return None


class Verdict(NamedTuple):
    state: Literal["pending", "success", "failure", "error"]
    description: str


def verdict(state: ReviewState, base_branch: str) -> Verdict:
    """On the commit that was last reviewed, now that the pull request has this base."""
    if state.reviewed is None or state.reviewed.base_branch != base_branch:
        return Verdict("pending", "Not yet reviewed against this base branch")
    if blocking := state.blocking:
        ids = ", ".join(finding.id for finding in blocking)
        return Verdict("failure", f"{plural(len(blocking), 'finding')} to fix or dismiss: {ids}")
    return passed(base_branch)


def passed(base_branch: str) -> Verdict:
    return Verdict("success", f"Nothing blocks a merge into {base_branch}")


class Decision(Enum):
    REVIEW = auto()
    ALREADY_REVIEWED = auto()
    CARRY_OVER = auto()
    DRAFT = auto()
    NOT_TRUSTED = auto()
    PUSHED_SINCE = auto()
    TOO_MANY = auto()
    TOO_LARGE = auto()


def decide(
    state: ReviewState, change: Change, *, size: int, is_draft: bool, is_trusted: bool
) -> Decision:
    """What to do about a head that nobody has asked to have reviewed."""
    last = state.reviewed
    if state.has_reviewed(change.commit, change.base_branch):
        return Decision.ALREADY_REVIEWED
    if last and (last.base_branch, last.diff_id) == (change.base_branch, change.diff_id):
        return Decision.CARRY_OVER
    if is_draft:
        return Decision.DRAFT
    if not is_trusted and not (last and last.commit == change.commit):
        return Decision.NOT_TRUSTED
    if state.automatic_reviews >= MAX_AUTOMATIC_REVIEWS:
        return Decision.TOO_MANY
    return Decision.TOO_LARGE if size > MAX_DIFF else Decision.REVIEW
