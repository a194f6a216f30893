"""Finding shell syntax in commands and env files, where no shell will interpret it."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from harness.config.fields import resolve_path
from harness.config.files import Assignment, assignments
from harness.config.problems import Problem
from harness.config.raw_table import KeyProblems, keys_in
from harness.model.records import Json

_COMMAND_KEYS = ("argv", "notify")
_STEP_KEYS = ("before", "workspace_setup", "success_check", "after")
_MAX_SHLEX_LENGTH = 4096
"""shlex needs quadratic time to read a word."""
_USUAL_VARIABLES = {"HOME", "PATH", "PWD", "USER", "TMPDIR"}
_EXPANSION = re.compile(r"\$\{[A-Za-z_]|^\$\(|(?:^|:)~/|\$[A-Z_]+[/:]")


def unexpanded_values(env_file: Path) -> Iterator[Problem]:
    """Lines such as PATH=$PATH:/opt/bin. Raises ValueError if the file cannot be read."""
    known = set(_USUAL_VARIABLES)
    for assignment in assignments(env_file):
        known.add(assignment.key)
        if _needs_expansion(assignment, known):
            reason = "$NAME and ~ are not expanded in an env file; write the value out in full"
            yield Problem(str(env_file), assignment.line, "", assignment.key, reason)


def _needs_expansion(assignment: Assignment, known: set[str]) -> bool:
    if assignment.key == "PATH":
        return bool(re.search(r"\$|(?:^|:)~", assignment.value))
    if assignment.single_quoted:
        return False
    # A password may hold a $ too, so a bare one counts only before a name that we know.
    names = re.findall(r"\$(\w+)", assignment.value)
    return bool(_EXPANSION.search(assignment.value) or known.intersection(names))


def unsplit_commands(table: Json, folder: Path) -> KeyProblems:
    """Commands such as ["/bin/echo hello"], in a table that is otherwise valid."""
    commands = [(key, table[key]) for key in keys_in(table, *_COMMAND_KEYS)]
    commands += [(key, step) for key in keys_in(table, *_STEP_KEYS) for step in table[key]]
    folders = folder, resolve_path(folder, table.get("workdir", "."))
    for key, (program, *arguments) in commands:
        if " " in program and not any(os.path.exists(resolve_path(f, program)) for f in folders):
            words = program.split()
            with suppress(ValueError):
                words = shlex.split(program) if len(program) <= _MAX_SHLEX_LENGTH else words
            split = json.dumps([*words, *arguments], ensure_ascii=False)
            yield key, f"its first item is taken whole as a program's name; split it: {split}"


def why_not_found(program: str, env_files: Sequence[Path]) -> str | None:
    """The likely reason that `program` was not found, as "cause; fix", or None."""
    if " " in program and not os.path.exists(program):
        return (
            "no shell splits a command at its spaces; "
            'split it into a program and its arguments, as in ["echo", "hello"]'
        )
    if "/" in program:
        return None
    with suppress(ValueError):
        for env_file in reversed(env_files):
            lines = [found for found in assignments(env_file) if found.key == "PATH"]
            if lines and _needs_expansion(lines[-1], set()):
                return (
                    f"{env_file}:{lines[-1].line} sets PATH, where $NAME and ~ are not expanded; "
                    "write the value out in full"
                )
            if lines:
                return f"{env_file}:{lines[-1].line} sets PATH; add the program's folder there"
    return None
