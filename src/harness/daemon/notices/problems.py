"""Open problems. Each sends one notice, and what repeats is folded into later ones."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from harness.clock import Clock
from harness.model.errors import Unavailable
from harness.model.records import Json, omit_none
from harness.store.notes import Notes

REMIND_AFTER = timedelta(hours=1)
FIRST_FOLD = timedelta(minutes=5)
MAX_RUNS_NAMED = 100

RECOVERIES = {
    "run_failed": "run_recovered",
    "budget_reached": "budget_recovered",
    "source_down": "source_recovered",
    "recording_failed": "recording_recovered",
    "reload_rejected": "reload_recovered",
    "queue_full": "queue_recovered",
    "usage_limit": "usage_recovered",
    "pool_empty": "pool_recovered",
}


@dataclass
class _Problem:
    told_at: datetime
    count: int = 1
    untold_runs: list[int] = field(default_factory=list)
    """Failed runs that no notice has named yet."""
    fold: timedelta = FIRST_FOLD


class Problems:
    def __init__(self, notes: Notes, clock: Clock, send: Callable[[Json], None]) -> None:
        self._notes = notes
        self._clock = clock
        self._send = send
        self._open = {
            (kind, subject): _Problem(datetime.fromisoformat(note["told_at"]), note["count"])
            for kind in RECOVERIES
            for subject, note in notes.notes(kind).items()
        }
        """Stored as well, so that a recovery is told though the daemon has restarted."""

    def subjects(self, kind: str) -> list[str]:
        return [subject for open_kind, subject in self._open if open_kind == kind]

    def tell(self, kind: str, message: str, **facts: object) -> None:
        """A notice of something that has no recovery."""
        self._send(omit_none(type=kind, at=self._clock.now(), message=message, **facts))

    def begin(self, kind: str, subject: str, message: str, **facts: object) -> None:
        now, problem = self._clock.now(), self._open.get((kind, subject))
        if problem is None:
            problem = self._open[kind, subject] = _Problem(now)
        else:
            problem.count += 1
            if abs(now - problem.told_at) < REMIND_AFTER or problem.untold_runs:
                if isinstance(run_id := facts.get("run_id"), int):
                    problem.untold_runs.append(run_id)
                return
        self._told(kind, subject, problem)
        self.tell(kind, message, count=problem.count, **facts)

    def end(self, kind: str, subject: str, message: str, **facts: object) -> None:
        if problem := self._open.get((kind, subject)):
            self._tell_folded(kind, subject, problem)
            del self._open[kind, subject]
            self._remember(kind, subject, None)
            self.tell(RECOVERIES[kind], message, count=problem.count, **facts)

    def flush(self, *, only_due: bool) -> None:
        """Tell of the failures that were folded: at first soon, and then less and less often."""
        now = self._clock.now()
        for (kind, subject), problem in self._open.items():
            if not only_due or abs(now - problem.told_at) >= problem.fold:
                self._tell_folded(kind, subject, problem)

    def _tell_folded(self, kind: str, name: str, problem: _Problem) -> None:
        runs, problem.untold_runs = problem.untold_runs, []
        if runs:
            problem.fold = min(2 * problem.fold, REMIND_AFTER)
            self._told(kind, name, problem)
            named = runs[-MAX_RUNS_NAMED:]
            listed = ", ".join(["…"] * (len(runs) > len(named)) + list(map(str, named)))
            message = f"{len(runs):,} more of {name}'s runs failed: {listed}"
            self.tell(
                kind, message, count=problem.count, harness=name, run_id=runs[-1], run_ids=named
            )

    def _told(self, kind: str, subject: str, problem: _Problem) -> None:
        problem.told_at = self._clock.now()
        note = {"told_at": problem.told_at.isoformat(), "count": problem.count}
        self._remember(kind, subject, note)

    def _remember(self, kind: str, subject: str, note: Json | None) -> None:
        with suppress(Unavailable):  # a failing disk is no reason to say nothing
            self._notes.set_note(kind, subject, note)
