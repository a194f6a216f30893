"""Strict JSON: no NaN, no infinities, and limited nesting."""

import gc
import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

MAX_DEPTH = 128

_MEMBER_NAME = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*+")\s*:\s*')


def loads(text: str, max_depth: int = MAX_DEPTH) -> Any:
    """Parse `text`, raising ValueError for NaN, infinities and nesting past `max_depth`."""
    with suppress(RecursionError):
        value = _DECODER.decode(text)
        if not _is_deeper(value, max_depth):
            return value
    raise ValueError(f"nested more than {MAX_DEPTH} levels deep")


def compact(value: object) -> str:
    return _ENCODER.encode(value)


def utf8(text: str) -> bytes:
    """Encode as UTF-8. A lone surrogate, which JSON allows, is written as an escape."""
    return text.encode(errors="backslashreplace")


def join_object(members: Mapping[str, str]) -> str:
    """An object from its members, whose values are JSON text already."""
    return "{" + ", ".join(f"{compact(name)}: {text}" for name, text in members.items()) + "}"


def split_object(text: str) -> dict[str, str]:
    """The reverse of `join_object`. `text` must be a valid JSON object."""
    members, end = {}, 0
    while name := _MEMBER_NAME.match(text, end):
        _, end = _DECODER.raw_decode(text, name.end())
        members[json.loads(name[1])] = text[name.end() : end]
    return members


def _finite(literal: str) -> float:
    number = float(literal)
    if not math.isfinite(number):
        raise ValueError("a number is not finite")
    return number


def _is_deeper(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit):
        # The items of every list and dict, gathered in C: a loop would cost more than the parse.
        if not (level := gc.get_referents(*level)):
            return False
    return any(isinstance(item, dict | list) for item in level)


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
