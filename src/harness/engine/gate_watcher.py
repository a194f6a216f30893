"""Acts when the passing of time opens or closes a harness's hours or budget."""

from harness.engine.context import Context, TriggeredHarness
from harness.engine.gates import Gates
from harness.engine.history import History
from harness.engine.intake import Intake
from harness.model.announcements import HarnessChanged
from harness.model.records import Reason, Trigger


class GateWatcher:
    def __init__(self, context: Context, gates: Gates, history: History, intake: Intake) -> None:
        self._context = context
        self._gates = gates
        self._history = history
        self._intake = intake
        self._closed: dict[Reason, set[str]] = {Reason.OUTSIDE_HOURS: set(), Reason.BUDGET: set()}
        """For each gate, the harnesses for which it was closed at the last tick."""
        self._changed: set[str] = set()
        """The harnesses that have changed since then. No other can have reached its budget."""
        context.bus.on(HarnessChanged, lambda change: self._changed.add(change.name))

    def tick(self) -> None:
        context, changed = self._context, self._changed
        self._changed = set()
        for name, table in context.config.harnesses.items():
            if not table.triggered:
                continue
            self._update(name, Reason.OUTSIDE_HOURS, closed=not context.within_hours(table))
            if name in changed or name in self._closed[Reason.BUDGET]:
                over_budget = self._gates.over_budget(TriggeredHarness(name, table))
                self._update(name, Reason.BUDGET, closed=over_budget)
        for name in self._gates.pending_catch_ups():
            harness = context.find_triggered(name)
            if not harness or context.within_hours(harness.table):
                with context.store.db.transaction():
                    if harness and harness.table.catch_up:
                        self._intake.fire(harness, Trigger.CATCH_UP)
                    self._gates.clear_catch_up(name)

    def _update(self, name: str, gate: Reason, *, closed: bool) -> None:
        was_closed = name in self._closed[gate]
        if closed:
            self._closed[gate].add(name)
        else:
            self._closed[gate].discard(name)
            self._history.close_skips(name, gate)
        if closed != was_closed:
            self._context.announce(HarnessChanged(name))
