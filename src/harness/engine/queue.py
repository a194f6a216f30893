"""Held firings: what each waits for, and letting one go ahead or dropping it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import NamedTuple

from harness.engine.context import Context
from harness.engine.gates import Gates
from harness.engine.history import History
from harness.model.changes import FiringsInterrupted, HarnessChanged
from harness.model.errors import UnknownFiring, UsageError
from harness.model.firing import Firing, FiringState, Wait
from harness.model.records import Outcome, RunRecord


class Waiting(NamedTuple):
    firing: Firing
    waiting_for: Wait
    not_before: datetime | None


class Queue:
    def __init__(self, context: Context, gates: Gates, history: History) -> None:
        self._context = context
        self._firings = context.store.firings
        self._gates = gates
        self._history = history

    def waiting(
        self, name: str | None, words: Sequence[str], limit: int, offset: int
    ) -> Iterator[Waiting]:
        gate_of = cache(self._holding_gate)
        for firing in self._firings.in_start_order(name, words, limit, offset):
            yield self._explain(firing, *gate_of(firing.harness, firing.is_manual))

    def cancel(self, firing_id: int) -> tuple[Firing, RunRecord]:
        firing = self._held(firing_id)
        with self._context.store.db.transaction():
            return firing, self._history.drop(firing, Outcome.CANCELLED)

    def approve(self, firing_id: int, who: str) -> Waiting:
        firing = self._held(firing_id)
        if firing.state is not FiringState.UNAPPROVED:
            raise UsageError(f"firing {firing_id} is not waiting for approval")
        state = FiringState.DELAYED if firing.not_before else FiringState.READY
        firing = replace(firing, state=state, approved_by=who)
        self._firings.update(firing)
        self._context.announce(HarnessChanged(firing.harness))
        return self._explain(firing, *self._holding_gate(firing.harness, firing.is_manual))

    def require_approvals(self) -> None:
        """When `approval` is turned on, the firings that are held already need it too."""
        for harness in self._context.with_backlog():
            if harness.table.approval:
                self._firings.require_approval(harness.name)

    def interrupt(self) -> None:
        """End the held firings that no later daemon may start: all but the durable ones."""
        for name, firings in self._firings.backlogs().items():
            if not ((harness := self._context.find_triggered(name)) and harness.table.durable):
                with self._context.store.db.transaction():
                    for firing in list(self._firings.held(name)):
                        self._history.drop(firing, Outcome.INTERRUPTED)
                self._context.announce(FiringsInterrupted(name, firings))

    def _held(self, firing_id: int) -> Firing:
        firing = self._firings.get(firing_id)
        if firing is None:
            raise UnknownFiring(
                f"no firing {firing_id} is held; `harness queue` lists those that are"
            )
        if firing.state is FiringState.RUNNING:
            stop = f"harness stop {firing.harness} --run {firing.run_id}"
            raise UnknownFiring(f"firing {firing_id} has started; `{stop}` ends it")
        return firing

    def _holding_gate(self, name: str, manual: bool) -> tuple[Wait | None, datetime | None]:
        """The gate that holds the harness's firings, and when it opens if that is known."""
        harness = self._context.find_triggered(name)
        if harness and (gate := self._gates.decide(harness, manual=manual).hold):
            return gate, self._gates.limited_until(harness)
        return None, None

    def _explain(self, firing: Firing, gate: Wait | None, opens_at: datetime | None) -> Waiting:
        running = self._context.in_flight.of(firing.harness)
        harness = self._context.find_triggered(firing.harness)
        if firing.state is FiringState.UNAPPROVED:
            wait = Wait.APPROVAL
        elif firing.state is FiringState.DELAYED:
            wait = Wait.RETRY if firing.attempt > 1 else Wait.DEBOUNCE
        elif gate:
            wait = gate
        elif firing.behind or (firing.key and any(r.firing.key == firing.key for r in running)):
            wait = Wait.KEY
        elif harness and harness.table.runs_on and not self._context.worker_for(harness, firing):
            wait = Wait.WORKER
        else:
            wait = Wait.SLOT
        return Waiting(firing, wait, max(filter(None, (firing.not_before, opens_at)), default=None))
