"""One thing that `doctor` has found, and its fix."""

from typing import Literal, NamedTuple

from harness.protocol import messages


class FailedRuns(NamedTuple):
    cause: str
    last_run_id: int
    number: int = 1


class Finding(NamedTuple):
    severity: Literal["error", "warning", "note"]
    """A note only informs, and has no fix."""
    check: str
    subject: str
    message: str
    fix: str
    runs: FailedRuns | None = None
    """The runs that it is about, for the cockpit's Inbox."""

    def view(self) -> messages.Finding:
        return messages.Finding(
            severity=self.severity,
            check=self.check,
            subject=self.subject,
            message=self.message,
            fix=self.fix,
        )
