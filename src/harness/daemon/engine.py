"""Sources joined to harnesses, and the views of both that clients get."""

import sqlite3
from datetime import tzinfo

from harness import log
from harness.config.model import Config
from harness.core.bus import Bus
from harness.core.errors import UnknownHarness
from harness.core.firing import Firing
from harness.core.records import Decision, Json, present
from harness.core.schedule import Windows
from harness.daemon.settings import Settings
from harness.runs.context import Context
from harness.runs.store import Store
from harness.runs.supervisor import Supervisor
from harness.runs.unit import Unit
from harness.sources.registry import Sources
from harness.sources.scheduler import Scheduler
from harness.sources.source import Surroundings


class Engine:
    def __init__(
        self, settings: Settings, config: Config, database: sqlite3.Connection, zone: tzinfo
    ) -> None:
        self.config = config
        self.clock = settings.clock
        self.zone = zone
        self.bus = Bus(self.clock, lambda fault: log.fault("a subscriber failed", fault))
        self.store = Store(database)
        jobs = settings.places.state / "jobs"
        context = Context(
            self.store, self.bus, self.clock, zone, settings.environ, jobs, self._changed
        )
        self.supervisor = Supervisor(context, config)
        around = Surroundings(self._fire, self.bus, self.clock)
        self.sources = Sources(around)
        self.scheduler = Scheduler(around, zone, self.store, self._record_missed)

    def apply(self, config: Config, *, listening: bool) -> None:
        """Take up a config in one step, so that no event meets half of it."""
        self.config = config
        self.supervisor.apply(config)
        self.scheduler.apply(config.harnesses)
        self.sources.apply(config, listening=listening)

    def tick(self) -> None:
        self.sources.tick()
        self.supervisor.tick()
        self.scheduler.tick()

    def harness_view(self, unit: Unit) -> Json:
        sources = self.sources.by_reference
        origin = self.config.origins.get(f"harness.{unit.name}")
        return unit.view() | present(
            triggers=[
                {"source": reference, "state": sources[reference].state}
                for reference in unit.spec.triggers
                if reference in sources
            ],
            next_run_at=self.scheduler.next_run_at(unit.name),
            file=origin and str(origin),
        )

    def harness_views(self) -> list[Json]:
        return [self.harness_view(unit) for unit in self.supervisor.units.values()]

    def source_views(self) -> list[Json]:
        return [source.view() for source in self.sources.by_reference.values()]

    def _fire(self, name: str, firing: Firing) -> Decision:
        return self.supervisor.job(name).fire(firing)

    def _record_missed(self, name: str, windows: Windows) -> None:
        self.supervisor.job(name).history.miss(windows)
        self._changed(name)

    def _changed(self, name: str) -> None:
        def view() -> Json | None:
            try:
                return self.harness_view(self.supervisor.unit(name))
            except UnknownHarness:  # a reload has removed it
                return None

        self.bus.progress("harness_updated", name, view)
