"""Checks that work is being taken and started."""

from collections.abc import Iterator

from harness.config.harness_table import HarnessTable
from harness.daemon.doctor.finding import Finding
from harness.engine.context import TriggeredHarness
from harness.engine.engine import Engine
from harness.model.firing import Wait
from harness.model.records import Reason
from harness.model.text import plural
from harness.model.units import rfc3339
from harness.model.workers import WorkerState

_LINK_FIXES = {
    "temporal_unreachable": "start Temporal, or correct [workers]",
    "standalone_activities_off": (
        "set activity.enableStandalone to true in its dynamic config, on server 1.31 or later"
    ),
}


def check_concurrency(subject: str, table: HarnessTable) -> Iterator[Finding]:
    if table.concurrency > 1 and table.workdir and not table.has_workspace:
        message = f"up to {table.concurrency} runs at once share the workdir {table.workdir}"
        fix = "give each run its own folder, with workspace_clone or workspace = true"
        yield Finding("warning", "shared_workdir", subject, message, fix)


def check_work(engine: Engine) -> Iterator[Finding]:
    """Whatever is making the daemon refuse or hold back work right now."""
    if engine.draining:
        fix = "wait for the runs in flight, or end them with `harness daemon stop`"
        yield Finding("warning", "draining", "daemon", "is draining, so nothing new starts", fix)
    for (name, worker), failure in engine.start_failures.items():
        place = f" on worker {worker}" if worker else ""
        message = f"cannot start{place}: {failure.error}"
        fix = f"fix that, and it tries again by itself; `harness resume {name}` tries at once"
        yield Finding("error", "cannot_start", f"harness.{name}", message, fix)
    for name in engine.config.harnesses:
        if harness := engine.find_triggered(name):
            yield from _check_gates(engine, harness)


def _check_gates(engine: Engine, harness: TriggeredHarness) -> Iterator[Finding]:
    subject = f"harness.{harness.name}"
    closed, held = engine.closed_gates(harness), engine.store.firings.backlog(harness.name).firings
    if engine.is_paused(harness.name):
        fix = (
            "run `harness resume`" if engine.is_paused() else f"run `harness resume {harness.name}`"
        )
        yield Finding("warning", "paused", subject, "is paused", fix)
    if Wait.BUDGET in closed:
        fix = "wait for the day to pass, or raise the budget"
        yield Finding("warning", "over_budget", subject, "has reached a budget", fix)
    if Wait.HOURS in closed and (held or engine.skip_count(harness.name, Reason.OUTSIDE_HOURS)):
        message = f"is outside its operating_hours, and {'holds' if held else 'skips'} firings"
        yield Finding("warning", "outside_hours", subject, message, "wait, or widen the hours")
    if until := engine.limited_until(harness):
        message = f"waits until {rfc3339(until)} for its agent's usage limit to lift"
        yield Finding("warning", "usage_limit", subject, message, "wait, or use another account")
    if Wait.SLOT in closed and held:
        message = f"holds {plural(held, 'firing')}, as max_concurrent_runs is reached"
        yield Finding("warning", "slots_full", subject, message, "wait, or raise it in [daemon]")
    if harness.table.triggers and (skipped := engine.skip_count(harness.name, Reason.OVERLAP)):
        message = f"has skipped {plural(skipped, 'firing')}, as its slots and queue are full"
        fix = "set durable = true, or raise concurrency or queue_limit"
        yield Finding("warning", "queue_full", subject, message, fix)


async def check_workers(engine: Engine) -> list[Finding]:
    findings = []
    if problem := await engine.probe_workers():
        fix = f"{_LINK_FIXES[problem.check]}; local runs go on meanwhile"
        findings.append(Finding("error", problem.check, "workers", problem.message, fix))
    for worker in engine.workers():
        subject = f"worker.{worker.name}"
        if worker.error and worker.state is WorkerState.REFUSED:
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
