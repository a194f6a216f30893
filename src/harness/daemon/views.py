"""The engine's objects as clients see them."""

import heapq
from typing import cast

from harness.agents import AGENTS
from harness.agents.base import Options
from harness.config.harness_table import HarnessTable
from harness.engine.context import TriggeredHarness
from harness.engine.engine import Engine
from harness.engine.history import BUSY_REASONS
from harness.engine.queue import Waiting
from harness.model.firing import Firing
from harness.model.records import Json, Outcome, RunRecord, omit_none
from harness.model.units import format_duration
from harness.model.workers import WorkerStatus
from harness.protocol import messages as m
from harness.store.runs import Search

RECENT_OUTCOMES = 10
MAX_HELD_LISTED = 1000


def record(run: RunRecord) -> m.Record:
    return cast(m.Record, run.to_json())


def named_record(name: str, run: RunRecord) -> m.NamedRecord:
    return m.NamedRecord(name=name, **record(run))


def queued(waiting: Waiting) -> m.Queued:
    firing = waiting.firing
    view = omit_none(firing_id=firing.id, harness=firing.harness, **_held(firing))
    view |= omit_none(
        waiting_for=waiting.waiting_for,
        not_before=waiting.not_before,
        attempt=firing.attempt if firing.attempt > 1 else None,
    )
    return cast(m.Queued, view)


def harnesses(engine: Engine) -> list[m.Harness]:
    return [describe(engine, name) for name in engine.tables()]


def describe(engine: Engine, name: str, held: int = MAX_HELD_LISTED) -> m.Harness:
    """Raises UnknownHarness."""
    found, handle = engine.harness(name), engine.handle(name, None)
    table, origin = found.table, engine.config.origins.get(f"harness.{name}")
    view = omit_none(
        name=name,
        kind=table.harness,
        state=engine.state_of(name),
        description=table.description,
        triggered=table.triggered,
        armed=table.triggered and not engine.in_flight.live(name),
        pid=handle and handle.pid,
        restart=table.restart_policy,
        command=_command(table),
        workdir=table.workdir and str(table.workdir),
        operating_hours=table.operating_hours and table.operating_hours.text,
        in_hours=table.operating_hours and engine.within_hours(table),
        triggers=[_binding(engine, reference) for reference in table.triggers],
        next_run_at=engine.next_run_at(name),
        file=origin and str(origin),
    )
    if isinstance(found, TriggeredHarness):
        view |= _queue_and_runs(engine, found, held) | _spending(engine, found)
    else:
        view |= omit_none(enabled=found.wanted, until=found.leased_until, error=found.error)
    return cast(m.Harness, view)


def sources(engine: Engine) -> list[m.Source]:
    return [source.view() for source in engine.sources.by_reference.values()]


def deliveries(engine: Engine, reference: str | None, limit: int) -> list[m.Delivery]:
    """Newest first."""
    every = engine.sources.by_reference.values()
    chosen = [engine.sources.find(reference)] if reference else every
    arrivals = (arrival for source in chosen for arrival in source.deliveries)
    return [arrival.view() for arrival in heapq.nlargest(limit, arrivals)]


def profiles(engine: Engine) -> list[m.Profile]:
    active = engine.active_profile()
    return [
        cast(m.Profile, omit_none(name=name, active=name == active, **profile.model_dump()))
        for name, profile in engine.config.profiles.items()
    ]


def workers(engine: Engine) -> list[m.Worker]:
    def view(worker: WorkerStatus) -> m.Worker:
        there = (run for run in engine.in_flight if run.record.worker == worker.name)
        runs = [m.RunName(name=run.name, run_id=run.record.run_id) for run in there]
        return cast(m.Worker, omit_none(**worker._asdict(), runs=runs))

    return list(map(view, engine.workers()))


def overview(engine: Engine) -> m.Overview:
    store, now = engine.store, engine.clock.now()
    hours = store.spending.outcomes_by_hour(now)
    no_process = (Outcome.SKIPPED, Outcome.MISSED)
    view = omit_none(
        running=len(engine.in_flight),
        held=sum(store.firings.backlogs().values()),
        awaiting_approval=store.firings.unapproved(),
        paused=engine.is_paused(),
        draining=engine.draining,
        outcomes_24h=dict(sum(hours[1:], hours[0])),
        runs_by_hour=[hour.total() - sum(hour[o] for o in no_process) for hour in hours],
        cost_24h_usd=store.spending.cost(None, now),
        max_concurrent_runs=engine.config.daemon.max_concurrent_runs,
        max_cost_per_day=engine.config.daemon.max_cost_per_day,
    )
    return cast(m.Overview, view)


def _queue_and_runs(engine: Engine, harness: TriggeredHarness, held: int) -> Json:
    (name, table), store = harness, engine.store
    recent = [run.record for run in store.runs.find(Search(name), RECENT_OUTCOMES)]
    ran = [run for run in recent if run.outcome is not Outcome.SKIPPED]
    running = [record(run.record) for run in engine.in_flight.live(name)]
    return omit_none(
        schedule=table.schedule and table.schedule.text,
        catch_up=table.catch_up,
        timeout=format_duration(table.timeout),
        on_overlap=table.overlap.mode,
        keep_runs=table.keep_runs,
        durable=table.durable,
        runs_on=table.runs_on,
        concurrency=table.concurrency,
        paid=table.harness in AGENTS,
        paused=engine.is_paused(name),
        limited_until=engine.limited_until(harness),
        running=running,
        held=[_held(firing) for firing in store.firings.held(name, held)],
        held_count=store.firings.backlog(name).firings,
        skipped=engine.skip_count(name, *BUSY_REASONS),
        last_run=next(map(record, ran or recent), None),
        recent=[omit_none(outcome=run.outcome, agent=run.agent) for run in recent],
        consecutive_failures=store.runs.totals(name).consecutive_failures,
    )


def _spending(engine: Engine, harness: TriggeredHarness) -> Json:
    (name, table), spending, now = harness, engine.store.spending, engine.clock.now()
    total = engine.store.runs.totals(name).cost_usd
    budgets = (
        table.max_runs_per_day,
        table.max_cost_per_day,
        engine.config.daemon.max_cost_per_day,
    )
    return omit_none(
        total_cost_usd=total and round(total, 9),
        cost_24h_usd=None if total is None else spending.cost(name, now),
        unknown_costs_24h=spending.unknown_costs(name, now) or None,
        runs_24h=table.max_runs_per_day and spending.runs(name, now),
        max_runs_per_day=table.max_runs_per_day,
        max_cost_per_day=table.max_cost_per_day,
        over_budget=engine.over_budget(harness) if any(budgets) else None,
    )


def _held(firing: Firing) -> Json:
    return omit_none(
        trigger=firing.trigger,
        source=firing.source,
        event_id=firing.event_id,
        subject=firing.subject,
        held_at=firing.held_at,
    )


def _binding(engine: Engine, reference: str) -> m.Binding:
    source = engine.sources.by_reference.get(reference)  # none for another harness
    return m.Binding(source=reference, state=(source and source.state) or "listening")


def _command(table: HarnessTable) -> list[str]:
    if (agent := AGENTS.get(table.harness)) is None:
        return table.argv
    if not table.one_shot:
        return [agent.program, *table.args]
    options = Options(
        model=table.model,
        auto_accept=table.auto_accept,
        max_turns=table.max_turns,
        args=table.args,
        max_cost=table.max_cost_per_run,
        has_triggers=bool(table.triggers),
    )
    return agent.one_shot(options, None)
