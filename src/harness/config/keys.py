"""How a config key is declared.

A key is a field of a `Table`, and the docstring under it is its description, in Markdown:

    queue_keep: Literal["latest", "all"] = key("latest", "Queue", only=TRIGGERED, needs="queue_key")
    '''Which of a key's firings are held.'''

The loader's rules, the cockpit's editor, docs/config.md and `harness schema` all read that.
"""

import inspect
from dataclasses import dataclass
from enum import Flag, auto
from functools import cache
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

HarnessGroup = Literal[
    "Basics", "Triggers", "Queue", "Agent", "Limits", "Place", "Steps", "Sandbox", "Restarts"
]
"""The editor's tabs, in order."""
Group = HarnessGroup | Literal["Scheme"]


class Scope(Flag):
    """Which harnesses may have a key. With no flag, all may."""

    TRIGGERED = auto()
    RESIDENT = auto()
    AGENT = auto()
    COMMAND = auto()


TRIGGERED, RESIDENT, AGENT, COMMAND = Scope
_ANY_HARNESS = Scope(0)


class Table(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", hide_input_in_errors=True)

    removed_keys: ClassVar[dict[str, str]] = {}
    """Keys of earlier releases, each with the reason. One is ignored, with a warning."""


@dataclass(frozen=True)
class Key:
    group: Group = "Basics"
    only: Scope = _ANY_HARNESS
    needs: str = ""
    """Another key of the harness, without which this one is an error."""
    unset: str = ""
    """In words, what holds when a key with no default is left out."""
    multiline: bool = False


def key(
    default: object = None, group: Group = "Basics", *, example: object = None, **more: Any
) -> Any:
    """Declare an optional key. `default` and `example` are values as a config would have them.

    `more` holds other fields of `Key`. A key that needs none of this takes a plain default.
    """
    needs_parsing: Any = isinstance(default, str)  # to parse "1h"
    field = Field(default, validate_default=needs_parsing, examples=[example] if example else None)
    field.metadata.append(Key(group, **more))
    return field


@cache
def keys_of(table: type[Table]) -> dict[str, Key]:
    """A table's keys in the order that people see them: its own, then those that it inherits."""
    keys = {}
    for base in table.__mro__:
        for name in inspect.get_annotations(base):
            if field := table.model_fields.get(name):
                keys[name] = next((item for item in field.metadata if isinstance(item, Key)), Key())
    return keys
