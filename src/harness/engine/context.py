"""What every part of the engine shares."""

import hashlib
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from harness.bus import Bus
from harness.clock import Clock
from harness.config.harness_table import HarnessTable
from harness.config.model import Config
from harness.config.workers_table import WorkersTable
from harness.engine.in_flight import InFlight
from harness.engine.start_failures import StartFailures
from harness.execution.executor import Handle, RunRef
from harness.execution.local import LocalExecutor
from harness.execution.plan import Plan
from harness.model.firing import Firing
from harness.model.retry import RetryPolicy
from harness.model.trials import Trial, is_trial
from harness.model.workers import LinkProblem, WorkerStatus
from harness.store.store import Store
from harness.tasks import Tasks

Changes = dict[str, list[Callable[[], None]]]
"""By harness, what is still to be done to its queue. It starts nothing meanwhile."""


class TriggeredHarness(NamedTuple):
    """A harness with a schedule or triggers. Its state is in its firings and runs."""

    name: str
    table: HarnessTable

    @property
    def retry_policy(self) -> RetryPolicy:
        return RetryPolicy(
            on_failure=self.table.restart_policy == "on-failure",
            on_interruption=self.table.restart_policy == "on-interruption",
            durable=self.table.durable,
            min_delay=self.table.restart_delay,
        )

    @property
    def steps_digest(self) -> bytes:
        return hashlib.sha256(repr(self.table.after).encode()).digest()


class TrialHarness(NamedTuple):
    trial: Trial
    table: HarnessTable


class Workers(Protocol):
    def apply(self, table: WorkersTable | None) -> None: ...

    def statuses(self) -> list[WorkerStatus]: ...

    def slots(self, pool: str) -> dict[str, int]:
        """The number of slots of each worker that takes runs now, by name."""

    def may_reconnect(self, worker: str) -> bool:
        """Whether the worker may be alive, but has not had time to contact this daemon yet."""

    def start(self, plan: Plan, worker: str, ready: Awaitable[object] | None) -> Handle:
        """See `LocalExecutor.start`."""

    def reattach(self, ref: RunRef) -> Handle | None:
        """See `LocalExecutor.reattach`."""

    async def probe(self) -> LinkProblem | None:
        """Why the workers cannot be reached just now, if so."""

    async def close(self) -> None: ...


@dataclass
class Context:
    config: Config
    store: Store
    bus: Bus
    clock: Clock
    zone: tzinfo
    executor: LocalExecutor
    socket: Path
    start_failures: StartFailures
    in_flight: InFlight = field(default_factory=InFlight)
    tasks: Tasks = field(default_factory=Tasks)
    workers: Workers | None = None
    cancelling: Changes = field(default_factory=dict)
    updating: Changes = field(default_factory=dict)
    queues_are_stale: bool = True
    """The config in force has yet to be applied to the held firings, so none of them starts."""
    trials: dict[str, TrialHarness] = field(default_factory=dict)
    """By name. They are not stored, so a trial ends when the daemon stops."""

    def find_triggered(self, name: str) -> TriggeredHarness | None:
        table = self.trials[name].table if name in self.trials else self.config.harnesses.get(name)
        return TriggeredHarness(name, table) if table and table.triggered else None

    def harnesses_with_backlog(self) -> list[TriggeredHarness]:
        """The harnesses in the config that hold any firing."""
        return list(filter(None, map(self.find_triggered, self.store.firings.backlogs())))

    def binds(self, name: str, source: str | None) -> bool:
        """Whether the config in force still has that harness, bound to that source."""
        harness = self.find_triggered(name)
        return harness is not None and (is_trial(name) or source in (None, *harness.table.triggers))

    def harness_of(self, firing: Firing) -> TriggeredHarness | None:
        """The firing's harness, unless a reload has removed it or unbound its source."""
        is_bound = self.binds(firing.harness, firing.source)
        return self.find_triggered(firing.harness) if is_bound else None

    def is_key_busy(self, name: str, key: bytes | None) -> bool:
        """Whether a run with that key is in flight or unpublished."""
        if key is None:
            return False
        in_flight = any(run.firing.key == key for run in self.in_flight.of(name))
        return in_flight or self.store.publications.holds_key(name, key)

    def is_queue_changing(self, name: str) -> bool:
        return self.queues_are_stale or name in self.cancelling or name in self.updating

    def has_slot(self, harness: TriggeredHarness) -> bool:
        """Trials leave one of a harness's slots to live work, unless it has only one."""
        runs, slots = self.in_flight.sharing(harness.name), harness.table.concurrency
        if is_trial(harness.name) and sum(is_trial(run.name) for run in runs) >= max(1, slots - 1):
            return False
        return len(runs) < slots

    def free_slots(self, pool: str) -> dict[str, int]:
        """The number of free slots of each worker in the pool that is taking runs."""
        taken = Counter(run.record.worker for run in self.in_flight)
        slots = self.workers.slots(pool) if self.workers else {}
        return {name: max(0, count - taken[name]) for name, count in slots.items()}

    def usable_slots(self, harness: TriggeredHarness) -> dict[str, int]:
        """`free_slots` for its pool, without the workers on which its runs have failed to start."""
        slots = self.free_slots(harness.table.runs_on) if harness.table.runs_on else {}
        failed = partial(self.start_failures.retry_at, harness.name)
        return {worker: free for worker, free in slots.items() if not failed(worker)}

    def worker_for(self, harness: TriggeredHarness, firing: Firing) -> str | None:
        """The worker that has the firing's session, or else the least busy. None means wait."""
        if not (self.workers and harness.table.runs_on):
            return None
        free = self.usable_slots(harness)
        if harness.table.resume and firing.key:
            worker = self.store.sessions.of(harness.name, firing.key).worker
            if worker and (worker in free or self.workers.may_reconnect(worker)):
                return worker if free.get(worker) else None
        available = [name for name, slots in free.items() if slots]
        return max(available, key=lambda name: free[name], default=None)

    def announce(self, *changes: object) -> None:
        """Publish once the open transaction has committed, and not at all if it fails."""
        for change in changes:
            self.store.db.on_commit(partial(self.bus.publish, change))

    def within_hours(self, table: HarnessTable) -> bool:
        hours = table.operating_hours
        return hours is None or hours.contains(self.clock.now(), self.zone)
