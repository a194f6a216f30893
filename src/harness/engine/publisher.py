"""Runs the `after` steps of unpublished runs. That takes no slot, and never starts an agent."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from harness import log
from harness.engine.context import Context, TriggeredHarness
from harness.engine.dispatcher import Dispatcher
from harness.engine.finisher import Finisher
from harness.engine.history import History
from harness.engine.launch import launch_publishing
from harness.engine.queue import Waiting
from harness.execution.ending import Ending, Publishing
from harness.execution.executor import Handle, RunRef
from harness.model.announcements import HarnessChanged, RunUnpublished
from harness.model.deferral import FIRST_WAIT, MAX_DEFERRAL, may_defer, next_try
from harness.model.errors import Conflict, UsageError
from harness.model.firing import Firing, FiringState, Wait
from harness.model.records import Cause, Outcome, RunRecord
from harness.model.workers import WorkerState
from harness.store.publications import Publication, Stage

MAX_AT_ONCE = 8


@dataclass
class _Try:
    publication: Publication
    handle: Handle
    task: asyncio.Task[None] | None = None
    ending: Ending | None = None
    """Set once it has ended, until that is committed."""


class Publisher:
    def __init__(
        self, context: Context, history: History, finisher: Finisher, dispatcher: Dispatcher
    ) -> None:
        self._context = context
        self._store = context.store
        self._publications = context.store.publications
        self._history = history
        self._finisher = finisher
        self._dispatcher = dispatcher
        self._tries: dict[int, _Try] = {}
        """By firing ID."""
        self._closed = False

    def adopt(self) -> list[RunRef]:
        """Reattach the tries of an earlier daemon. Returns those that are lost, and start again."""
        context, lost = self._context, []
        for publication in self._publications.started():
            ref = RunRef(publication.harness, publication.run_id)
            executor = context.workers if self._record(publication).worker else context.executor
            if executor and (handle := executor.reattach(ref)):
                self._tries[publication.firing_id] = _Try(publication, handle)
            else:
                self._make_due(publication)
                lost.append(ref)
        return lost

    def watch_adopted(self) -> None:
        """Not before the recovery is over, which would interrupt what their endings fire."""
        for attempt in self._tries.values():
            self._watch(attempt)

    def tick(self) -> None:
        """Commit the endings that could not be written, and start what is due. Never raises."""
        with log.catch("cannot publish a run yet"):
            for attempt in list(self._tries.values()):
                if attempt.ending:
                    self._end(attempt, attempt.ending)
            room = 0 if self._closed else max(0, MAX_AT_ONCE - len(self._tries))
            for publication in self._publications.due(self._context.clock.now(), room):
                self._start(publication)

    def close(self, *, everything: bool) -> None:
        """Running steps are left for the next daemon to adopt, or with `everything` awaited."""
        self._closed = True
        for attempt in [] if everything else self._tries.values():
            if attempt.task and not attempt.ending:
                attempt.handle.detach()
                attempt.task.cancel()

    def waiting(self, name: str | None, words: Sequence[str]) -> Iterator[Waiting]:
        """Those that have each of `words` in their harness's name or their subject."""
        for waiting in map(self._explain, self._publications.listed(name)):
            text = f"{waiting.firing.harness} {waiting.firing.subject or ''}".casefold()
            if all(word.casefold() in text for word in words):
                yield waiting

    def approve(self, publication: Publication, who: str) -> Waiting:
        if publication.stage is not Stage.UNAPPROVED:
            raise UsageError(f"firing {publication.firing_id} is not waiting for approval")
        with self._store.db.transaction():
            record = replace(self._record(publication), approved_by=who)
            self._store.runs.update(publication.harness, record)
            self._context.announce(RunUnpublished(publication.harness, record))
            return self._explain(self._make_due(publication))

    def cancel(self, publication: Publication) -> tuple[Firing, RunRecord]:
        """A result that is refused is reported by its steps. Steps that are held are dropped."""
        firing, ending = self._firing(publication), Ending.from_json(publication.ending)
        if publication.stage is Stage.STARTED:
            raise Conflict(f"run {publication.run_id} is being published; try again in a moment")
        if ending.outcome is Outcome.SUCCESS:
            ending = replace(ending, outcome=Outcome.CANCELLED)
        ending = replace(ending, retryable=False)
        if publication.stage is Stage.UNAPPROVED:
            self._make_due(publication._replace(ending=ending.to_json()))
            return firing, self._record(publication)
        if publication.repeats is Outcome.FAILED:  # it stays as it was
            ending = Ending.from_json(publication.ending).failed_to_publish("publish was cancelled")
        return firing, self._finish(publication, ending)

    def publish(self, harness: TriggeredHarness, run_id: int) -> RunRecord:
        """Run a finished run's steps again, or an unpublished one's without waiting."""
        name, run = harness.name, f"run {run_id} of {harness.name}"
        if publication := self._publications.of_run(name, run_id):
            if publication.stage is Stage.UNAPPROVED:
                raise UsageError(f"{run} waits for `harness approve {publication.firing_id}`")
            if publication.stage is Stage.WAITING:
                self._make_due(publication)
            return self._record(publication)
        record, key = self._check_repeatable(harness, run_id)
        now = self._context.clock.now()
        ending = Ending(record.outcome, now, error=record.error, cause=record.cause)
        if record.cause is Cause.PUBLISH:
            ending = Ending(Outcome.SUCCESS, now)
        firing = Firing(name, record.trigger, now, record.source, subject=record.subject, key=key)
        with self._store.db.transaction():
            firing = replace(firing, state=FiringState.RUNNING, run_id=run_id)
            number = self._store.firings.add(firing, None).id
            publication = Publication(
                firing_id=number,
                harness=name,
                run_id=run_id,
                stage=Stage.WAITING,
                ending=ending.to_json(),
                steps=None,
                not_before=now,
                repeats=record.outcome,
            )
            self._publications.save(publication)
            self._history.hold(name, record)
        return self._record(publication)

    def _check_repeatable(
        self, harness: TriggeredHarness, run_id: int
    ) -> tuple[RunRecord, bytes | None]:
        """The run's record and key."""
        name, run = harness.name, f"run {run_id} of {harness.name}"
        stored = self._store.runs.require(name, run_id)
        record = stored.record
        if not harness.table.after:
            raise UsageError(f"{name} has no after steps")
        if record.outcome is Outcome.RUNNING:
            raise UsageError(f"{run} has not finished")
        if not stored.kind or record.reason:
            raise UsageError(f"{run} did no work; `harness replay {name} {run_id}` fires it again")
        key, successor = self._publications.key_and_successor(name, run_id)
        if successor:
            raise Conflict(f"{run} is out of date: run {successor}, with its key, has published")
        if self._context.is_key_busy(name, key):
            raise Conflict(f"another run with the key of {run} has not finished")
        return record, key

    def _start(self, publication: Publication) -> None:
        context, now = self._context, self._context.clock.now()
        record, ending = self._record(publication), Ending.from_json(publication.ending)
        harness = context.find_triggered(publication.harness)
        can_wait = may_defer(publication.deferred_since, now)
        if harness and self._can_start(harness, record.worker):
            steps = harness.steps_digest
            if steps != publication.steps:  # better to run a step twice than never
                ending = replace(ending, next_step=0)
            publication = publication._replace(
                stage=Stage.STARTED, ending=ending.to_json(), steps=steps, not_before=None
            )
            self._publications.save(publication)
            handle = launch_publishing(context, harness, record, ending, can_wait)
            attempt = self._tries[publication.firing_id] = _Try(publication, handle)
            self._watch(attempt)
        elif can_wait:
            since = publication.deferred_since or now
            later = publication._replace(not_before=now + FIRST_WAIT, deferred_since=since)
            self._publications.save(later)
        else:
            missing = f"worker {record.worker}" if harness and record.worker else "its harness"
            error = f"its after steps have waited {MAX_DEFERRAL.days} days for {missing}"
            self._finish(publication, ending.failed_to_publish(error))

    def _can_start(self, harness: TriggeredHarness, worker: str | None) -> bool:
        """The run's files are where it ran, and the harness's paths must be meant for there."""
        if not (worker and harness.table.runs_on):
            return not (worker or harness.table.runs_on)
        statuses = self._context.workers.statuses() if self._context.workers else []
        return any(s.name == worker and s.state is WorkerState.READY for s in statuses)

    def _watch(self, attempt: _Try) -> None:
        async def await_exit() -> None:
            attempt.ending = await attempt.handle.wait()
            self.tick()

        name = attempt.publication.harness
        attempt.task = self._context.tasks.spawn(f"publish {name}", await_exit())
        self._context.announce(HarnessChanged(name))

    def _end(self, attempt: _Try, ending: Ending) -> None:
        publication, now = attempt.publication, self._context.clock.now()
        if ending.publishing is None:  # it is the executor's own, as no shim reported
            work = Ending.from_json(publication.ending)
            cut_off = replace(work, publishing=Publishing.CUT_OFF, retry_after=None)
            failed = ending.outcome is Outcome.FAILED
            ending = work.failed_to_publish(ending.error or str(ending)) if failed else cut_off
        since = publication.deferred_since or now
        if ending.publishing is Publishing.CUT_OFF and not may_defer(since, now):
            ending = ending.failed_to_publish("its after steps were cut off")
        with self._store.db.transaction():
            self._store.db.on_commit(partial(self._tries.pop, publication.firing_id))
            self._finisher.clear_up(self._firing(publication), attempt.handle.forget)
            if not ending.is_held:
                self._finish(publication, ending)
                return
            due = next_try(since, now, ending.retry_after)
            self._publications.save(
                publication._replace(
                    stage=Stage.WAITING,
                    ending=ending.to_json(),
                    not_before=due,
                    deferred_since=since,
                )
            )
            self._context.announce(HarnessChanged(publication.harness))

    def _finish(self, publication: Publication, ending: Ending) -> RunRecord:
        with self._store.db.transaction():
            record = self._finisher.finish_publishing(
                publication, self._firing(publication), ending
            )
            self._store.db.on_commit(self._dispatcher.wake)
        return record

    def _make_due(self, publication: Publication) -> Publication:
        due = publication._replace(stage=Stage.WAITING, not_before=self._context.clock.now())
        self._publications.save(due)
        self._context.announce(HarnessChanged(publication.harness))
        return due

    def _explain(self, publication: Publication) -> Waiting:
        wait = Wait.APPROVAL if publication.stage is Stage.UNAPPROVED else Wait.PUBLISH
        return Waiting(self._firing(publication), wait, publication.not_before)

    def _firing(self, publication: Publication) -> Firing:
        firing = self._store.firings.get(publication.firing_id)
        assert firing
        return firing

    def _record(self, publication: Publication) -> RunRecord:
        stored = self._store.runs.get(publication.harness, publication.run_id)
        assert stored, "an unpublished run is never pruned"
        return stored.record
