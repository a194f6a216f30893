"""Prepares a plan to leave the daemon's machine, and adapts it to the worker's."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.config.fields import resolve_path, resolve_repository
from harness.execution.plan import CloneRepository, Plan, RunProgram, Step
from harness.execution.resolve import inline_file


def make_portable(plan: Plan) -> Plan:
    """Prompt and schema files are part of the config, and are sent along. Raises CannotStart."""
    steps = [replace(step, action=inline_file(step.action)) for step in plan.steps]
    return replace(plan, steps=steps, on_worker=True)


def localize(plan: Plan, folder: Path, private: Sequence[Path], homes: Path) -> Plan:
    """Read the plan's paths and programs as if the config were in `folder`, on this machine."""
    if sandbox := plan.sandbox:
        sandbox = replace(
            sandbox,
            read=_resolve_paths(folder, sandbox.read),
            write=_resolve_paths(folder, sandbox.write),
            private=[*_resolve_paths(folder, sandbox.private), *private],
            home=sandbox.home and homes / f"{plan.ref.harness}.{sandbox.home.name}",
        )
    return replace(
        plan,
        steps=[_localize_step(step, plan, folder) for step in plan.steps],
        workdir=plan.workdir and resolve_path(folder, str(plan.workdir)),
        config_folder=folder,
        sandbox=sandbox,
    )


def _localize_step(step: Step, plan: Plan, folder: Path) -> Step:
    match action := step.action:
        case RunProgram([program, *arguments]):
            program = os.path.expanduser(program)
            if step.is_main and "/" in program and not (plan.workdir or plan.has_workspace):
                program = str(folder / program)
            action = RunProgram([program, *arguments])
        case CloneRepository(origin):
            action = CloneRepository(resolve_repository(folder, origin))
    env_files = {key: _resolve_paths(folder, paths) for key, paths in step.env_files.items()}
    return replace(step, action=action, env_files=env_files)


def _resolve_paths(folder: Path, paths: Sequence[Path]) -> list[Path]:
    return [resolve_path(folder, str(path)) for path in paths]
