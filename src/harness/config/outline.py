"""The position of each statement in a valid TOML document. No TOML library reports that."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any, NamedTuple

KeyPath = tuple[str, ...]

_TRIVIA = re.compile(r"(?:[ \t]*(?:#[^\n]*)?\r?(?:\n|\Z))*")
STRING = r"""\"{3}(?:[^\\]|\\.)*?\"{3,5}|'{3}.*?'{3,5}|"(?:[^"\\]|\\.)*"|'[^']*'"""
_TOKEN = re.compile(rf"{STRING}|#[^\n]*|[\[\]{{}}=\n]", re.DOTALL)


class Statement(NamedTuple):
    """A table header or an assignment, from the start of its line through its line end."""

    section: KeyPath
    """The table that the nearest header opens."""
    key: KeyPath
    """Empty for the header itself."""
    start: int
    end: int
    line: int

    @property
    def path(self) -> KeyPath:
        return self.section + self.key


def outline(text: str) -> Iterator[Statement]:
    section: KeyPath = ()
    end, line = 0, 1
    while (start := _after_trivia(text, end)) < len(text):
        line += text.count("\n", end, start)
        equals, end = _scan(text, start)
        if equals is None:
            section = _parse_path(text[start:end])
        key = () if equals is None else _parse_path(text[start:equals] + "= 0")
        yield Statement(section, key, start, end, line)
        line += text.count("\n", start, end)


def first_lines(text: str) -> dict[KeyPath, list[int]]:
    """For each path, the lines that declare it. Only an array of tables has several."""
    lines: dict[KeyPath, list[int]] = {}
    for statement in outline(text):
        for depth in range(1, len(statement.path)):
            lines.setdefault(statement.path[:depth], [statement.line])
        lines.setdefault(statement.path, []).append(statement.line)
    return lines


def _after_trivia(text: str, position: int) -> int:
    match = _TRIVIA.match(text, position)
    return match.end() if match else position


def _scan(text: str, start: int) -> tuple[int | None, int]:
    """Where the statement's own `=` is, if it has one, and where the statement ends."""
    depth, equals = 0, None
    for token in _TOKEN.finditer(text, start):
        match token[0]:
            case "[" | "{":
                depth += 1
            case "]" | "}":
                depth -= 1
            case "=" if equals is None:
                equals = token.start()
            case "\n" if depth == 0:
                return equals, token.end()
    return equals, len(text)


def _parse_path(toml: str) -> KeyPath:
    path: list[str] = []
    node: Any = tomllib.loads(toml)
    while isinstance(node, dict) and node:
        [(key, node)] = node.items()
        path.append(key)
    return tuple(path)
