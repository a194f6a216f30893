"""Committing a run's ending with whatever follows from it: a retry, or another harness's firing."""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path

from harness import log
from harness.engine.charges import charged
from harness.engine.context import Context, Job
from harness.engine.gates import MAX_USAGE_WAIT, Gates, has_outwaited_limit
from harness.engine.history import History
from harness.engine.in_flight import Run
from harness.engine.intake import Intake
from harness.execution.executor import Ending, RunRef
from harness.model.errors import Unavailable
from harness.model.firing import Firing, FiringState
from harness.model.pacing import MAX_TRIES, restart_backoff
from harness.model.records import Outcome, Reason, RunRecord, omit_none
from harness.model.units import KIB
from harness.payloads.envelope import Event, new_event_id
from harness.payloads.strict_json import compact
from harness.store.folder import read_untrusted
from harness.store.sessions import Session

MAX_CHAINED_RESULT = 256 * KIB


class Finisher:
    def __init__(self, context: Context, gates: Gates, history: History, intake: Intake) -> None:
        self._context = context
        self._store = context.store
        self._gates = gates
        self._history = history
        self._intake = intake

    def finish(self, run: Run, ending: Ending | None) -> None:
        """No ending means that a crash cut the run. Raises Unavailable, having changed nothing."""
        context, db = self._context, self._store.db
        # A stop that came too late to change the outcome still means that it is not tried again.
        is_wanted = run.stopped_as not in (Outcome.CANCELLED, Outcome.REPLACED)
        job = context.job(run.name) if is_wanted and context.takes(run.firing) else None
        with db.transaction():
            record = self._conclude(run, ending)
            again = job and (
                self._if_not_taken(run.firing, record)
                or self._after_limit(job, run.firing, record, ending)
                or self._retry(job, run.firing, record, ending)
            )
            context.in_flight.remove(run)
            db.on_rollback(partial(context.in_flight.add, run))
            if run.handle:
                db.on_commit(run.handle.forget)
            # A newer firing with its key stands for it, as it would for any held one.
            if job and again and not self._has_successor(job, again):
                self._store.firings.update(replace(again, run_id=None, reserved_usd=None))
            else:
                self._store.firings.remove(run.firing)
            if record.reason is Reason.NOTHING_TO_DO:
                self._give_back_session(run)
            self._history.finish(run.name, record)
            if record.outcome is Outcome.SUCCESS:
                self._fire_followers(run.name, record)

    def correct(self, ref: RunRef, ending: Ending) -> None:
        """A worker has told how a run that was given up really ended. Only its record changes."""
        if stored := self._store.runs.get(*ref):
            was = stored.record
            firing = Firing(ref.harness, was.trigger, was.started_at, reserved_usd=was.cost_usd)
            run = Run(firing, replace(was, agent=None, cost_unknown=None), stored.kind or "command")
            with self._store.db.transaction():
                self._history.correct(ref.harness, was, self._conclude(run, ending))

    def _give_back_session(self, run: Run) -> None:
        """Or it would go in a week with this run's record, though the real run's is still there."""
        if run.firing.key and run.resumes and self._store.runs.get(run.name, run.resumes):
            self._store.sessions.tie(run.name, run.firing.key, run.resumes)

    def _if_not_taken(self, firing: Firing, record: RunRecord) -> Firing | None:
        """The firing as it is put back, if its worker never got it."""
        not_taken = record.reason is Reason.NOT_TAKEN
        return replace(firing, state=FiringState.READY) if not_taken else None

    def _conclude(self, run: Run, ending: Ending | None) -> RunRecord:
        record = replace(run.record, outcome=Outcome.INTERRUPTED)
        if ending:
            record.outcome, record.ended_at, record.error = ending.outcome, ending.at, ending.error
            record.exit_code, record.signal = ending.code, ending.signal
            record.reason, record.coalesced = ending.reason, 1 if ending.reason else None
            if ending.report and ending.report.session_id and run.firing.key:
                session = Session(ending.report.session_id, record.worker)
                self._store.sessions.update(run.name, record.run_id, session)
        return charged(record, run, ending, self._store.sessions, self._context.clock.now())

    def _after_limit(
        self, job: Job, firing: Firing, record: RunRecord, ending: Ending | None
    ) -> Firing | None:
        """The firing as it is put back, if the agent's usage limit is all that failed it."""
        report, now = ending and ending.report, self._context.clock.now()
        if not (job.spec.durable and report and report.limited):
            self._gates.limit_has_passed(job)
            return None
        if record.outcome is not Outcome.FAILED:
            return None
        if has_outwaited_limit(firing, record.started_at):
            record.error = f"the agent's usage limit has lasted {MAX_USAGE_WAIT.days} days"
            return None
        record.reason, since = Reason.USAGE_LIMIT, firing.limited_since or now
        self._gates.wait_out_limit(job, report.resets_at, since + MAX_USAGE_WAIT)
        return replace(firing, state=FiringState.READY, limited_since=since)

    def _retry(
        self, job: Job, firing: Firing, record: RunRecord, ending: Ending | None
    ) -> Firing | None:
        spec = job.spec
        retried = (Outcome.FAILED, Outcome.INTERRUPTED) if spec.durable else (Outcome.FAILED,)
        gave_up = spec.durable and ending and ending.report and ending.report.limited
        if (
            spec.restart_policy != "on-failure"
            or record.outcome not in retried
            or firing.attempt >= MAX_TRIES
            or (ending and not ending.retryable)
            or gave_up
        ):
            return None
        delay = timedelta(seconds=max(spec.restart_delay, restart_backoff(firing.attempt)))
        return replace(
            firing,
            state=FiringState.DELAYED,
            attempt=firing.attempt + 1,
            not_before=self._context.clock.now() + delay,
        )

    def _has_successor(self, job: Job, firing: Firing) -> bool:
        if firing.key is None or job.spec.overlap.keep_all:
            return False
        return bool(self._store.firings.last_with_key(job.name, firing.key))

    def _fire_followers(self, name: str, record: RunRecord) -> None:
        config, source = self._context.config, f"harness.{name}"
        if not (followers := config.bindings.get(source)):
            return
        result = _read_result(self._store.folder(name).result(record.run_id))
        body = omit_none(record={"name": name, **record.to_json()}, result=result)
        event = Event.from_object(source, new_event_id(), self._context.clock.now(), compact(body))

        def tell(follower: str, error: Exception) -> None:
            if isinstance(error, Unavailable):
                raise error  # nobody would send this event again, so the ending waits for the disk
            log.fault("a firing failed", error, harness=follower, source=source)

        bound = {follower: config.harnesses[follower] for follower in followers}
        decisions = self._intake.accept(event, bound, record.subject, tell)
        if any(spec.durable for spec in bound.values()):
            self._store.db.on_commit(partial(self._store.start_sync, decisions))


def _read_result(path: Path) -> str | None:
    with suppress(OSError):
        return read_untrusted(path, MAX_CHAINED_RESULT).decode(errors="replace")
    return None
