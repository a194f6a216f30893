"""JSON that every reader agrees on."""

import gc
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

MAX_DEPTH = 128


def loads(text: str, max_depth: int = MAX_DEPTH) -> Any:
    """Parse `text`, raising ValueError for NaN, infinities and nesting past `max_depth`."""
    value, end = read(text := text.strip(" \t\n\r"), 0, max_depth)
    if end < len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    return value


def read(text: str, start: int, max_depth: int) -> tuple[Any, int]:
    """The value that begins at `start`, and where it ends."""
    with suppress(RecursionError):
        value, end = _DECODER.raw_decode(text, start)
        if not _deeper(value, max_depth):
            return value, end
    raise ValueError(f"nested more than {MAX_DEPTH} levels deep")


def compact(value: object) -> str:
    return _ENCODER.encode(value)


def utf8(text: str) -> bytes:
    """Encode text that came out of JSON, where a lone surrogate is legal: it stays an escape."""
    return text.encode(errors="backslashreplace")


def join_object(members: Mapping[str, str]) -> str:
    """An object from its members, whose values are JSON text already."""
    return "{" + ", ".join(f"{compact(name)}: {text}" for name, text in members.items()) + "}"


def _finite(literal: str) -> float:
    number = float(literal)
    if not math.isfinite(number):
        raise ValueError("a number is not finite")
    return number


def _deeper(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit):
        # The items of every list and dict, gathered in C: a loop would cost more than the parse.
        if not (level := gc.get_referents(*level)):
            return False
    return any(isinstance(item, dict | list) for item in level)


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
