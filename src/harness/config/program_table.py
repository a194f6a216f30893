"""`[poll.<name>]`, and the keys that it shares with a channel on stdin and stdout."""

from pathlib import Path
from typing import Any, NamedTuple

from pydantic import PrivateAttr, ValidationInfo, field_validator

from harness.config.fields import (
    Duration,
    FilePath,
    LoadContext,
    Program,
    load_context,
)
from harness.config.keys import key
from harness.config.source_table import SourceTable


class Launch(NamedTuple):
    argv: list[str]
    folder: Path
    env: dict[str, str]
    """The variables from its env file."""


class ProgramTable(SourceTable):
    argv: Program
    """The command. A program named `harness` is this installation."""
    env_file: FilePath | None = None
    """An env file for the command, laid over the daemon's environment. Harnesses do not get it."""
    _launch: Launch = PrivateAttr()

    @field_validator("env_file")
    @classmethod
    def _is_readable(cls, path: Path, info: ValidationInfo) -> Path:
        load_context(info).variables(path)
        return path

    def model_post_init(self, context: Any) -> None:
        assert isinstance(context, LoadContext)
        env = context.variables(self.env_file) if self.env_file else {}
        self._launch = Launch(self.argv, context.folder, env)

    @property
    def launch(self) -> Launch:
        """Everything that its process depends on, so a reload restarts it only if this differs."""
        return self._launch

    @property
    def env_files(self) -> list[Path]:
        return [self.env_file] if self.env_file else []


class PollTable(ProgramTable):
    """A source that is a command, run now and then."""

    every: Duration = key("1m")
    """The wait between the end of one poll and the start of the next. At least `"100ms"`."""
    timeout: Duration = key("2m")
    """How long one poll may take. At least `"100ms"`."""
    backfill: bool = False
    """Whether the first poll fires for what is there already."""

    @field_validator("every", "timeout")
    @classmethod
    def _is_long_enough(cls, seconds: float) -> float:
        if seconds < 0.1:
            raise ValueError("must be at least 100ms")
        return seconds
