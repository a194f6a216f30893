"""Open problems. Each sends one notice, and its repeats are summed up in later ones."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from harness.clock import Clock
from harness.model.errors import Unavailable
from harness.model.records import Json, omit_none
from harness.store.notes import Notes

REMIND_AFTER = timedelta(hours=1)
FIRST_SUMMARY_AFTER = timedelta(minutes=5)
MAX_RUNS_NAMED = 100

RECOVERIES = {
    "run_failed": "run_recovered",
    "budget_reached": "budget_recovered",
    "source_down": "source_recovered",
    "recording_failed": "recording_recovered",
    "reload_rejected": "reload_recovered",
    "queue_full": "queue_recovered",
    "usage_limit": "usage_recovered",
    "unpublished": "publishing_recovered",
    "pool_empty": "pool_recovered",
}


@dataclass
class _Problem:
    sent_at: datetime
    count: int = 1
    pending_runs: list[int] = field(default_factory=list)
    """Failed runs that no notice has named yet."""
    interval: timedelta = FIRST_SUMMARY_AFTER


class OpenProblems:
    def __init__(self, notes: Notes, clock: Clock, send: Callable[[Json], None]) -> None:
        self._notes = notes
        self._clock = clock
        self._send = send
        self._open = {
            (kind, subject): _Problem(datetime.fromisoformat(note["told_at"]), note["count"])
            for kind in RECOVERIES
            for subject, note in notes.notes(kind).items()
        }
        """Also stored, so that a recovery is reported even after a restart."""

    def subjects(self, kind: str) -> list[str]:
        return [subject for open_kind, subject in self._open if open_kind == kind]

    def notify(self, kind: str, message: str, **fields: object) -> None:
        """A notice of something that has no recovery."""
        self._send(omit_none(type=kind, at=self._clock.now(), message=message, **fields))

    def begin(self, kind: str, subject: str, message: str, **fields: object) -> None:
        now, problem = self._clock.now(), self._open.get((kind, subject))
        if problem is None:
            problem = self._open[kind, subject] = _Problem(now)
        else:
            problem.count += 1
            if abs(now - problem.sent_at) < REMIND_AFTER or problem.pending_runs:
                if isinstance(run_id := fields.get("run_id"), int):
                    problem.pending_runs.append(run_id)
                return
        self._mark_sent(kind, subject, problem)
        self.notify(kind, message, count=problem.count, **fields)

    def end(self, kind: str, subject: str, message: str, **fields: object) -> None:
        if problem := self._open.get((kind, subject)):
            self._send_summary(kind, subject, problem)
            del self._open[kind, subject]
            self._save(kind, subject, None)
            self.notify(RECOVERIES[kind], message, count=problem.count, **fields)

    def flush(self, *, only_due: bool) -> None:
        """Send summaries of repeated failures, at intervals that grow."""
        now = self._clock.now()
        for (kind, subject), problem in self._open.items():
            if not only_due or abs(now - problem.sent_at) >= problem.interval:
                self._send_summary(kind, subject, problem)

    def _send_summary(self, kind: str, name: str, problem: _Problem) -> None:
        runs, problem.pending_runs = problem.pending_runs, []
        if runs:
            problem.interval = min(2 * problem.interval, REMIND_AFTER)
            self._mark_sent(kind, name, problem)
            named = runs[-MAX_RUNS_NAMED:]
            listed = ", ".join(map(str, named))
            if len(named) < len(runs):
                listed = f"…, {listed}"
            message = f"{len(runs):,} more of {name}'s runs failed: {listed}"
            self.notify(
                kind, message, count=problem.count, harness=name, run_id=runs[-1], run_ids=named
            )

    def _mark_sent(self, kind: str, subject: str, problem: _Problem) -> None:
        problem.sent_at = self._clock.now()
        note = {"told_at": problem.sent_at.isoformat(), "count": problem.count}
        self._save(kind, subject, note)

    def _save(self, kind: str, subject: str, note: Json | None) -> None:
        with suppress(Unavailable):  # still notify if the disk fails
            self._notes.set_note(kind, subject, note)
