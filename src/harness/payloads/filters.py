"""Which events a source or a harness takes, and why it turned one away."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from harness.model.text import one_line
from harness.payloads.lookup import LISTS, MISSING, Scalar, look_up, parse_path
from harness.payloads.strict_json import compact

EVERY_EVENT = "*"
MAX_SHOWN = 40

_BARE_WORDS = re.compile(r"(?!(true|false|null)$)[A-Za-z/][\w ./-]*")


class Refused(NamedTuple):
    filter: str
    """As in `events` or `match.action`."""
    message: str
    """It may quote the payload, so it is shown but never logged or stored."""


@dataclass(frozen=True)
class Part:
    """`{ prefix = "..." }` or `{ contains = "..." }`."""

    kind: Literal["prefix", "contains"]
    text: str

    def is_in(self, found: object) -> bool:
        if self.kind == "prefix":
            return isinstance(found, str) and found.startswith(self.text)
        return isinstance(found, (str, *LISTS)) and self.text in found


Wanted = Sequence[Scalar | Part]
Paths = Mapping[str, Wanted]


def parse_paths(table: Any, parent: str = "") -> Paths:
    """A `match` or `ignore` table. TOML reads an unquoted dotted path as nested tables."""
    if not isinstance(table, dict):
        raise ValueError('expected a table of paths and values, as in { action = ["opened"] }')
    paths: dict[str, Wanted] = {}
    for key, values in table.items():
        parse_path(path := parent + key)
        if part := _part(values):
            paths[path] = [part]
        elif isinstance(values, dict) and values:
            paths |= parse_paths(values, f"{path}.")
        else:
            paths[path] = _wanted(path, values)
    return paths


def name_refusal(name: str | None, events: Sequence[str] | None) -> Refused | None:
    if not events or name in events or EVERY_EVENT in events:
        return None
    found = "had no name" if name is None else f"was {_shown(name)}"
    return Refused("events", f"the event {found}; wants {', '.join(events)}")


def payload_refusal(payload: Any, match: Paths, ignore: Paths) -> Refused | None:
    for path, wanted in match.items():
        if not _is_among(found := look_up(payload, path.split(".")), wanted):
            return Refused(f"match.{path}", f"{path} was {_shown(found)}; wants {in_words(wanted)}")
    for path, unwanted in ignore.items():
        if _is_among(found := look_up(payload, path.split(".")), unwanted):
            message = f"{path} was {_shown(found)}; ignores {in_words(unwanted)}"
            return Refused(f"ignore.{path}", message)
    return None


def in_words(wanted: Wanted) -> str:
    return ", ".join(map(_in_words, wanted))


def _in_words(value: Scalar | Part) -> str:
    if isinstance(value, Part):
        return f"{value.kind} {compact(value.text)}"
    # Quotes stay where they tell "1" from 1.
    return value if isinstance(value, str) and _BARE_WORDS.fullmatch(value) else compact(value)


def _part(value: object) -> Part | None:
    """Under a key named prefix or contains, a list is still the end of an ordinary path."""
    if isinstance(value, dict) and len(value) == 1:
        [(kind, text)] = value.items()
        if kind in ("prefix", "contains") and isinstance(text, str) and text:
            return Part(kind, text)
    return None


def _wanted(path: str, values: object) -> Wanted:
    wanted = [_part(value) or value for value in values] if isinstance(values, list) else []
    if not wanted or not all(isinstance(value, Scalar | Part) for value in wanted):
        raise ValueError(
            f"{path} needs a non-empty list of strings, numbers or booleans, "
            'or one of { prefix = "text" } and { contains = "text" }'
        )
    return wanted


def _is_among(found: object, wanted: Wanted) -> bool:
    return any(
        value.is_in(found)
        if isinstance(value, Part)
        # Python would otherwise take true for 1.
        else found == value and isinstance(found, bool) == isinstance(value, bool)
        for value in wanted
    )


def _shown(found: object) -> str:
    if found is MISSING:
        return "missing"
    if found is not None and not isinstance(found, Scalar):
        return "an object" if isinstance(found, Mapping) else "a list"
    if len(str(found)) > MAX_SHOWN:
        return f"over {MAX_SHOWN} characters long"
    return one_line(compact(found))
