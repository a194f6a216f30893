"""`[poll.<name>]`."""

from pydantic import field_validator

from harness.config.fields import Duration
from harness.config.keys import key
from harness.config.program_table import ProgramTable

MIN_SECONDS = 0.1


class PollTable(ProgramTable):
    """A source that is a command, run now and then."""

    every: Duration = key("1m")
    """The wait between the end of one poll and the start of the next. At least `"100ms"`."""
    timeout: Duration = key("2m")
    """How long one poll may take. At least `"100ms"`."""
    backfill: bool = False
    """Whether the first poll fires for what is there already."""

    @field_validator("every", "timeout")
    @classmethod
    def _is_long_enough(cls, seconds: float) -> float:
        if seconds < MIN_SECONDS:
            raise ValueError("must be at least 100ms")
        return seconds
