"""A finding's life, as pure rules."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from harness.model.facts import FindingState

Severity = Literal["blocker", "major", "minor"]

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""The most severe first."""


@dataclass(frozen=True)
class Finding:
    path: str
    line: int
    end_line: int
    severity: Severity
    title: str
    body: str = ""
    suggestion: str | None = None
    commit: str = ""
    """The head that its lines are in."""
    fingerprint: str | None = None
    """Of the code on those lines."""
    posted_at: float = 0
    """By the forge's clock."""
    number: int = 0
    """0 until it is posted."""
    state: FindingState = "open"
    dismissed_by: str | None = None

    @property
    def id(self) -> str:
        return f"F{self.number}"

    def is_at_least(self, severity: Severity) -> bool:
        return SEVERITIES.index(self.severity) <= SEVERITIES.index(severity)


def fingerprint(code: str) -> str | None:
    """Whitespace is left out, since code that moves is often indented anew."""
    text = "".join(code.split())
    return hashlib.sha256(text.encode()).hexdigest()[:12] if text else None


def is_same(new: Finding, earlier: Finding) -> bool:
    if new.path != earlier.path or not earlier.is_at_least(new.severity):
        return False
    has_same_code = new.fingerprint is not None and new.fingerprint == earlier.fingerprint
    return has_same_code or new.title.casefold() == earlier.title.casefold()


def merge(
    earlier: Sequence[Finding],
    states: Mapping[str, FindingState],
    reported: Iterable[Finding],
    next_number: int,
) -> list[Finding]:
    """Apply one review: the `states` that it gives earlier findings, by ID, and what it reports."""
    findings = [close(finding, states.get(finding.id, "open")) for finding in earlier]
    standing = [finding for finding in findings if finding.state in ("open", "dismissed")]
    new = [f for f in reported if not any(is_same(f, other) for other in standing)]
    numbered = enumerate(most_severe_first(new), next_number)
    return findings + [replace(finding, number=number) for number, finding in numbered]


def close(finding: Finding, state: FindingState, dismissed_by: str | None = None) -> Finding:
    """Only an open finding changes. A closed one drops its text, to leave room in the summary."""
    if finding.state != "open" or state == "open":
        return finding
    return replace(finding, state=state, dismissed_by=dismissed_by, body="", suggestion=None)


def most_severe_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))
