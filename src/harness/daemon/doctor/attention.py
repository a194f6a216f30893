"""Checks for work that has failed, has been dropped, or waits for a person."""

from collections import defaultdict
from collections.abc import Iterator

from harness.daemon.doctor.finding import FailedRuns, Finding
from harness.engine.engine import Engine
from harness.model.records import Cause, Outcome, Reason, State
from harness.model.text import plural
from harness.model.units import rfc3339
from harness.store.kept import CauseGroup
from harness.store.publications import Publication, Stage

_READ_LOG = "see why with `{logs}`"
_CAUSES: dict[str, tuple[str, str]] = {
    Cause.AUTH: ("the agent's key or login was refused", "give it a key that works"),
    Cause.CREDIT: ("the agent's account has no credit", "add credit"),
    Cause.USAGE_LIMIT: ("the agent met its usage limit", "wait for that to lift"),
    Cause.COST_CAP: ("the run reached its cost cap", "raise max_cost_per_run"),
    Cause.TURN_LIMIT: ("the agent ran out of turns", "raise max_turns"),
    Cause.AGENT_ERROR: ("the agent reported an error", _READ_LOG),
    Cause.EXIT_STATUS: ("the program did not exit 0", _READ_LOG),
    Cause.KILLED: ("a signal killed the program", _READ_LOG),
    Cause.TIMEOUT: ("the run timed out", "raise timeout, or " + _READ_LOG),
    Cause.CANNOT_START: ("the run could not start", "see why with `harness runs {name}`"),
    Cause.SETUP: ("a step before the agent failed", _READ_LOG),
    Cause.BAD_RESULT: ("the answer did not fit result_schema", _READ_LOG),
    Cause.CHECK: ("success_check failed", _READ_LOG),
    Cause.PUBLISH: ("an after step failed", _READ_LOG),
    Reason.OVERLAP: ("the queue was full", "set durable = true, or raise queue_limit"),
    Reason.STOPPING: ("a run was being stopped", ""),
    Reason.OUTSIDE_HOURS: ("it was outside operating_hours", ""),
    Reason.BUDGET: ("a budget was spent", ""),
    Reason.TRY_LATER: ("a before step asked to be tried later", _READ_LOG),
    Outcome.INTERRUPTED: ("a stop, a crash or a lost database cut it off", ""),
    Outcome.CANCELLED: ("its harness or its source left the config", ""),
}


def check_attention(engine: Engine) -> Iterator[Finding]:
    groups = engine.store.kept.open_by_cause()
    for group in groups:
        yield _kept_events(engine, group)
    reported = {(group.harness, group.cause) for group in groups}
    for name in engine.tables():
        state = engine.state_of(name)
        if state is State.DEGRADED:
            fix = f"see why with `harness logs {name}`"
            yield Finding("warning", "failing", f"harness.{name}", "keeps crashing", fix)
        elif state is State.FAILED or engine.store.runs.totals(name).failing:
            yield from _failing(engine, name, reported)
        else:
            yield from _lost_window(engine, name)
    yield from _retrying(engine)
    yield from _unpublished(engine)
    yield from _waiting_for_approval(engine)
    yield from _waiting_for_a_harness(engine)
    for name, count in engine.dropped_events().items():
        message = f"has dropped {plural(count, 'event')} that never had a successful run"
        fix = f"retry within seven days and the allowance; `harness set-aside {name}` clears this"
        yield Finding("warning", "events_dropped", f"harness.{name}", message, fix)


def _kept_events(engine: Engine, group: CauseGroup) -> Finding:
    name, cause, count, run_id = group
    why, remedy = _explain(name, cause, run_id)
    selection = f"{name} --cause {cause}"
    command = f"harness retry {selection}"
    if cause == Cause.PUBLISH:
        command = f"harness publish {name} {run_id}"
    elif not engine.find_triggered(name):
        remedy, command = "", f"harness retry {name} --as NEW"
    message = f"keeps {plural(count, 'event')} with no successful run ({cause}): {why}"
    fix = f"{remedy}{', then ' if remedy else ''}run `{command}`"
    fix += f"; or give up with `harness set-aside {selection}`"
    return Finding(
        "warning", "kept_events", f"harness.{name}", message, fix, FailedRuns(cause, run_id, count)
    )


def _failing(engine: Engine, name: str, reported: set[tuple[str, str]]) -> Iterator[Finding]:
    """A failure that has no event to keep, such as a scheduled run's or a resident's."""
    subject = f"harness.{name}"
    if engine.resident(name):
        fix = f"see why with `harness logs {name}`, then run `harness start {name}`"
        yield Finding("warning", "failing", subject, "has failed", fix)
    elif record := engine.store.runs.last_failure(name):
        cause = record.cause or Cause.EXIT_STATUS
        is_kept = engine.store.kept.of_record(name, record.run_id, limit=1)
        if not is_kept and (name, cause) not in reported:
            why, remedy = _explain(name, cause, record.run_id)
            again = (
                f"publish {name} {record.run_id}" if cause is Cause.PUBLISH else f"trigger {name}"
            )
            message = f"failed in run {record.run_id} ({cause}): {record.error or why}"
            fix, runs = f"{remedy}, then run `harness {again}`", FailedRuns(cause, record.run_id)
            yield Finding("warning", "failing", subject, message, fix, runs)


def _lost_window(engine: Engine, name: str) -> Iterator[Finding]:
    """A schedule has no event to keep, so only its last record tells of work that was not done."""
    last = engine.store.runs.get(name, engine.store.runs.totals(name).last_run_id)
    if not last or engine.store.firings.backlog(name).firings:
        return
    record, fix = last.record, f"run `harness trigger {name}`"
    if record.outcome is Outcome.MISSED:
        message = f"missed {plural(record.windows or 1, 'window')} of its schedule"
        message += f" (run {record.run_id})"
        fix += "; catch_up = true does that by itself"
    elif record.outcome is Outcome.INTERRUPTED and not record.event_id:
        message = f"was interrupted in run {record.run_id}"
    else:
        return
    runs = FailedRuns(record.outcome, record.run_id)
    yield Finding("warning", "failing", f"harness.{name}", message, fix, runs)


def _retrying(engine: Engine) -> Iterator[Finding]:
    for name, count in engine.store.firings.retries_by_harness():
        message, remedy = f"holds {plural(count, 'firing')} for another try", ""
        if record := engine.store.runs.last_unsuccessful(name):
            cause = record.cause or record.reason or record.outcome
            why, remedy = _explain(name, cause, record.run_id)
            message += f" ({cause}): {why}"
        fix = f"{remedy or 'wait'}; `harness queue {name}` says when each is tried"
        yield Finding("warning", "retrying", f"harness.{name}", message, fix)


def _unpublished(engine: Engine) -> Iterator[Finding]:
    groups = defaultdict[tuple[str, bool], list[Publication]](list)
    for publication in engine.store.publications.listed():
        is_unapproved = publication.stage is Stage.UNAPPROVED
        if is_unapproved or publication.deferred_since:
            groups[publication.harness, is_unapproved].append(publication)
    for (name, is_unapproved), held in groups.items():
        subject, results, first = f"harness.{name}", plural(len(held), "result"), held[0]
        logs = f"harness logs {name} --run {first.run_id}"
        if is_unapproved:
            fix = _read_and_approve(first.firing_id)
            message = f"holds {results} for approval"
            yield Finding("warning", "approval_wanted", subject, message, fix)
        else:
            message = f"cannot publish {results} yet, and goes on trying"
            fix = f"see why with `{logs}`; `harness publish {name} {first.run_id}` tries at once"
            runs = FailedRuns(Cause.PUBLISH, first.run_id, len(held))
            yield Finding("warning", "unpublished", subject, message, fix, runs)


def _waiting_for_approval(engine: Engine) -> Iterator[Finding]:
    for name, count, first in engine.store.firings.unapproved_by_harness():
        message = f"holds {plural(count, 'firing')} for approval"
        fix = _read_and_approve(first)
        yield Finding("warning", "approval_wanted", f"harness.{name}", message, fix)


def _read_and_approve(firing_id: int) -> str:
    show, approve = f"harness queue --show {firing_id}", f"harness approve {firing_id}"
    return f"read `{show}`, then run `{approve}` or cancel it"


def _waiting_for_a_harness(engine: Engine) -> Iterator[Finding]:
    for name, until in engine.removed_harnesses().items():
        if held := engine.store.firings.backlog(name).firings:
            message = (
                f"has left the config, and holds {plural(held, 'firing')} until {rfc3339(until)}"
            )
            fix = (
                f"put it back, move them with `harness retry {name} --as NEW`, "
                f"or cancel them with `harness stop {name}`"
            )
            yield Finding("warning", "harness_removed", f"harness.{name}", message, fix)


def _explain(name: str, cause: str, run_id: int) -> tuple[str, str]:
    why, remedy = _CAUSES.get(cause, ("its run did not succeed", ""))
    return why, remedy.format(name=name, logs=f"harness logs {name} --run {run_id}")
