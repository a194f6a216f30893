"""The arguments that several operations take, and their bounds."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import Field

from harness.engine.engine import Engine
from harness.model.errors import UsageError
from harness.model.units import parse_duration

Limit = Annotated[int, Field(ge=1, le=100_000)]
Number = Annotated[int, Field(ge=0, lt=2**63)]
"""An ID or an offset."""
Words = Annotated[list[str], Field(max_length=32)]


def check_choice(name: str, value: str | None, choices: Sequence[str]) -> None:
    if value is not None and value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(choices)}")


def parse_since(text: str, engine: Engine) -> datetime:
    """A duration counts back from now, and a time with no zone is in the daemon's."""
    with suppress(ValueError):
        return engine.clock.now() - timedelta(seconds=parse_duration(text))
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or engine.zone).astimezone(UTC)
    except (ValueError, OverflowError):
        raise UsageError(
            'since needs a duration such as "2h", a date, or an RFC 3339 time'
        ) from None
