"""Committing a run's ending with whatever follows from it: a retry, or another harness's firing."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness import log
from harness.engine.charges import charge
from harness.engine.context import Context, TriggeredHarness
from harness.engine.gates import Gates
from harness.engine.history import History
from harness.engine.in_flight import Run
from harness.engine.intake import Intake
from harness.execution.ending import Publishing
from harness.execution.executor import Ending, RunRef
from harness.model.announcements import ApprovalWanted
from harness.model.deferral import next_try
from harness.model.errors import Unavailable
from harness.model.firing import Firing, FiringState
from harness.model.records import Cause, Outcome, Reason, RunRecord, omit_none
from harness.model.retry import Attempt
from harness.model.trials import is_trial
from harness.model.units import KIB
from harness.payloads.envelope import Event, new_event_id
from harness.payloads.strict_json import compact
from harness.store.files import read_untrusted
from harness.store.publications import Publication, Stage
from harness.store.sessions import Session
from harness.store.stats import note_findings
from harness.store.transactions import Effect

MAX_CHAINED_RESULT = 256 * KIB


class Finisher:
    def __init__(self, context: Context, gates: Gates, history: History, intake: Intake) -> None:
        self._context = context
        self._store = context.store
        self._gates = gates
        self._history = history
        self._intake = intake

    def finish(self, run: Run, ending: Ending | None) -> None:
        """No ending means that the daemon crashed. Raises Unavailable, having changed nothing."""
        context, db = self._context, self._store.db
        with db.transaction():
            record = self._final_record(run, ending)
            context.in_flight.remove(run)
            db.on_rollback(partial(context.in_flight.add, run))
            if run.handle:
                self.clear_up(run.firing, run.handle.forget)
            steps = self._store.publications.take_steps(run.firing.id)
            if ending and ending.is_held:
                self._hold(run, record, ending, steps)
            else:
                self._conclude(run, record, ending)
            self._note_findings(run.name, record.run_id, ending)

    def finish_publishing(
        self, publication: Publication, firing: Firing, ending: Ending
    ) -> RunRecord:
        """End an unpublished run, whose work is charged already. Belongs in a transaction."""
        stored = self._store.runs.get(publication.harness, publication.run_id)
        assert stored
        name, kind, held = stored
        record = replace(
            held, outcome=ending.outcome, error=ending.error, cause=ending.failure_cause
        )
        record.add_facts(ending.facts)
        self._note_findings(name, record.run_id, ending)
        self._store.publications.remove(firing.id)
        if not publication.repeats:
            self._conclude(Run(firing, held, kind or "command"), record, ending)
            return record
        if publication.repeats is Outcome.SUCCESS:  # it has been published, whatever fails now
            record.outcome, record.cause = Outcome.SUCCESS, None
        self._store.firings.remove(firing)
        self._note_key(firing, record, ending)
        self._history.correct(name, held, record)
        if record.outcome is Outcome.SUCCESS and publication.repeats is not Outcome.SUCCESS:
            self._store.runs.recover(name, record.run_id)
            self._fire_downstream(name, record)
        return record

    def correct(self, ref: RunRef, ending: Ending) -> None:
        """Record the real ending of a run that was presumed lost. It is not retried or chained."""
        if ending.is_held:
            ending = ending.failed_to_publish("it is not published; `harness publish` does that")
        if (stored := self._store.runs.get(*ref)) and stored.record.outcome.is_final:
            old = stored.record
            firing = Firing(ref.harness, old.trigger, old.started_at, reserved_usd=old.cost_usd)
            run = Run(firing, replace(old, agent=None, cost_unknown=None), stored.kind or "command")
            with self._store.db.transaction():
                self._history.correct(ref.harness, old, self._final_record(run, ending))
                self._note_findings(*ref, ending)

    def clear_up(self, firing: Firing, removal: Effect) -> None:
        """A power cut can undo an ending. A durable run then needs its files, or it runs again."""
        harness = self._context.harness_of(firing)
        if harness and harness.table.durable:
            self._store.on_sync(removal)
        else:
            self._store.db.on_commit(removal)

    def _hold(self, run: Run, record: RunRecord, ending: Ending, steps: bytes | None) -> None:
        now = self._context.clock.now()
        if run.stopped_as in (Outcome.CANCELLED, Outcome.REPLACED):
            ending = replace(ending, retryable=False)
        publication = Publication(
            run.firing.id,
            run.name,
            record.run_id,
            Stage.UNAPPROVED,
            ending.without_answer().to_json(),
            steps,
        )
        self._history.hold(run.name, record)
        if ending.publishing is Publishing.UNAPPROVED:
            self._context.announce(ApprovalWanted(run.firing))
        else:
            due = next_try(now, now, ending.retry_after)
            publication = publication._replace(
                stage=Stage.WAITING, not_before=due, deferred_since=now
            )
        self._store.publications.save(publication)

    def _conclude(self, run: Run, record: RunRecord, ending: Ending | None) -> None:
        harness = self._context.harness_of(run.firing)
        retry = self._decide_retry(harness, run, record, ending) if harness else None
        self._note_key(run.firing, record, ending)
        if harness and retry and not self._is_superseded(harness, retry):
            self._store.firings.update(replace(retry, run_id=None, reserved_usd=None))
            if retry.state is FiringState.UNAPPROVED:  # approval was turned on during its run
                self._context.announce(ApprovalWanted(retry))
        else:
            self._store.firings.remove(run.firing, partial(self.clear_up, run.firing))
        self._history.finish(run.firing, record)
        if record.outcome is Outcome.SUCCESS:
            self._fire_downstream(run.name, record)

    def _note_key(self, firing: Firing, record: RunRecord, ending: Ending | None) -> None:
        if firing.key:
            passed = bool(
                ending
                and ending.publishing is Publishing.PASSED
                and ending.cause is not Cause.PUBLISH  # a step failed in an earlier try
            )
            self._store.publications.note_ending(
                firing.harness, record.run_id, firing.key, published=passed
            )

    def _note_findings(self, name: str, run_id: int, ending: Ending | None) -> None:
        if ending and ending.facts:
            note_findings(self._store.db, name, run_id, ending.facts)

    def _final_record(self, run: Run, ending: Ending | None) -> RunRecord:
        record = replace(run.record, outcome=Outcome.INTERRUPTED)
        if ending:
            record.outcome, record.ended_at, record.error = ending.outcome, ending.at, ending.error
            record.exit_code, record.signal = ending.code, ending.signal
            record.reason, record.cause = ending.reason, ending.failure_cause
            record.coalesced = 1 if ending.reason else None
            record.add_facts(ending.facts)
            if ending.report and ending.report.session_id and run.firing.key:
                session = Session(ending.report.session_id, record.worker)
                self._store.sessions.update(run.name, record.run_id, session)
        return charge(record, run, ending, self._store, self._context.clock.now())

    def _decide_retry(
        self, harness: TriggeredHarness, run: Run, record: RunRecord, ending: Ending | None
    ) -> Firing | None:
        """Ask the retry policy, and apply its answer to `record` and to the gates."""
        if is_trial(run.name) and record.outcome is Outcome.REPLACED:  # by live work
            return replace(run.firing, state=FiringState.READY)
        report = ending.report if ending else None
        attempt = Attempt(
            record.outcome,
            record.started_at,
            record.reason,
            retryable=ending is None or ending.retryable,
            usage_limited=bool(report and report.limited),
            stopped_as=run.stopped_as,
            retry_after=ending.retry_after if ending else None,
        )
        decision = harness.retry_policy.decide(run.firing, attempt, self._context.clock.now())
        record.error = decision.error or record.error
        if report and decision.wait_for_limit_until:
            record.reason = Reason.USAGE_LIMIT
            self._gates.close_for_usage_limit(
                harness, report.resets_at, decision.wait_for_limit_until
            )
        elif attempt.shows_limit_lifted:
            self._gates.reset_limit_backoff(harness)
        if record.reason is Reason.NOT_STARTED and record.outcome is Outcome.FAILED:
            self._context.start_failures.add(run.name, record.worker, record.error or "")
        elif ending and ending.agent_started:
            self._context.start_failures.remove(run.name, record.worker)
        return decision.firing and harness.table.overlap.with_approval(decision.firing)

    def _is_superseded(self, harness: TriggeredHarness, retry: Firing) -> bool:
        """A newer firing with the same key replaces a retry, as it would any held firing."""
        if retry.key is None or harness.table.overlap.keep_all:
            return False
        return self._store.firings.has_successor(retry)

    def _fire_downstream(self, name: str, record: RunRecord) -> None:
        config, source = self._context.config, f"harness.{name}"
        if not (downstream := config.bindings.get(source)):
            return
        result = _read_result(self._store.folder(name).result(record.run_id))
        body = omit_none(record={"name": name, **record.to_json()}, result=result)
        event = Event.from_object(source, new_event_id(), self._context.clock.now(), compact(body))

        def on_failure(follower: str, error: Exception) -> None:
            if isinstance(error, Unavailable):
                raise error  # nobody would send this event again, so the ending waits for the disk
            log.fault("a firing failed", error, harness=follower, source=source)

        bound = {follower: config.harnesses[follower] for follower in downstream}
        decisions = self._intake.accept(event, bound, record.subject, on_failure)
        if any(table.durable for table in bound.values()):
            self._store.db.on_commit(partial(self._store.start_sync, decisions))


def _read_result(path: Path) -> str | None:
    with suppress(OSError):
        return read_untrusted(path, MAX_CHAINED_RESULT).decode(errors="replace")
    return None
