"""Adding and removing the items of a TOML array's text, keeping its layout and every comment.

tomlkit deletes an item's comment along with the item.
"""

import re
from typing import NamedTuple

from harness.config.outline import STRING

_TOKEN = re.compile(rf"""{STRING}|#[^\n]*|[\[\]{{}},]|[^\s\[\]{{}},#"']+""", re.DOTALL)


class Item(NamedTuple):
    start: int
    end: int
    comma: int | None = None


def items_of(array: str) -> list[Item]:
    items: list[Item] = []
    depth, in_item = 0, False
    for token in _TOKEN.finditer(array, 1, len(array) - 1):
        if token[0] == "," and not depth:
            items[-1], in_item = items[-1]._replace(comma=token.start()), False
        elif not token[0].startswith("#"):
            start = items.pop().start if in_item else token.start()
            items.append(Item(start, token.end()))
            in_item = True
            depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
    return items


def without_item(array: str, index: int) -> str:
    start, end, comma = items_of(array)[index]
    before, after = array[:start], array[end:]
    if comma is not None:
        after = (array[end:comma] + array[comma + 1 :]).lstrip(" \t")
    if _indent(array, start) is None:
        if comma is None:
            return before.rstrip(" \t").removesuffix(",") + after
        return before + after
    rest_of_line, newline, following = after.partition("\n")
    is_blank = newline and not rest_of_line.strip()
    return before.rstrip(" \t") + following if is_blank else before + after.lstrip(" \t")


def with_item(array: str, index: int, item: str, newline: str) -> str:
    """The item gets a line of its own if its neighbour has one."""
    items = items_of(array)
    if not items:
        has_lines = "\n" in array
        return _add_line(array, 0, f"    {item},{newline}") if has_lines else f"[{item}]"
    neighbour = items[min(index, len(items) - 1)]
    indent = _indent(array, neighbour.start)
    if index < len(items):
        if indent is None:
            return f"{array[: neighbour.start]}{item}, {array[neighbour.start :]}"
        previous_comma = items[index - 1].comma if index else None
        return _add_line(array, previous_comma or 0, f"{indent}{item},{newline}")
    _, end, comma = neighbour
    if indent is None or "\n" not in array[comma or end :]:
        return f"{array[:end]}, {item}{array[end:]}"
    if comma:
        return _add_line(array, comma, f"{indent}{item},{newline}")
    return _add_line(f"{array[:end]},{array[end:]}", end, f"{indent}{item}{newline}")


def _indent(array: str, position: int) -> str | None:
    """None unless `position` is the first thing on its line."""
    before = array[:position].rpartition("\n")[2]
    return None if before.strip() else before


def _add_line(array: str, below: int, line: str) -> str:
    position = array.index("\n", below) + 1
    return array[:position] + line + array[position:]
