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
class Substring:
    """`{ prefix = "..." }` or `{ contains = "..." }`."""

    kind: Literal["prefix", "contains"]
    text: str

    def is_in(self, found: object) -> bool:
        if self.kind == "prefix":
            return isinstance(found, str) and found.startswith(self.text)
        return isinstance(found, str | list) and self.text in found


AcceptedValues = Sequence[Scalar | Substring]
Paths = Mapping[str, AcceptedValues]


def parse_paths(table: Any, parent: str = "") -> Paths:
    """A `match` or `ignore` table. TOML reads an unquoted dotted path as nested tables."""
    if not isinstance(table, dict):
        raise ValueError('expected a table of paths and values, as in { action = ["opened"] }')
    paths: dict[str, AcceptedValues] = {}
    for key, values in table.items():
        parse_path(path := parent + key)
        if substring := _substring(values):
            paths[path] = [substring]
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


def payload_refusal(payload: Any, match: Paths, ignore: Paths) -> FilterMismatch | None:
    for path, wanted in match.items():
        if not _is_among(found := look_up(payload, path.split(".")), wanted):
            return FilterMismatch(
                f"match.{path}", f"{path} was {_describe_value(found)}; wants {in_words(wanted)}"
            )
    for path, unwanted in ignore.items():
        if _is_among(found := look_up(payload, path.split(".")), unwanted):
            message = f"{path} was {_describe_value(found)}; ignores {in_words(unwanted)}"
            return FilterMismatch(f"ignore.{path}", message)
    return None


def in_words(wanted: AcceptedValues) -> str:
    return ", ".join(map(_describe, wanted))


def _describe(value: Scalar | Substring) -> str:
    if isinstance(value, Substring):
        return f"{value.kind} {compact(value.text)}"
    # Keep the quotes where they distinguish "1" from 1.
    return value if isinstance(value, str) and _BARE_WORDS.fullmatch(value) else compact(value)


def _substring(value: object) -> Substring | None:
    """A key named prefix or contains whose value is a list is part of an ordinary path."""
    if isinstance(value, dict) and len(value) == 1:
        [(kind, text)] = value.items()
        if kind in ("prefix", "contains") and isinstance(text, str) and text:
            return Substring(kind, text)
    return None


def _wanted(path: str, values: object) -> AcceptedValues:
    wanted = [_substring(value) or value for value in values] if isinstance(values, list) else []
    if not wanted or not all(isinstance(value, Scalar | Substring) for value in wanted):
        raise ValueError(
            f"{path} needs a non-empty list of strings, numbers or booleans, "
            'or one of { prefix = "text" } and { contains = "text" }'
        )
    return wanted


def _is_among(found: object, wanted: AcceptedValues) -> bool:
    return any(
        value.is_in(found)
        if isinstance(value, Substring)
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
