"""The runs that hold a slot: from their record until their ending is committed."""

from collections.abc import Iterator
from dataclasses import dataclass

from harness.execution.ending import overrules
from harness.execution.executor import Ending, Handle, HandleState
from harness.model.firing import Firing
from harness.model.overlap import Slot
from harness.model.records import Outcome, RunRecord, State
from harness.model.trials import live_name


@dataclass(eq=False)
class Run:
    firing: Firing
    record: RunRecord
    kind: str
    handle: Handle | None = None
    """None until its record is committed."""
    start_logged: bool = False
    stopped_as: Outcome | None = None
    ending: Ending | None = None
    """Set once it has ended. It stays in flight until that ending is committed."""

    @property
    def name(self) -> str:
        return self.firing.harness

    @property
    def committed_usd(self) -> float:
        """What it counts for in the daily budgets while it is in flight."""
        return max(self.record.cost_usd or 0, self.firing.reserved_usd or 0)

    @property
    def stopping_as(self) -> Outcome | None:
        stopping = self.handle and self.handle.state is HandleState.STOPPING
        return self.stopped_as or (Outcome.TIMED_OUT if stopping else None)

    @property
    def state(self) -> State:
        if self.stopping_as:
            return State.RESTARTING if self.stopping_as is Outcome.REPLACED else State.STOPPING
        spawned = self.handle and self.handle.state is HandleState.RUNNING
        return State.RUNNING if spawned else State.STARTING

    def stop(self, outcome: Outcome) -> None:
        if self.handle and overrules(outcome, self.stopping_as):
            self.stopped_as = outcome
            self.handle.stop(outcome)


class InFlight:
    def __init__(self) -> None:
        self._runs: dict[str, list[Run]] = {}
        """By the name of the live harness."""

    def __iter__(self) -> Iterator[Run]:
        return iter([run for runs in self._runs.values() for run in runs])

    def __len__(self) -> int:
        return sum(map(len, self._runs.values()))

    def of(self, name: str) -> list[Run]:
        """Oldest first."""
        return [run for run in self.sharing(name) if run.name == name]

    def sharing(self, name: str) -> list[Run]:
        """The runs of a harness and of its trials, which share its slots and its budget."""
        return self._runs.get(live_name(name), [])

    def live(self, name: str) -> list[Run]:
        """Those that have not ended."""
        return [run for run in self.of(name) if not run.ending]

    def slots(self, name: str) -> list[Slot]:
        return [Slot(run.firing.key, run.stopping_as) for run in self.of(name)]

    def add(self, run: Run) -> None:
        runs = [*self.sharing(run.name), run]
        self._runs[live_name(run.name)] = sorted(runs, key=lambda r: r.record.run_id)

    def remove(self, run: Run) -> None:
        name = live_name(run.name)
        self._runs[name] = [other for other in self.sharing(name) if other is not run]
        if not self._runs[name]:
            del self._runs[name]
