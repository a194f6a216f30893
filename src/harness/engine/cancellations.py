"""Cancelling many held firings, a batch at a time, so that the loop goes on meanwhile."""

import asyncio
from collections.abc import Collection

from harness import log
from harness.engine.context import Context
from harness.engine.dispatcher import Dispatcher
from harness.engine.history import History
from harness.model.firing import Firing
from harness.model.records import Outcome

BATCH = 100
BETWEEN_BATCHES = 0.002
"""Seconds. Serving a request takes several turns of the loop, so `sleep(0)` is not enough."""


class Cancellations:
    def __init__(self, context: Context, history: History, dispatcher: Dispatcher) -> None:
        self._context = context
        self._firings = context.store.firings
        self._history = history
        self._dispatcher = dispatcher
        self._task: asyncio.Task[None] | None = None

    def mark_all(self, name: str) -> None:
        self._mark(name, self._firings.sources(name))

    def mark_unbound(self) -> None:
        """Mark the firings whose harness has left the config, or no longer binds their source."""
        for name in self._firings.backlogs():
            sources = self._firings.sources(name)
            self._mark(name, [s for s in sources if not self._context.binds(name, s)])

    def proceed(self) -> None:
        """Cancel a batch now, and the rest in the background. Raises Unavailable."""
        if not self._task or self._task.done():
            self._cancel_batch()
            if self._context.cancelling:
                self._task = self._context.tasks.spawn("cancel", self._cancel_rest())

    async def wait(self) -> None:
        if self._task:
            await asyncio.wait([self._task])

    def _mark(self, name: str, sources: Collection[str | None]) -> None:
        if sources:
            ids = self._firings.held_from(name, sources)
            self._context.cancelling.setdefault(name, []).extend(ids)

    async def _cancel_rest(self) -> None:
        while self._context.cancelling:
            await asyncio.sleep(BETWEEN_BATCHES)
            self._cancel_batch()
        self._dispatcher.dispatch()

    def _cancel_batch(self) -> None:
        for name, ids in list(self._context.cancelling.items()):
            with self._context.store.db.transaction():
                for firing in filter(None, map(self._firings.get, ids[:BATCH])):
                    self._cancel(firing)
            del ids[:BATCH]
            if not ids:
                del self._context.cancelling[name]

    def _cancel(self, firing: Firing) -> None:
        harness = self._context.owner_of(firing)
        # A retry's last try has a record already. In a durable queue, it may have been pruned.
        if firing.attempt > 1 and harness and not harness.table.durable:
            log.warning("a retry is dropped", harness=harness.name, event_id=firing.event_id)
            self._history.dequeue(firing, None)
        else:
            self._history.drop(firing, Outcome.CANCELLED)
