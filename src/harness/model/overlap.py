"""Whether a firing is held or skipped, and which held firing it displaces. Pure functions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from harness.model.firing import Firing, FiringState, Wait
from harness.model.records import Outcome, Reason, Trigger
from harness.model.units import MIB

MAX_HELD_BYTES = 256 * MIB
MAX_DURABLE_BYTES = 4096 * MIB

OnOverlap = Literal["skip", "queue", "replace"]

_GATES = (Wait.PAUSE, Wait.HOURS, Wait.BUDGET, Wait.USAGE_LIMIT, Wait.START)
"""In the order in which they are reported."""
_SKIP_REASONS = {Wait.HOURS: Reason.OUTSIDE_HOURS, Wait.BUDGET: Reason.BUDGET}


class GateDecision(NamedTuple):
    """What a harness's closed gates mean for a firing.

    A new firing is skipped if `skip` is set. One that is held already is skipped only when its
    turn comes, so it goes on waiting while `hold` or `no_slot` is set.
    """

    skip: Reason | None = None
    hold: Wait | None = None
    no_slot: bool = False
    """The daemon or the worker pool is full, which the end of any run can change."""

    @property
    def is_open(self) -> bool:
        """Whether a firing may start, once it has a slot."""
        return not (self.skip or self.hold)


def decide_gates(
    closed: Collection[Wait], *, durable: bool, budget_spent: bool = True
) -> GateDecision:
    """Hours and budgets skip a firing, unless its harness is durable. Other gates hold it.

    A budget that is only reserved by runs in flight holds too, as they may spend less.
    """
    reasons = {} if durable else dict(_SKIP_REASONS)
    if not budget_spent:
        reasons.pop(Wait.BUDGET, None)
    gates = [gate for gate in _GATES if gate in closed]
    return GateDecision(
        skip=next((reasons[gate] for gate in gates if gate in reasons), None),
        hold=next((gate for gate in gates if gate not in reasons), None),
        no_slot=Wait.SLOT in closed or Wait.WORKER in closed,
    )


class Slot(NamedTuple):
    """A run in flight."""

    key: bytes | None = None
    stopping_as: Outcome | None = None


class Backlog(NamedTuple):
    """Sums over a harness's held firings."""

    firings: int = 0
    retries: int = 0
    """How many of `firings` have been tried before."""
    size: int = 0


class QueueState(NamedTuple):
    """A harness's runs and queue, as a new firing finds them."""

    running: Sequence[Slot] = ()
    backlog: Backlog = Backlog()
    gates: GateDecision = GateDecision()
    similar: Firing | None = None
    """The last held firing with the same key, or with no key and the same kind of trigger."""
    oldest: Firing | None = None
    """The first held firing that is not a retry."""


class Skip(NamedTuple):
    reason: Reason
    queue_full: bool = False


class Hold(NamedTuple):
    """The firing joins the queue. The dispatcher starts it from there, at once if it can."""

    firing: Firing
    displaced: tuple[Firing, Reason] | None = None
    goes_first: bool = False


@dataclass(frozen=True)
class QueuePolicy:
    mode: OnOverlap
    concurrency: int = 1
    durable: bool = False
    keyed: bool = False
    limit: int | None = None
    """How many firings may be held. None means one, as in the specification."""
    keep_all: bool = False
    supersede: bool = False
    approval: bool = False
    debounce: float = 0
    debounce_max: float = 0

    def admit(self, new: Firing, queue: QueueState) -> Hold | Skip:
        gates = queue.gates
        if gates.skip:
            return Skip(gates.skip)
        key_busy = new.key is not None and any(run.key == new.key for run in queue.running)
        free = max(0, self.concurrency - len(queue.running))
        stopping = _all_stopping(queue.running) and (key_busy or not free)
        timed_out = all(run.stopping_as is Outcome.TIMED_OUT for run in queue.running)
        if stopping and not (self.durable or (self.keyed and timed_out)):
            return Skip(Reason.STOPPING)

        older = queue.similar if queue.similar and self._supersedes(new, queue.similar) else None
        new = self._with_waits(new, older)
        goes_first = self.supersede and key_busy
        size = queue.backlog.size + new.size - (older.size if older else 0)
        if size > (MAX_DURABLE_BYTES if self.durable else MAX_HELD_BYTES):
            return Skip(Reason.OVERLAP, queue_full=self.durable)
        if older:
            return Hold(new, (older, Reason.SUPERSEDED), goes_first)
        waits_for_key = new.key and (key_busy or queue.similar)
        is_ready = new.state is FiringState.READY and not waits_for_key
        if goes_first or (is_ready and free and gates.is_open and not gates.no_slot):
            return Hold(new, goes_first=goes_first)
        if gates.hold is Wait.PAUSE:
            free = 0
        elif stopping:
            free = max(free, 1)  # the stopping run is about to give up its slot
        return self._hold_if_room(new, queue, free)

    def _hold_if_room(self, new: Firing, queue: QueueState, free: int) -> Hold | Skip:
        held = queue.backlog.firings - queue.backlog.retries
        if self.mode == "replace":
            # The newest wins, even over one that is still waiting for the old run to stop.
            oldest = queue.oldest if held >= self.concurrency else None
            return Hold(new, (oldest, Reason.STOPPING) if oldest else None)
        if self.limit and new.is_scheduled and self.durable and queue.similar:
            return Skip(Reason.OVERLAP)
        if self.limit:
            return Hold(new) if held < self.limit else Skip(Reason.OVERLAP, queue_full=self.durable)
        places = 1 if self.mode == "queue" else 0
        # A firing that waits only for a daemon-wide slot does not count against the queue.
        lacks_only_slot = (
            new.state is FiringState.READY and queue.gates.is_open and queue.gates.no_slot
        )
        room = places + free if lacks_only_slot else max(places, free)
        return Hold(new) if held < room else Skip(Reason.OVERLAP)

    def _supersedes(self, new: Firing, held: Firing) -> bool:
        if self.keep_all or not new.may_supersede(held):
            return False
        if new.key:
            return True
        if not self.debounce or new.is_manual or self.keyed:
            return False
        return _is_debouncing(held, new.held_at) or not self.durable

    def debounced(self, firing: Firing, now: datetime) -> Firing:
        """A held firing, with the wait for quiet that this policy would have given it."""
        began = firing.burst_since or firing.held_at
        quiet = firing.held_at + timedelta(seconds=self.debounce)
        until = min(quiet, began + timedelta(seconds=self.debounce_max))
        waits = until > now
        state = FiringState.DELAYED if waits else FiringState.READY
        if firing.state is FiringState.UNAPPROVED:
            state = firing.state
        return replace(firing, state=state, not_before=until if waits else None, burst_since=began)

    def with_approval(self, firing: Firing) -> Firing:
        """The firing, held for approval if it needs one and has none."""
        is_allowed = firing.approved_by or (firing.trigger is Trigger.MANUAL and not firing.retried)
        if self.approval and not is_allowed:
            return replace(firing, state=FiringState.UNAPPROVED)
        return firing

    def _with_waits(self, new: Firing, superseded: Firing | None) -> Firing:
        """`new`, delayed for its debounce and marked as unapproved where those apply."""
        if new.is_manual:
            return new
        if self.debounce:
            if superseded and _is_debouncing(superseded, new.held_at):
                new = replace(new, burst_since=superseded.burst_since)
            new = self.debounced(new, new.held_at)
        return self.with_approval(new)


def _all_stopping(running: Sequence[Slot]) -> bool:
    """A run that is being replaced does not count, since the newest firing is to follow it."""
    return bool(running) and all(run.stopping_as not in (None, Outcome.REPLACED) for run in running)


def _is_debouncing(firing: Firing, now: datetime) -> bool:
    # An unapproved firing is never in the delayed state, so its time has to be checked too.
    waits = firing.state is FiringState.DELAYED or (firing.not_before or now) > now
    return waits and firing.attempt == 1 and not firing.deferred_since
