"""Which events a source or a harness takes, and why it turned one away."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from harness.model.text import one_line
from harness.payloads.lookup import MISSING, Scalar, look_up, parse_path
from harness.payloads.strict_json import compact

EVERY_EVENT = "*"
MAX_SHOWN = 40

_BARE_WORDS = re.compile(r"(?!(true|false|null)$)[A-Za-z/][\w ./-]*")


class FilterMismatch(NamedTuple):
    filter: str
    """As in `events` or `match.action`."""
    message: str
    """It may quote the payload, so it is shown but never logged or stored."""


@dataclass(frozen=True)
class Condition:
    """A table in place of a value, such as `{ prefix = "release/" }`."""

    kind: Literal["prefix", "contains", "command", "exists", "absent"]
    text: str = ""

    def holds_for(self, found: object) -> bool:
        match self.kind:
            case "prefix":
                return isinstance(found, str) and found.startswith(self.text)
            case "contains":
                return isinstance(found, str | list) and self.text in found
            case "command":
                return isinstance(found, str) and after_command(found, self.text) is not None
            case "exists":
                return found is not MISSING and found is not None
            case "absent":
                return found is MISSING or found is None


AcceptedValues = Sequence[Scalar | Condition]
Paths = Mapping[str, AcceptedValues]


def after_command(text: str, command: str) -> str | None:
    """What follows `command`, or None unless that is the first word of `text`.

    Case does not matter, and neither do blank or quoted lines above it.
    """
    pattern = rf"(?:\s*+>.*+)*+\s*+{re.escape(command)}[:,.!?]*+(?!\S)"
    found = re.match(pattern, text, re.IGNORECASE)
    return text[found.end() :].strip() if found else None


def parse_alternatives(match: Any) -> list[Paths]:
    """The value of `match`: one table, or a list of which one must hold."""
    if not isinstance(match, list):
        return [paths] if (paths := parse_paths(match)) else []
    if not match or {} in match:
        raise ValueError("a list needs at least one table, and none may be empty")
    return [parse_paths(table) for table in match]


def parse_paths(table: Any, parent: str = "") -> Paths:
    """A `match` or `ignore` table. TOML reads an unquoted dotted path as nested tables."""
    if not isinstance(table, dict):
        raise ValueError('expected a table of paths and values, as in { action = ["opened"] }')
    paths: dict[str, AcceptedValues] = {}
    for key, values in table.items():
        parse_path(path := parent + key)
        if condition := _condition(values):
            paths[path] = [condition]
        elif isinstance(values, dict) and values:
            paths |= parse_paths(values, f"{path}.")
        else:
            paths[path] = _wanted(path, values)
    return paths


def name_refusal(name: str | None, events: Sequence[str] | None) -> FilterMismatch | None:
    if not events or name in events or EVERY_EVENT in events:
        return None
    found = "had no name" if name is None else f"was {_describe_value(name)}"
    return FilterMismatch("events", f"the event {found}; wants {', '.join(events)}")


def payload_refusal(payload: Any, match: Sequence[Paths], ignore: Paths) -> FilterMismatch | None:
    misses = [_first_miss(payload, paths) for paths in match]
    if misses and all(misses):
        # The table that held for longest is the likeliest to have been meant.
        return max(filter(None, misses), key=lambda miss: miss[0])[1]
    for path, unwanted in ignore.items():
        if _is_among(found := look_up(payload, path.split(".")), unwanted):
            message = f"{path} was {_describe_value(found)}; ignores {in_words(unwanted)}"
            return FilterMismatch(f"ignore.{path}", message)
    return None


def in_words(wanted: AcceptedValues) -> str:
    return ", ".join(map(_describe, wanted))


def _first_miss(payload: Any, paths: Paths) -> tuple[int, FilterMismatch] | None:
    """The first entry that does not hold, and how many held before it."""
    for held, (path, wanted) in enumerate(paths.items()):
        if not _is_among(found := look_up(payload, path.split(".")), wanted):
            message = f"{path} was {_describe_value(found)}; wants {in_words(wanted)}"
            return held, FilterMismatch(f"match.{path}", message)
    return None


def _describe(value: Scalar | Condition) -> str:
    if isinstance(value, Condition):
        words = {"exists": "any value", "absent": "no value"}
        return words.get(value.kind) or f"{value.kind} {compact(value.text)}"
    # Keep the quotes where they distinguish "1" from 1.
    return value if isinstance(value, str) and _BARE_WORDS.fullmatch(value) else compact(value)


def _condition(value: object) -> Condition | None:
    """A key with one of these names whose value is a list is part of an ordinary path."""
    if isinstance(value, dict) and len(value) == 1:
        [(kind, text)] = value.items()
        if kind in ("prefix", "contains", "command") and isinstance(text, str) and text:
            return Condition(kind, text)
        if kind == "exists" and isinstance(text, bool):
            return Condition("exists" if text else "absent")
    return None


def _wanted(path: str, values: object) -> AcceptedValues:
    wanted = [_condition(value) or value for value in values] if isinstance(values, list) else []
    if not wanted or not all(isinstance(value, Scalar | Condition) for value in wanted):
        raise ValueError(
            f"{path} needs a non-empty list of strings, numbers or booleans, "
            'or one of { prefix = "text" }, { contains = "text" }, { command = "/name" } '
            "and { exists = true }"
        )
    return wanted


def _is_among(found: object, wanted: AcceptedValues) -> bool:
    return any(
        value.holds_for(found)
        if isinstance(value, Condition)
        # Python would otherwise take true for 1.
        else found == value and isinstance(found, bool) == isinstance(value, bool)
        for value in wanted
    )


def _describe_value(found: object) -> str:
    if found is MISSING:
        return "missing"
    if found is not None and not isinstance(found, Scalar):
        return "an object" if isinstance(found, Mapping) else "a list"
    if len(str(found)) > MAX_SHOWN:
        return f"over {MAX_SHOWN} characters long"
    return one_line(compact(found))
