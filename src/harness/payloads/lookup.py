"""What a dotted path finds in a payload."""

from collections.abc import Sequence
from typing import Any, Final

MISSING: Final = object()

Scalar = str | int | float | bool


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def parse_path(text: str) -> tuple[str, ...]:
    path = tuple(text.split("."))
    if not all(path) or any(character.isspace() for character in text):
        raise ValueError('expected a dotted path such as "pull_request.user.login"')
    return path


def look_up(value: Any, path: Sequence[str]) -> Any:
    for step in path:
        if isinstance(value, dict):
            value = value.get(step, MISSING)
        elif isinstance(value, list) and step.isascii() and step.isdigit() and len(step) < 10:
            value = value[int(step)] if int(step) < len(value) else MISSING
        else:
            return MISSING
    return value
