"""Warnings about the env and key files that a config names."""

from collections.abc import Callable
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from harness.config.document import MAX_PROBLEMS
from harness.config.harness_table import HarnessTable
from harness.config.model import AnySource
from harness.config.problems import Problem
from harness.config.program_table import ProgramTable
from harness.config.raw_table import KeyProblems
from harness.config.shell_syntax import unexpanded_values


def exposed_secrets(key: str, path: Path | None) -> KeyProblems:
    with suppress(OSError):
        if path and path.stat().st_mode & 0o044:
            yield key, f"is readable by group or others; run: chmod 600 {path}"


class EnvWarnings:
    """Checks each env file once, however many tables name it."""

    def __init__(self, watch: Callable[[Path], None]) -> None:
        self._watch = watch
        self._lines: dict[Path, list[Problem]] = {}

    @property
    def line_warnings(self) -> list[Problem]:
        return list(chain.from_iterable(self._lines.values()))

    def of_source(self, source: AnySource) -> KeyProblems:
        yield from exposed_secrets("env_file", source.env_file)
        if isinstance(source, ProgramTable) and source.env_file:
            with suppress(ValueError):  # a draft, which is not on disk yet
                self._check(source.env_file)

    def of_harness(self, harness: HarnessTable) -> KeyProblems:
        env_files = {"env_file": harness.env_file, "steps_env_file": harness.steps_env_file}
        for key, paths in env_files.items():
            for path in paths:
                try:
                    self._check(path)
                except ValueError as error:
                    # Not an error: the file is read at each start, and may be there by then.
                    yield key, f"{error}; runs fail until this is fixed"

    def _check(self, env_file: Path) -> None:
        if env_file not in self._lines:
            self._lines[env_file] = list(islice(unexpanded_values(env_file), MAX_PROBLEMS))
            if self._lines[env_file]:
                self._watch(env_file)  # so that a fix clears the warning
