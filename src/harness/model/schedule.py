"""Schedule expressions and the windows that they name."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import count, islice, takewhile
from typing import NamedTuple, Self

from cronsim import CronSim

from harness.model.cron import misleading_step, parse_cron
from harness.model.units import parse_duration
from harness.model.zones import split_zone

MAX_COUNTED_WINDOWS = 50_000


class Windows(NamedTuple):
    first: datetime
    last: datetime
    total: int


class Due(NamedTuple):
    latest: datetime
    earlier: Windows | None

    @property
    def windows(self) -> Windows:
        if self.earlier is None:
            return Windows(self.latest, self.latest, 1)
        return Windows(self.earlier.first, self.latest, self.earlier.total + 1)


@dataclass(frozen=True)
class Schedule:
    text: str
    rule: str | timedelta
    zone: tzinfo | None

    @classmethod
    def parse(cls, text: str) -> Self:
        zone, expression = split_zone(text)
        match expression.split(maxsplit=1):
            case [word, duration] if word.lower() == "@every":
                if (seconds := parse_duration(duration)) < 1:
                    raise ValueError("@every needs at least 1s")
                return cls(text, timedelta(seconds=seconds), zone)
        return cls(text, parse_cron(expression), zone)

    @property
    def warning(self) -> str | None:
        """Why it may not fire when its author expects."""
        return misleading_step(self.rule) if isinstance(self.rule, str) else None

    def after(self, moment: datetime, local: tzinfo) -> Iterator[datetime]:
        """Each window later than `moment`, in UTC. `@every` counts from `moment`."""
        if isinstance(self.rule, timedelta):
            yield from (moment + self.rule * step for step in count(1))
            return
        for window in _cron_windows(self.rule, moment, self.zone or local):
            if window > moment:
                moment = window
                yield window

    def rewound(self, decided: datetime, now: datetime) -> datetime:
        """Where to count from if `decided` lies in the future. `@every` keeps its phase."""
        return now - (now - decided) % self.rule if isinstance(self.rule, timedelta) else now

    def due(self, decided: datetime, now: datetime, local: tzinfo) -> Due | None:
        """The windows after `decided` that `now` has reached."""
        if isinstance(self.rule, timedelta):
            total = (now - decided) // self.rule
            ends = [decided + self.rule * step for step in (1, total - 1, total)]
        else:
            ends = self._windows_between(decided, now, local)
            if len(ends) == MAX_COUNTED_WINDOWS:
                # A clock that leaps years must not hold up the daemon: skip to the last day.
                ends += self._windows_between(max(ends[-1], now - timedelta(days=1)), now, local)
            total = len(ends)
        if total < 1:
            return None
        return Due(ends[-1], Windows(ends[0], ends[-2], total - 1) if total > 1 else None)

    def _windows_between(self, decided: datetime, now: datetime, local: tzinfo) -> list[datetime]:
        windows = takewhile(lambda window: window <= now, self.after(decided, local))
        return list(islice(windows, MAX_COUNTED_WINDOWS))


def _cron_windows(cron: str, moment: datetime, zone: tzinfo) -> Iterator[datetime]:
    start = moment.astimezone(zone)
    minutes, _, *days = cron.split()
    if len(CronSim(cron, start).hours) == 24:
        # With a wildcard hour, cronsim steps in real time through a change of the clocks.
        windows = CronSim(" ".join([minutes, "*", *days]), start)
        return (window.astimezone(UTC) for window in windows)
    return _fixed_times(cron, start)


def _fixed_times(cron: str, start: datetime) -> Iterator[datetime]:
    """Read each time of day with the offset from before a change of the clocks.

    That runs a skipped 02:30 at 03:30, and a repeated 01:30 the first time only.
    """
    # Early enough to see a skipped time that now lies ahead.
    wall_times = CronSim(cron, start.replace(tzinfo=None, fold=0) - timedelta(hours=2))
    waiting: list[datetime] = []
    for wall in wall_times:
        window = wall.replace(tzinfo=start.tzinfo).astimezone(UTC)
        waiting.append(window)
        # A moved time can land after the next ordinary one, so it waits its turn.
        if window.astimezone(start.tzinfo).replace(tzinfo=None) == wall:
            yield from sorted(earlier for earlier in waiting if earlier <= window)
            waiting = [later for later in waiting if later > window]
    yield from waiting
