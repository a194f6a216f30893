"""Checks of Temporal and the workers, for a daemon that is running."""

from harness.daemon.doctor.finding import Finding
from harness.engine.engine import Engine
from harness.model.workers import WorkerState


async def check_workers(engine: Engine) -> list[Finding]:
    findings = []
    if problem := await engine.probe_workers():
        fix = "start Temporal, or correct [workers]; local runs go on meanwhile"
        findings.append(Finding("error", "temporal_unreachable", "workers", problem, fix))
    for worker in engine.workers():
        subject = f"worker.{worker.name}"
        if worker.error:
            message, _, fix = worker.error.partition("; ")
            findings.append(Finding("error", "worker_refused", subject, message, fix))
        elif worker.state is WorkerState.SILENT:
            fix = "start it again, or mend its link to Temporal; its runs are kept for it"
            findings.append(Finding("warning", "worker_silent", subject, "has gone silent", fix))
    for pool in engine.empty_pools():
        message = "has no worker, so firings for it are held"
        fix = f"start one with `harness worker --pool {pool}`; see docs/workers.md"
        findings.append(Finding("warning", "pool_empty", f"pool.{pool}", message, fix))
    return findings
