"""Fill the tables of docs/config.md from the keys' declarations. `make docs` runs this.

A table stands between `<!-- keys: TABLE GROUP... -->` and `<!-- end -->`, where TABLE is a class's
name. With no GROUP, it has all of that class's keys.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from harness.config.descriptions import descriptions_of
from harness.config.harness_table import HarnessTable
from harness.config.keys import Key, Table, keys_of
from harness.config.schema import json_schema
from harness.model.records import Json

PAGE = Path(__file__).parents[1] / "docs" / "config.md"
_BLOCK = re.compile(r"(<!-- keys: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def tables(base: type[Table] = Table) -> Iterator[type[Table]]:
    for table in base.__subclasses__():
        yield table
        yield from tables(table)


def filled(page: str) -> str:
    return _BLOCK.sub(lambda block: block[1] + _markdown(*block[2].split()) + block[3], page)


def _markdown(class_name: str, *groups: str) -> str:
    table = next(table for table in tables() if table.__name__ == class_name)
    schema, descriptions = json_schema(table), descriptions_of(table)
    rows = [
        {
            "Key": f"`{name}`",
            "Default": _default(name, key, schema),
            "Only for": ", ".join(str(scope.name).lower() for scope in key.only),
            "Meaning": _meaning(key, descriptions[name], schema["properties"][name]),
        }
        for name, key in keys_of(table).items()
        if key.group in groups or not groups
    ]
    if table is HarnessTable:
        columns = ["Key", "Default", "Only for", "Meaning"]
    else:
        columns = ["Key", "Default", "Meaning"]
    lines = [_row(columns), "|---" * len(columns) + "|"]
    lines += [_row([row[column] for column in columns]) for row in rows]
    return "\n".join(lines) + "\n"


def _row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |".replace("|  |", "| |").replace("|  |", "| |")


def _default(name: str, key: Key, table_schema: Json) -> str:
    if name in table_schema.get("required", ()):
        return "required"
    schema = table_schema["properties"][name]
    return f"`{_toml(schema['default'])}`" if "default" in schema else key.unset


def _meaning(key: Key, description: str, schema: Json) -> str:
    sentences = [description]
    if key.needs:
        sentences.append(f"It needs `{key.needs}`.")
    for example in schema.get("examples", ()):
        sentences.append(f"Example: `{_toml(example)}`.")
    return " ".join(sentences)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        pairs = (f"{k if k.isalnum() else json.dumps(k)} = {_toml(v)}" for k, v in value.items())
        return f"{{ {', '.join(pairs)} }}"
    return json.dumps(value)


if __name__ == "__main__":
    PAGE.write_text(filled(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
