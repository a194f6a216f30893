"""The types of value that config keys hold."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
)

from harness.config.files import read_env, read_prompt
from harness.model import units
from harness.model.hosts import parse_host
from harness.model.hours import Hours
from harness.model.records import Json
from harness.model.schedule import Schedule
from harness.payloads.template import Template

T = TypeVar("T")
MAX_PROMPT_ARGUMENT = 128 * units.KIB - 1
"""Linux caps one argument at 128 KiB, its closing NUL included."""
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
"""The name of a harness, profile, project, pool or worker."""
_REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


@dataclass
class LoadContext:
    """What a validator may need besides its value."""

    folder: Path
    """Where a relative path starts."""
    env_files: dict[Path, dict[str, str]]
    read_env: Callable[[Path], dict[str, str]] = read_env
    table: Json = field(default_factory=dict)
    """The table that is being validated, as it was written."""

    def variables(self, env_file: Path) -> dict[str, str]:
        if env_file not in self.env_files:
            self.env_files[env_file] = self.read_env(env_file)
        return self.env_files[env_file]

    def expand(self, text: str, env_file: Path | None) -> str:
        """Replace each ${NAME} from `env_file`, and from nowhere else."""
        if "${" in _REFERENCE.sub("", text):
            raise ValueError("a reference is written ${NAME}, in letters, digits and _")
        return _REFERENCE.sub(lambda match: self._resolve(match[1], env_file), text)

    def _resolve(self, name: str, env_file: Path | None) -> str:
        if env_file is None:
            raise ValueError(f"${{{name}}} needs an env_file that defines it")
        try:
            value = self.variables(env_file).get(name)
        except ValueError as error:
            raise ValueError(f"${{{name}}}: {error}") from None
        if not value:
            raise ValueError(f"${{{name}}} has no value in {env_file}; add a line {name}=...")
        return value


def load_context(info: ValidationInfo) -> LoadContext:
    assert isinstance(info.context, LoadContext)
    return info.context


def is_reference(text: str) -> bool:
    return bool(_REFERENCE.fullmatch(text))


def _from_text(parse: Callable[[str], T]) -> PlainValidator:
    def validate(value: object) -> T:
        if not isinstance(value, str):
            raise ValueError("expected a string, in quotes")
        return parse(value)

    return PlainValidator(validate, json_schema_input_type=str)


def _quantity(parse: Callable[[str], T]) -> PlainValidator:
    """A bare number is read as if quoted, so that `parse` decides whether it needs a unit."""
    return PlainValidator(lambda value: parse(str(value)))


def _seconds(value: object) -> float:
    if isinstance(value, int | float) and not isinstance(value, bool):
        if not 0 <= value <= units.MAX_DURATION:
            raise ValueError(f"must be from 0 to {units.MAX_DURATION:,} seconds")
        return value
    text = str(value)
    return units.parse_duration(f"{text}s" if re.fullmatch(r"[0-9.]+", text) else text)


def _argument(text: str) -> str:
    if "\0" in text:
        raise ValueError("cannot hold a NUL character")
    return text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("cannot be empty")
    return _argument(text)


def resolve_path(folder: Path, path: str) -> Path:
    return folder / os.path.expanduser(path)


def _path(value: object, info: ValidationInfo) -> Path:
    if not isinstance(value, str):
        raise ValueError("expected a path, in quotes")
    return resolve_path(load_context(info).folder, _not_blank(value))


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _is_for_worker(info: ValidationInfo) -> bool:
    """A worker resolves paths and programs itself, so they must stay as they were written."""
    return "runs_on" in load_context(info).table


def _run_path(value: object, info: ValidationInfo) -> Path:
    path = _path(value, info)
    return Path(str(value)) if _is_for_worker(info) else path


def _command_line(argv: list[str], info: ValidationInfo) -> list[str]:
    if not argv or not argv[0].strip():
        raise ValueError('expected a program and its arguments, as in ["make", "test"]')
    return argv if _is_for_worker(info) else [os.path.expanduser(argv[0]), *argv[1:]]


def resolve_program(argv: list[str], info: ValidationInfo) -> list[str]:
    """Resolve a program such as ./notify.sh against the folder of the file that names it."""
    program = str(resolve_path(load_context(info).folder, argv[0])) if "/" in argv[0] else argv[0]
    return [program, *argv[1:]]


def fit_in_argument(prompt: str) -> str:
    if (size := len(prompt.encode())) > MAX_PROMPT_ARGUMENT:
        raise ValueError(
            f"the prompt is too long for one argument: {size:,} bytes, where the limit is "
            f"{MAX_PROMPT_ARGUMENT:,}; shorten it, or use prompt_template_file, which goes on stdin"
        )
    return prompt


def read_schema(path: Path) -> str:
    from harness.results.schema import compact_schema  # Here, as jsonschema is slow to import.

    text = read_prompt(path)
    try:
        return compact_schema(text)
    except ValueError as error:
        raise ValueError(f"{path} {error}") from None


def resolve_repository(folder: Path, origin: str) -> str:
    # As git reads it: a colon before the first slash makes a URL or an scp-like address.
    return origin if re.match(r"[^/]+:", origin) else str(resolve_path(folder, origin))


def _repository(origin: str, info: ValidationInfo) -> str:
    if re.match(r"(?i)[\w+]+://([^/:]*:[^/]*@|.*\?)|[\w+]*https?://[^/]*@", origin):
        raise ValueError("must not hold credentials; give git a credential helper or an SSH key")
    return origin if _is_for_worker(info) else resolve_repository(load_context(info).folder, origin)


def checked_by(check: Callable[[Any], object]) -> AfterValidator:
    """Keep the value as it is, unless `check` raises ValueError."""

    def validate(value: T) -> T:
        check(value)
        return value

    return AfterValidator(validate)


def _name(text: str) -> str:
    if not NAME.fullmatch(text):
        raise ValueError("expected up to 64 letters, digits, _, . and -")
    return text


def one_of(names: Iterable[str]) -> WithJsonSchema:
    """Offer editors the choices of a key that has a validator of its own."""
    return WithJsonSchema({"type": "string", "enum": list(names)})


def _header_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", text):
        raise ValueError('expected a header name, such as "X-Signature"')
    return text


_STRING_OR_ZERO = WithJsonSchema({"anyOf": [{"type": "string"}, {"enum": [0]}]})

Text = Annotated[str, AfterValidator(_not_blank)]
Argument = Annotated[str, AfterValidator(_argument)]
CommandLine = Annotated[list[Argument], AfterValidator(_command_line)]
HeaderName = Annotated[str, AfterValidator(_header_name)]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Dollars = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Name = Annotated[str, AfterValidator(_name)]
FilePath = Annotated[Path, PlainValidator(_path, json_schema_input_type=str)]
RunPath = Annotated[Path, PlainValidator(_run_path, json_schema_input_type=str)]
"""A path on the machine where the harness runs."""
RunPaths = Annotated[
    list[RunPath], BeforeValidator(_as_list, json_schema_input_type=str | list[str])
]
Duration = Annotated[float, _quantity(units.parse_duration), _STRING_OR_ZERO]
Seconds = Annotated[float, PlainValidator(_seconds, json_schema_input_type=float | str)]
"""A duration that may also be a bare number of seconds."""
Size = Annotated[int, _quantity(units.parse_size), WithJsonSchema({"type": ["string", "integer"]})]
RateLimit = Annotated[units.Rate | None, _quantity(units.parse_rate), _STRING_OR_ZERO]
Listen = Annotated[units.Address, _from_text(units.parse_address)]
ScheduleText = Annotated[Schedule, _from_text(Schedule.parse)]
HoursText = Annotated[Hours, _from_text(Hours.parse)]
TemplateText = Annotated[Template, _from_text(lambda text: Template.parse(_not_blank(text)))]
HostText = Annotated[str, AfterValidator(lambda text: str(parse_host(text)))]
Program = Annotated[CommandLine, AfterValidator(resolve_program)]
"""A command that the daemon runs itself."""
Prompt = Annotated[Text, AfterValidator(fit_in_argument)]
PromptFile = Annotated[FilePath, checked_by(lambda path: fit_in_argument(read_prompt(path)))]
TemplateFile = Annotated[FilePath, checked_by(lambda path: Template.parse(read_prompt(path)))]
SchemaFile = Annotated[FilePath, checked_by(read_schema)]
Repository = Annotated[Text, AfterValidator(_repository)]
