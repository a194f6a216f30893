"""Checks of the config files."""

from collections.abc import Iterator, Mapping

from harness.config.model import Config
from harness.config.program_table import ProgramTable
from harness.daemon.doctor.finding import Finding
from harness.daemon.doctor.runs import check_program
from harness.execution.terminal import Command
from harness.installation import resolve_harness


def rejected(errors: list[str]) -> list[Finding]:
    fix = "fix the file; `harness check` tells you when it loads"
    return [Finding("error", "invalid_config", "config", error, fix) for error in errors]


def check_config(config: Config) -> Iterator[Finding]:
    if not config.path.exists():
        yield Finding(
            "warning", "no_config", "config", f"{config.path} is missing", "run `harness init`"
        )
    for problem in config.problems:
        # The check of runs looks at a harness's env files, as they are now.
        if not (problem.table.startswith("harness.") and problem.key.endswith("env_file")):
            reason, _, fix = problem.reason.partition("; ")
            message = str(problem._replace(reason=reason))
            yield Finding("warning", "config_warning", "config", message, fix or "remove the key")


def check_source_programs(config: Config, environ: Mapping[str, str]) -> Iterator[Finding]:
    for reference, table in config.sources.items():
        if isinstance(table, ProgramTable) and table.enabled:
            argv, folder, env = table.launch
            command = Command(resolve_harness(argv), folder, {**environ, **env})
            yield from check_program(reference, command, table.env_files)
