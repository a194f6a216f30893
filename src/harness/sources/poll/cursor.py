"""A poll's cursor: the content of its HARNESS_POLL_STATE file.

It is stored in the same database as the poll's events, and after them, so that no crash can leave
it ahead of them. The command gets a copy.
"""

import base64
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.model.errors import HarnessError
from harness.model.units import MIB
from harness.sources.source import SourceContext

MAX_CURSOR = MIB
_TOPIC = "poll"


class PollFailed(HarnessError):
    code = "poll_failed"


class Cursor:
    def __init__(self, name: str, context: SourceContext) -> None:
        self._name = name
        self._notes = context.store.notes
        self._copies = context.store.state_folder / "sources" / f"poll.{name}"
        self._stored = self._notes.note(_TOPIC, name)

    @property
    def is_new(self) -> bool:
        """Whether no poll has succeeded yet."""
        return self._stored is None

    @contextmanager
    def working_copy(self) -> Iterator[Path]:
        """A file for one poll to change. What it holds is kept unless the block raises."""
        self._copies.parent.mkdir(mode=0o700, exist_ok=True)
        self._copies.mkdir(mode=0o700, exist_ok=True)
        try:
            # A new path each time, because a killed daemon's command may still write the old one.
            copy = Path(tempfile.mkdtemp(dir=self._copies)) / "cursor"
            if self._stored and self._stored["cursor"] is not None:
                copy.write_bytes(base64.b64decode(self._stored["cursor"]))
            yield copy
            if (note := {"cursor": _encoded(copy)}) != self._stored:
                self._notes.set_note(_TOPIC, self._name, note)
        finally:
            shutil.rmtree(self._copies, ignore_errors=True)


def _encoded(copy: Path) -> str | None:
    if not copy.exists():
        return None
    if not copy.is_file() or copy.stat().st_size > MAX_CURSOR:
        raise PollFailed(f"HARNESS_POLL_STATE must be a file of at most {MAX_CURSOR // MIB} MiB")
    return base64.b64encode(copy.read_bytes()).decode()
