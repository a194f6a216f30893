"""Pauses, hours, budgets and usage limits: what keeps a whole harness from starting runs."""

import math
from datetime import datetime, timedelta

from harness.engine.context import Context, TriggeredHarness
from harness.model.announcements import GatesChanged, HarnessChanged
from harness.model.firing import Wait
from harness.model.overlap import GateDecision, decide_gates
from harness.model.pacing import usage_limit_backoff
from harness.model.records import Reason
from harness.model.retry import MAX_USAGE_WAIT
from harness.model.trials import live_name

_PAUSE, _USAGE_LIMIT, _CATCH_UP = "pause", "usage-limit", "catch-up"
_EVERY_HARNESS = ""


class Gates:
    def __init__(self, context: Context) -> None:
        self.draining = False
        """The daemon is about to stop, so not even a manual firing starts."""
        self._context = context
        self._notes = context.store.notes
        self._pauses = set(self._notes.notes(_PAUSE))

    def decide(
        self, harness: TriggeredHarness, *, manual: bool = False, retried: bool = False
    ) -> GateDecision:
        """No gate skips what `harness retry` has queued."""
        closed = self.closed(harness, manual=manual)
        spent = Wait.BUDGET in closed and self.over_budget(harness, reserved=False)
        return decide_gates(closed, durable=harness.table.durable or retried, budget_spent=spent)

    def closed(self, harness: TriggeredHarness, *, manual: bool = False) -> list[Wait]:
        """A manual firing passes a pause, the hours and the budgets."""
        context, pool = self._context, harness.table.runs_on
        cap = context.config.daemon.max_concurrent_runs
        gates = {
            Wait.PAUSE: self.draining or (not manual and self.is_paused(harness.name)),
            Wait.HOURS: not manual and not context.within_hours(harness.table),
            Wait.BUDGET: not manual and self.over_budget(harness),
            Wait.USAGE_LIMIT: self.limited_until(harness),
            Wait.START: self.cannot_start_until(harness),
            Wait.WORKER: pool and not any(context.usable_slots(harness).values()),
            Wait.SLOT: cap and len(context.in_flight) >= cap,
        }
        return [gate for gate, is_closed in gates.items() if is_closed]

    def cannot_start_until(self, harness: TriggeredHarness) -> datetime | None:
        """When it is tried again, if its runs have failed to start in every place it has."""
        pool, failures = harness.table.runs_on, self._context.start_failures
        places: list[str | None] = [*self._context.free_slots(pool)] if pool else [None]
        times = [time for place in places if (time := failures.retry_at(harness.name, place))]
        return min(times) if times and len(times) == len(places) else None

    def is_paused(self, name: str | None = None) -> bool:
        return _EVERY_HARNESS in self._pauses or name in self._pauses

    def pause(self, name: str | None) -> None:
        self._set_pauses(self._pauses | {name or _EVERY_HARNESS})

    def resume(self, name: str | None) -> None:
        self._set_pauses(self._pauses - {name} if name else set())

    def over_budget(self, harness: TriggeredHarness, *, reserved: bool = True) -> bool:
        """With `reserved`, a run in flight counts for its cap, or for more if it has spent more."""
        name, table = live_name(harness.name), harness.table
        spending, now = self._context.store.spending, self._context.clock.now()
        if table.max_runs_per_day and spending.runs(name, now) >= table.max_runs_per_day:
            return True
        if _is_over_max_cost(self._context, harness, reserved=reserved):
            return True
        left = budget_left(self._context, harness, reserved=reserved)
        return left is not None and left <= 0

    def limited_until(self, harness: TriggeredHarness) -> datetime | None:
        if not harness.table.durable or not (note := self._notes.note(_USAGE_LIMIT, harness.name)):
            return None
        until, now = datetime.fromisoformat(note["until"]), self._context.clock.now()
        return until if now < until <= now + MAX_USAGE_WAIT else None

    def close_for_usage_limit(
        self, harness: TriggeredHarness, resets_at: float | None, latest: datetime
    ) -> None:
        """Close the gate until `resets_at`, or else with a backoff, but not past `latest`."""
        now, waiting = self._context.clock.now(), self.limited_until(harness)
        step = (self._notes.note(_USAGE_LIMIT, harness.name) or {}).get("step", 0)
        if not waiting:  # concurrent runs that meet the same limit count once
            step += 1
        seconds = max((resets_at or 0) - now.timestamp(), 0) or usage_limit_backoff(step)
        until = now + timedelta(seconds=min(seconds, (latest - now).total_seconds()))
        note = {"until": max(until, waiting or until).isoformat(), "step": step}
        self._notes.set_note(_USAGE_LIMIT, harness.name, note)

    def reset_limit_backoff(self, harness: TriggeredHarness) -> None:
        if harness.table.durable and not self.limited_until(harness):
            self._notes.set_note(_USAGE_LIMIT, harness.name, None)

    def forget_usage_limits(self, only: str | None = None) -> None:
        """Open the gate, so that the next run finds out whether the limit still holds."""
        for name in [only] if only else self._notes.notes(_USAGE_LIMIT):
            self._notes.set_note(_USAGE_LIMIT, name, None)

    def note_skip(self, harness: TriggeredHarness, reason: Reason) -> None:
        if reason is Reason.OUTSIDE_HOURS and harness.table.catch_up:
            self._notes.set_note(_CATCH_UP, harness.name, True)

    def pending_catch_ups(self) -> list[str]:
        """The harnesses that skipped a firing outside their hours, and are to make up for it."""
        return list(self._notes.notes(_CATCH_UP))

    def clear_catch_up(self, name: str) -> None:
        self._notes.set_note(_CATCH_UP, name, None)

    def _set_pauses(self, pauses: set[str]) -> None:
        changed = pauses ^ self._pauses
        with self._context.store.db.transaction():
            for name in changed:
                self._notes.set_note(_PAUSE, name, True if name in pauses else None)
        self._pauses = pauses
        names = self._context.config.harnesses if _EVERY_HARNESS in changed else changed
        self._context.announce(GatesChanged(), *map(HarnessChanged, names))


def budget_left(
    context: Context, harness: TriggeredHarness, *, reserved: bool = True
) -> float | None:
    """The dollars that are left in the tighter daily budget, or None if there is no budget."""
    own, daemon_wide = harness.table.max_cost_per_day, context.config.daemon.max_cost_per_day
    amounts = []
    for name, budget in ((live_name(harness.name), own), (None, daemon_wide)):
        if budget:
            spent = context.store.spending.cost(name, context.clock.now())
            if reserved:
                runs = context.in_flight.sharing(name) if name else context.in_flight
                spent += sum(run.committed_usd for run in runs)
            amounts.append(round(budget - spent, 9))
    return min(amounts, default=None)


def max_cost_left(context: Context, name: str) -> float | None:
    """What a trial's finished runs have left of its --max-cost, if it has one."""
    if name not in context.trials or not (trial := context.trials[name].trial).max_cost:
        return None
    spent = sum(context.store.runs.totals(each).cost_usd or 0 for each in trial.names)
    return round(trial.max_cost - spent, 9)


def _is_over_max_cost(context: Context, harness: TriggeredHarness, *, reserved: bool) -> bool:
    """A trial stops once what is left would not pay for an average run, or is not known."""
    if (left := max_cost_left(context, harness.name)) is None:
        return False
    trial, store = context.trials[harness.name].trial, context.store
    runs = [run for name in trial.names for run in context.in_flight.of(name)]
    finished = sum(store.runs.totals(name).records for name in trial.names) - len(runs)
    average = ((trial.max_cost or 0) - left) / max(1, finished)
    is_unknown = any(store.spending.unknown_costs(n, context.clock.now()) for n in trial.names)
    if is_unknown or left <= 0 or left < round(average, 9):
        return True
    # Runs overlap only while each can spend its whole cap. One with no cap may spend all.
    caps = [harness.table.max_cost_per_run, *(run.firing.reserved_usd for run in runs)]
    return reserved and bool(runs) and sum(cap or math.inf for cap in caps) > left
