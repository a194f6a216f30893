"""Handing a run whose record is committed to its executor."""

from pathlib import Path

from harness.engine.context import Context, TriggeredHarness
from harness.engine.in_flight import Run
from harness.execution.executor import Handle, RunRef
from harness.execution.planner import RunFacts, plan_run
from harness.model.retry import has_outwaited_limit

_SECRET_FILE_KEYS = ("env_file", "steps_env_file", "webhook_tls_key_file", "metrics_token_file")


def launch(context: Context, harness: TriggeredHarness, run: Run) -> Handle:
    store, config, firing, run_id = context.store, context.config, run.firing, run.record.run_id
    folder, key = store.folder(harness.name), firing.key if harness.table.resume else None
    session, worker = store.sessions.of(harness.name, key) if key else None, run.record.worker
    facts = RunFacts(
        ref=RunRef(harness.name, run_id),
        trigger=firing.trigger,
        source=firing.source,
        has_event=bool(firing.event_id),
        has_triggers=bool(harness.table.triggers),
        durable=harness.table.durable,
        limit_is_final=has_outwaited_limit(firing, run.record.started_at),
        config_folder=config.origins.get(f"harness.{harness.name}", config.path).parent,
        private=_private_files(context, worker) if harness.table.sandbox else [],
        notes=[firing.note] if firing.note else [],
        resume_session=session.session_id if session and session.worker == worker else None,
        home=folder.home(key) if key else None,
    )
    # Or else a power cut could undo the record, and the firing would start a second time.
    ready = (
        store.syncer.sync([folder.event(run_id), folder.path]) if harness.table.durable else None
    )
    if worker and context.workers:
        return context.workers.start(plan_run(harness.table, facts), worker, ready)
    return context.executor.start(plan_run(harness.table, facts), ready)


def _private_files(context: Context, worker: str | None) -> list[Path]:
    """What a sandbox must never show: the socket, the config and every file of secrets."""
    config = context.config
    files = [context.socket, config.path, *config.drop_ins]
    files += config.workers.files if config.workers else []
    harnesses = (
        table for table in config.harnesses.values() if bool(table.runs_on) == bool(worker)
    )
    for table in (config.server, *config.sources.values(), *harnesses):
        for key in _SECRET_FILE_KEYS:
            value = getattr(table, key, None) or []
            files += value if isinstance(value, list) else [value]
    return files
