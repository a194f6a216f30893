"""The line of a run's log, or of a source's stderr, that says what went wrong."""

import os
import re
from pathlib import Path

from harness.agents.stream import entries
from harness.model.log_notes import note_text
from harness.model.text import one_line, safe_output, without_colour
from harness.model.units import KIB
from harness.protocol.messages import LogLocation

TAIL = 64 * KIB
LOOK_BACK = 12
MAX_LENGTH = 300

_NOT_IN_THE_LOG = ("timeout", "killed", "cannot_start", "cost_cap", "turn_limit", "bad_result")
_STEP = re.compile(r"\w+\[\d+\]: ")
_SOUNDS_WRONG = re.compile(
    r"error|fatal|fail|invalid|denied|refused|cannot|can't|unable|not found|no such", re.IGNORECASE
)


def line_from_log(location: LogLocation) -> str:
    """Empty if the log has nothing to add to the run's record."""
    record, kind = location["record"], location["kind"]
    if record.get("cause") in _NOT_IN_THE_LOG:
        return ""
    of_publishing = record.get("cause") == "publish" or record["outcome"] == "unpublished"
    said: list[str] = []
    for line in _tail(Path(location["path"])):
        if (note := note_text(line)) is None:
            said += _lines_of(line, kind)
        elif note.startswith("after[") and not of_publishing:
            break
        elif _STEP.match(note):
            said.clear()  # only the last step has failed
    # An agent's transcript ends with Harness's own summary.
    return _most_telling([line for line in said if not line.startswith(record.get("error", "\0"))])


def line_from_stderr(path: Path) -> str:
    return _most_telling([said for line in _tail(path) for said in _lines_of(line, "command")])


def _most_telling(lines: list[str]) -> str:
    """Among the last lines, the last that sounds like an error, or else the very last."""
    last = lines[::-1][:LOOK_BACK]
    return one_line(next(filter(_SOUNDS_WRONG.search, last), last[0] if last else ""), MAX_LENGTH)


def _tail(path: Path) -> list[bytes]:
    try:
        with path.open("rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - TAIL))
            return file.read(TAIL).splitlines()
    except OSError:
        return []


def _lines_of(line: bytes, kind: str) -> list[str]:
    texts = [line.decode(errors="replace")]
    if (described := entries(kind, line)) is not None:
        texts = [entry.text for entry in described if entry.role in ("message", "error")]
    plain = without_colour(safe_output("\n".join(texts)))
    return [part.strip() for part in plain.split("\n") if part.strip()]
