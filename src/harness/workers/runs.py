"""A worker's runs, from their start until they are pruned, across its restarts."""

import asyncio
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from harness import log
from harness.clock import Clock
from harness.execution.executor import Ending, Handle, HandleState, RunRef
from harness.execution.local import LocalExecutor
from harness.execution.plan import Plan
from harness.model.errors import Unavailable
from harness.model.records import Outcome
from harness.store.files import write_private
from harness.store.store import Store
from harness.tasks import Tasks
from harness.workers.cipher import Refused

KEPT_RUNS = 20
"""For each harness, not counting runs that are unpublished or that the daemon has yet to record."""
KEPT_FOR = timedelta(days=7)
HOMES_KEPT_FOR = timedelta(days=30)
_TOPIC = "held"


@dataclass
class WorkerRun:
    token: str
    ref: RunRef
    handle: Handle | None = None
    ending: Ending | None = None
    recorded: bool = False
    stop_outcome: Outcome | None = None

    @property
    def state(self) -> HandleState:
        return self.handle.state if self.handle else HandleState.RUNNING

    def stop(self, outcome: Outcome) -> None:
        """Signal the run once, though the daemon repeats the stop in every call."""
        if self.handle and not self.ending and outcome is not self.stop_outcome:
            self.stop_outcome = outcome
            self.handle.stop(outcome)


class WorkerRuns:
    def __init__(self, store: Store, environ: Mapping[str, str], clock: Clock) -> None:
        self.by_token: dict[str, WorkerRun] = {}
        self.homes = store.state_folder / "homes"
        self.changed = asyncio.Event()
        """Set, and replaced, when a run writes, changes its state or ends."""
        self._store = store
        self._clock = clock
        self._executor = LocalExecutor(store.jobs_folder, environ, clock, store.notes)
        self._tasks = Tasks()

    def running(self) -> list[WorkerRun]:
        return [run for run in self.by_token.values() if not run.ending]

    def unrecorded(self) -> list[WorkerRun]:
        return [run for run in self.by_token.values() if run.ending and not run.recorded]

    def unpublished(self) -> list[WorkerRun]:
        runs = self.by_token.values()
        return [run for run in runs if run.recorded and run.ending and run.ending.is_held]

    def notify(self, _: object = None) -> None:
        self.changed.set()
        self.changed = asyncio.Event()

    async def adopt(self) -> None:
        """Adopt the runs that an earlier process of this worker left."""
        lost = []
        for token, note in self._store.notes.notes(_TOPIC).items():
            run = self.by_token[token] = WorkerRun(token, RunRef(*note["ref"]))
            if note["ending"]:
                run.ending, run.recorded = Ending.from_json(note["ending"]), note["recorded"]
            elif handle := self._executor.reattach(run.ref):
                log.info("run adopted", **run.ref._asdict())
                self._watch(run, handle)
            else:
                lost.append(run)
        await self._executor.stop_orphans([run.ref for run in lost])
        for run in lost:
            error = "its worker's machine restarted, or its shim died"
            spend = self._executor.saved_spend(run.ref)
            ending = Ending(Outcome.INTERRUPTED, self._clock.now(), error=error, spend=spend)
            self._end(run, self._executor.take_back(run.ref) or ending)
        self._store.trash.empty()

    def start(self, token: str, plan: Plan, first_line: str, event: Path) -> None:
        """Raises HarnessError or OSError, having started nothing."""
        for other in [run for run in self.by_token.values() if run.ref == plan.ref]:
            if not other.ending:
                raise Refused("its worker is busy with a run of the same number, of another daemon")
            self._remove(other)
        folder = self._store.folder(plan.ref.harness)
        folder.create()
        self._save(run := WorkerRun(token, plan.ref))
        self.by_token[token] = run
        try:
            self._store.remove_run_files(*plan.ref)  # a power cut may have left some
            write_private(folder.log(plan.ref.run_id), first_line.encode())
            if plan.has_event:
                event.rename(folder.event(plan.ref.run_id))
            if plan.sandbox and plan.sandbox.home and plan.sandbox.home.exists():
                plan.sandbox.home.touch()
        except OSError:
            self._remove(run)
            raise
        log.info("run started", **plan.ref._asdict())
        self._watch(run, self._executor.start(plan))

    def publish(self, token: str, plan: Plan, log_size: int) -> None:
        """Start the publish phase of a run that ended here. Raises HarnessError or OSError."""
        earlier = next((run for run in self.by_token.values() if run.ref == plan.ref), None)
        if earlier is None:
            raise Refused("its worker no longer has the run's files")
        if not earlier.ending:
            raise Refused("its worker is still busy with it")
        os.truncate(self._store.folder(plan.ref.harness).log(plan.ref.run_id), log_size)
        with self._store.db.transaction():
            self._store.notes.set_note(_TOPIC, earlier.token, None)
            self._save(run := WorkerRun(token, plan.ref))
        del self.by_token[earlier.token]
        self.by_token[token] = run
        if earlier.handle:
            earlier.handle.forget()
        self._watch(run, self._executor.start(plan))

    def release(self, tokens: Iterable[str], dropped: Iterable[str]) -> None:
        """The daemon has recorded these, and will not publish `dropped`, so they may be pruned."""
        for run in filter(None, map(self.by_token.get, tokens)):
            run.recorded = True
            self._save(run)
        self._prune(set(dropped))

    async def close(self) -> None:
        """Runs go on, for the next process to adopt."""
        await self._tasks.cancel()
        for run in self.running():
            assert run.handle
            run.handle.detach()
        await self._executor.close()

    def _watch(self, run: WorkerRun, handle: Handle) -> None:
        async def await_exit() -> None:
            self._end(run, await handle.wait())

        run.handle, handle.on_change = handle, self.notify
        handle.output.watchers.add(self.notify)
        self._tasks.spawn(f"run {run.ref.harness}", await_exit())

    def _end(self, run: WorkerRun, ending: Ending) -> None:
        run.ending = ending.without_answer()
        with suppress(Unavailable):  # its shim has stored it too
            self._save(run)
        log.info("run finished", **run.ref._asdict(), outcome=ending.outcome, error=ending.error)
        self.notify()

    def _save(self, run: WorkerRun) -> None:
        ending = run.ending and run.ending.to_json()
        note = {"ref": run.ref, "ending": ending, "recorded": run.recorded}
        self._store.notes.set_note(_TOPIC, run.token, note)

    def _prune(self, dropped: set[str]) -> None:
        now, newer = self._clock.now(), Counter[str]()
        recorded = [
            (run.ending.at, run)
            for run in self.by_token.values()
            if run.ending and run.recorded and (run.token in dropped or not run.ending.is_held)
        ]
        for ended_at, run in sorted(recorded, key=lambda pair: pair[0], reverse=True):
            newer[run.ref.harness] += 1
            if newer[run.ref.harness] > KEPT_RUNS or now - ended_at > KEPT_FOR:
                self._remove(run)
        for home in self.homes.glob("*"):
            if home.stat().st_mtime < (now - HOMES_KEPT_FOR).timestamp():
                self._store.trash.discard(home)

    def _remove(self, run: WorkerRun) -> None:
        self._store.remove_run_files(*run.ref)
        self._store.notes.set_note(_TOPIC, run.token, None)
        del self.by_token[run.token]
