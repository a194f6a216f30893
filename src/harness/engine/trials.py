"""Choosing a trial's events, and queueing them. From there on they go the way of any firing."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness import log
from harness.config.harness_table import HarnessTable
from harness.config.overrides import Overridden
from harness.engine.context import Context, TrialHarness
from harness.model.announcements import HarnessChanged
from harness.model.errors import UsageError
from harness.model.firing import Firing
from harness.model.records import FAILURES, Cause, Outcome, RunRecord, Trigger
from harness.model.trials import KEPT_TRIALS, Trial
from harness.payloads.envelope import Event

MAX_SEARCHED = 2000
"""How many of a harness's latest runs are looked at, for events to try."""

_OWN_ENDINGS = (Outcome.SUCCESS, *FAILURES)
_NO_WORK = (Cause.CANNOT_START, Cause.SETUP, Cause.AUTH, Cause.CREDIT)
"""Such a run gives nothing to compare with, and its cost would lower the estimate."""
_IN_A_TRIAL = {
    "after": [],
    "approval": False,
    "resume": False,
    "durable": False,
    "restart": "no",
    "on_overlap": "queue",
    "supersede_on_update": False,
    "operating_hours": None,
    "keep_runs": 1_000_000,
}
_SHARED = ("concurrency", "max_runs_per_day", "max_cost_per_day")
"""Limits that a trial shares with live work, and so cannot change."""


class Trials:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._store = context.store

    def latest_runs(self, name: str, count: int) -> list[RunRecord]:
        """The last run of each of the latest events whose agent ran to its own end."""
        chosen: dict[object, RunRecord] = {}
        for record in self._finished_runs(name):
            never_began = record.cause in _NO_WORK
            if record.outcome in _OWN_ENDINGS and not never_began and self._has_event(name, record):
                chosen.setdefault((record.source, record.event_id or record.run_id), record)
            if len(chosen) == count:
                break
        return list(chosen.values())

    def original(self, name: str, run_id: int) -> RunRecord:
        """Raises HarnessError if a trial cannot repeat that run."""
        stored = self._store.runs.require(name, run_id)
        run, record = f"run {run_id} of {name}", stored.record
        if record.outcome is Outcome.RUNNING:
            raise UsageError(f"{run} has not finished")
        if not stored.kind or record.reason:
            raise UsageError(f"{run} did no work; give its event file to --event")
        if not self._has_event(name, record):
            raise UsageError(f"the event file of {run} is gone")
        return record

    def start(
        self, trial: Trial, tables: Overridden, event: Event | None, subject: str | None
    ) -> Trial:
        """`event` is for a trial with no originals. Raises HarnessError, having changed nothing."""
        context, db = self._context, self._store.db
        with db.transaction():
            trial = self._store.trials.add(trial)
            for name, table in zip(trial.names, (tables.changed, tables.unchanged), strict=False):
                context.trials[name] = TrialHarness(trial, _for_trial(table, tables.unchanged))
                db.on_rollback(partial(context.trials.pop, name))
                context.announce(HarnessChanged(name))
            for run_id in trial.originals:
                self._queue_original(trial, self.original(trial.harness, run_id))
            if event:
                firing = Firing("", Trigger.MANUAL, trial.started_at, event.source, event.event_id)
                self._queue(trial, replace(firing, subject=subject), event)
        log.info("trial started", harness=trial.harness, trial=trial.id, runs=trial.runs)
        with log.catch("cannot prune old trials", harness=trial.harness):
            self._prune(trial.harness)
        return trial

    def is_running(self, trial: Trial) -> bool:
        in_flight, backlog = self._context.in_flight.of, self._store.firings.backlog
        return any(in_flight(name) or backlog(name).firings for name in trial.names)

    def _finished_runs(self, name: str) -> Iterator[RunRecord]:
        for run_id in self._store.runs.ended(name, MAX_SEARCHED):
            if stored := self._store.runs.get(name, run_id):
                yield stored.record

    def _has_event(self, name: str, record: RunRecord) -> bool:
        """A scheduled run needs none."""
        return not record.event_id or self._store.folder(name).event(record.run_id).is_file()

    def _queue_original(self, trial: Trial, record: RunRecord) -> None:
        firing = Firing(
            *("", record.trigger, trial.started_at, record.source, record.event_id, record.subject),
            original=record.run_id,
        )
        file = self._store.folder(trial.harness).event(record.run_id)
        self._queue(trial, firing, file if record.event_id else None)

    def _queue(self, trial: Trial, firing: Firing, event: Event | Path | None) -> None:
        # With no key and no time of receipt, it has no session, and its event is never kept.
        for name in trial.names * (trial.repeat or 1):
            self._store.firings.add(replace(firing, harness=name), event)

    def _prune(self, harness: str) -> None:
        """Remove the workspaces of the trials that have ended, and all of the oldest ones."""
        store = self._store
        for age, trial in enumerate(store.trials.listed(harness)):
            if self.is_running(trial):
                continue
            for name in trial.names:
                self._context.trials.pop(name, None)
                folder = store.folder(name).path
                for tree in folder.glob("*.workspace") if age < KEPT_TRIALS else [folder]:
                    store.trash.discard(tree)
            if age >= KEPT_TRIALS:
                with store.db.transaction():
                    store.trials.remove(trial)


def _for_trial(table: HarnessTable, live: HarnessTable) -> HarnessTable:
    return table.model_copy(update=_IN_A_TRIAL | {key: getattr(live, key) for key in _SHARED})
