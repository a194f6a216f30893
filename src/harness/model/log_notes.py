"""Harness's own lines in a run's log, and keeping a run from passing for them."""

import re
import unicodedata
from datetime import datetime

from harness.model.text import one_line, without_colour
from harness.model.units import rfc3339

FORGERY_MASK = {b"[harness 2": b"[printed by the run: harness 2"}
"""Applied to all that a run writes. The digit is the year's first."""

_NOTE = re.compile(r"\[harness 2[-\d]{9}T[\d:.]+Z\] (.*)", re.ASCII)
_TIME_IN_BRACKETS = re.compile(r"\s*\[(?P<word>\S{7})\s+\d{4}\W\d\d\W\d\d")


def note_line(text: str, now: datetime) -> bytes:
    return f"[harness {rfc3339(now)}] {one_line(text)}\n".encode(errors="replace")


def note_text(line: bytes) -> str | None:
    """What the line says, if it is one of ours."""
    match = line.startswith(b"[") and _NOTE.match(line.decode(errors="replace"))
    return match[1] if match else None


def resembles_note(text: str) -> bool:
    """It would look like one on a screen, thanks to colours or to invisible or foreign letters."""
    if "[" not in text:
        return False
    letters = unicodedata.normalize("NFKC", without_colour(text))
    if not letters.isascii():
        letters = "".join(c for c in letters if unicodedata.category(c) not in ("Cf", "Mn"))
    match = _TIME_IN_BRACKETS.match(letters)
    return bool(match and (match["word"].lower() == "harness" or not match["word"].isascii()))
