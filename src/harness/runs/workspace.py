"""Writing a payload's files into a workspace, and nowhere else."""

import os
from collections.abc import Sequence
from pathlib import Path

from harness.core.errors import CannotStart
from harness.core.seeds import Seed


def write_seeds(workspace: Path, seeds: Sequence[Seed]) -> None:
    root = Path(os.path.realpath(workspace))
    for index, seed in enumerate(seeds):
        label = f"workspace_files[{index}]"
        # The clone may have brought symlinks, so the path's spelling proves nothing.
        target = Path(os.path.realpath(root / seed.path))
        if not target.is_relative_to(root):
            raise CannotStart(f"{label}: a symlink leads outside the workspace")
        if any(name.casefold() == ".git" for name in target.relative_to(root).parts):
            raise CannotStart(f"{label}: a symlink leads into .git")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with open(target, "wb", opener=_without_following) as file:
                file.write(seed.content)
        except OSError as error:
            raise CannotStart(f"{label}: cannot be written: {error.strerror}") from None


def _without_following(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)
