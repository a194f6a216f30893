"""A ticket follows one firing from the queue to its end, for a client that waits for it."""

import asyncio
from itertools import count
from typing import Literal

from harness.bus import Bus
from harness.model.announcements import FiringDequeued, RunFinished
from harness.model.errors import Unavailable, UsageError
from harness.model.firing import Decision
from harness.model.records import RunRecord

MAX_TICKETS = 1024


class Tickets:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._numbers = count(1)
        self._decisions: dict[int, Decision] = {}
        self._changed = asyncio.Event()
        self._closing = False
        bus.on(FiringDequeued, self._firing_dequeued)
        bus.on(RunFinished, self._run_finished)

    def check_room(self) -> None:
        if len(self._decisions) >= MAX_TICKETS:
            raise UsageError(f"this connection already waits for {MAX_TICKETS} firings")

    def issue(self, decision: Decision) -> int:
        self._decisions[number := next(self._numbers)] = decision
        return number

    async def wait(self, number: int, until: Literal["recorded", "ended"]) -> RunRecord:
        while decision := self._decisions.get(number):
            record = decision.record
            ended = record is not None and record.outcome.is_final
            if record and (ended or until == "recorded"):
                if until == "ended":
                    self._update(number, None)
                return record
            if self._closing:
                self._update(number, None)
                raise Unavailable("the daemon has stopped; this firing goes on under the next one")
            await self._changed.wait()
        raise UsageError(f"this connection holds no ticket {number}")

    async def drain(self) -> None:
        """At shutdown, wait until the client has fetched the result of every ticket."""
        self._closing = True
        self._wake()
        while self._decisions:
            await self._changed.wait()

    def close(self) -> None:
        self._bus.off(FiringDequeued, self._firing_dequeued)
        self._bus.off(RunFinished, self._run_finished)
        self._decisions.clear()
        self._wake()

    def _firing_dequeued(self, change: FiringDequeued) -> None:
        for number, decision in self._decisions.items():
            if decision.firing_id == change.firing.id and not decision.record:
                self._update(number, decision._replace(record=change.record))

    def _run_finished(self, change: RunFinished) -> None:
        for number, decision in self._decisions.items():
            run = decision.record and (decision.harness, decision.record.run_id)
            if run == (change.name, change.record.run_id):
                self._update(number, decision._replace(record=change.record))

    def _update(self, number: int, decision: Decision | None) -> None:
        if decision:
            self._decisions[number] = decision
        else:
            del self._decisions[number]
        self._wake()

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
