"""Applies a changed `queue_key`, `debounce` or `approval` to the firings that exist already."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from harness.config.harness_table import HarnessTable
from harness.engine.context import Context, TriggeredHarness
from harness.engine.dispatcher import Dispatcher
from harness.engine.intake import with_key
from harness.model.announcements import ApprovalWanted, HarnessChanged
from harness.model.errors import InvalidEvent
from harness.model.firing import Firing, FiringState
from harness.payloads.envelope import Event

BATCH = 50
BETWEEN_BATCHES = 0.002

_TOPIC = "queue-settings"
"""The settings that each harness's firings follow. Stored, as they may change while it is down."""
_UPDATING = "updating"


class QueueUpdates:
    def __init__(self, context: Context, dispatcher: Dispatcher) -> None:
        self._context = context
        self._firings = context.store.firings
        self._notes = context.store.notes
        self._dispatcher = dispatcher
        self._task: asyncio.Task[None] | None = None

    def apply(self) -> None:
        """Raises Unavailable."""
        stored, backlogs = self._notes.notes(_TOPIC), self._firings.backlogs()
        with self._context.store.db.transaction():
            for name in self._context.config.harnesses:
                if harness := self._context.find_triggered(name):
                    if stored.get(name) != _settings(harness.table):
                        self._begin(name)
                    if name in backlogs:
                        self._update_approvals(harness)
        self.proceed()

    def proceed(self) -> None:
        """Update a batch now, and the rest in the background. Raises Unavailable."""
        if self._context.updating and (not self._task or self._task.done()):
            self._update_batch()
            if self._context.updating:
                self._task = self._context.tasks.spawn("update the queue", self._update_rest())

    def _begin(self, name: str) -> None:
        # Until a firing has its new key it has none, so that no new event matches an old one.
        self._firings.clear_keys(name)
        self._context.store.kept.clear_keys(name)
        self._notes.set_note(_TOPIC, name, _UPDATING)
        self._context.updating[name] = self._firings.ids(name)

    def _update_approvals(self, harness: TriggeredHarness) -> None:
        if not harness.table.overlap.approval:
            self._firings.waive_approval(harness.name)
        elif firings := self._firings.require_approval(harness.name):
            self._context.announce(ApprovalWanted(firings[0], len(firings)))

    async def _update_rest(self) -> None:
        while self._context.updating:
            await asyncio.sleep(BETWEEN_BATCHES)
            self._update_batch()
        self._dispatcher.dispatch()
        self._dispatcher.set_alarm()

    def _update_batch(self) -> None:
        for name, ids in list(self._context.updating.items()):
            if harness := self._context.find_triggered(name):
                with self._context.store.db.transaction():
                    for firing in filter(None, map(self._firings.get, ids[:BATCH])):
                        self._update(harness.table, firing)
                    if len(ids) <= BATCH:
                        self._firings.order_by_key(name)
                        self._notes.set_note(_TOPIC, name, _settings(harness.table))
                        self._context.announce(HarnessChanged(name))
            del ids[:BATCH]
            if not (ids and harness):
                del self._context.updating[name]

    def _update(self, table: HarnessTable, firing: Firing) -> None:
        if table.queue_key and firing.event_id:
            with suppress(OSError, InvalidEvent):  # its run reports that
                event = Event.parse(self._firings.event_file(firing).read_bytes())
                firing = with_key(table, firing, event)
        if firing.state is FiringState.RUNNING:
            for run in self._context.in_flight.of(firing.harness):
                if run.firing.id == firing.id and run.firing.key != firing.key:
                    run.firing = replace(run.firing, key=firing.key)
        elif _may_debounce(firing):
            firing = table.overlap.debounced(firing, self._context.clock.now())
        self._firings.update(firing)


def _settings(table: HarnessTable) -> list[object] | None:
    if not (table.queue_key or table.debounce):
        return None
    return [repr(table.queue_key), table.overlap.debounce, table.overlap.debounce_max]


def _may_debounce(firing: Firing) -> bool:
    """Whether it has never been tried, and waits for nothing but quiet if it waits for a time."""
    is_new = firing.attempt == 1 and not (firing.is_manual or firing.retried)
    return is_new and (firing.not_before is None or firing.burst_since is not None)
