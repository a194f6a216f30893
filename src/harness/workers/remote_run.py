"""The daemon's side of one run on a worker: it sends the start, and copies back the results.

Only the worker knows what became of a run. A failed call says nothing about it, so calls are
repeated until the worker has answered.
"""

import asyncio
from collections.abc import Awaitable, Coroutine
from dataclasses import replace
from datetime import timedelta
from functools import partial

from harness import log
from harness.clock import Clock
from harness.execution import output
from harness.execution.executor import Ending, HandleState
from harness.execution.plan import Plan
from harness.model.errors import HarnessError
from harness.model.records import Outcome, Reason
from harness.model.units import KIB
from harness.paths import private_opener
from harness.workers import link
from harness.workers.batcher import Batcher
from harness.workers.handle import RemoteHandle
from harness.workers.link import NoAnswer, Undelivered
from harness.workers.messages import (
    CHUNK,
    FetchFile,
    Lease,
    Progress,
    PutEvent,
    Query,
    RunFile,
    Start,
    copied_files,
)
from harness.workers.portable_plan import make_portable
from harness.workers.registry import WorkerRegistry

SMALL_EVENT = 256 * KIB


class RemoteRun:
    def __init__(
        self, handle: RemoteHandle, registry: WorkerRegistry, calls: Batcher, clock: Clock
    ) -> None:
        self.handle = handle
        self._assignment = handle.assignment
        self._registry = registry
        self._calls = calls
        self._clock = clock
        self._call: asyncio.Task[None] | None = None
        self._state = HandleState.STARTING
        """As the worker last reported it."""
        self._sent = False
        self._unconfirmed_boot: str | None = None
        """The worker process that the start was sent to, until it answers."""
        self._refusal: str | None = None
        self._ending: Ending | None = None
        self._copy_failed = False
        self._done = False
        handle.on_stop = self.retry_call

    def retry_call(self) -> None:
        """Cancel the call in progress, so that a new one is made."""
        if self._call:
            self._call.cancel()

    async def start(self, plan: Plan, ready: Awaitable[object] | None) -> None:
        """Send the start, at most once."""
        if not self._assignment.stop:
            await self._cancellable(self._send_start(plan, ready))
        if not (self._sent or self._done):
            self._end_locally(self._not_taken())

    async def follow(self) -> Ending | None:
        """Follow the run to its end. Returns the real ending if the daemon had given up on it."""
        while not self._done:
            await self._cancellable(self._query())
        return self._ending if self.handle.given_up else None

    async def _cancellable(self, call: Coroutine[object, None, None]) -> None:
        self._call = task = asyncio.create_task(call)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        if not task.cancelled() and (error := task.exception()):
            log.fault("cannot follow a run", error, harness=self._assignment.ref.harness)
            await asyncio.sleep(link.RETRY_SECONDS)

    async def _send_start(self, plan: Plan, ready: Awaitable[object] | None) -> None:
        try:
            if ready:
                await asyncio.shield(ready)
            start = await self._send_event(make_portable(plan))
            self._sent = True
            self._unconfirmed_boot = start.lease.boot
            progress = await self._calls.ask(start.lease.queue, start)
        except NoAnswer as error:
            self._registry.mark_silent(self._assignment.identity)
            if self._sent and isinstance(error, Undelivered):
                # Add a stop to each query, so that the worker refuses the start if it arrives late.
                ending = self._not_taken()
                self._assignment.stop = Outcome.INTERRUPTED
                self.handle.give_up(ending)
        except (HarnessError, OSError) as error:
            self._refusal = error.strerror if isinstance(error, OSError) else str(error)
        else:
            await self._apply(progress, start.lease)

    async def _send_event(self, plan: Plan) -> Start:
        """Upload a large event in pieces. Returns the start, which carries the last small piece."""
        token, offset, piece = self._assignment.token, 0, b""
        log_size = self.handle.log.offset
        if plan.work_ending:  # the worker has the run's files
            return Start(token, self._current_lease(), plan, "", log_size)
        if plan.has_event:
            with self.handle.folder.event(plan.ref.run_id).open("rb") as event:
                while len(piece := event.read(CHUNK)) > SMALL_EVENT:
                    lease = self._current_lease()
                    await self._calls.link().call(
                        lease.queue, PutEvent(token, lease, offset, piece)
                    )
                    offset += len(piece)
        first_line = self.handle.output.path.read_bytes().decode()
        return Start(token, self._current_lease(), plan, first_line, log_size, offset, piece)

    async def _query(self) -> None:
        assignment = self._assignment
        try:
            lease = self._current_lease()
            query = Query(assignment.token, self.handle.log.offset, self._state, assignment.stop)
            await self._apply(await self._calls.ask(lease.queue, query), lease)
        except NoAnswer:
            await asyncio.sleep(link.RETRY_SECONDS)

    async def _apply(self, progress: Progress, lease: Lease) -> None:
        now, handle = self._clock.now(), self.handle
        if progress.missing:
            self._refusal = self._refusal or progress.refusal
            error = f"worker {self._assignment.worker} has no trace of it"
            lost = Ending(Outcome.INTERRUPTED, now, error=error)
            # Only the process that got the start can be sure that the run never began.
            self._end_locally(self._not_taken() if self._unconfirmed_boot == lease.boot else lost)
            return
        self._unconfirmed_boot, self._state = None, progress.state
        handle.log.add(progress.data)
        handle.set_state(progress.state, progress.spend)
        if progress.ending:
            try:
                for file, size in progress.files.items():
                    await self._fetch(file, min(size, output.MAX_RUN_LOG), lease)
            except OSError as problem:
                await self._wait_for_disk(problem)
                return
            at = now - timedelta(seconds=progress.ended_ago)  # the two clocks may differ
            self._ending = replace(Ending.from_json(progress.ending), at=at)
            self._done = True
            if not handle.given_up:
                handle.end(self._ending)

    async def _fetch(self, file: RunFile, size: int, lease: Lease) -> None:
        path = copied_files(self.handle.folder, self._assignment.ref.run_id)[file]
        with open(path, "wb", opener=private_opener) as copy:
            for offset in range(0, size, CHUNK):
                fetch = FetchFile(self._assignment.token, file, offset)
                chunk = await self._calls.link().call(lease.queue, fetch)
                copy.write(chunk.data[: size - offset])

    async def _wait_for_disk(self, problem: OSError) -> None:
        """The next query brings the ending again. A stop or a shutdown cannot wait for that."""
        assignment = self._assignment
        if not self._copy_failed:
            log.error("cannot copy a run's files yet", **assignment.ref._asdict(), error=problem)
        self._copy_failed = True
        if assignment.stop:
            error = f"cannot copy its files from worker {assignment.worker}: {problem.strerror}"
            self.handle.give_up(Ending(assignment.stop, self._clock.now(), error=error))
        await asyncio.sleep(link.RETRY_SECONDS)

    def _current_lease(self) -> Lease:
        if worker := self._registry.online(self._assignment.identity):
            return worker.hello.lease
        raise Undelivered("the worker is silent")

    def _not_taken(self) -> Ending:
        ending = partial(Ending, at=self._clock.now(), agent_started=False)
        if self._assignment.stop:
            return ending(self._assignment.stop)
        if self._refusal:
            error = f"cannot start: {self._refusal}"
            return ending(Outcome.FAILED, error=error, reason=Reason.NOT_STARTED)
        error = f"worker {self._assignment.worker} did not take it, so its firing is held again"
        return ending(Outcome.INTERRUPTED, error=error, reason=Reason.NOT_TAKEN)

    def _end_locally(self, ending: Ending) -> None:
        self._done = True
        if ending.reason is Reason.NOT_TAKEN:  # so that the retry avoids this worker
            self._registry.mark_silent(self._assignment.identity)
        if not self.handle.given_up:
            self.handle.end_locally(ending)
