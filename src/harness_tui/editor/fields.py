"""The form's fields, made from the declarations of a harness's keys."""

from typing import Literal, get_args

from harness.config.harness_table import HarnessTable
from harness.config.keys import AGENT, COMMAND, HarnessGroup, Key, keys_of
from harness.config.schema import json_schema
from harness.model.records import Json
from harness_tui.forms.field import Field, InputType, to_text

_HOW_TO_TYPE: dict[InputType, str] = {
    "words": "Quote them as in a shell.",
    "commands": "One on each line, quoted as in a shell.",
    "table": "One on each line, as in TOML.",
    "sources": "The space bar picks one.",
}


def _input_type(name: str, key: Key, schema: Json) -> InputType:
    match schema:
        case _ if name == "triggers":
            return "sources"
        case {"enum": _}:
            return "choice"
        case {"type": "boolean"}:
            return "flag"
        case {"type": "integer" | "number"} | {"anyOf": [{"type": "number"}, _]}:
            return "number"
        case {"type": "array", "items": {"type": "array"}}:
            return "commands"
        case {"type": "array"}:
            return "words"
        case {"anyOf": [{"type": "string"}, {"type": "array"}]}:
            return "paths"
        case {"type": "object"} | {"anyOf": [{"type": "object"}, _]}:
            return "table"
    return "prose" if key.multiline else "text"


def _as_typed(default: object) -> str:
    return str(default).lower() if isinstance(default, bool) else str(default)


def _field(name: str, key: Key, schema: Json) -> Field:
    input_type = _input_type(name, key, schema)
    only_for: Literal["agent", "command"] | None = None
    if key.only & (AGENT | COMMAND):
        only_for = "agent" if AGENT in key.only else "command"
    return Field(
        name,
        input_type,
        f"{schema['description']} {_HOW_TO_TYPE.get(input_type, '')}".strip(),
        default=_as_typed(schema.get("default", key.unset)),
        example=to_text(input_type, schema["examples"][0]) if "examples" in schema else "",
        choices=tuple(schema.get("enum", ())),
        required=HarnessTable.model_fields[name].is_required(),
        only_for=only_for,
    )


def _tabs() -> dict[str, list[Field]]:
    schemas = json_schema(HarnessTable)["properties"]
    tabs: dict[str, list[Field]] = {title: [] for title in get_args(HarnessGroup)}
    for name, key in keys_of(HarnessTable).items():
        tabs[key.group].append(_field(name, key, schemas[name]))
    return tabs


TABS = _tabs()
