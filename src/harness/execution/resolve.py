"""From a plan to a shim's script: reading its files, as they are now, on this machine."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

from harness.agents import AGENTS
from harness.config.files import read_env, read_prompt
from harness.config.run_keys import fit_in_argument
from harness.config.shell_habits import why_not_found
from harness.execution import output
from harness.execution.plan import AgentCall, Argv, Plan
from harness.execution.sandbox import Sandbox
from harness.execution.shim.script import Files, Script, Step, Work
from harness.execution.terminal import Command
from harness.installation import resolve_harness
from harness.model.errors import CannotStart
from harness.model.records import Outcome
from harness.payloads.template import Template
from harness.store.folder import JobFolder

RUN_VARIABLES = (
    *("HARNESS_RUN_ID", "HARNESS_RUN_TRIGGER", "HARNESS_RUN_SOURCE", "HARNESS_EVENT_FILE"),
    *("HARNESS_PROMPT_FILE", "HARNESS_WORKSPACE", "HARNESS_JOB_DIR", "HARNESS_NAME"),
    *("HARNESS_RUN_OUTCOME", "HARNESS_RESULT_FILE", "HARNESS_STEPS_ENV_FILES"),
)
# Output is a terminal, so a pager would start, and then wait for a key that never comes.
_NO_PAGER = dict.fromkeys(("PAGER", "GIT_PAGER", "GH_PAGER", "AWS_PAGER", "SYSTEMD_PAGER"), "cat")
_NESTING_MARKERS = {name for agent in AGENTS.values() for name in agent.nesting_markers}


def shim_folder(folder: JobFolder, run_id: int) -> str:
    return f"{folder.path}/{run_id}.shim"


class Resolver:
    def __init__(self, plan: Plan, folder: JobFolder, environ: Mapping[str, str]) -> None:
        run_id = plan.ref.run_id
        self._plan = plan
        self._environ = environ
        self._files = files = Files(
            log=str(folder.log(run_id)),
            shim=shim_folder(folder, run_id),
            result=f"{folder.path}/{run_id}.result.txt",
            event=str(folder.event(run_id)) if plan.has_event else None,
            prompt=str(folder.prompt(run_id)) if plan.templated else None,
            workspace=str(folder.workspace(run_id)) if plan.workspace else None,
        )
        self._cwd = str(files.workspace or plan.workdir or environ.get("HOME") or "/")
        variables = {
            "HARNESS_NAME": plan.ref.harness,
            "HARNESS_JOB_DIR": folder.path,
            "HARNESS_RUN_ID": run_id,
            "HARNESS_RUN_TRIGGER": plan.trigger,
            "HARNESS_RUN_SOURCE": plan.source,
            "HARNESS_EVENT_FILE": files.event,
            "HARNESS_PROMPT_FILE": files.prompt,
            "HARNESS_WORKSPACE": files.workspace,
            "HARNESS_RESULT_FILE": run_id and plan.kind not in AGENTS and files.result,
        }
        self._variables = {name: str(value) for name, value in variables.items() if value}

    def script(self, stopped_as: Outcome | None, simulated_start: datetime | None) -> Script:
        """What cannot be done is still a script: `after` steps tell of that failure too."""
        plan = self._plan
        work: Work | str
        after: list[Step] = []
        try:
            after = self.after()
            work = self.work()
        except CannotStart as error:
            work = str(error)
        return Script(
            run_id=plan.ref.run_id,
            kind=plan.kind,
            files=self._files,
            log_limit=output.MAX_RESIDENT_LOG if plan.resident else output.MAX_RUN_LOG,
            durable=plan.adoptable,
            timeout=plan.timeout,
            work=work,
            after=after,
            stopped_as=stopped_as,
            simulated_start=simulated_start,
            waits_out_limits=plan.waits_out_limits,
        )

    def work(self) -> Work:
        """Raises CannotStart."""
        plan, workspace, call = self._plan, self._plan.workspace, self._plan.main
        afresh = None
        if isinstance(call, AgentCall) and call.options.resume:
            afresh = self._main(replace(call, options=call.options._replace(resume=None)))
        return Work(
            main=self._main(call),
            template=self._template(),
            before=self._operator_steps("before", plan.before, {}),
            clone=self._clone(workspace.clone) if workspace and workspace.clone else None,
            seeded=bool(workspace and workspace.seeded),
            setup=self._inner_steps("workspace_setup", workspace.setup if workspace else []),
            afresh=afresh,
            checks=self._inner_steps("success_check", plan.success_check),
            mounts=self._sandbox.to_create() if self._sandbox else None,
        )

    def after(self) -> list[Step]:
        """Raises CannotStart."""
        result = {"HARNESS_RESULT_FILE": self._files.result}
        return self._operator_steps("after", self._plan.after, result)

    @cached_property
    def _from_env_files(self) -> dict[str, str]:
        return _read("env_file", self._plan.env_files)

    @cached_property
    def _sandbox(self) -> Sandbox | None:
        if not self._plan.sandbox:
            return None
        return Sandbox(self._plan, self._files, self._cwd, self._environ, self._from_env_files)

    def _env(self, base: Mapping[str, str], cwd: str, *more: Mapping[str, str]) -> dict[str, str]:
        env = {name: value for name, value in base.items() if name not in _NESTING_MARKERS}
        env |= {} if self._plan.interactive else _NO_PAGER
        for values in (self._from_env_files, *more):
            env |= values
        # One that does not apply to this run must not be inherited from somewhere else.
        for name in RUN_VARIABLES:
            env.pop(name, None)
        if self._plan.interactive:
            env.setdefault("TERM", "xterm-256color")
        return env | self._variables | {"PWD": cwd}

    def _main(self, call: Argv | AgentCall) -> Step:
        if not isinstance(call, AgentCall):
            return self._inner_step("argv", call, self._files.prompt)
        try:
            prompt = call.prompt_file and fit_in_argument(read_prompt(call.prompt_file))
        except ValueError as error:
            raise CannotStart(f"prompt_file: {error}") from None
        argv = AGENTS[self._plan.kind].one_shot(call.options, prompt or call.prompt)
        return self._inner_step("agent", argv, self._files.prompt)

    def _template(self) -> Template | None:
        if self._plan.template_file is None:
            return self._plan.template
        try:
            return Template.parse(read_prompt(self._plan.template_file))
        except ValueError as error:
            raise CannotStart(f"prompt_template_file: {error}") from None

    def _clone(self, origin: str) -> Step:
        argv = ["git", "clone", "--no-hardlinks", "--quiet", "--", origin, "."]
        # With nobody there to type a password, git should fail and not wait.
        env = self._env(self._environ, self._cwd) | {"GIT_TERMINAL_PROMPT": "0"}
        return Step("workspace_clone", argv, Command(argv, self._cwd, env))

    def _inner_steps(self, key: str, lines: Sequence[Argv]) -> list[Step]:
        return [self._inner_step(f"{key}[{index}]", argv) for index, argv in enumerate(lines)]

    def _inner_step(self, label: str, argv: Argv, stdin: str | None = None) -> Step:
        """One that runs where the agent does."""
        sandbox = self._sandbox
        env = self._env(sandbox.environ if sandbox else self._environ, self._cwd)
        command = _command(argv, self._cwd, env, self._plan.env_files)
        step = Step(label, argv, command._replace(stdin=stdin, interactive=self._plan.interactive))
        return sandbox.confine(step) if sandbox else step

    def _operator_steps(
        self, key: str, lines: Sequence[Argv], variables: Mapping[str, str]
    ) -> list[Step]:
        if not lines:
            return []
        plan, cwd = self._plan, str(self._plan.steps_folder)
        env = self._env(self._environ, cwd, _read("steps_env_file", plan.steps_env_files))
        env_files = [*plan.env_files, *plan.steps_env_files]
        env |= {**variables, "HARNESS_STEPS_ENV_FILES": os.pathsep.join(map(str, env_files))}
        return [
            Step(f"{key}[{index}]", argv, _command(resolve_harness(argv), cwd, env, env_files))
            for index, argv in enumerate(lines)
        ]


def _command(argv: Argv, cwd: str, env: Mapping[str, str], env_files: Sequence[Path]) -> Command:
    suspect = " " in argv[0] or (env_files and not shutil.which(argv[0], path=env.get("PATH")))
    return Command(
        argv, cwd, env, if_missing=why_not_found(argv[0], env_files) if suspect else None
    )


def _read(key: str, paths: Iterable[Path]) -> dict[str, str]:
    try:
        return {name: value for path in paths for name, value in read_env(path).items()}
    except ValueError as error:
        raise CannotStart(f"{key}: {error}") from None
