"""The engine's objects as the socket's messages. A field that does not apply is left out."""

import heapq
from collections import Counter

from harness.agents import AGENTS
from harness.config.harness_table import HarnessTable
from harness.engine.context import TriggeredHarness
from harness.engine.engine import Engine
from harness.engine.history import BUSY_REASONS
from harness.engine.queue import Waiting
from harness.engine.resident import Resident
from harness.execution.planner import agent_options
from harness.model.firing import Firing
from harness.model.records import Outcome, RunRecord
from harness.model.stats import Sums
from harness.model.trials import Trial
from harness.model.units import format_duration, rfc3339
from harness.model.workers import WorkerStatus
from harness.protocol import messages as m
from harness.protocol.trials import TrialSummary
from harness.store.runs import Search

RECENT_OUTCOMES = 10
MAX_HELD_LISTED = 1000


def record(run: RunRecord) -> m.Record:
    stored = run.to_json()
    view = m.Record(
        run_id=run.run_id, trigger=run.trigger, outcome=run.outcome, started_at=stored["started_at"]
    )
    for key in (
        "ended_at", "exit_code", "signal", "error", "source", "event_id", "subject", "attempt",
        "reason", "coalesced", "first_window", "last_window", "windows", "agent", "cost_unknown",
        "approved_by", "worker", "cause", "succeeded_in", "original", "repository", "link",
    ):  # fmt: skip
        if key in stored:
            view[key] = stored[key]
    return view


def named_record(name: str, run: RunRecord) -> m.NamedRecord:
    return m.NamedRecord(name=name, **record(run))


def queued(waiting: Waiting) -> m.Queued:
    firing, waiting_for, not_before = waiting
    view = m.Queued(
        firing_id=firing.id,
        harness=firing.harness,
        trigger=firing.trigger,
        held_at=rfc3339(firing.held_at),
        waiting_for=waiting_for,
    )
    _add_event(view, firing)
    if not_before:
        view["not_before"] = rfc3339(not_before)
    if firing.attempt > 1:
        view["attempt"] = firing.attempt
    if firing.run_id:
        view["run_id"] = firing.run_id
    return view


def harnesses(engine: Engine, /) -> list[m.Harness]:
    return [describe(engine, name) for name in engine.tables()]


def describe(engine: Engine, name: str, max_held: int = MAX_HELD_LISTED) -> m.Harness:
    """Raises UnknownHarness."""
    harness = engine.harness(name)
    table = harness.table
    view = m.Harness(
        name=name,
        kind=table.harness,
        state=engine.state_of(name),
        triggered=table.triggered,
        armed=table.triggered and not engine.in_flight.live(name),
        restart=table.restart_policy,
        command=command(table),
        triggers=[_binding(engine, reference) for reference in table.triggers],
    )
    if any(run.name != name for run in engine.in_flight.sharing(name)):
        view["in_trial"] = True
    if table.description is not None:
        view["description"] = table.description
    if origin := engine.config.origins.get(f"harness.{name}"):
        view["file"] = str(origin)
    if (handle := engine.handle(name, None)) and handle.pid:
        view["pid"] = handle.pid
    if table.workdir:
        view["workdir"] = str(table.workdir)
    if table.operating_hours:
        view["operating_hours"] = table.operating_hours.text
        view["in_hours"] = engine.within_hours(table)
    if isinstance(harness, Resident):
        _add_resident(view, harness)
    else:
        _add_settings(view, engine, harness)
        _add_work(view, engine, name, max_held)
        _add_spending(view, engine, harness)
    return view


def sources(engine: Engine, /) -> list[m.Source]:
    return [source.view() for source in engine.sources.by_reference.values()]


def deliveries(engine: Engine, reference: str | None, limit: int) -> list[m.Delivery]:
    """Newest first."""
    every = engine.sources.by_reference.values()
    chosen = [engine.sources.find(reference)] if reference else every
    records = (delivery for source in chosen for delivery in source.deliveries)
    return [delivery.view() for delivery in heapq.nlargest(limit, records)]


def profiles(engine: Engine, /) -> list[m.Profile]:
    active, views = engine.active_profile(), []
    for name, table in engine.config.profiles.items():
        view = m.Profile(
            name=name, active=name == active, harnesses=table.harnesses, autostart=table.autostart
        )
        if table.description is not None:
            view["description"] = table.description
        views.append(view)
    return views


def workers(engine: Engine, /) -> list[m.Worker]:
    return [_worker(engine, worker) for worker in engine.workers()]


def overview(engine: Engine) -> m.Overview:
    store, limits, now = engine.store, engine.config.daemon, engine.clock.now()
    hours = store.spending.outcomes_by_hour(now)
    view = m.Overview(
        running=len(engine.in_flight),
        held=sum(store.firings.backlogs().values()) + store.publications.count(),
        awaiting_approval=store.firings.unapproved() + store.publications.unapproved(),
        paused=engine.is_paused(),
        draining=engine.draining,
        outcomes_24h=dict(sum(hours, Counter[str]())),
        runs_by_hour=[Sums(outcomes=hour).runs for hour in hours],
        cost_24h_usd=store.spending.cost(None, now),
    )
    if limits.max_concurrent_runs:
        view["max_concurrent_runs"] = limits.max_concurrent_runs
    if limits.max_cost_per_day:
        view["max_cost_per_day"] = limits.max_cost_per_day
    return view


def trial_summary(engine: Engine, trial: Trial) -> TrialSummary:
    completed, cost = engine.store.trials.progress(trial)
    view = TrialSummary(
        trial_id=trial.id,
        harness=trial.harness,
        started_at=rfc3339(trial.started_at),
        state="finished" if completed == trial.runs else "stopped",
        changes=trial.changes,
        events=trial.events,
        runs=trial.runs,
        completed=completed,
    )
    if trial.repeat:
        view["repeat"] = trial.repeat
    if trial.max_cost:
        view["max_cost"] = trial.max_cost
    if cost is not None:
        view["cost_usd"] = round(cost, 9)
    if engine.is_trial_running(trial):
        view["state"] = "running"
        if not any(map(engine.in_flight.of, trial.names)):
            held = (first for name in trial.names for first in engine.waiting(name, (), 1, 0))
            view["waiting_for"] = next(held).waiting_for
    return view


def _add_resident(view: m.Harness, resident: Resident) -> None:
    view["enabled"] = resident.wanted
    if until := resident.leased_until:
        view["until"] = rfc3339(until)
    if resident.error:
        view["error"] = resident.error


def _add_settings(view: m.Harness, engine: Engine, harness: TriggeredHarness) -> None:
    name, table = harness
    view["catch_up"] = table.catch_up
    view["timeout"] = format_duration(table.timeout)
    view["on_overlap"] = table.overlap.mode
    view["keep_runs"] = table.keep_runs
    view["durable"] = table.durable
    view["concurrency"] = table.concurrency
    view["paid"] = table.harness in AGENTS
    view["paused"] = engine.is_paused(name)
    if table.runs_on:
        view["runs_on"] = table.runs_on
    if table.schedule:
        view["schedule"] = table.schedule.text
    if next_run_at := engine.next_run_at(name):
        view["next_run_at"] = rfc3339(next_run_at)


def _add_work(view: m.Harness, engine: Engine, name: str, max_held: int) -> None:
    store = engine.store
    recent = [record(run.record) for run in store.runs.find(Search(name), RECENT_OUTCOMES)]
    view["running"] = [record(run.record) for run in engine.in_flight.live(name)]
    view["held"] = [_held(firing) for firing in store.firings.held(name, max_held)]
    view["held_count"] = store.firings.backlog(name).firings
    if unpublished := store.publications.count(name):
        view["unpublished"] = unpublished
    view["skipped"] = engine.skip_count(name, *BUSY_REASONS)
    view["recent"] = [_summary(run) for run in recent]
    view["consecutive_failures"] = store.runs.totals(name).consecutive_failures
    if recent:
        not_skipped = (run for run in recent if run["outcome"] != Outcome.SKIPPED)
        view["last_run"] = next(not_skipped, recent[0])


def _add_spending(view: m.Harness, engine: Engine, harness: TriggeredHarness) -> None:
    name, table = harness
    spending, now = engine.store.spending, engine.clock.now()
    if (total := engine.store.runs.totals(name).cost_usd) is not None:
        view["total_cost_usd"] = round(total, 9)
    if (cost := spending.cost(name, now)) or total is not None:
        view["cost_24h_usd"] = cost
    if unknown := spending.unknown_costs(name, now):
        view["unknown_costs_24h"] = unknown
    if table.max_runs_per_day:
        view["runs_24h"] = spending.runs(name, now)
        view["max_runs_per_day"] = table.max_runs_per_day
    if table.max_cost_per_day:
        view["max_cost_per_day"] = table.max_cost_per_day
    if table.max_runs_per_day or table.max_cost_per_day or engine.config.daemon.max_cost_per_day:
        view["over_budget"] = engine.over_budget(harness)
    if until := engine.limited_until(harness):
        view["limited_until"] = rfc3339(until)


def _summary(run: m.Record) -> m.RunSummary:
    view = m.RunSummary(outcome=run["outcome"])
    if "agent" in run:
        view["agent"] = run["agent"]
    return view


def _held(firing: Firing) -> m.Held:
    view = m.Held(trigger=firing.trigger, held_at=rfc3339(firing.held_at))
    _add_event(view, firing)
    return view


def _add_event(view: m.Held, firing: Firing) -> None:
    if firing.source:
        view["source"] = firing.source
    if firing.event_id:
        view["event_id"] = firing.event_id
    if firing.subject:
        view["subject"] = firing.subject


def _worker(engine: Engine, worker: WorkerStatus) -> m.Worker:
    runs = [run for run in engine.in_flight if run.record.worker == worker.name]
    view = m.Worker(
        name=worker.name,
        pool=worker.pool,
        slots=worker.slots,
        runs=[m.RunName(name=run.name, run_id=run.record.run_id) for run in runs],
        state=worker.state.value,
        last_heard_at=rfc3339(worker.last_heard_at),
    )
    if worker.error:
        view["error"] = worker.error
    return view


def _binding(engine: Engine, reference: str) -> m.Binding:
    source = engine.sources.by_reference.get(reference)  # None if it names a harness
    return m.Binding(source=reference, state=(source and source.state) or "listening")


def command(table: HarnessTable) -> list[str]:
    if (agent := AGENTS.get(table.harness)) is None:
        return table.argv
    if not table.one_shot:
        return [agent.program, *table.args]
    return agent.one_shot(agent_options(table), None)
