"""Checks of a harness's sandbox, made by starting its programs there."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.agents import AGENTS
from harness.agents.base import Agent
from harness.config.harness_table import HarnessTable
from harness.daemon.doctor.finding import Finding
from harness.execution.environment import Environment
from harness.execution.plan import CallAgent, Phase, Plan, RunProgram
from harness.execution.resolve import Resolver
from harness.execution.sandbox.bubblewrap import find_bubblewrap, why_no_sandbox
from harness.execution.sandbox.limits import can_size_folders
from harness.execution.script import CommandStep
from harness.execution.shim import files
from harness.execution.terminal import Command
from harness.model.errors import CannotStart
from harness.model.masking import Masker, masks_for
from harness.model.secrets import is_credential
from harness.model.text import one_line
from harness.model.units import MIB
from harness.store.folder import JobFolder

START_SECONDS = 20

_INSTALL = "install it, as with `apt install bubblewrap`; it exists only for Linux"
_ALLOW_NAMESPACES = (
    "let this user create user namespaces: on Ubuntu 24.04 and later, give bwrap an AppArmor "
    "profile with `userns`; in a container, relax its seccomp profile (see docs/security.md)"
)
# Any other program might do its work whatever its arguments are.
_TAKES_VERSION_FLAG = re.compile(
    r"node|npm|npx|pnpm|yarn|bun|deno|(python|pip)[\d.]*|uv|poetry|pytest|tox|ruff|cargo|rustc"
    r"|ruby|bundle|php|composer|dotnet|mvn|gradle|make|cmake|gcc|clang|git"
)
_OTHER_VERSION_ARGUMENTS = {"go": "version", "java": "-version", "javac": "-version"}


def check_sandbox(
    subject: str, table: HarnessTable, plan: Plan, folder: JobFolder, environ: Mapping[str, str]
) -> Iterator[Finding]:
    try:
        bubblewrap = find_bubblewrap(environ)
    except CannotStart as error:
        yield Finding("error", "no_sandbox", subject, str(error), _INSTALL)
        return
    if problem := why_no_sandbox(environ):
        message = f"bubblewrap cannot make a sandbox here: {problem}"
        yield Finding("error", "no_sandbox", subject, message, _ALLOW_NAMESPACES)
        return
    try:
        Resolver(plan, folder, environ).commands(Phase.WORK)
        yield from _start_programs(subject, plan, folder, environ)
    except CannotStart as error:
        fix = "change that setting; see docs/security.md"
        yield Finding("error", "sandbox_setting", subject, str(error), fix)
    yield _limits(subject, table, bubblewrap)
    agent = AGENTS.get(table.harness)
    if agent and not _has_key(agent, Environment(plan, environ).given_to_main()):
        message = (
            f"the sandbox hides your own login from {agent.program}, "
            "and neither env_file nor pass_env gives it a key"
        )
        fix = f'put {agent.api_keys[0]}=... in a file, and name that as in env_file = "agent.env"'
        yield Finding("warning", "sandbox_login", subject, message, fix)


def _has_key(agent: Agent, given: Mapping[str, str]) -> bool:
    """Any credential may be for a provider of the user's own, but for another agent's key."""
    known = {name for other in AGENTS.values() for name in other.api_keys}
    return any(
        agent.is_own_credential(name, given) or name not in known
        for name, value in given.items()
        if value and is_credential(name, value)
    )


def _limits(subject: str, table: HarnessTable, bubblewrap: str) -> Finding:
    processes = f"{table.sandbox_processes:,} processes and threads"
    if os.geteuid() == 0:
        processes += " (as root, a step is killed once it is seen to have more)"
    folders = f"{table.sandbox_tmp_size // MIB:,} MiB each in /tmp and /dev/shm"
    if not can_size_folders(bubblewrap):
        folders = "none on /tmp and /dev/shm, which needs bubblewrap 0.7"
    message = f"limits: {processes}; {folders}; none on memory, CPU or disk"
    return Finding("note", "sandbox_limits", subject, message, "")


def _start_programs(
    subject: str, plan: Plan, folder: JobFolder, environ: Mapping[str, str]
) -> Iterator[Finding]:
    """Each gets the mounts and variables of a real run, but no network. Raises CannotStart."""
    assert plan.sandbox
    sandbox = replace(plan.sandbox, private=[*plan.sandbox.private, folder.path.parents[1]])
    with TemporaryDirectory(prefix="harness-doctor-") as state:
        scratch = JobFolder(Path(state, "jobs"), plan.ref.harness)
        scratch.create()
        script = Resolver(replace(plan, sandbox=sandbox), scratch, environ).script(None)
        if script.error:
            raise CannotStart(script.error)
        files.prepare(script.paths, script.mount_sources, schema="{}")
        if script.paths.prompt:
            files.write_text(Path(script.paths.prompt), "")
        masker = Masker(masks_for(script.secrets))
        steps = {
            step.argv[0]: step
            for step in script.work
            if isinstance(step, CommandStep) and _exists_before_a_run(step)
        }
        for step in steps.values():
            yield from _start(subject, step, masker)


def _exists_before_a_run(step: CommandStep) -> bool:
    """A program that is missing outside the sandbox too has a finding of its own."""
    if not (step.network and isinstance(step.step.action, RunProgram | CallAgent)):
        return False
    return os.path.isabs(shutil.which(step.argv[0], path=step.command.env["PATH"]) or "")


def _start(subject: str, step: CommandStep, masker: Masker) -> Iterator[Finding]:
    program, name = step.argv[0], os.path.basename(step.argv[0])
    if isinstance(step.step.action, CallAgent) or _TAKES_VERSION_FLAG.fullmatch(name):
        argv = [program, "--version"]
    elif name in _OTHER_VERSION_ARGUMENTS:
        argv = [program, _OTHER_VERSION_ARGUMENTS[name]]
    else:
        return
    bubblewrap = step.command.argv[: -len(step.argv)]
    succeeded, output = _run(step.command._replace(argv=[*bubblewrap, *argv]))
    lines = masker.mask(output).decode(errors="replace").split("\n")
    said = "; ".join(line.strip() for line in lines if line.strip() and "TOOL_OPTIONS" not in line)
    message = f"in the sandbox, `{' '.join(argv)}` said: {one_line(said, 300) or 'nothing'}"
    if succeeded:
        yield Finding("note", "sandbox_program", subject, message, "")
    else:
        fix = "add the folders that it needs to sandbox_read; see docs/security.md"
        yield Finding("error", "sandbox_program_fails", subject, message, fix)


def _run(command: Command) -> tuple[bool, bytes]:
    try:
        done = subprocess.run(
            command.argv,
            env=command.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=START_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return False, f"nothing within {START_SECONDS} s".encode()
    return done.returncode == 0, done.stdout
