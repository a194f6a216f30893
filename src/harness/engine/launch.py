"""Handing a run whose record is committed to its executor."""

from pathlib import Path

from harness.engine.context import Context, Job
from harness.engine.gates import has_outwaited_limit
from harness.engine.in_flight import Run
from harness.execution.executor import Handle, RunRef
from harness.execution.planner import RunFacts, plan_run

_SECRET_FILE_KEYS = ("env_file", "steps_env_file", "webhook_tls_key_file", "metrics_token_file")


def launch(context: Context, job: Job, run: Run) -> Handle:
    store, config, firing, run_id = context.store, context.config, run.firing, run.record.run_id
    folder, key = store.folder(job.name), firing.key if job.spec.resume else None
    session, worker = store.sessions.of(job.name, key) if key else None, run.record.worker
    facts = RunFacts(
        ref=RunRef(job.name, run_id),
        trigger=firing.trigger,
        source=firing.source,
        has_event=bool(firing.event_id),
        has_triggers=bool(job.spec.triggers),
        durable=job.spec.durable,
        limit_is_final=has_outwaited_limit(firing, run.record.started_at),
        config_folder=config.origins.get(f"harness.{job.name}", config.path).parent,
        private=_private_files(context, worker) if job.spec.sandbox else [],
        notes=[firing.note] if firing.note else [],
        resume_session=session.session_id if session and session.worker == worker else None,
        home=folder.home(key) if key else None,
    )
    # Or else a power cut could undo the record, and the firing would start a second time.
    ready = store.syncer.sync([folder.event(run_id), folder.path]) if job.spec.durable else None
    if worker and context.workers:
        return context.workers.start(plan_run(job.spec, facts), worker, ready)
    return context.executor.start(plan_run(job.spec, facts), ready)


def _private_files(context: Context, worker: str | None) -> list[Path]:
    """What a sandbox must never show: the socket, the config and every file of secrets."""
    config = context.config
    files = [context.socket, config.path, *config.drop_ins]
    files += config.workers.files if config.workers else []
    harnesses = (spec for spec in config.harnesses.values() if bool(spec.runs_on) == bool(worker))
    for table in (config.server, *config.sources.values(), *harnesses):
        for key in _SECRET_FILE_KEYS:
            value = getattr(table, key, None) or []
            files += value if isinstance(value, list) else [value]
    return files
