"""The keys of `[harness.<name>]` that say what runs, and where."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from harness.agents import AGENTS
from harness.config.fields import (
    Argument,
    CommandLine,
    Count,
    Duration,
    FilePath,
    RunPath,
    RunPaths,
    Table,
    TemplateText,
    Text,
    anchor,
    anchor_program,
    is_for_worker,
    reading,
)
from harness.config.files import read_prompt
from harness.config.workers_table import Name
from harness.model.hosts import parse_host
from harness.model.units import KIB
from harness.payloads.template import Template

MAX_PROMPT_ARGUMENT = 128 * KIB - 1
"""Linux caps one argument at 128 KiB, its closing NUL included."""

if TYPE_CHECKING:
    Kind = str
else:
    Kind = Literal[*AGENTS, "command"]

WORKSPACE_KEYS = ("workspace", "workspace_clone", "workspace_files", "workspace_setup")
HostText = Annotated[str, AfterValidator(lambda text: str(parse_host(text)))]


def fit_in_argument(prompt: str) -> str:
    if (size := len(prompt.encode())) > MAX_PROMPT_ARGUMENT:
        raise ValueError(
            f"the prompt is too long for one argument: {size:,} bytes, where the limit is "
            f"{MAX_PROMPT_ARGUMENT:,}; shorten it, or use prompt_template_file, which goes on stdin"
        )
    return prompt


def anchor_repository(folder: Path, origin: str) -> str:
    # As git reads it: a colon before the first slash makes a URL or an scp-like address.
    return origin if re.match(r"[^/]+:", origin) else str(anchor(folder, origin))


class RunKeys(Table):
    harness: Kind
    runs_on: Name | None = None  # before the keys that it keeps as they are written
    timeout: Duration = 3600

    prompt: Text | None = None
    prompt_file: FilePath | None = None
    prompt_template: TemplateText | None = None
    prompt_template_file: FilePath | None = None
    model: Text | None = None
    auto_accept: bool = False
    max_turns: Count | None = None
    max_cost_per_run: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    resume: bool = False
    quiet: bool = False
    args: list[Argument] = Field(default_factory=list)

    workdir: RunPath | None = None
    env_file: RunPaths = Field(default_factory=list)
    workspace: bool = False
    workspace_clone: Text | None = None
    workspace_files: bool = False
    workspace_setup: list[CommandLine] = Field(default_factory=list)
    argv: CommandLine = Field(default_factory=list)  # after the keys that say where it runs

    before: list[CommandLine] = Field(default_factory=list)
    success_check: list[CommandLine] = Field(default_factory=list)
    after: list[CommandLine] = Field(default_factory=list)
    steps_env_file: RunPaths = Field(default_factory=list)

    sandbox: bool = False
    sandbox_read: RunPaths = Field(default_factory=list)
    sandbox_write: RunPaths = Field(default_factory=list)
    sandbox_hosts: list[HostText] = Field(default_factory=list)

    @field_validator("prompt")
    @classmethod
    def _prompt_fits(cls, prompt: str) -> str:
        return fit_in_argument(prompt)

    @field_validator("prompt_file")
    @classmethod
    def _prompt_file_is_usable(cls, path: Path) -> Path:
        fit_in_argument(read_prompt(path))
        return path

    @field_validator("prompt_template_file")
    @classmethod
    def _template_file_is_usable(cls, path: Path) -> Path:
        Template.parse(read_prompt(path))
        return path

    @field_validator("argv")
    @classmethod
    def _anchor_program(cls, argv: list[str], info: ValidationInfo) -> list[str]:
        folders = ("runs_on", "workdir", *WORKSPACE_KEYS)
        return argv if any(info.data.get(key) for key in folders) else anchor_program(argv, info)

    @field_validator("workspace_clone")
    @classmethod
    def _anchor_local_repository(cls, origin: str, info: ValidationInfo) -> str:
        if re.match(r"(?i)[\w+]+://([^/:]*:[^/]*@|.*\?)|[\w+]*https?://[^/]*@", origin):
            raise ValueError(
                "must not hold credentials; give git a credential helper or an SSH key"
            )
        return origin if is_for_worker(info) else anchor_repository(reading(info).folder, origin)

    @property
    def templated(self) -> bool:
        return bool(self.prompt_template or self.prompt_template_file)

    @property
    def has_workspace(self) -> bool:
        return any(getattr(self, key) for key in WORKSPACE_KEYS)
