"""The engine's objects as clients see them."""

import heapq
from typing import cast

from harness.agents import AGENTS
from harness.agents.base import Options
from harness.config.harness_table import HarnessTable
from harness.daemon.engine import Engine
from harness.engine.context import Job
from harness.engine.history import WHILE_BUSY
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
    return [harness(engine, name) for name in engine.specs()]


def harness(engine: Engine, name: str, held: int = MAX_HELD_LISTED) -> m.Harness:
    """Raises UnknownHarness."""
    found, handle = engine.harness(name), engine.handle(name, None)
    spec, origin = found.spec, engine.config.origins.get(f"harness.{name}")
    view = omit_none(
        name=name,
        kind=spec.harness,
        state=engine.state_of(name),
        description=spec.description,
        triggered=spec.triggered,
        armed=spec.triggered and not engine.context.in_flight.live(name),
        pid=handle and handle.pid,
        restart=spec.restart_policy,
        command=_command(spec),
        workdir=spec.workdir and str(spec.workdir),
        operating_hours=spec.operating_hours and spec.operating_hours.text,
        in_hours=spec.operating_hours and engine.context.within_hours(spec),
        triggers=[_binding(engine, reference) for reference in spec.triggers],
        next_run_at=engine.scheduler.next_run_at(name),
        file=origin and str(origin),
    )
    if isinstance(found, Job):
        view |= _job(engine, found, held) | _spending(engine, found)
    else:
        view |= omit_none(enabled=found.wanted, until=found.leased_until, error=found.error)
    return cast(m.Harness, view)


def brief(engine: Engine, name: str) -> m.HarnessState:
    return m.HarnessState(name=name, state=engine.state_of(name))


def sources(engine: Engine) -> list[m.Source]:
    return [source.view() for source in engine.sources.by_reference.values()]


def deliveries(engine: Engine, reference: str | None, limit: int) -> list[m.Delivery]:
    """Newest first."""
    every = engine.sources.by_reference.values()
    chosen = [engine.sources.find(reference)] if reference else every
    arrivals = (arrival for source in chosen for arrival in source.deliveries)
    return [arrival.view() for arrival in heapq.nlargest(limit, arrivals)]


def profiles(engine: Engine) -> list[m.Profile]:
    active = engine.residents.active_profile()
    return [
        cast(m.Profile, omit_none(name=name, active=name == active, **profile.model_dump()))
        for name, profile in engine.config.profiles.items()
    ]


def workers(engine: Engine) -> list[m.Worker]:
    def view(worker: WorkerStatus) -> m.Worker:
        there = (run for run in engine.context.in_flight if run.record.worker == worker.name)
        runs = [m.RunName(name=run.name, run_id=run.record.run_id) for run in there]
        return cast(m.Worker, omit_none(**worker._asdict(), runs=runs))

    return list(map(view, engine.workers()))


def overview(engine: Engine) -> m.Overview:
    store, gates, now = engine.store, engine.jobs.gates, engine.clock.now()
    hours = store.spending.outcomes_by_hour(now)
    no_process = (Outcome.SKIPPED, Outcome.MISSED)
    view = omit_none(
        running=len(engine.context.in_flight),
        held=sum(store.firings.backlogs().values()),
        awaiting_approval=store.firings.unapproved(),
        paused=gates.is_paused(),
        draining=gates.draining,
        outcomes_24h=dict(sum(hours[1:], hours[0])),
        runs_by_hour=[hour.total() - sum(hour[o] for o in no_process) for hour in hours],
        cost_24h_usd=store.spending.cost(None, now),
        max_concurrent_runs=engine.config.daemon.max_concurrent_runs,
        max_cost_per_day=engine.config.daemon.max_cost_per_day,
    )
    return cast(m.Overview, view)


def _job(engine: Engine, job: Job, held: int) -> Json:
    (name, spec), store = job, engine.store
    recent = [run.record for run in store.runs.find(Search(name), RECENT_OUTCOMES)]
    ran = [run for run in recent if run.outcome is not Outcome.SKIPPED]
    running = [record(run.record) for run in engine.context.in_flight.live(name)]
    return omit_none(
        schedule=spec.schedule and spec.schedule.text,
        catch_up=spec.catch_up,
        timeout=format_duration(spec.timeout),
        on_overlap=spec.overlap.mode,
        keep_runs=spec.keep_runs,
        durable=spec.durable,
        runs_on=spec.runs_on,
        concurrency=spec.concurrency,
        paid=spec.harness in AGENTS,
        paused=engine.jobs.gates.is_paused(name),
        limited_until=engine.jobs.gates.limited_until(job),
        running=running,
        held=[_held(firing) for firing in store.firings.held(name, held)],
        held_count=store.firings.backlog(name).firings,
        skipped=engine.jobs.history.counting(name, *WHILE_BUSY),
        last_run=next(map(record, ran or recent), None),
        recent=[omit_none(outcome=run.outcome, agent=run.agent) for run in recent],
        consecutive_failures=store.runs.totals(name).consecutive_failures,
    )


def _spending(engine: Engine, job: Job) -> Json:
    (name, spec), spending, now = job, engine.store.spending, engine.clock.now()
    total = engine.store.runs.totals(name).cost_usd
    budgets = (spec.max_runs_per_day, spec.max_cost_per_day, engine.config.daemon.max_cost_per_day)
    return omit_none(
        total_cost_usd=total and round(total, 9),
        cost_24h_usd=None if total is None else spending.cost(name, now),
        unknown_costs_24h=spending.unknown_costs(name, now) or None,
        runs_24h=spec.max_runs_per_day and spending.runs(name, now),
        max_runs_per_day=spec.max_runs_per_day,
        max_cost_per_day=spec.max_cost_per_day,
        over_budget=engine.jobs.gates.over_budget(job) if any(budgets) else None,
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


def _command(spec: HarnessTable) -> list[str]:
    if (agent := AGENTS.get(spec.harness)) is None:
        return spec.argv
    if not spec.one_shot:
        return [agent.program, *spec.args]
    options = Options(
        model=spec.model,
        auto_accept=spec.auto_accept,
        max_turns=spec.max_turns,
        args=spec.args,
        max_cost=spec.max_cost_per_run,
        has_triggers=bool(spec.triggers),
    )
    return agent.one_shot(options, None)
