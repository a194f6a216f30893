"""Held firings: what each waits for, and approving or cancelling them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from typing import NamedTuple

from harness import log
from harness.engine.batches import Batches
from harness.engine.context import Context
from harness.engine.dispatcher import Dispatcher
from harness.engine.gates import Gates
from harness.engine.history import History
from harness.model.announcements import FiringsInterrupted, HarnessChanged
from harness.model.errors import UnknownFiring, UsageError
from harness.model.firing import Firing, FiringState, Wait
from harness.model.kept import KeptStatus
from harness.model.records import Outcome, RunRecord
from harness.model.trials import is_trial


class Waiting(NamedTuple):
    firing: Firing
    waiting_for: Wait
    not_before: datetime | None


class Queue:
    def __init__(
        self, context: Context, gates: Gates, history: History, dispatcher: Dispatcher
    ) -> None:
        self._context = context
        self._firings = context.store.firings
        self._gates = gates
        self._history = history
        self.cancels = Batches(context, dispatcher, context.cancelling)

    def waiting(
        self, name: str | None, words: Sequence[str], limit: int, offset: int
    ) -> Iterator[Waiting]:
        """Held firings in the order in which they will start, with what each waits for."""
        gate_of = cache(self._holding_gate)
        for firing in self._firings.in_start_order(name, words, limit, offset):
            yield self._explain(firing, *gate_of(firing.harness, firing.is_manual, firing.retried))

    def explain(self, firing_id: int) -> Waiting:
        firing = self._held(firing_id)
        gate = self._holding_gate(firing.harness, firing.is_manual, firing.retried)
        return self._explain(firing, *gate)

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
        return self.explain(firing_id)

    def mark_for_cancel(self, name: str) -> None:
        self._mark(name, self._firings.sources(name))

    def mark_unbound_for_cancel(self, spared: Collection[str]) -> None:
        """Mark the firings whose harness has left the config, or no longer binds their source."""
        for name in self._firings.backlogs().keys() - spared:
            sources = self._firings.sources(name)
            self._mark(name, [s for s in sources if not self._context.binds(name, s)])

    def interrupt(self) -> None:
        """End the held firings that no later daemon may start: those that are not durable."""
        for name, firings in self._firings.backlogs().items():
            harness = self._context.find_triggered(name)
            if is_trial(name) or (harness and not harness.table.durable):
                with self._context.store.db.transaction():
                    for firing in list(self._firings.held(name)):
                        self._history.drop(firing, Outcome.INTERRUPTED)
                if not is_trial(name):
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

    def _holding_gate(
        self, name: str, manual: bool, retried: bool
    ) -> tuple[Wait | None, datetime | None]:
        """The gate that holds the harness's firings, and when it opens if that is known."""
        harness = self._context.find_triggered(name)
        if harness and (gate := self._gates.decide(harness, manual=manual, retried=retried).hold):
            opens_at = self._gates.limited_until(harness) or self._gates.cannot_start_until(harness)
            return gate, opens_at
        return None, None

    def _explain(self, firing: Firing, gate: Wait | None, opens_at: datetime | None) -> Waiting:
        harness = self._context.find_triggered(firing.harness)
        if harness is None:
            wait = Wait.HARNESS
        elif firing.state is FiringState.UNAPPROVED:
            wait = Wait.APPROVAL
        elif firing.state is FiringState.DELAYED:
            wait = Wait.RETRY if firing.attempt > 1 or firing.deferred_since else Wait.DEBOUNCE
        elif gate:
            wait = gate
        elif firing.behind or self._context.is_key_busy(firing.harness, firing.key):
            wait = Wait.KEY
        elif harness.table.runs_on and not self._context.worker_for(harness, firing):
            wait = Wait.WORKER
        else:
            wait = Wait.SLOT
        return Waiting(firing, wait, max(filter(None, (firing.not_before, opens_at)), default=None))

    def _mark(self, name: str, sources: Collection[str | None]) -> None:
        if sources:
            ids = self._firings.held_from(name, sources)
            cancels = (partial(self._cancel_marked, firing_id) for firing_id in ids)
            self._context.cancelling.setdefault(name, []).extend(cancels)

    def _cancel_marked(self, firing_id: int) -> None:
        if (firing := self._firings.get(firing_id)) is None:
            return
        harness = self._context.harness_of(firing)
        # A retry's last try has a record already. In a durable queue, it may have been pruned.
        if firing.attempt > 1 and harness and not harness.table.durable:
            log.warning("a retry is dropped", harness=harness.name, event_id=firing.event_id)
            self._history.keeper.close(firing, KeptStatus.SET_ASIDE)
            self._history.dequeue(firing, None)
        else:
            self._history.drop(firing, Outcome.CANCELLED)
