"""One thing that `doctor` has found, and its fix."""

from typing import Literal, NamedTuple

from harness.protocol import messages


class Finding(NamedTuple):
    severity: Literal["error", "warning", "note"]
    """A note only informs, and has no fix."""
    check: str
    subject: str
    message: str
    fix: str

    def view(self) -> messages.Finding:
        return messages.Finding(
            severity=self.severity,
            check=self.check,
            subject=self.subject,
            message=self.message,
            fix=self.fix,
        )
