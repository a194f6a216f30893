"""Checking a JSON Schema, and an answer against it. Nothing is ever fetched."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from harness.model.text import one_line
from harness.model.units import KIB
from harness.payloads import strict_json

MAX_SCHEMA = 32 * KIB
MAX_PROBLEMS = 10
MAX_PROBLEM_LENGTH = 300

_JSON_START = re.compile(r"\A[^\[{]*(?=[\[{])|^(?=[\[{])", re.MULTILINE)
"""Ends at the answer's first bracket, and at each one that starts a line."""


@lru_cache(maxsize=64)
def compact_schema(text: str) -> str:
    """The schema on one line. Raises ValueError, whose message follows the file's name."""
    try:
        schema = strict_json.loads(text, max_depth=32)
    except ValueError as error:
        raise ValueError(f"is not JSON: {error}") from None
    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise ValueError('is not a JSON Schema, such as {"type": "object"}')
    if len(strict_json.utf8(compact := strict_json.compact(schema))) > MAX_SCHEMA:
        raise ValueError(f"is over the limit of {MAX_SCHEMA // KIB} KiB")
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"is not a JSON Schema: {error.json_path}: {error.message}") from None
    resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
    for reference in _references(schema):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            raise ValueError(f"refers to {reference}, which is not in that file") from None
    return compact


def fitting_json(answer: str, schema: Any) -> str:
    """The JSON in `answer`. Raises ValueError, with a line for each way that it does not fit."""
    text, value = _final_json(answer)
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    errors = islice(validator.iter_errors(value), MAX_PROBLEMS)
    if problems := [one_line(f"{e.json_path}: {e.message}", MAX_PROBLEM_LENGTH) for e in errors]:
        raise ValueError("\n".join(problems))
    return text


def _final_json(answer: str) -> tuple[str, Any]:
    """Models like to put a sentence before their JSON, and a code fence around it."""
    answer = answer.strip().removesuffix("```").rstrip()
    for start in (0, *(match.end() for match in _JSON_START.finditer(answer))):
        with suppress(ValueError):
            return answer[start:], strict_json.loads(answer[start:])
    raise ValueError("the answer is not JSON")


def _references(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        if isinstance(reference := value.get("$ref"), str):
            yield reference
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _references(item)
