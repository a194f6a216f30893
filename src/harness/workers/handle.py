"""The engine's handle to a run on a worker."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harness import log
from harness.clock import Clock
from harness.execution import output
from harness.execution.ending import overrules
from harness.execution.executor import Ending, HandleState
from harness.execution.output import Output
from harness.execution.spend import Spend
from harness.model.errors import Unavailable
from harness.model.log_notes import note_line
from harness.model.records import Outcome
from harness.model.units import MIB
from harness.store.store import Store
from harness.workers.assignment import Assignment
from harness.workers.registry import SILENT_AFTER

GRACE_AFTER_DEADLINE = 600
"""Seconds that a silent worker is waited for after its run's timeout."""
MAX_SILENCE = 86400
"""Seconds that a silent worker is waited for if its run has no timeout."""
EXTRA_BYTES_FOR_NOTES = MIB
"""A log at its limit still takes Harness's own lines."""


class LogCopy:
    """The daemon's copy of a run's log. It is exact, so its size is the offset to resume from."""

    def __init__(self, path: Path, clock: Clock, offset: int | None) -> None:
        self.output = Output(path, clock)
        self.offset = self.output.size if offset is None else offset
        self._clock = clock
        self._failed = False

    def add(self, data: bytes) -> None:
        if not data:
            return
        if not self._failed and self.offset < output.MAX_RUN_LOG + EXTRA_BYTES_FOR_NOTES:
            try:
                self._write(data)
            except OSError as error:  # as for a local run, a full disk holds nothing up
                self._failed = True
                log.error("cannot write a log", file=self.output.path, error=error.strerror)
        self.offset += len(data)
        self.output.append(data, self.output.size)

    def close_with(self, last_line: str) -> None:
        """Append a line that the worker's log lacks. Later output overwrites it."""
        line = note_line(last_line, self._clock.now())
        line = line if self.output.scrollback[-1:] in (b"", b"\n") else b"\n" + line
        with suppress(OSError):
            self._write(line)
        self.output.append(line, self.output.size)

    def drop_last_line(self) -> None:
        with suppress(OSError):
            self._write(b"")

    def _write(self, data: bytes) -> None:
        with open(self.output.path, "r+b") as file:
            file.seek(min(self.offset, self.output.size))
            file.write(data)
            self.output.size = file.truncate()


class RemoteHandle:
    pid = None

    def __init__(self, assignment: Assignment, store: Store, clock: Clock) -> None:
        self.assignment = assignment
        self.folder = store.folder(assignment.ref.harness)
        self.log = LogCopy(self.folder.log(assignment.ref.run_id), clock, assignment.given_up_at)
        self.output = self.log.output
        self.outlives_daemon = assignment.durable
        self.state = HandleState.STOPPING if assignment.stop else HandleState.STARTING
        self.spend: Spend | None = None
        self.on_change: Callable[[], None] = lambda: None
        self.on_stop: Callable[[], None] = lambda: None
        """Set by its RemoteRun."""
        self.recorded = asyncio.Event()
        self._notes = store.notes
        self._clock = clock
        self._ending: asyncio.Future[Ending] = asyncio.Future()

    @property
    def given_up(self) -> bool:
        return self.assignment.given_up_at is not None

    async def wait(self) -> Ending:
        return await asyncio.shield(self._ending)

    def stop(self, outcome: Outcome) -> None:
        if overrules(outcome, self.assignment.stop) and not self._ending.done():
            self.assignment.stop = outcome
            self.save()
            self.set_state(HandleState.STOPPING, self.spend)
            self.on_stop()

    def detach(self) -> None:
        self.on_change = lambda: None

    def forget(self) -> None:
        self.recorded.set()

    def type(self, keys: bytes) -> None:
        """A run on a worker can be watched, but takes no keys."""

    def resize(self, rows: int, columns: int) -> None:
        """Its terminal keeps its size."""

    def set_state(self, state: HandleState, spend: Spend | None) -> None:
        if self.state is HandleState.STOPPING:
            state = self.state
        if (state, spend) != (self.state, self.spend):
            self.state, self.spend = state, spend
            harness = self.assignment.ref.harness
            with log.catch("cannot handle a run's change of state", harness=harness):
                self.on_change()

    def end(self, ending: Ending) -> None:
        self.output.close()
        self._ending.set_result(ending)

    def end_locally(self, ending: Ending) -> None:
        """End it with no report from the worker, and write the log's last line here."""
        self.log.close_with(ending.last_line(self.assignment.ref.run_id))
        self.end(ending)

    def give_up(self, ending: Ending) -> None:
        """Assume an ending. The worker is still asked, and may correct it."""
        if not (self.given_up or self._ending.done()):
            self.assignment.given_up_at = self.log.offset
            self.save()
            # It may still be running, or may have succeeded, so only a person may retry it.
            self.end_locally(replace(ending, retryable=False))

    def give_up_if_overdue(self, silence: float) -> None:
        """Give up if its worker has been silent for too long."""
        assignment, now = self.assignment, self._clock.now()
        outcome = Outcome.INTERRUPTED
        if assignment.stop in (Outcome.INTERRUPTED, Outcome.CANCELLED):
            # A shutdown cannot wait, and an operator may know that the worker is gone for good.
            outcome, overdue = assignment.stop, silence >= SILENT_AFTER
        elif assignment.deadline is None:
            overdue = silence >= MAX_SILENCE
        else:
            overdue = min(silence, now.timestamp() - assignment.deadline) >= GRACE_AFTER_DEADLINE
        if overdue:
            error = f"nothing has been heard from worker {assignment.worker}"
            self.give_up(Ending(outcome, now, error=error))

    def save(self) -> None:
        with suppress(Unavailable):  # the note is needed only if this daemon restarts
            self.assignment.save(self._notes)
