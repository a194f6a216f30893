"""Watches the runs in flight until they end, across the daemon's start and shutdown."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial

from harness import log
from harness.engine.context import Context
from harness.engine.dispatcher import Dispatcher
from harness.engine.finisher import Finisher
from harness.engine.in_flight import Run
from harness.execution.executor import Handle, HandleState, RunRef
from harness.model.announcements import HarnessChanged
from harness.model.errors import Unavailable
from harness.model.firing import Firing
from harness.model.pacing import MAX_TRIES
from harness.model.records import Outcome


class Supervisor:
    def __init__(self, context: Context, dispatcher: Dispatcher, finisher: Finisher) -> None:
        self._context = context
        self._dispatcher = dispatcher
        self._finisher = finisher
        self._waiters: dict[Run, asyncio.Task[None]] = {}

    def adopt(self) -> list[Run]:
        """Reattach the runs of an earlier daemon. Returns those that cannot be reattached."""
        store, lost = self._context.store, []
        firings = {(firing.harness, firing.run_id): firing for firing in store.firings.running()}
        for name, kind, record in store.runs.in_flight():
            # A run from a database of format 1 has no firing, and is not retried.
            firing = firings.get((name, record.run_id)) or Firing(
                name, record.trigger, record.started_at, attempt=MAX_TRIES
            )
            run = Run(firing, record, kind or "command")
            executor = self._context.workers if record.worker else self._context.executor
            run.handle = executor.reattach(RunRef(name, record.run_id)) if executor else None
            self._context.in_flight.add(run)
            if run.handle is None:
                lost.append(run)
        return lost

    def watch(self, run: Run) -> None:
        assert run.handle
        run.handle.on_change = partial(self._phase_changed, run)
        waiter = self._await_exit(run, run.handle)
        self._waiters[run] = self._context.tasks.spawn(f"run {run.name}", waiter)
        self._context.announce(HarnessChanged(run.name))

    def tick(self) -> None:
        """Try again to record the endings that could not be written."""
        for run in self._context.in_flight:
            if run.ending:
                with suppress(Unavailable):  # logged when it first happened
                    self._finisher.finish(run, run.ending)

    def detachable(self) -> list[Run]:
        """The runs that would go on without the daemon."""
        runs = self._context.in_flight
        return [run for run in runs if run.handle and run.handle.outlives_daemon and not run.ending]

    async def shut_down(self, *, everything: bool) -> None:
        """Interrupt the runs in flight. Detachable ones go on, unless `everything` is set."""
        if not everything:
            for run in self.detachable():
                assert run.handle
                run.handle.detach()
                self._waiters[run].cancel()
                self._context.in_flight.remove(run)
        for run in self._context.in_flight:
            run.stop(Outcome.INTERRUPTED)
            self._context.announce(HarnessChanged(run.name))
        await self._context.tasks.join()

    def _phase_changed(self, run: Run) -> None:
        if run.handle and run.handle.state is HandleState.RUNNING and not run.start_logged:
            run.start_logged = True
            log.info(
                "run started", harness=run.name, run_id=run.record.run_id, source=run.record.source
            )
        if run.handle and run.handle.spend not in (None, run.record.agent):
            run.record = replace(run.record, agent=run.handle.spend)
            with suppress(Unavailable):  # the ending brings the sum again
                self._context.store.runs.update(run.name, run.record)
        self._context.announce(HarnessChanged(run.name))

    async def _await_exit(self, run: Run, handle: Handle) -> None:
        try:
            run.ending = await handle.wait()
        finally:
            del self._waiters[run]
        try:
            self._finisher.finish(run, run.ending)
        except Exception as error:
            log.fault("cannot record the end of a run yet", error, harness=run.name)
            self._context.announce(HarnessChanged(run.name))
        else:
            self._dispatcher.dispatch()
            self._dispatcher.set_alarm()
