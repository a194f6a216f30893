"""What a harness has spent in the last 24 hours, and whether it may spend more."""

from harness.config.harness_table import HarnessTable
from harness.core.records import Json, present
from harness.runs.context import Context


def over_budget(name: str, spec: HarnessTable, context: Context) -> bool:
    store, now = context.store, context.clock.now()
    if spec.max_runs_per_day and store.starts_in_day(name, now) >= spec.max_runs_per_day:
        return True
    return bool(spec.max_cost_per_day and store.cost_in_day(name, now) >= spec.max_cost_per_day)


def spending(name: str, spec: HarnessTable, context: Context) -> Json:
    store, now = context.store, context.clock.now()
    total = store.totals(name).cost_usd
    budgeted = spec.max_runs_per_day or spec.max_cost_per_day
    return present(
        total_cost_usd=None if total is None else round(total, 9),
        cost_24h_usd=None if total is None else store.cost_in_day(name, now),
        runs_24h=store.starts_in_day(name, now) if spec.max_runs_per_day else None,
        max_runs_per_day=spec.max_runs_per_day,
        max_cost_per_day=spec.max_cost_per_day,
        over_budget=over_budget(name, spec, context) if budgeted else None,
    )
