"""Taking one run to its worker, and bringing back its log, files and ending.

The worker's disk is the authority. A call that fails says nothing about the run, so the courier
asks again until the worker itself has answered.
"""

import asyncio
from collections.abc import Awaitable, Coroutine
from dataclasses import replace
from datetime import timedelta
from functools import partial

from harness import log
from harness.clock import Clock
from harness.execution import output
from harness.execution.executor import Ending, Phase
from harness.execution.plan import Plan
from harness.model.errors import HarnessError
from harness.model.records import Outcome, Reason
from harness.model.units import KIB
from harness.paths import private_opener
from harness.workers import link
from harness.workers.batcher import Batcher
from harness.workers.handle import RemoteHandle
from harness.workers.link import NoAnswer, Undelivered
from harness.workers.messages import CHUNK, Fetch, Follow, Progress, Put, RunFile, Start, Ticket
from harness.workers.roster import Roster
from harness.workers.travel import pack

SMALL_EVENT = 256 * KIB


class Courier:
    def __init__(self, handle: RemoteHandle, roster: Roster, calls: Batcher, clock: Clock) -> None:
        self.handle = handle
        self._assignment = handle.assignment
        self._roster = roster
        self._calls = calls
        self._clock = clock
        self._step: asyncio.Task[None] | None = None
        self._phase = Phase.STARTING
        """As the worker last told it."""
        self._sent = False
        self._in_doubt: str | None = None
        """The worker's process to which a start was sent, until it answers."""
        self._refusal: str | None = None
        self._ending: Ending | None = None
        self._done = False
        handle.on_stop = self.ask_again

    def ask_again(self) -> None:
        """Drop the call that is under way."""
        if self._step:
            self._step.cancel()

    async def deliver(self, plan: Plan, ready: Awaitable[object] | None) -> None:
        """Send the start, once and never again."""
        if not self._assignment.stop:
            await self._take_step(self._deliver(plan, ready))
        if not (self._sent or self._done):
            self._end_here(self._not_taken())

    async def collect(self) -> Ending | None:
        """Follow the run to its end. Returns the true ending if another was presumed."""
        while not self._done:
            await self._take_step(self._follow())
        return self._ending if self.handle.given_up else None

    async def _take_step(self, step: Coroutine[object, None, None]) -> None:
        self._step = task = asyncio.create_task(step)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        if not task.cancelled() and (error := task.exception()):
            log.fault("cannot follow a run", error, harness=self._assignment.ref.harness)
            await asyncio.sleep(link.RETRY_SECONDS)

    async def _deliver(self, plan: Plan, ready: Awaitable[object] | None) -> None:
        try:
            if ready:
                await asyncio.shield(ready)
            start = await self._send_event(pack(plan))
            self._sent, self._in_doubt = True, start.ticket.boot
            progress = await self._calls.ask(start.ticket.queue, start)
        except NoAnswer as error:
            self._roster.mark_silent(self._assignment.identity)
            if self._sent and isinstance(error, Undelivered):
                # It is followed all the same, so that the worker would refuse a copy of the start.
                ending, self._assignment.stop = self._not_taken(), Outcome.INTERRUPTED
                self.handle.give_up(ending)
        except (HarnessError, OSError) as error:
            self._refusal = error.strerror if isinstance(error, OSError) else str(error)
        else:
            await self._take_in(progress, start.ticket)

    async def _send_event(self, plan: Plan) -> Start:
        """All but a small rest, which goes with the start."""
        token, offset, piece = self._assignment.token, 0, b""
        if plan.has_event:
            with self.handle.folder.event(plan.ref.run_id).open("rb") as event:
                while len(piece := event.read(CHUNK)) > SMALL_EVENT:
                    ticket = self._ticket()
                    await self._calls.link().call(ticket.queue, Put(token, ticket, offset, piece))
                    offset += len(piece)
        first_line = self.handle.output.path.read_bytes().decode()
        return Start(token, self._ticket(), plan, first_line, offset, piece)

    async def _follow(self) -> None:
        assignment = self._assignment
        try:
            ticket = self._ticket()
            follow = Follow(assignment.token, self.handle.log.offset, self._phase, assignment.stop)
            await self._take_in(await self._calls.ask(ticket.queue, follow), ticket)
        except NoAnswer:
            await asyncio.sleep(link.RETRY_SECONDS)

    async def _take_in(self, progress: Progress, ticket: Ticket) -> None:
        now, handle = self._clock.now(), self.handle
        if progress.missing:
            self._refusal = self._refusal or progress.refusal
            error = f"worker {self._assignment.worker} has no trace of it"
            lost = Ending(Outcome.INTERRUPTED, now, error=error)
            # Only the process that was to start it can be sure that it never did.
            self._end_here(self._not_taken() if self._in_doubt == ticket.boot else lost)
            return
        self._in_doubt, self._phase = None, progress.phase
        handle.log.add(progress.data)
        handle.move(progress.phase)
        if progress.ending:
            for file, size in progress.files.items():
                await self._fetch(file, min(size, output.MAX_RUN_LOG), ticket)
            at = now - timedelta(seconds=progress.ended_ago)  # the two clocks may differ
            self._ending, self._done = replace(Ending.from_json(progress.ending), at=at), True
            if not handle.given_up:
                handle.end(self._ending)

    async def _fetch(self, file: RunFile, size: int, ticket: Ticket) -> None:
        folder, run_id = self.handle.folder, self._assignment.ref.run_id
        path = folder.prompt(run_id) if file == "prompt" else folder.result(run_id)
        try:
            with open(path, "wb", opener=private_opener) as copy:
                for offset in range(0, size, CHUNK):
                    fetch = Fetch(self._assignment.token, file, offset)
                    copy.write(
                        (await self._calls.link().call(ticket.queue, fetch)).data[: size - offset]
                    )
        except OSError as error:
            log.error("cannot copy a run's file", file=path, error=error.strerror)

    def _ticket(self) -> Ticket:
        if member := self._roster.omit_none(self._assignment.identity):
            return member.hello.ticket
        raise Undelivered("the worker is silent")

    def _not_taken(self) -> Ending:
        ending = partial(Ending, at=self._clock.now(), agent_started=False)
        if self._assignment.stop:
            return ending(self._assignment.stop)
        if self._refusal:
            return ending(Outcome.FAILED, error=f"cannot start: {self._refusal}")
        error = f"worker {self._assignment.worker} did not take it, so its firing is held again"
        return ending(Outcome.INTERRUPTED, error=error, reason=Reason.NOT_TAKEN)

    def _end_here(self, ending: Ending) -> None:
        self._done = True
        if ending.reason is Reason.NOT_TAKEN:  # or its firing would come straight back
            self._roster.mark_silent(self._assignment.identity)
        if not self.handle.given_up:
            self.handle.end_here(ending)
