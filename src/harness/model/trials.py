"""A trial runs past events again under changed keys, and publishes nothing.

Trial 7 of `review` is a temporary harness named `review@7`, with firings, records and files like
any other's. Under `--repeat`, `review@7.unchanged` runs the same events with no change. No name
in a config can hold an `@`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from harness.model.records import Json

MAX_EVENTS = 100
MAX_REPEAT = 10
KEPT_TRIALS = 20
"""For each harness."""


def is_trial(name: str) -> bool:
    return "@" in name


def live_name(name: str) -> str:
    """The harness that a trial is of. Any other name is returned as it is."""
    return name.partition("@")[0]


def trial_id(name: str) -> int | None:
    number = name.partition("@")[2].removesuffix(".unchanged")
    return int(number) if number.isdecimal() and len(number) < 19 else None


@dataclass(frozen=True)
class Trial:
    harness: str
    started_at: datetime
    changes: Json
    """For showing. None is a key that was removed, and a prompt is only described."""
    originals: Sequence[int]
    """The IDs of the runs that it repeats. With none, it has one event from a file."""
    repeat: int | None = None
    max_cost: float | None = None
    id: int = 0
    """Zero until it is stored."""

    @property
    def name(self) -> str:
        return f"{self.harness}@{self.id}"

    @property
    def unchanged_name(self) -> str:
        return f"{self.name}.unchanged"

    @property
    def names(self) -> list[str]:
        return [self.name, self.unchanged_name] if self.repeat and self.changes else [self.name]

    @property
    def events(self) -> int:
        return len(self.originals) or 1

    @property
    def runs(self) -> int:
        return self.events * (self.repeat or 1) * len(self.names)
