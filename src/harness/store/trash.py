"""Removing folders in the background. Each is moved here first, so that a crash leaves no stray."""

import asyncio
import os
import secrets
from pathlib import Path

from harness import log
from harness.store.files import remove_tree
from harness.tasks import Tasks


class Trash:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._tasks = Tasks()
        self._lock = asyncio.Lock()

    def discard(self, tree: Path) -> None:
        """Raises OSError."""
        if os.path.lexists(tree):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if tree.is_dir() and not tree.is_symlink():
                tree.chmod(0o700)  # moving a folder writes to it
            tree.rename(self._folder / secrets.token_hex(8))
            self.empty()

    def empty(self) -> None:
        if len(self._tasks) < 2:  # a second task is waiting, and will see new entries
            self._tasks.spawn("empty the trash", self._empty())

    def stuck(self) -> list[Path]:
        """What could not be removed."""
        return [] if len(self._tasks) else list(self._folder.glob("*"))

    async def close(self) -> None:
        await self._tasks.join()

    async def _empty(self) -> None:
        async with self._lock:
            if trees := list(self._folder.glob("*")):
                with log.catch("cannot remove some pruned files"):
                    await asyncio.to_thread(remove_tree, *trees)
