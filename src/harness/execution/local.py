"""The executor for this machine: each run is executed by a shim."""

import asyncio
import errno
import os
import pickle
from collections.abc import Awaitable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness import log
from harness.clock import Clock
from harness.execution.ending import Ending, Publishing
from harness.execution.executor import Handle, HandleState
from harness.execution.fork_server import FORK_SERVER
from harness.execution.handle import LocalHandle
from harness.execution.orphans import Orphans
from harness.execution.output import Output
from harness.execution.plan import Plan, RunRef
from harness.execution.resolve import Resolver
from harness.execution.shim.folder import ShimFolder, may_go_back
from harness.execution.spend import Spend, saved_spend
from harness.model.errors import Unavailable
from harness.model.records import Outcome
from harness.store.files import remove_tree
from harness.store.folder import JobFolder
from harness.store.notes import Notes
from harness.tasks import Tasks

SETTLE_SECONDS = 0.01
"""How long bookkeeping waits after a process has started, so as not to slow it down."""
SHORTAGE_INTERVAL = 0.05
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.ETOOMANYREFS)


class LocalExecutor:
    def __init__(
        self, jobs_folder: Path, environ: Mapping[str, str], clock: Clock, notes: Notes
    ) -> None:
        self._jobs_folder = jobs_folder
        self._environ = environ
        self._clock = clock
        self._orphans = Orphans(jobs_folder, notes, clock)
        self._tasks = Tasks()
        self._handles: dict[str, set[LocalHandle]] = {}
        """By harness. Each stays until the last process that its run left behind is gone."""
        self._removals: dict[RunRef, asyncio.Task[None]] = {}
        FORK_SERVER.start()

    def start(self, plan: Plan, ready: Awaitable[object] | None = None) -> Handle:
        """Never raises. The run's log and event file must exist already.

        No process starts until `ready` is done. If that raises Unavailable, the run fails.
        """
        handle = self._handle(plan.ref, durable=plan.adoptable)
        if plan.resident:
            with suppress(OSError):  # the shim says why, when it cannot open the log
                JobFolder(self._jobs_folder, plan.ref.harness).create()
        if plan.work_ending:  # it uses the folder of the run's earlier shim again
            self._shim_folder(plan.ref).remove()
            ready = self._removals.get(plan.ref)
        if may_go_back(plan):
            with suppress(OSError):  # the shim says why, when it cannot use the folder
                self.mark_pending(plan.ref)
        for note in plan.notes:
            handle.note(note)
        # Runs may overlap each other, but not an ended run's leftovers or a resident's process.
        blockers = [
            other
            for other in self._handles.get(plan.ref.harness, ())
            if other.ended or plan.resident or not other.ref.run_id
        ]
        launched = not (ready or blockers) and self._launch(plan, handle)
        self._track(handle)
        if not launched:
            waiting = self._launch_later(plan, handle, ready, blockers)
            self._tasks.spawn(f"start {plan.ref.harness}", waiting)
        return handle

    def reattach(self, ref: RunRef) -> Handle | None:
        """A run that has outlived an earlier daemon, whether or not it has ended since."""
        if handle := self._find(ref):
            return handle
        # A shim listens before it claims its run, so one that was slow to begin is found now.
        folder = self._shim_folder(ref)
        if not folder.withdraw() and (handle := self._find(ref)):
            return handle
        folder.abandon()
        return None

    def mark_pending(self, ref: RunRef) -> None:
        """Raises OSError. See `take_back`."""
        self._shim_folder(ref).mark_pending()

    def take_back(self, ref: RunRef) -> Ending | None:
        """An ending for a lost run whose agent has not started, and now never will."""
        if not self._shim_folder(ref).withdraw():
            return None
        handle = self._handle(ref, durable=True)
        error = "a crash cut it off before its agent started"
        ending = Ending.before_agent(Outcome.INTERRUPTED, self._clock.now(), error, goes_back=True)
        handle.note(ending.last_line(ref.run_id))
        return ending

    def saved_spend(self, ref: RunRef) -> Spend | None:
        """What a run that has no ending had spent, if it was relayed."""
        return saved_spend(self._shim_folder(ref).path)

    async def stop_orphans(self, refs: Collection[RunRef]) -> None:
        """Stop what a crashed daemon left: these runs, its residents and any leftovers."""
        adopted = [handle.ref for handles in self._handles.values() for handle in handles]
        await self._orphans.stop(refs, adopted)

    async def close(self) -> None:
        """Wait for the runs that are being stopped."""
        await self._tasks.join()

    def _find(self, ref: RunRef) -> Handle | None:
        folder = self._shim_folder(ref)
        if not folder.is_compatible():
            return None
        handle = self._handle(ref, durable=True)
        handle.state = HandleState.RUNNING
        if connection := folder.connect():
            handle.connect(connection)
            self._track(handle)
        elif not (ending := folder.ending()):
            return None
        elif ending.publishing is Publishing.CUT_OFF:  # its step may still be running
            handle.released.set()
            self._track(handle)
        else:
            handle.end(ending)
        return handle

    def _handle(self, ref: RunRef, *, durable: bool) -> LocalHandle:
        output = Output(JobFolder(self._jobs_folder, ref.harness).log(ref.run_id), self._clock)
        return LocalHandle(
            ref, output, self._clock, partial(self._remove_shim_folder, ref), durable
        )

    def _shim_folder(self, ref: RunRef) -> ShimFolder:
        return ShimFolder(JobFolder(self._jobs_folder, ref.harness).shim(ref.run_id))

    def _launch(self, plan: Plan, handle: LocalHandle) -> bool:
        """Give the plan to a shim, or fail it. False if it must wait for free descriptors."""
        folder, connection = JobFolder(self._jobs_folder, plan.ref.harness), None
        try:
            connection = FORK_SERVER.take_shim()
            os.close(os.dup(connection.fileno()))  # reading an env file will take one more
            script = Resolver(plan, folder, self._environ).script(handle.stopped_as)
            handle.connect(connection, pickle.dumps(script))
        except Exception as error:
            if connection:
                connection.close()
            if isinstance(error, OSError) and error.errno in _SHORTAGES:
                return False
            log.fault("a start failed", error, harness=plan.ref.harness)
            reason = error.strerror if isinstance(error, OSError) else "see the daemon's log"
            handle.fail(f"cannot start: {reason}", agent_started=False, goes_back=may_go_back(plan))
        return True

    async def _launch_later(
        self,
        plan: Plan,
        handle: LocalHandle,
        ready: Awaitable[object] | None,
        blockers: list[LocalHandle],
    ) -> None:
        try:
            if ready:
                await asyncio.shield(ready)
        except Unavailable as error:
            handle.fail(str(error), agent_started=False, goes_back=may_go_back(plan))
            return
        for other in blockers:
            await other.released.wait()
        while not self._launch(plan, handle):
            await asyncio.sleep(SHORTAGE_INTERVAL)

    def _track(self, handle: LocalHandle) -> None:
        self._handles.setdefault(handle.ref.harness, set()).add(handle)
        call_later = asyncio.get_running_loop().call_later
        handle.on_process = lambda pid: call_later(SETTLE_SECONDS, self._after_start, handle, pid)
        self._tasks.spawn(f"run {handle.ref.harness}", self._await_exit(handle))

    def _after_start(self, handle: LocalHandle, pid: int) -> None:
        FORK_SERVER.fork_ahead()
        if not (handle.outlives_daemon or handle.released.is_set()):
            self._orphans.remember(handle.ref, pid)

    async def _await_exit(self, handle: LocalHandle) -> None:
        await handle.released.wait()
        self._orphans.forget(handle.ref)
        self._handles[handle.ref.harness].remove(handle)
        if not self._handles[handle.ref.harness]:
            del self._handles[handle.ref.harness]
        if handle.ended or handle.detached:
            return
        ending = self._shim_folder(handle.ref).ending() or handle.checkpoint
        if ending and ending.publishing is not Publishing.CUT_OFF:  # it ended as it was adopted
            handle.end(ending)
            return
        with log.catch("cannot stop a run's processes", harness=handle.ref.harness):
            await self._orphans.stop_one(handle.ref, handle.pid)
        if ending:
            handle.note(ending.last_line(handle.ref.run_id))
            handle.end(replace(ending, at=self._clock.from_system(ending.at)))
            return
        handle.spend = self.saved_spend(handle.ref) or handle.spend
        goes_back = self._shim_folder(handle.ref).withdraw()
        started = not goes_back and handle.state is not HandleState.STARTING
        error = "the run's shim died"
        if not handle.shim_has_replied:
            error = "cannot start: no shim could be forked; check the limit on processes"
        handle.fail(error, agent_started=started, goes_back=goes_back)

    def _remove_shim_folder(self, ref: RunRef) -> None:
        async def remove(path: Path) -> None:
            # A sandbox's HOME is in it, and may be large.
            with suppress(FileNotFoundError):  # it has been pruned meanwhile
                await asyncio.to_thread(remove_tree, path)

        handles = self._handles.get(ref.harness, ())
        if any(other.ref == ref and not other.ended for other in handles):
            return  # its after steps have begun meanwhile, and use the folder
        if not (folder := self._shim_folder(ref)).remove():
            task = self._tasks.spawn(f"forget {ref.harness}", remove(folder.path))
            self._removals[ref] = task
            task.add_done_callback(lambda _: self._removals.pop(ref, None))
