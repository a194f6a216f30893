"""A repository's own `harness.toml`."""

from pathlib import Path
from typing import NamedTuple

from harness.config import rules
from harness.config.daemon_tables import ProjectTable
from harness.config.document import Document
from harness.config.fields import LoadContext
from harness.config.files import read_text
from harness.config.harness_table import HarnessTable
from harness.config.problems import ConfigError
from harness.config.references import SOURCE_KINDS

_GLOBAL_ONLY = "is not allowed in a project file; move it to the global harness.toml"


class Project(NamedTuple):
    name: str
    path: Path
    harnesses: dict[str, HarnessTable]
    """By full name: `<project>/<name>`."""


def load_project(path: Path) -> Project:
    try:
        document = Document(path, read_text(path), LoadContext(path.parent, {}))
    except ValueError as error:
        raise ConfigError.in_file(path, str(error)) from None
    misplaced = (*SOURCE_KINDS, "server", "daemon", "profile", "tui")
    document.allow_only(("project", "harness"), dict.fromkeys(misplaced, _GLOBAL_ONLY))
    project = document.validate(ProjectTable, ("project",), document.data.get("project", {}))
    harnesses = {}
    for name, table in document.named_tables("harness"):
        allowed = {key: value for key, value in table.items() if key not in rules.NOT_IN_PROJECTS}
        errors = [(key, _GLOBAL_ONLY) for key in table if key not in allowed]
        errors += rules.harness_errors(allowed)
        table = {"workdir": ".", **allowed}
        if harness := document.validate(HarnessTable, ("harness", name), table, errors):
            harnesses[name] = harness
    if document.errors or project is None:
        raise ConfigError(document.errors)
    return Project(project.name, path, {f"{project.name}/{n}": h for n, h in harnesses.items()})
