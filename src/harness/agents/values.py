"""Reading values from an agent's output, which may hold anything. A bad value becomes None."""

import math
import re
from typing import TypeVar

from harness.payloads.lookup import MISSING, look_up

_Number = TypeVar("_Number", int, float)


def as_count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 2**53 else None


def total(*values: object) -> int | None:
    counts = [number for value in values if (number := as_count(value)) is not None]
    return sum(counts) if counts else None


def as_amount(value: object) -> float | None:
    if isinstance(value, float):
        # Rounded, because a sum of prices comes out as 0.042120000000000005.
        return round(value, 10) if math.isfinite(value) and 0 <= value < 2**53 else None
    return as_count(value)


def as_id(value: object) -> str | None:
    """`value` if it looks like an ID. It may go into argv, so it must not start with a dash."""
    return value if isinstance(value, str) and re.fullmatch(r"\w[\w.:-]{0,127}", value) else None


def lookup(value: object, *path: str) -> object:
    """What `path` leads to in nested objects, or None."""
    found = look_up(value, path)
    return None if found is MISSING else found


def max_or_none(first: _Number | None, second: _Number | None) -> _Number | None:
    return max((number for number in (first, second) if number is not None), default=None)
