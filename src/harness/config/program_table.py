"""The keys of a source that is a program of the operator's: a poll, or a stdio channel."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, PrivateAttr, ValidationInfo, field_validator

from harness.config.fields import CommandLine, FilePath, LoadContext, anchor_program, load_context
from harness.config.source_table import SourceTable


class Launch(NamedTuple):
    argv: list[str]
    folder: Path
    env: dict[str, str]
    """From its env file."""


class ProgramTable(SourceTable):
    argv: Annotated[CommandLine, AfterValidator(anchor_program)]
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
