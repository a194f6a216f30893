"""What the engine asks of the workers on other machines."""

from collections.abc import Awaitable
from typing import Protocol

from harness.config.workers_table import WorkersTable
from harness.execution.executor import Handle, RunRef
from harness.execution.plan import Plan
from harness.model.workers import WorkerStatus


class Workers(Protocol):
    def apply(self, table: WorkersTable | None) -> None: ...

    def statuses(self) -> list[WorkerStatus]: ...

    def slots(self, pool: str) -> dict[str, int]:
        """The number of slots of each worker that takes runs now, by name."""

    def is_awaited(self, worker: str) -> bool:
        """Whether the worker may be alive, but has not had time to greet this daemon yet."""

    def start(self, plan: Plan, worker: str, ready: Awaitable[object] | None) -> Handle:
        """See `Executor.start`."""

    def reattach(self, ref: RunRef) -> Handle | None:
        """See `Executor.reattach`."""

    async def probe(self) -> str | None:
        """Why the workers cannot be reached just now, if so."""

    async def close(self) -> None: ...
