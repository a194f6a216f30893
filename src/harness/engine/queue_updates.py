"""Applies a changed `queue_key`, `debounce` or `approval` to the firings that exist already."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness.config.harness_table import HarnessTable
from harness.engine.batches import Batches
from harness.engine.context import Context, TriggeredHarness
from harness.engine.dispatcher import Dispatcher
from harness.engine.intake import key_of, with_key
from harness.model.announcements import ApprovalWanted, HarnessChanged
from harness.model.errors import InvalidEvent
from harness.model.firing import Firing, FiringState
from harness.model.kept import KeptEvent
from harness.payloads.envelope import Event

_TOPIC = "queue-settings"
"""The settings that each harness's firings follow. Stored, as they may change while it is down."""
_UPDATING = "updating"


class QueueUpdates:
    def __init__(self, context: Context, dispatcher: Dispatcher) -> None:
        self._context = context
        self._firings = context.store.firings
        self._kept = context.store.kept
        self._notes = context.store.notes
        self.batches = Batches(context, dispatcher, context.updating)

    def apply(self) -> None:
        """Raises Unavailable."""
        stored, backlogs = self._notes.notes(_TOPIC), self._firings.backlogs()
        with self._context.store.db.transaction():
            for name in self._context.config.harnesses:
                if harness := self._context.find_triggered(name):
                    if stored.get(name) != _settings(harness.table):
                        self._begin(name, harness.table)
                    if name in backlogs:
                        self._update_approvals(harness)

    def _begin(self, name: str, table: HarnessTable) -> None:
        # Until a firing has its new key it has none, so that no new event matches an old one.
        self._firings.clear_keys(name)
        self._kept.clear_keys(name)
        self._notes.set_note(_TOPIC, name, _UPDATING)
        changes = [
            *(partial(self._update_firing, table, number) for number in self._firings.ids(name)),
            *(partial(self._update_kept, table, kept) for kept in self._kept.open_of(name)),
            partial(self._end, name, table),
        ]
        self._context.store.db.on_commit(partial(self._context.updating.update, {name: changes}))

    def _end(self, name: str, table: HarnessTable) -> None:
        self._firings.order_by_key(name)
        self._notes.set_note(_TOPIC, name, _settings(table))
        self._context.announce(HarnessChanged(name))

    def _update_approvals(self, harness: TriggeredHarness) -> None:
        if not harness.table.overlap.approval:
            self._firings.waive_approval(harness.name)
        elif firings := self._firings.require_approval(harness.name):
            self._context.announce(ApprovalWanted(firings[0], len(firings)))

    def _update_kept(self, table: HarnessTable, kept: KeptEvent) -> None:
        if table.queue_key and (event := _read(self._kept.event_file(kept))):
            self._kept.set_key(kept, key_of(table, event))

    def _update_firing(self, table: HarnessTable, firing_id: int) -> None:
        if (firing := self._firings.get(firing_id)) is None:
            return
        if table.queue_key and (event := _read(self._firings.event_file(firing))):
            firing = with_key(table, firing, event)
        if firing.state is FiringState.RUNNING:
            for run in self._context.in_flight.of(firing.harness):
                if run.firing.id == firing.id and run.firing.key != firing.key:
                    run.firing = replace(run.firing, key=firing.key)
        elif _may_debounce(firing):
            firing = table.overlap.debounced(firing, self._context.clock.now())
        self._firings.update(firing)


def _read(file: Path) -> Event | None:
    with suppress(OSError, InvalidEvent):  # there may be none, and its run reports a bad one
        return Event.parse(file.read_bytes())
    return None


def _settings(table: HarnessTable) -> list[object] | None:
    if not (table.queue_key or table.debounce):
        return None
    return [repr(table.queue_key), table.overlap.debounce, table.overlap.debounce_max]


def _may_debounce(firing: Firing) -> bool:
    """Whether it has never been tried, and waits for nothing but quiet if it waits for a time."""
    is_new = firing.attempt == 1 and not (firing.is_manual or firing.retried)
    return is_new and (firing.not_before is None or firing.burst_since is not None)
