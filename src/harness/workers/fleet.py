"""The daemon's executor for runs on workers."""

import asyncio
import secrets
from collections.abc import Awaitable
from contextlib import suppress

from harness import log
from harness.config.workers_table import WorkersTable
from harness.engine.engine import Engine
from harness.execution.executor import Ending, Handle, HandleState, RunRef
from harness.execution.plan import Plan
from harness.execution.resolve import PUBLISH_SECONDS
from harness.model.announcements import WorkersChanged
from harness.model.errors import Unavailable
from harness.model.records import Outcome
from harness.model.workers import LinkProblem
from harness.store.publications import Stage
from harness.tasks import Tasks
from harness.workers.assignment import Assignment
from harness.workers.batcher import Batcher
from harness.workers.handle import RemoteHandle
from harness.workers.link import SHUTDOWN_SECONDS, Link, NoAnswer
from harness.workers.messages import DAEMON_QUEUE, Challenge, Hello, Welcome
from harness.workers.registry import WorkerRegistry
from harness.workers.remote_run import RemoteRun

TICK_SECONDS = 0.5


class Fleet:
    def __init__(self, engine: Engine) -> None:
        self.registry = WorkerRegistry(engine.clock, lambda: engine.bus.publish(WorkersChanged()))
        self.slots = self.registry.slots
        self.statuses = self.registry.statuses
        self.may_reconnect = self.registry.may_reconnect
        self._engine = engine
        self._store = engine.store
        self._challenge = Challenge(secrets.token_hex(8), 0)
        self._link: Link | None = None
        self._is_configured = False
        self._serving: asyncio.Task[None] | None = None
        self._tasks, self._starts = Tasks(), Tasks()
        self._calls = Batcher(self._current_link, self._tasks)
        self._runs: dict[str, tuple[RemoteRun, asyncio.Task[None]]] = {}
        """By token."""
        self._adopted: dict[RunRef, RemoteHandle] = {}
        for assignment in Assignment.stored(self._store.notes):
            self._adopt(assignment)
        # Not the daemon's tick, which has stopped while a shutdown waits for these runs.
        self._tasks.spawn("watch the workers", self._check_periodically())

    def apply(self, table: WorkersTable | None) -> None:
        self._is_configured = table is not None
        if table is None:
            self._disconnect_if_unused()
            return
        try:
            link = Link(table, "daemon", peer="the worker")
        except ValueError as error:  # a file has changed since the config was read
            log.error("cannot apply [workers]", error=error)
            return
        if not self._link or link.settings != self._link.settings:
            self._disconnect()
            self._link = link
            serving = link.serve(DAEMON_QUEUE, {Hello: self._on_hello}, self.registry.refuse)
            self._serving = self._tasks.spawn("listen for workers", serving)

    def start(self, plan: Plan, worker: str, ready: Awaitable[object] | None) -> Handle:
        chosen, now = self.registry.named(worker), self._engine.clock.now()
        assert chosen  # it was chosen in this same turn of the loop
        deadline = now.timestamp() + plan.timeout if plan.timeout else None
        assignment = Assignment(
            plan.ref, secrets.token_hex(16), worker, chosen.hello.identity, plan.durable, deadline
        )
        if plan.work_ending:
            assignment.publishes, assignment.deadline = True, now.timestamp() + PUBLISH_SECONDS
        handle = RemoteHandle(assignment, self._store, self._engine.clock)
        try:
            assignment.save(self._store.notes)
        except Unavailable as error:  # the next daemon would not know where it runs
            handle.end_locally(Ending(Outcome.FAILED, now, error=str(error), agent_started=False))
        else:
            run = RemoteRun(handle, self.registry, self._calls, self._engine.clock)
            self._follow(run, self._starts.spawn("start on a worker", run.start(plan, ready)))
        return handle

    def reattach(self, ref: RunRef) -> Handle | None:
        return self._adopted.pop(ref, None)

    async def probe(self) -> LinkProblem | None:
        return await self._link.probe() if self._link else None

    async def close(self) -> None:
        with suppress(TimeoutError):  # let the start of a durable run reach its worker
            await asyncio.wait_for(self._starts.join(), SHUTDOWN_SECONDS)
        await self._tasks.cancel()

    def _disconnect(self) -> None:
        if self._serving:
            self._serving.cancel()
        self._link = None
        self.registry.mark_all_silent()

    def _disconnect_if_unused(self) -> None:
        """Without `[workers]`, the link lasts until the runs that were started over it end."""
        is_needed = any(not run.handle.given_up for run, _ in self._runs.values())
        if self._link and not (self._is_configured or is_needed):
            self._disconnect()

    def _adopt(self, assignment: Assignment) -> None:
        stored = self._store.runs.get(*assignment.ref)
        is_running = stored and stored.record.outcome is Outcome.RUNNING
        if assignment.publishes:
            publication = self._store.publications.of_run(*assignment.ref)
            is_running = publication and publication.stage is Stage.STARTED
        if not is_running and assignment.given_up_at is None:
            with suppress(Unavailable):
                assignment.delete(self._store.notes)
            return
        handle = RemoteHandle(assignment, self._store, self._engine.clock)
        if is_running:
            self._adopted[assignment.ref] = handle
            handle.log.drop_last_line()
            assignment.given_up_at = None
            handle.save()
            handle.set_state(HandleState.RUNNING, None)
            if not assignment.durable:
                handle.stop(Outcome.INTERRUPTED)
        else:
            handle.recorded.set()
        self._follow(RemoteRun(handle, self.registry, self._calls, self._engine.clock))

    def _follow(self, run: RemoteRun, starting: Awaitable[None] | None = None) -> None:
        handle, assignment = run.handle, run.handle.assignment

        async def follow() -> None:
            if starting:
                await starting
            late = await run.follow()
            await handle.recorded.wait()
            # If this fails, the worker keeps the run for the next daemon.
            with self._store.db.transaction():
                if late and not assignment.publishes:
                    self._engine.correct_ending(assignment.ref, late)
                assignment.delete(self._store.notes)
            del self._runs[assignment.token]

        task = self._tasks.spawn(f"run {assignment.ref.harness}", follow())
        self._runs[assignment.token] = run, task

    def _current_link(self) -> Link:
        if self._link is None:
            raise NoAnswer("the config has no [workers] table")
        return self._link

    async def _on_hello(self, hello: Hello) -> Welcome:
        challenge = self._challenge = Challenge(self._challenge.boot, self._challenge.number + 1)
        if hello.challenge.boot != challenge.boot:
            return Welcome(challenge, None)
        if self.registry.register(hello):
            for run, _ in self._runs.values():
                if run.handle.assignment.identity == hello.identity:
                    run.retry_call()
                elif run.handle.assignment.worker == hello.name:
                    error = f"worker {hello.name} has come back without its state folder"
                    now = self._engine.clock.now()
                    run.handle.give_up(Ending(Outcome.INTERRUPTED, now, error=error))
            self._engine.worker_joined()
        recorded = [token for token in hello.ended if token not in self._runs]
        waiting = self._store.publications.of_run
        dropped = [token for token, ref in hello.unpublished.items() if not waiting(*ref)]
        return Welcome(challenge, recorded, dropped)

    async def _check_periodically(self) -> None:
        while True:
            await self._engine.clock.sleep(TICK_SECONDS)
            with log.catch("a tick failed"):
                self.registry.tick()
                for run, task in list(self._runs.values()):
                    self._check(run.handle, task)
                self._disconnect_if_unused()

    def _check(self, handle: RemoteHandle, task: asyncio.Task[None]) -> None:
        assignment = handle.assignment
        handle.give_up_if_overdue(self.registry.silence(assignment.identity))
        if handle.given_up and (assignment.publishes or not self._store.runs.get(*assignment.ref)):
            assignment.delete(self._store.notes)
            del self._runs[assignment.token]
            task.cancel()
