"""Handing a run whose record is committed to its executor."""

from dataclasses import replace
from pathlib import Path

from harness.config.harness_table import HarnessTable
from harness.engine.context import Context, TriggeredHarness
from harness.engine.gates import budget_left, max_cost_left
from harness.engine.in_flight import Run
from harness.execution.executor import Ending, Handle, RunRef
from harness.execution.planner import RunFacts, plan_run
from harness.model.deferral import may_defer
from harness.model.records import RunRecord, Trigger
from harness.model.retry import usage_wait_expired
from harness.model.trials import is_trial, live_name

_SECRET_FILE_KEYS = ("env_file", "steps_env_file", "webhook_tls_key_file", "metrics_token_file")


def launch(context: Context, harness: TriggeredHarness, run: Run) -> Handle:
    name, table, store = harness.name, harness.table, context.store
    firing, run_id, worker = run.firing, run.record.run_id, run.record.worker
    folder = store.folder(name)
    session_key = firing.key if table.resume else None
    session = store.sessions.of(name, session_key) if session_key else None
    has_budget = firing.trigger is not Trigger.MANUAL or is_trial(name)
    recipe = context.config.recipes.get(live_name(name))
    recipes_cap = recipe.inherited.get("max_cost_per_run") if recipe else None
    facts = RunFacts(
        ref=RunRef(name, run_id),
        trigger=firing.trigger,
        source=firing.source,
        has_event=bool(firing.event_id),
        limit_is_final=usage_wait_expired(firing, run.record.started_at),
        may_defer=may_defer(firing.deferred_since, run.record.started_at) and not is_trial(name),
        config_folder=_config_folder(context, live_name(name)),
        private=_private_files(context, worker) if table.sandbox else [],
        source_env_files=[] if worker else _source_env_files(context, table),
        notes=[firing.note] if firing.note else [],
        resume_session=session.session_id if session and session.worker == worker else None,
        home=folder.home(session_key) if session_key else None,
        budget_left=budget_left(context, harness) if has_budget else None,
        has_own_cap=table.max_cost_per_run not in (None, recipes_cap),
        model_prices=context.config.daemon.model_prices,
    )
    if firing.original:
        facts = _with_original(context, facts, RunRef(live_name(name), firing.original))
    if left := max_cost_left(context, name):
        cap = min(left, table.max_cost_per_run or facts.budget_left or left)
        table = table.model_copy(update={"max_cost_per_run": cap})
    plan = plan_run(table, facts)
    # Without this, a power cut could undo the record, and the firing would start a second time.
    ready = store.syncer.sync([folder.event(run_id), folder.path]) if table.durable else None
    if worker and context.workers:
        return context.workers.start(plan, worker, ready)
    return context.executor.start(plan, ready)


def launch_publishing(
    context: Context, harness: TriggeredHarness, record: RunRecord, ending: Ending, can_wait: bool
) -> Handle:
    """Start the rest of a run's `after` steps, as the config has them now, where the run was."""
    facts = RunFacts(
        ref=RunRef(harness.name, record.run_id),
        trigger=record.trigger,
        source=record.source,
        has_event=bool(record.event_id),
        may_defer=can_wait,
        config_folder=_config_folder(context, harness.name),
    )
    plan = plan_run(harness.table, facts).publishing(ending)
    if record.worker and context.workers:
        return context.workers.start(plan, record.worker, None)
    return context.executor.start(plan)


def _with_original(context: Context, facts: RunFacts, original: RunRef) -> RunFacts:
    folder = context.store.folder(original.harness)
    file = folder.context(original.run_id)
    return replace(
        facts,
        original=original,
        original_context=file if file.is_file() and not file.is_symlink() else None,
        original_commit=folder.cloned_commit(original.run_id),
    )


def _config_folder(context: Context, name: str) -> Path:
    return context.config.origins.get(f"harness.{name}", context.config.path).parent


def _source_env_files(context: Context, table: HarnessTable) -> list[Path]:
    sources = filter(None, map(context.config.sources.get, table.triggers))
    return list({source.env_file for source in sources if source.env_file})


def _private_files(context: Context, worker: str | None) -> list[Path]:
    """What a sandbox must never show: the socket, the config and every file of secrets."""
    config = context.config
    files = [context.socket, config.path, *config.drop_ins]
    files += config.workers.files if config.workers else []
    harnesses = [t for t in config.harnesses.values() if bool(t.runs_on) == bool(worker)]
    for table in (config.server, *config.sources.values(), *harnesses):
        for key in _SECRET_FILE_KEYS:
            value = getattr(table, key, None) or []
            files += value if isinstance(value, list) else [value]
    return files
