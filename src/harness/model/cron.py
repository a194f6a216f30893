"""Cron expressions as people write them, put into the one form that cronsim reads."""

import re
from datetime import UTC, datetime

from cronsim import CronSim, CronSimError

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_WEEKDAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_FIELDS = (
    # Each field's name, number of values, and unit for @every.
    ("minute", 60, "m"),
    ("hour", 24, "h"),
    ("day-of-month", 31, "d"),
    ("month", 12, None),
    ("day-of-week", 7, "d"),
)
_ANY_MOMENT = datetime(2000, 1, 1, tzinfo=UTC)
MAX_LENGTH = 1000


def parse_cron(expression: str) -> str:
    """Five fields that cronsim accepts. Raises ValueError."""
    if len(expression) > MAX_LENGTH:
        raise ValueError(f"a cron expression is at most {MAX_LENGTH:,} characters")
    fields = _SHORTHANDS.get(expression.lower(), expression.lower()).split()
    if len(fields) != len(_FIELDS):
        raise ValueError(
            'expected five cron fields such as "30 9 * * 1-5", "@every 20m", or one of '
            + ", ".join(_SHORTHANDS)
        )
    minute, hour, day, month, weekday = fields
    day, weekday = ("*" if field == "?" else field for field in (day, weekday))
    cron = " ".join(
        [minute, hour, day, _with_numbers(month, _MONTHS, 1), _with_numbers(weekday, _WEEKDAYS, 0)]
    )
    try:
        next(CronSim(cron, _ANY_MOMENT))
    except CronSimError as error:
        ranges = re.findall(r"([0-9]+)-([0-9]+)", f"{minute} {hour} {day}")
        backwards = any(int(start) > int(end) for start, end in ranges)
        advice = '; a range runs upward, so write "22-2" as "22-23,0-2"' if backwards else ""
        raise ValueError(f"{str(error).lower()} in the cron expression{advice}") from None
    except StopIteration:
        raise ValueError("this cron expression never fires") from None
    return cron


def misleading_step(cron: str) -> str | None:
    """A warning if a step such as */90 does not give the spacing that it seems to ask for."""
    for field, (name, size, unit) in zip(cron.split(), _FIELDS, strict=True):
        for start, digits in re.findall(r"([^,/]+)/([0-9]+)", field):
            step = int(digits)
            # Months are uneven anyway, so nobody expects */2 days to keep its spacing.
            uneven = start == "*" and unit in ("m", "h") and size % step
            if step > size or uneven:
                fix = (
                    f'for even spacing, write "@every {step}{unit}"' if unit else "list the months"
                )
                return f"the step /{step} starts over each time the {name} field does; {fix}"
    return None


def _with_numbers(field: str, names: tuple[str, ...], first: int) -> str:
    """Replace names with numbers, and a range that wraps, such as sat-sun, with a list."""

    def number(word: re.Match[str]) -> str:
        found = (n for n, name in enumerate(names, first) if name.startswith(word[0]))
        return str(next(found, word[0]))

    def unwrapped(term: str) -> str:
        match = re.fullmatch(r"([0-9]+)-([0-9]+)(?:/([1-9][0-9]*))?", term)
        if not match or not first <= int(match[2]) < int(match[1]) <= len(names):
            return term
        values = [*range(int(match[1]), first + len(names)), *range(first, int(match[2]) + 1)]
        return ",".join(map(str, values[:: int(match[3] or 1)]))

    return ",".join(map(unwrapped, re.sub(r"[a-z]{3,}", number, field).split(",")))
