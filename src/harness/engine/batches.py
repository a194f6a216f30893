"""Changing a long queue a batch at a time, so that the daemon goes on answering meanwhile."""

import asyncio

from harness.engine.context import Changes, Context
from harness.engine.dispatcher import Dispatcher

BATCH = 50
BETWEEN_BATCHES = 0.002
"""Seconds. Serving a request takes several turns of the loop, so `sleep(0)` is not enough."""


class Batches:
    def __init__(self, context: Context, dispatcher: Dispatcher, pending: Changes) -> None:
        self._context = context
        self._dispatcher = dispatcher
        self._pending = pending
        self._task: asyncio.Task[None] | None = None

    def proceed(self) -> None:
        """Commit a batch now, and the rest in the background. Raises Unavailable."""
        if not self._task or self._task.done():
            self._commit_batch()
            if self._pending:
                self._task = self._context.tasks.spawn("change the queue", self._commit_rest())

    async def wait(self) -> None:
        if self._task:
            await asyncio.wait([self._task])

    async def _commit_rest(self) -> None:
        while self._pending:
            await asyncio.sleep(BETWEEN_BATCHES)
            self._commit_batch()
        self._dispatcher.dispatch()
        self._dispatcher.set_alarm()

    def _commit_batch(self) -> None:
        for name, changes in list(self._pending.items()):
            with self._context.store.db.transaction():
                for change in changes[:BATCH]:
                    change()
            del changes[:BATCH]
            if not changes:
                del self._pending[name]
