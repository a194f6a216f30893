"""Checks that a harness could start."""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness.agents import AGENTS
from harness.config.files import read_env
from harness.config.harness_table import HarnessTable
from harness.config.shell_syntax import why_not_found
from harness.daemon.doctor.finding import Finding
from harness.execution.plan import Phase, Place, RunRef
from harness.execution.planner import RunFacts, plan_resident, plan_run
from harness.execution.resolve import Resolver
from harness.execution.sandbox.bubblewrap import (
    ISOLATION,
    WORKSPACE,
    find_bubblewrap,
)
from harness.execution.sandbox.system import System
from harness.execution.terminal import Command, find_program
from harness.model.errors import CannotStart
from harness.model.text import one_line
from harness.paths import Paths
from harness.store.folder import JobFolder

_INSTALL = "install it, as with `apt install bubblewrap`; it exists only for Linux"
_ALLOW_NAMESPACES = (
    "let this user create user namespaces: on Ubuntu 24.04 and later, give bwrap an AppArmor "
    "profile with `userns`; in a container, relax its seccomp profile (see docs/sandbox.md)"
)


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
        yield from _check_sandbox(subject, table, Resolver(plan, folder, environ), environ)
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


def _check_sandbox(
    subject: str, table: HarnessTable, resolver: Resolver, environ: Mapping[str, str]
) -> Iterator[Finding]:
    try:
        bubblewrap = find_bubblewrap(environ)
    except CannotStart as error:
        yield Finding("error", "no_sandbox", subject, str(error), _INSTALL)
        return
    if problem := _bubblewrap_error(bubblewrap):
        message = f"bubblewrap cannot make a sandbox here: {problem}"
        yield Finding("error", "no_sandbox", subject, message, _ALLOW_NAMESPACES)
    try:
        resolver.commands(Phase.WORK)
    except CannotStart as error:
        fix = "change that setting; see docs/sandbox.md"
        yield Finding("error", "sandbox_setting", subject, str(error), fix)
    agent = AGENTS.get(table.harness)
    if agent and not table.pass_env and not any(read_env(path) for path in table.env_file):
        message = f"the sandbox hides your own login from {agent.program}, and env_file is empty"
        fix = f"put a key or token, such as {agent.api_keys[0]}, in this harness's env_file"
        yield Finding("warning", "sandbox_login", subject, message, fix)


def _bubblewrap_error(bubblewrap: str) -> str | None:
    argv = [bubblewrap, *ISOLATION, *System().mounts(), "/bin/sh", "-c", ":"]
    try:
        done = subprocess.run(argv, capture_output=True, timeout=10, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return "it does not run"
    said = one_line(done.stderr.decode(errors="replace").strip())
    return said or f"exit {done.returncode}" if done.returncode else None
