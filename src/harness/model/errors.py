"""Failures that a person can act on. `code` is what programs see."""

from collections.abc import Iterable
from typing import Self


class HarnessError(Exception):
    """Base of every expected failure. Its text holds no secret and no payload."""

    code = "error"


class UsageError(HarnessError):
    code = "usage"


class UnknownHarness(HarnessError):
    code = "unknown_harness"

    @classmethod
    def among(cls, name: str, known: Iterable[str]) -> Self:
        return cls(f'no harness is named "{name}"{suggestion(name, known)}')


class UnknownRun(HarnessError):
    code = "unknown_run"


class UnknownTrial(HarnessError):
    code = "unknown_trial"


class UnknownFiring(HarnessError):
    code = "unknown_firing"


class UnknownSource(HarnessError):
    code = "unknown_source"


class UnknownProfile(HarnessError):
    code = "unknown_profile"


class NotScheduled(HarnessError):
    code = "not_scheduled"


class NotRunning(HarnessError):
    code = "not_running"


class InvalidEvent(HarnessError):
    code = "invalid_event"


class ReadOnly(HarnessError):
    code = "read_only"


class Conflict(HarnessError):
    """What was about to be written has been changed by someone else."""

    code = "conflict"


class Unavailable(HarnessError):
    """The state folder cannot be written, so nothing may start."""

    code = "unavailable"


class CannotStart(HarnessError):
    """A process, a listener or the daemon itself could not be started."""

    code = "cannot_start"


def suggestion(word: str, known: Iterable[str]) -> str:
    """A "did you mean" tail for a message, or nothing when no word is close."""
    from difflib import get_close_matches  # Here, to keep it out of every run's shim.

    close = get_close_matches(word[:100], list(known), n=1, cutoff=0.7)
    return f'; did you mean "{close[0]}"?' if close else ""
