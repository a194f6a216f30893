"""One field of a form, and how its value is typed."""

import json
import math
import re
import shlex
import tomllib
from collections.abc import Callable
from typing import Literal, NamedTuple

import tomlkit

from harness.model.text import one_line
from harness.protocol.messages import TomlValue

TextType = Literal["text", "secret", "prose", "number", "words", "paths", "commands", "table"]
InputType = TextType | Literal["flag", "choice", "sources"]


class Field(NamedTuple):
    key: str
    input_type: InputType
    about: str
    default: str = ""
    example: str = ""
    choices: tuple[str, ...] = ()
    required: bool = False
    only_for: Literal["agent", "command"] | None = None
    label: str = ""
    """The label to show, if it differs from the key."""

    @property
    def placeholder(self) -> str:
        if self.example:
            return f"e.g. {self.example}"
        return self.default and f"default: {self.default}"


def to_text(input_type: InputType, value: TomlValue | None) -> str:
    """`value` as it is typed, with control characters spelled out."""
    if value is None:
        return ""
    if input_type == "commands" and isinstance(value, list):
        typed = "\n".join(_quoted(command) for command in value)
    elif input_type == "table" and isinstance(value, dict):
        typed = as_toml(value)
    elif input_type == "table" and isinstance(value, list):
        typed = ",\n".join(map(_inline, value))
    else:
        typed = _quoted(value) if input_type in ("words", "paths") else str(value)
    return re.sub(r"[^\n\t]+", lambda match: one_line(match[0]), typed)


def from_text(input_type: InputType, typed: str) -> TomlValue | None:
    """None leaves the key out. Raises ValueError with what is wrong."""
    return _PARSERS[input_type](typed) if typed.strip() else None


def as_toml(table: dict[str, TomlValue]) -> str:
    """One key on each line."""
    return "\n".join(_pair(key, value) for key, value in table.items())


def _pair(key: str, value: TomlValue) -> str:
    return f"{tomlkit.key(key).as_string()} = {_inline(value)}"


def _inline(value: TomlValue) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(_pair(*pair) for pair in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return tomlkit.item(value).as_string()


def _quoted(value: TomlValue) -> str:
    return shlex.join(map(str, value if isinstance(value, list) else [value]))


def _words(typed: str) -> list[TomlValue]:
    try:
        return [*shlex.split(typed)]
    except ValueError:
        raise ValueError("a quotation mark or a backslash is left open") from None


def _paths(typed: str) -> TomlValue:
    paths = _words(typed)
    return paths[0] if len(paths) == 1 else paths


def _number(typed: str) -> float:
    for parse in (int, float):
        try:
            if math.isfinite(number := parse(typed)):
                return number
        except (ValueError, OverflowError):
            continue
    raise ValueError("expected a number")


def _table(typed: str) -> TomlValue:
    try:
        is_list = typed.lstrip().startswith("{")
        table: TomlValue = (
            tomllib.loads(f"_ = [{typed}\n]")["_"] if is_list else tomllib.loads(typed)
        )
        json.dumps(table, allow_nan=False)  # TOML has dates, which no payload has
    except (ValueError, TypeError, RecursionError):
        raise ValueError('expected lines such as action = ["opened"]') from None
    return table


_PARSERS: dict[InputType, Callable[[str], TomlValue]] = {
    "text": str.strip,
    "secret": str.strip,
    "prose": str,
    "number": _number,
    "words": _words,
    "paths": _paths,
    "commands": lambda typed: [_words(line) for line in typed.split("\n") if line.strip()],
    "table": _table,
}
