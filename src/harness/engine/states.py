"""A triggered harness's state, which follows from its firings and runs."""

from harness.engine.context import Context
from harness.model.announcements import HarnessChanged, StateChanged
from harness.model.records import FAILURES, State
from harness.model.trials import is_trial, live_name

_PRECEDENCE = (State.RUNNING, State.STARTING, State.RESTARTING, State.STOPPING)
"""A harness with several runs shows the first of these that any of them is in."""


class States:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._announced: dict[str, State] = {}
        context.bus.on(HarnessChanged, self._announce_change)

    def of(self, name: str) -> State:
        runs, store = self._context.in_flight.of(name), self._context.store
        if live := {run.state for run in runs if not run.ending}:
            return next(state for state in _PRECEDENCE if state in live)
        if runs and (unsaved := runs[-1].ending):
            failing = unsaved.outcome in FAILURES
        elif store.firings.backlog(name).retries:
            return State.RESTARTING
        else:
            failing = store.runs.totals(name).failing
        return State.FAILED if failing else State.STOPPED

    def apply(self) -> None:
        """Track the harnesses of the config in force, and removed ones that still have runs."""
        names = {
            name for name in self._context.config.harnesses if self._context.find_triggered(name)
        }
        names.update(run.name for run in self._context.in_flight)
        self._announced = {name: self._announced.get(name) or self.of(name) for name in names}

    def _announce_change(self, change: HarnessChanged) -> None:
        if is_trial(change.name):  # its harness shows whether it has a run
            self._context.bus.publish(HarnessChanged(live_name(change.name)))
        if old := self._announced.get(change.name):
            new = self._announced[change.name] = self.of(change.name)
            if new is not old:
                self._context.bus.publish(StateChanged(change.name, old, new))
