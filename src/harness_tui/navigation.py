"""Messages that ask the app for another screen, so that screens need not import each other."""

from dataclasses import dataclass

from textual.message import Message


@dataclass
class ShowPane(Message):
    pane: str
    scope: str | None = None
    """The harness or source to filter it by."""
    select: str | int | None = None
    """The name or ID of the row to select."""
    words: str = ""


@dataclass
class OpenEditor(Message):
    name: str | None
    """None for a new harness."""


@dataclass
class OpenRun(Message):
    name: str
    run_id: int | None = None
    """None for the latest log."""
    replace: bool = False
    """Whether it replaces the run that is open."""
