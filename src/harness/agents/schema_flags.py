"""How each agent is given `result_schema`. One with no flag for it is told in its prompt."""

import json
from typing import Any


def schema_flags(program: str, schema: str, file: str) -> list[str]:
    """No flags if the agent has none, or its API would refuse this schema."""
    value = json.loads(schema)
    if value.get("type") != "object":
        return []
    if program == "claude":
        value.pop("$schema", None)  # it refuses most drafts by name
        return ["--json-schema", json.dumps(value)]
    return ["--output-schema", file] if program == "codex" and _is_strict(value) else []


def _is_strict(value: Any) -> bool:
    """OpenAI wants each object closed, with all of its properties required."""
    if isinstance(value, list):
        return all(map(_is_strict, value))
    if not isinstance(value, dict):
        return True
    kind = value.get("type")
    if kind == "object" or (isinstance(kind, list) and "object" in kind):
        all_required = set(value.get("properties", ())) == set(value.get("required", ()))
        if not all_required or value.get("additionalProperties") is not False:
            return False
    return all(map(_is_strict, value.values()))
