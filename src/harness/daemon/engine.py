"""Sources joined to harnesses, over one store."""

import sqlite3
from datetime import tzinfo
from typing import TYPE_CHECKING

from harness.bus import Bus
from harness.config.harness_table import HarnessTable
from harness.config.model import Config
from harness.daemon.settings import Settings
from harness.engine.context import Context, Job
from harness.engine.jobs import Jobs
from harness.engine.resident import Resident
from harness.engine.residents import Residents
from harness.execution.executor import Handle, RunRef
from harness.execution.local import LocalExecutor
from harness.model.changes import FiringLeft
from harness.model.errors import NotScheduled, UnknownHarness, suggestion
from harness.model.records import State, Trigger
from harness.model.schedule import Windows
from harness.model.workers import WorkerStatus
from harness.sources.registry import Sources
from harness.sources.scheduler import Scheduler
from harness.sources.source import SourceContext
from harness.store.store import Store

if TYPE_CHECKING:
    from harness.workers.fleet import Fleet


class Engine:
    def __init__(
        self, settings: Settings, config: Config, database: sqlite3.Connection, zone: tzinfo
    ) -> None:
        state, environ = settings.paths.state, settings.environ
        self.clock, self.zone = settings.clock, zone
        self.bus = Bus()
        self.store = store = Store(database, state)
        self._local = LocalExecutor(store.jobs_folder, environ, self.clock, store.notes)
        self.context = Context(
            config, store, self.bus, self.clock, zone, self._local, settings.paths.socket
        )
        self.jobs = Jobs(self.context)
        self.residents = Residents(self.context)
        shared = SourceContext(
            self.jobs.intake.accept, self._fire, store, self.bus, self.clock, environ
        )
        self.sources = Sources(shared)
        self.scheduler = Scheduler(shared, zone, self._record_missed)
        self.fleet: Fleet | None = None
        self.bus.on(FiringLeft, self._firing_left)

    @property
    def config(self) -> Config:
        return self.context.config

    async def recover(self) -> None:
        """Clear up after an earlier daemon, and take up its runs. Nothing new starts yet."""
        self._apply_workers()
        lost = self.jobs.adopt()
        await self._local.stop_orphans([RunRef(run.name, run.record.run_id) for run in lost])
        self.jobs.recover(lost)

    def apply(self, config: Config, *, listening: bool) -> None:
        """Take up a config in one step, so that no event meets half of it."""
        self.context.config = config
        self._apply_workers()
        self.residents.apply()
        self.jobs.apply()
        self.scheduler.apply(config.harnesses)
        self.sources.apply(config, listening=listening)

    def tick(self) -> None:
        self.store.files.problem()  # so that the log says so though nothing is being written
        self.sources.tick()
        self.residents.tick()
        self.jobs.tick()
        self.scheduler.tick()

    async def shut_down(self, *, everything: bool) -> None:
        self.residents.shut_down()
        await self.jobs.shut_down(everything=everything)
        await self.context.executor.close()
        if self.fleet:
            await self.fleet.close()
        await self.store.close()

    def workers(self) -> list[WorkerStatus]:
        return self.fleet.registry.statuses() if self.fleet else []

    def empty_pools(self) -> list[str]:
        """Those that a harness runs on, and in which no worker takes runs."""
        pools = {spec.runs_on for spec in self.config.harnesses.values() if spec.runs_on}
        return sorted(pool for pool in pools if not self.context.free_slots(pool))

    def specs(self) -> dict[str, HarnessTable]:
        """Every harness: the config's, and then those of the projects that are up."""
        residents = self.residents.by_name
        return self.config.harnesses | {name: residents[name].spec for name in residents}

    def harness(self, name: str) -> Job | Resident:
        if found := self.residents.by_name.get(name) or self.context.job(name):
            return found
        raise UnknownHarness(f'no harness is named "{name}"{suggestion(name, self.specs())}')

    def job(self, name: str) -> Job:
        if isinstance(found := self.harness(name), Job):
            return found
        raise NotScheduled(f"{name} has no schedule or triggers; use `harness start {name}`")

    def resident(self, name: str) -> Resident | None:
        """Even one that has left the config, while its process lasts."""
        leaving = None if self.context.job(name) else self.residents.leaving.get(name)
        return self.residents.by_name.get(name) or leaving

    def state_of(self, name: str) -> State:
        return resident.state if (resident := self.resident(name)) else self.jobs.states.of(name)

    def handle(self, name: str, run_id: int | None) -> Handle | None:
        """That run if it is going on. With no ID, a resident's process or else the oldest run."""
        if run_id is None and (resident := self.resident(name)) and resident.execution:
            return resident.execution
        runs = self.context.in_flight.live(name)
        return next((run.handle for run in runs if run_id in (None, run.record.run_id)), None)

    def _apply_workers(self) -> None:
        if self.config.workers and not self.fleet:
            from harness.workers.fleet import Fleet

            self.fleet = self.context.workers = Fleet(self.context, self.jobs)
        if self.fleet:
            self.fleet.apply(self.config.workers)

    def _fire(self, name: str, trigger: Trigger, source: str | None) -> None:
        self.jobs.intake.fire(self.job(name), trigger, source=source)

    def _record_missed(self, name: str, windows: Windows) -> None:
        with self.store.db.transaction():
            self.jobs.history.miss(name, windows)

    def _firing_left(self, change: FiringLeft) -> None:
        if source := self.sources.by_reference.get(change.firing.source or ""):
            source.firing_left(change)
