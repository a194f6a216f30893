"""Helpers for rules, which read a table as it was written, before pydantic validates it."""

from collections.abc import Iterator
from typing import Any

from harness.model.records import Json

KeyProblems = Iterator[tuple[str, str]]
"""Pairs of a key and what is wrong with it."""


def is_triggered(table: Json) -> bool:
    return "schedule" in table or "triggers" in table


def keys_in(table: Json, *keys: str) -> list[str]:
    return [key for key in keys if key in table]


def strings(value: Any) -> list[str]:
    """The strings of a list. Validation reports any other item."""
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
