"""What a plan takes with it from the daemon's machine, and what it finds on the worker's."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.config.fields import anchor
from harness.config.files import read_prompt
from harness.config.run_keys import anchor_repository, fit_in_argument
from harness.execution.plan import AgentCall, Argv, Plan
from harness.model.errors import CannotStart
from harness.payloads.template import Template


def make_portable(plan: Plan) -> Plan:
    """Prompts are part of the config, so their text travels. Raises CannotStart."""
    main, template, key = plan.main, plan.template, "prompt_file"
    try:
        if isinstance(main, AgentCall) and main.prompt_file:
            main = AgentCall(main.options, fit_in_argument(read_prompt(main.prompt_file)))
        if plan.template_file:
            key = "prompt_template_file"
            template = Template.parse(read_prompt(plan.template_file))
    except ValueError as error:
        raise CannotStart(f"{key}: {error}") from None
    return replace(plan, main=main, template=template, template_file=None, on_worker=True)


def localize(plan: Plan, folder: Path, private: Sequence[Path], homes: Path) -> Plan:
    """Read its paths and programs as if the config lay in `folder`, on this machine."""

    def paths(written: Sequence[Path]) -> list[Path]:
        return [anchor(folder, str(path)) for path in written]

    def commands(written: Sequence[Argv]) -> list[Argv]:
        return [[os.path.expanduser(program), *arguments] for program, *arguments in written]

    main, workspace, sandbox = plan.main, plan.workspace, plan.sandbox
    if not isinstance(main, AgentCall):
        [main] = commands([main])
        if "/" in main[0] and not (plan.workdir or workspace):
            main[0] = str(folder / main[0])
    if workspace:
        clone = workspace.clone and anchor_repository(folder, workspace.clone)
        workspace = replace(workspace, clone=clone, setup=commands(workspace.setup))
    if sandbox:
        sandbox = replace(
            sandbox,
            read=paths(sandbox.read),
            write=paths(sandbox.write),
            private=[*paths(sandbox.private), *private],
            home=sandbox.home and homes / f"{plan.ref.harness}.{sandbox.home.name}",
        )
    return replace(
        plan,
        main=main,
        workdir=plan.workdir and anchor(folder, str(plan.workdir)),
        env_files=paths(plan.env_files),
        workspace=workspace,
        before=commands(plan.before),
        success_check=commands(plan.success_check),
        after=commands(plan.after),
        steps_env_files=paths(plan.steps_env_files),
        steps_folder=folder,
        sandbox=sandbox,
    )
