"""A durable harness that leaves the config: its held firings wait seven days for it to return."""

from datetime import datetime

from harness import log
from harness.config.model import Config
from harness.engine.context import Context
from harness.model.announcements import HarnessRemoved
from harness.model.kept import KEPT_FOR

_TOPIC = "removed"


class RemovedHarnesses:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._notes = context.store.notes

    def apply(self, previous: Config) -> None:
        """One that is missing at a start counts as durable, as no other leaves firings held."""
        context, backlogs = self._context, self._context.store.firings.backlogs()
        waiting = self.deadlines()
        for name in waiting:
            if context.find_triggered(name) or name not in backlogs:
                self._notes.set_note(_TOPIC, name, None)
        for name, firings in backlogs.items():
            table = previous.harnesses.get(name)
            was_durable = table is None or not table.triggered or table.durable
            if was_durable and name not in waiting and not context.find_triggered(name):
                self._notes.set_note(_TOPIC, name, (context.clock.now() + KEPT_FOR).isoformat())
                log.warning("firings wait for a removed harness", harness=name, firings=firings)
                context.announce(HarnessRemoved(name, firings))

    def deadlines(self) -> dict[str, datetime]:
        """Until when each removed harness's firings wait."""
        notes = self._notes.notes(_TOPIC)
        return {name: datetime.fromisoformat(until) for name, until in notes.items()}

    def take_overdue(self) -> list[str]:
        now = self._context.clock.now()
        overdue = [name for name, until in self.deadlines().items() if until <= now]
        for name in overdue:
            self._notes.set_note(_TOPIC, name, None)
        return overdue
