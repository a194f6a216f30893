"""Writing a payload's files into a workspace, and nowhere else."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from harness.model.errors import CannotStart
from harness.payloads.seeds import Seed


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
            _write_without_following(root, target.relative_to(root), seed.content)
        except OSError as error:
            raise CannotStart(f"{label}: cannot be written: {error.strerror}") from None


def _write_without_following(root: Path, path: Path, content: bytes) -> None:
    """Go down one name at a time: after a loop, `realpath` leaves symlinks unresolved."""
    with ExitStack() as stack:
        folder = os.open(root, os.O_DIRECTORY)
        stack.callback(os.close, folder)
        for name in path.parts[:-1]:
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=folder)
            folder = os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            stack.callback(os.close, folder)
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
        with open(os.open(path.name, flags, 0o600, dir_fd=folder), "wb") as file:
            file.write(content)
