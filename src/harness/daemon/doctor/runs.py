"""Checks that a harness could start."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness.config.harness_table import HarnessTable
from harness.config.shell_syntax import why_not_found
from harness.daemon.doctor.finding import Finding
from harness.daemon.doctor.sandbox import check_sandbox
from harness.execution.plan import Phase, Place, RunRef
from harness.execution.planner import RunFacts, plan_resident, plan_run
from harness.execution.resolve import Resolver
from harness.execution.sandbox.bubblewrap import WORKSPACE
from harness.execution.terminal import Command, find_program
from harness.model.errors import CannotStart
from harness.paths import Paths
from harness.store.folder import JobFolder


def check_start(
    subject: str, table: HarnessTable, environ: Mapping[str, str], paths: Paths | None = None
) -> Iterator[Finding]:
    paths = paths or Paths.find(environ=environ)
    facts = RunFacts(
        RunRef(subject, 1),
        "manual",
        config_folder=paths.config.parent,
        private=[paths.config, paths.socket],
    )
    plan = plan_run(table, facts) if table.triggered else plan_resident(subject, table)
    folder = JobFolder(paths.state / "jobs", subject)
    unconfined = Resolver(replace(plan, sandbox=None), folder, environ)
    try:
        steps = [*unconfined.commands(Phase.WORK), *unconfined.commands(Phase.PUBLISH)]
    except CannotStart as error:
        yield Finding("error", "unreadable_file", subject, str(error), "create or fix that file")
        return
    if not table.has_workspace and not os.path.isdir(cwd := unconfined.workdir):
        message, fix = f"workdir {cwd} does not exist", "create it, or change workdir"
        yield Finding("error", "missing_workdir", subject, message, fix)
    elif table.sandbox:
        yield from check_sandbox(subject, table, plan, folder, environ)
    for resolved in steps:
        step, command = resolved.step, resolved.command
        if step.place is Place.SANDBOX and not step.is_main and "/" in command.argv[0]:
            continue  # an earlier step may create that program
        if table.sandbox and command.argv[0].startswith(f"{WORKSPACE}/"):
            continue
        if os.path.isdir(command.cwd):
            yield from check_program(subject, command)
        elif os.path.isabs(command.argv[0]) or "/" not in command.argv[0]:
            yield from check_program(subject, command._replace(cwd=Path("/")))


def check_program(
    subject: str, command: Command, env_files: Sequence[Path] = ()
) -> Iterator[Finding]:
    try:
        find_program(command)
    except CannotStart as error:
        message = str(error)
        fix = "install it, or start the daemon with a PATH that has it, as `harness service` does"
        if "/" in command.argv[0]:
            fix = "correct the path, or make the file executable with chmod +x"
        if why := command.if_missing or why_not_found(command.argv[0], env_files):
            cause, _, fix = why.partition("; ")
            message = f"{command.argv[0]} was not found: {cause}"
        yield Finding("error", "missing_program", subject, message, fix)
