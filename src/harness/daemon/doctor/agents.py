"""Checks of how a harness uses its agent."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from harness.agents import AGENTS
from harness.agents.base import StartConditions
from harness.config.files import read_env
from harness.config.harness_table import HarnessTable
from harness.daemon.doctor.finding import Finding


def check_agent(subject: str, table: HarnessTable, environ: Mapping[str, str]) -> Iterator[Finding]:
    if (agent := AGENTS.get(table.harness)) is None:
        return
    acts_unasked = table.auto_accept or table.access == "edit" or not agent.asks_permission
    if table.templated and acts_unasked and not (table.access and table.sandbox):
        message = (
            "a template puts the sender's text in the prompt, and the agent acts on it unasked"
        )
        fix = "use a plain prompt that reads $HARNESS_EVENT_FILE, or set access and sandbox = true"
        yield Finding("warning", "template_auto_accept", subject, message, fix)
    conditions = StartConditions(
        table.auto_accept,
        table.args,
        one_shot=table.one_shot,
        as_root=os.geteuid() == 0 and not table.sandbox,
        in_repository=_may_be_in_repository(table, environ),
        access=table.access,
    )
    for check, message, fix, severity in agent.start_problems(conditions):
        yield Finding(severity, check, subject, message, fix)
    for key in agent.api_keys:
        if environ.get(key) and not table.sandbox and not _env_files_set(table, key):
            message = f"runs inherit {key} from the daemon, and may be billed to it"
            fix = f"unset it for the daemon, or set {key} in this harness's env_file"
            yield Finding("warning", "inherited_api_key", subject, message, fix)


def _may_be_in_repository(table: HarnessTable, environ: Mapping[str, str]) -> bool:
    if table.has_workspace:
        return bool(table.before or table.workspace_clone or table.workspace_setup)
    folder = (table.workdir or Path(environ.get("HOME") or "/")).resolve()
    if not os.path.isdir(folder):  # which has a finding of its own
        return True
    return any(os.path.exists(parent / ".git") for parent in (folder, *folder.parents))


def _env_files_set(table: HarnessTable, key: str) -> bool:
    try:
        return any(key in read_env(path) for path in table.env_file)
    except ValueError:  # which has a finding of its own
        return False
