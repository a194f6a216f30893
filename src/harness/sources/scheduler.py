"""Fires schedules. It checks on a short tick, because a long timer is wrong after a sleep."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, tzinfo

from harness import log
from harness.clock import CLOCK_SLACK, LATE_GRACE
from harness.config.harness_table import HarnessTable
from harness.model.announcements import ScheduleChanged
from harness.model.errors import Unavailable
from harness.model.records import Trigger
from harness.model.schedule import Schedule, Windows
from harness.sources.source import SourceContext
from harness.sources.throttled_log import ThrottledLog

_TOPIC = "schedule"


@dataclass
class _Entry:
    schedule: Schedule
    catch_up: bool
    decided: datetime
    """Every window up to this moment has been decided."""
    upcoming: datetime | None = None
    rewound_from: datetime | None = None
    """What `decided` was before the clock was set back, until the next window."""


class Scheduler:
    def __init__(
        self,
        context: SourceContext,
        zone: tzinfo,
        record_missed: Callable[[str, Windows], None],
    ) -> None:
        self._context = context
        self._zone = zone
        self._notes = context.store.notes
        self._record_missed = record_missed
        self._entries: dict[str, _Entry] = {}
        self._log = ThrottledLog(context.clock)
        self.stuck: set[str] = set()
        """The harnesses with a window that is due, and cannot be recorded."""

    def next_run_at(self, name: str) -> datetime | None:
        return entry.upcoming if (entry := self._entries.get(name)) else None

    def apply(self, harnesses: Mapping[str, HarnessTable]) -> None:
        previous, self._entries = self._entries, {}
        for name, table in harnesses.items():
            if table.schedule is None:
                continue
            entry = previous.pop(name, None)
            if entry and entry.schedule.text == table.schedule.text:
                entry.catch_up = table.catch_up
                self._entries[name] = entry
            else:
                self._add(name, table.schedule, catch_up=table.catch_up)
        for name in previous:
            self._context.bus.publish(ScheduleChanged(name))
        # A schedule that is added again later starts afresh, with nothing to catch up on.
        for name in self._notes.notes(_TOPIC).keys() - self._entries.keys():
            with log.catch("cannot forget a schedule", harness=name):
                self._notes.set_note(_TOPIC, name, None)

    def tick(self) -> None:
        now = self._context.clock.now()
        self.stuck = set()
        for name, entry in self._entries.items():
            try:
                self._handle_clock_change(name, entry, now)
                if entry.upcoming and entry.upcoming <= now:
                    self._decide(name, entry, now)
            except Exception as error:
                self.stuck.add(name)
                if self._log.allow():
                    log.fault("cannot decide a schedule window", error, harness=name)

    def _add(self, name: str, schedule: Schedule, *, catch_up: bool) -> None:
        entry = self._entries[name] = _Entry(schedule, catch_up, self._context.clock.now())
        stored = self._notes.note(_TOPIC, name)
        if stored and stored["expression"] == schedule.text:
            entry.decided = datetime.fromisoformat(stored["decided"])
        else:
            with log.catch("cannot store a new schedule", harness=name):
                self._store(name, entry, entry.decided)
        self._update_upcoming(name, entry)

    def _handle_clock_change(self, name: str, entry: _Entry, now: datetime) -> None:
        """Rewind a schedule if the clock went far back, and undo that if the clock returns."""
        if entry.decided - now > CLOCK_SLACK:
            decided, was = entry.schedule.rewound(entry.decided, now), entry.decided
            log.warning("a schedule was ahead of the clock, and goes on from now", harness=name)
        elif entry.rewound_from and _has_jumped_to(entry.rewound_from, entry.upcoming, now):
            # The earlier step back has been corrected, as on a machine that boots in 1970.
            decided, was = entry.rewound_from, None
        else:
            return
        entry.decided, entry.rewound_from = decided, was
        self._update_upcoming(name, entry)
        self._store(name, entry, decided)

    def _decide(self, name: str, entry: _Entry, now: datetime) -> None:
        due = entry.schedule.due(entry.decided, now, self._zone)
        assert due
        # Stored first: a crash may then lose a window, but can never fire one twice.
        self._store(name, entry, due.latest)
        on_time = now - due.latest <= LATE_GRACE
        missed = due.earlier if on_time else due.windows
        try:
            if missed and now - missed.first > LATE_GRACE and not entry.catch_up:
                self._record_missed(name, missed)
                entry.decided = missed.last
            if on_time or entry.catch_up:
                trigger = Trigger.SCHEDULE if on_time else Trigger.CATCH_UP
                self._context.fire(name, trigger, None)
        except Unavailable:
            raise  # nothing was recorded, so the next tick tries again
        except Exception as error:
            log.fault("a schedule's firing failed", error, harness=name)
        entry.decided, entry.rewound_from = due.latest, None
        self._update_upcoming(name, entry)

    def _store(self, name: str, entry: _Entry, decided: datetime) -> None:
        note = {"expression": entry.schedule.text, "decided": decided.isoformat()}
        self._notes.set_note(_TOPIC, name, note)

    def _update_upcoming(self, name: str, entry: _Entry) -> None:
        entry.upcoming = next(entry.schedule.after(entry.decided, self._zone), None)
        self._context.bus.publish(ScheduleChanged(name, entry.upcoming))


def _has_jumped_to(moment: datetime, upcoming: datetime | None, now: datetime) -> bool:
    """Whether the clock reached `moment` by a jump, as a missed window or a late tick shows."""
    skipped_a_window = upcoming is not None and upcoming < moment
    return now >= moment and (skipped_a_window or now - moment > LATE_GRACE)
