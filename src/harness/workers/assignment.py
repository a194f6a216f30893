"""What a daemon stores about a run on a worker, until it has the true ending."""

from dataclasses import dataclass
from typing import Self

from pydantic import TypeAdapter

from harness.execution.plan import RunRef
from harness.model.records import Outcome
from harness.store.notes import Notes

_TOPIC = "assignment"


@dataclass
class Assignment:
    ref: RunRef
    token: str
    worker: str
    identity: str
    durable: bool
    deadline: float | None
    """In Unix seconds."""
    publishes: bool = False
    """It is the publish phase alone, which is simply tried again if the worker is lost."""
    stop: Outcome | None = None
    given_up_at: int | None = None
    """The log offset at which the daemon gave up on the worker, if it has."""

    @classmethod
    def stored(cls, notes: Notes) -> list[Self]:
        return [TypeAdapter(cls).validate_python(note) for note in notes.notes(_TOPIC).values()]

    def save(self, notes: Notes) -> None:
        """Raises Unavailable."""
        notes.set_note(_TOPIC, self.token, vars(self))

    def delete(self, notes: Notes) -> None:
        """Raises Unavailable."""
        notes.set_note(_TOPIC, self.token, None)
