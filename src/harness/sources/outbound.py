"""The base of channels and polls: sources whose events the daemon fetches in a task."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, MutableMapping
from datetime import datetime, timedelta
from typing import Generic, TypeVar

from harness.clock import JumpDetector
from harness.config.source_table import SourceTable
from harness.model.errors import Unavailable
from harness.model.units import rfc3339
from harness.payloads.envelope import Event
from harness.protocol import messages
from harness.sources.delivery_record import Accepted
from harness.sources.source import (
    BoundHarnesses,
    DeliveryOutcome,
    Source,
    SourceContext,
    SourceState,
)
from harness.tasks import Tasks

T = TypeVar("T", bound=SourceTable)

MIN_SLEEP = timedelta(seconds=10)
"""A jump of the wall clock by this much means that the machine has slept."""


class OutboundSource(Source, ABC, Generic[T]):
    table: T

    def __init__(
        self,
        reference: str,
        context: SourceContext,
        tasks: Tasks,
        locks: MutableMapping[object, asyncio.Lock],
    ) -> None:
        super().__init__(reference, context)
        self._tasks = tasks
        self._locks = locks
        self._task: asyncio.Task[None] | None = None
        self._down_since: datetime | None = None
        self._jumps = JumpDetector(context.clock)

    def configure(self, table: T, bound: BoundHarnesses) -> None:
        keep_running = self._task is not None and self._can_keep_running(table)
        self.table = table
        self.harnesses = list(bound)
        self._bound = bound
        if not table.enabled or not bound:
            self.disconnect()
            self._down_since = None
            self.set_state(SourceState.UNBOUND if table.enabled else SourceState.DISABLED)
        elif not keep_running:
            self._connect()
            self.set_state(SourceState.CONNECTING)

    def disconnect(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = None

    def view(self) -> messages.Source:
        view = super().view()
        if self._down_since:
            view["down_since"] = rfc3339(self._down_since)
        return view

    @abstractmethod
    def tick(self) -> None: ...

    @abstractmethod
    def _can_keep_running(self, table: T) -> bool:
        """Whether the running task can be kept under this new table."""

    @abstractmethod
    def _connect(self) -> None:
        """Start the source's task, by calling `_start`."""

    def _start(self, work: Callable[[], Awaitable[None]], lock_key: object) -> None:
        """Replace the task. The new one waits for any other with the same `lock_key` to end."""

        async def locked() -> None:
            async with self._locks.setdefault(lock_key, asyncio.Lock()):
                await work()

        self.disconnect()
        self._task = self._tasks.spawn(self.reference, locked())

    def _sleep_began_at(self) -> datetime | None:
        """When the machine went to sleep, if it has since the last call."""
        jump = self._jumps.check()
        return jump.since if jump.ahead >= MIN_SLEEP else None

    async def _deliver(
        self, event: Event, bound: BoundHarnesses, identity: bytes, name: str | None = None
    ) -> Accepted | None:
        """Fire the harnesses, and wait until that is safe on disk. None if the disk failed."""
        now, subject = self._context.clock.now(), self.table.subject_of(event)
        try:
            accepted = self.accept(event, bound, subject=subject, identity=identity)
            await self.synced(accepted)
        except Unavailable:
            self.record_delivery(now, None, event=name, event_id=event.event_id, subject=subject)
            return None
        not_fired: DeliveryOutcome | None = None if accepted.missed_by else "ignored"
        self.record_delivery(
            now,
            "fired" if accepted.fired else not_fired,
            event=name,
            event_id=event.event_id,
            subject=subject,
            accepted=accepted,
        )
        return accepted
