"""How much a patch changes."""

import re
from pathlib import Path
from typing import NamedTuple

from harness.model.text import plural


class Summary(NamedTuple):
    files: int
    added: int
    removed: int
    has_notes: bool = False

    def __str__(self) -> str:
        if not self.files:
            return "not recorded" if self.has_notes else "no changes"
        return f"{plural(self.files, 'file')}, +{self.added:,} -{self.removed:,}"


def summarize(path: str | Path) -> Summary:
    """Raises OSError."""
    patch = b"\n" + Path(path).read_bytes()
    files = set(re.findall(rb"\ndiff --git .*", patch))
    names = len(re.findall(rb"\nindex .*\n--- ", patch))
    added, removed = (patch.count(b"\n" + sign) - names for sign in (b"+", b"-"))
    return Summary(len(files), added, removed, b"\n# " in patch)
