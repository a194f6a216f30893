"""The files and folders that no sandbox may show."""

import os
from collections.abc import Iterable
from pathlib import Path

from harness.execution.sandbox.system import is_within


class PrivatePaths:
    def __init__(self, paths: Iterable[Path], home: Path) -> None:
        # A symlink could be pointed elsewhere, so both it and its target are private.
        self.paths = {
            place
            for path in {*paths, home}
            for place in (path.resolve(), path.parent.resolve() / path.name)
            if str(place) != os.devnull
        }
        # Folders inside the home folder may be shown, even if the config is kept at its top.
        homes = (home.resolve(), home.parent.resolve() / home.name)
        self._closed = [p for p in self.paths if not any(is_within(h, [p]) for h in homes)]
        self._closed.append(Path("/proc"))

    def shown_by(self, path: Path) -> Path | None:
        """A private path that `path` is, or contains."""
        real = [path.resolve()]
        return min((private for private in self.paths if is_within(private, real)), default=None)

    def around(self, path: Path) -> Path | None:
        """The private folder that `path` is in."""
        real = path.resolve()
        return min((folder for folder in self._closed if is_within(real, [folder])), default=None)
