"""One TOML file being read: its tables, and the problems found in them."""

import re
import string
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from harness.config.daemon_tables import SshKeyTable
from harness.config.fields import NAME, LoadContext
from harness.config.keys import Table
from harness.config.outline import KeyPath, first_lines
from harness.config.problems import ConfigError, Problem
from harness.config.references import SOURCE_KINDS
from harness.config.shell_syntax import unsplit_commands
from harness.model.errors import suggestion
from harness.model.records import Json

T = TypeVar("T", bound=Table)

MAX_PROBLEMS = 500
_SOURCE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
MAX_KEY_PARTS = 32
"""The most parts in a dotted key. tomllib needs quadratic time to read them."""
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_TOO_MANY_PARTS = re.compile(rf"(?m)(?:^|[\[{{,])(?:{_KEY_PART}\.){{{MAX_KEY_PARTS}}}")
_REASONS = {
    "missing": "is required",
    "string_type": "expected a string, in quotes",
    "bool_type": "expected true or false, without quotes",
    "int_type": "expected a whole number, without quotes",
    "float_type": "expected a number, without quotes",
    "list_type": "expected a list, in square brackets",
    "dict_type": "expected a table",
    "model_type": "expected a table",
    "too_short": "cannot be empty; list something, or remove the key",
}


class Document:
    def __init__(self, path: Path, text: str, context: LoadContext) -> None:
        """Raises ConfigError if `text` is not TOML."""
        self.path = path
        self.errors: list[Problem] = []
        self.warnings: list[Problem] = []
        self._text = text
        self._context = context
        self._inherited: dict[tuple[KeyPath, str], Path] = {}
        if key := _TOO_MANY_PARTS.search(text):
            line = text.count("\n", 0, key.start()) + 1
            reason = f"a key has at most {MAX_KEY_PARTS} parts between dots"
            raise ConfigError.in_file(path, reason, line)
        try:
            self.data = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise _syntax_error(path, text, error) from None

    def allow_only(self, known: Iterable[str], elsewhere: dict[str, str]) -> None:
        """Refuse other top-level tables. `elsewhere` has a reason for those that are misplaced."""
        for section, content in self.data.items():
            if section in elsewhere:
                if section in (*SOURCE_KINDS, "profile") and isinstance(content, dict):
                    for name in content:
                        self.error((section, name), "", elsewhere[section])
                else:
                    self.error((section,), "", elsewhere[section])
            elif section not in known:
                what = "table" if isinstance(content, dict) else "key outside any table"
                self.error((section,), "", f"unknown {what}{suggestion(section, known)}")

    def named_tables(self, section: str) -> Iterator[tuple[str, Json]]:
        """Each `[section.<name>]`. One with a bad name gets an error instead."""
        tables = self.data.get(section, {})
        if not isinstance(tables, dict):
            self.error((section,), "", f"expected tables such as [{section}.<name>]")
            return
        is_source = section in SOURCE_KINDS
        for name, table in tables.items():
            if not isinstance(table, dict):
                self.error((section, name), "", f"expected a table, headed [{section}.<name>]")
            elif not (_SOURCE_NAME if is_source else NAME).fullmatch(name):
                allowed = "letters, digits, _ and -" if is_source else "letters, digits, _, . and -"
                reason = f"a name is up to 64 {allowed}, and starts with a letter or digit"
                self.error((section, name), "", reason)
            else:
                yield name, table

    def validate(
        self, model: type[T], where: KeyPath, table: Any, errors: Iterable[tuple[str, str]] = ()
    ) -> T | None:
        """Record `errors` and the model's own. Returns None if the model refuses the table."""
        if not isinstance(table, dict):
            self.error(where, "", "expected a table")
            return None
        refused = set()
        for key, reason in errors:
            self.error(where, key, reason)
            refused.add(key)
        for key in model.removed_keys.keys() & table:
            self.warn(where, key, f"is no longer a key, so delete it; {model.removed_keys[key]}")
        table = {key: value for key, value in table.items() if key not in model.removed_keys}
        try:
            valid = model.model_validate(table, context=replace(self._context, table=table))
        except ValidationError as failure:
            for detail in failure.errors(include_input=False, include_url=False):
                if not refused.intersection(detail["loc"][:1]):
                    self._add_validation_error(model, where, detail)
            return None
        self.add_warnings(where, unsplit_commands(table, self.path.parent))
        return valid

    def inherit(self, where: KeyPath, keys: Iterable[str], origin: Path) -> None:
        """Note that a table has `keys` from another file, which a problem with one then names."""
        self._inherited |= {(where, key): origin for key in keys}

    def error(self, where: KeyPath, key: str, reason: str, index: int = 0) -> None:
        if len(self.errors) == MAX_PROBLEMS:
            raise ConfigError([*self.errors, self._problem(where, "", "too many errors", index)])
        self.errors.append(self._problem(where, key, reason, index))

    def warn(self, where: KeyPath, key: str, reason: str) -> None:
        self.warnings.append(self._problem(where, key, reason, 0))

    def add_warnings(self, where: KeyPath, warnings: Iterable[tuple[str, str]]) -> None:
        for key, reason in warnings:
            self.warn(where, key, reason)

    def _add_validation_error(
        self, model: type[Table], where: KeyPath, detail: ErrorDetails
    ) -> None:
        location, index = detail["loc"], 0
        match location:
            case ("key", int(index), *rest) if where == ("server",):
                model, where, location = SshKeyTable, ("server", "key"), tuple(rest)
        steps = (f"[{s}]" if isinstance(s, int) else f".{s}" for s in location if s != "[key]")
        key = "".join(steps).removeprefix(".")
        if detail["type"] == "extra_forbidden":
            reason = f"unknown key{suggestion(key, model.model_fields)}"
        else:
            message = detail["msg"].removeprefix("Value error, ")
            reason = _REASONS.get(detail["type"]) or re.sub("^Input should be", "must be", message)
        self.error(where, key, reason, index)

    def _problem(self, where: KeyPath, key: str, reason: str, index: int) -> Problem:
        declared = (self._lines.get(where[:depth]) for depth in range(len(where), 0, -1))
        lines = next(filter(None, declared), [1])
        if origin := self._inherited.get((where, key.partition("[")[0])):
            reason += f" (set in {origin})"
        return Problem(
            str(self.path), lines[min(index, len(lines) - 1)], ".".join(where), key, reason
        )

    @cached_property
    def _lines(self) -> dict[KeyPath, list[int]]:
        return first_lines(self._text)


def _syntax_error(path: Path, text: str, error: Exception) -> ConfigError:
    if isinstance(error, RecursionError):
        return ConfigError.in_file(path, "not valid TOML: nested too deeply")
    reason, _, position = str(error).partition(" (at ")
    match = re.match(r"line (\d+), column (\d+)", position)
    line, column = (int(match[1]), int(match[2])) if match else (text.count("\n") + 1, 0)
    # Name the character: a pasted curly quote or no-break space is hard to see in an editor.
    found = text.split("\n")[line - 1][column - 1 : column]
    if found and not (found.isascii() and found.isprintable()):
        reason += f"; found the character U+{ord(found):04X}, so retype it in plain text"
    elif found and found in string.punctuation:  # never a letter, which may be a secret's
        reason += f"; found {found}"
    where = f" at column {column}" if column else " at the end of the file"
    return ConfigError.in_file(path, f"not valid TOML{where}: {reason}", line)
