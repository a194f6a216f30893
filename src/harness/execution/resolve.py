"""Turns a plan into a script, by reading its files as they are now, on this machine."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial

from harness.agents import AGENTS
from harness.agents.relaying import NotRelayed
from harness.config.fields import fit_in_argument, read_schema
from harness.config.files import read_prompt
from harness.config.shell_syntax import why_not_found
from harness.execution import output
from harness.execution.agent_steps import AgentSteps
from harness.execution.environment import Environment
from harness.execution.git_scripts import GIT_SCRIPTS
from harness.execution.plan import (
    Action,
    CallAgent,
    CheckResult,
    CloneRepository,
    Phase,
    Place,
    Plan,
    RenderPrompt,
    RestoreContext,
    RunGitScript,
    RunProgram,
    SeedFiles,
    Step,
)
from harness.execution.relay.routing import Routing, route_calls
from harness.execution.run_variables import RUN_VARIABLES, run_variables
from harness.execution.sandbox.bubblewrap import SCHEMA_FILE, Sandbox
from harness.execution.script import (
    ChangeSteps,
    CheckStep,
    CommandStep,
    Limits,
    RunFilePaths,
    Script,
    ScriptStep,
)
from harness.execution.terminal import STOP_GRACE, Command
from harness.installation import module_command, resolve_harness
from harness.model.errors import CannotStart
from harness.model.records import Outcome
from harness.payloads.template import Template
from harness.store.folder import CACHE, JobFolder

SILENCE_SECONDS = 60
PUBLISH_SECONDS = 300
# Output is a terminal, so a pager would start, and then wait for a key that never comes.
_NO_PAGER = dict.fromkeys(("PAGER", "GIT_PAGER", "GH_PAGER", "AWS_PAGER", "SYSTEMD_PAGER"), "cat")
_FILE_KEYS = {
    "agent": "prompt_file",
    "prompt": "prompt_template_file",
    "check": "result_schema",
}


def inline_file(action: Action) -> Action:
    """The action with its file's text in place of the path. Raises CannotStart."""
    try:
        if isinstance(action, CallAgent) and action.prompt_file:
            return CallAgent(action.options, fit_in_argument(read_prompt(action.prompt_file)))
        if isinstance(action, RenderPrompt) and action.template_file:
            return RenderPrompt(Template.parse(read_prompt(action.template_file)), None)
        if isinstance(action, CheckResult) and action.schema_file:
            return CheckResult(read_schema(action.schema_file), None)
    except ValueError as error:
        raise CannotStart(f"{_FILE_KEYS[action.type]}: {error}") from None
    return action


class Resolver:
    def __init__(self, plan: Plan, folder: JobFolder, environ: Mapping[str, str]) -> None:
        run_id = plan.ref.run_id
        shim = str(folder.shim(run_id))
        has_prompt = any(isinstance(step.action, RenderPrompt) for step in plan.steps)
        has_schema = any(isinstance(step.action, CheckResult) for step in plan.steps)
        self._plan = plan
        self._folder = folder
        self._environ = environ
        self._paths = RunFilePaths(
            log=str(folder.log(run_id)),
            shim=shim,
            result=str(folder.result(run_id)),
            event=str(folder.event(run_id)) if plan.has_event else None,
            prompt=str(folder.prompt(run_id)) if has_prompt else None,
            workspace=str(folder.workspace(run_id)) if plan.has_workspace else None,
            cache=f"{folder.path.parent}/{CACHE}",
            mounts=f"{shim}/mounts",
            commit=str(folder.commit(run_id)),
            context=str(folder.context(run_id)) if plan.has_context else None,
            schema=f"{shim}/schema.json" if has_schema else None,
            cloned=str(folder.cloned(run_id)),
            retry_after=str(folder.retry_after(run_id)),
            facts=str(folder.facts(run_id)),
        )
        self.workdir = str(self._paths.workspace or plan.workdir or environ.get("HOME") or "/")
        self._environment = Environment(plan, environ)

    def script(self, stopped_as: Outcome | None) -> Script:
        """A run that cannot start gets a script too, so that its `after` steps can say so."""
        work: list[ScriptStep] = []
        publish: list[CommandStep] = []
        mount_sources = error = None
        notes = []
        try:
            publish = self.commands(Phase.PUBLISH)
            work = self._resolve_phase(Phase.WORK)
            if work and self._sandbox:
                mount_sources = self._sandbox.mount_sources()
            if work and (names := ", ".join(self._withheld())):
                notes.append(f"withheld from the agent: {names}; pass_env lets names through")
        except CannotStart as failure:
            error = str(failure)
        log_bytes = output.MAX_RESIDENT_LOG if self._plan.resident else output.MAX_RUN_LOG
        limits = Limits(log_bytes, STOP_GRACE, SILENCE_SECONDS, PUBLISH_SECONDS)
        return Script(
            *(self._plan, self._paths, limits, work, publish, mount_sources, error, stopped_as),
            secrets=self._environment.secrets(),
            notes=notes,
            changes=self._change_steps(),
        )

    def commands(self, phase: Phase) -> list[CommandStep]:
        """The steps of a phase that start a process. Raises CannotStart."""
        return [step for step in self._resolve_phase(phase) if isinstance(step, CommandStep)]

    def _withheld(self) -> list[str]:
        unused_keys = self._routing.withheld if isinstance(self._routing, Routing) else []
        return [*self._environment.withheld, *unused_keys]

    def _change_steps(self) -> ChangeSteps | None:
        paths, main = self._paths, self._plan.main_step
        if not (paths.workspace and main) or _only_reads(main):
            return None
        folder = f"{paths.shim}/changes"
        env = {"PATH": self._environ.get("PATH", os.defpath)}

        def step(moment: str) -> CommandStep:
            argv = [*module_command("harness.changes.__main__"), moment, folder]
            argv += [str(paths.workspace), paths.cache, paths.commit]
            return CommandStep(Step("changes", RunProgram(argv)), argv, Command(argv, "/", env))

        saved_as = str(self._folder.changes(self._plan.ref.run_id))
        return ChangeSteps(step("before"), step("after"), f"{folder}.diff", saved_as)

    def _resolve_phase(self, phase: Phase) -> list[ScriptStep]:
        return [self._resolve(step) for step in self._plan.steps_in(phase)]

    def _resolve(self, step: Step) -> ScriptStep:
        match action := step.action:
            case RunProgram(argv):
                return self._command_step(step, argv)
            case RunGitScript(name, args):
                script = GIT_SCRIPTS[name]
                command = self._command_step(step, [*script.argv, *args], GIT_TERMINAL_PROMPT="0")
                return command._replace(argv=[script.summary])
            case CloneRepository(origin):
                argv = ["git", "clone", "--no-hardlinks", "--quiet", "--", origin, "."]
                # With nobody there to type a password, git should fail and not wait.
                return self._command_step(step, argv, GIT_TERMINAL_PROMPT="0")
            case CallAgent():
                assert self._agent_steps
                return self._agent_steps.main()
            case CheckResult():
                return self._check_step(step)
            case RenderPrompt():
                render = inline_file(action)
                assert isinstance(render, RenderPrompt)
                agent = self._agent_steps
                return replace(render, suffix=agent.with_schema_request("")) if agent else render
            case SeedFiles() | RestoreContext():
                return action

    def _check_step(self, step: Step) -> CheckStep:
        assert self._schema
        assert self._paths.schema
        argv = [*module_command("harness.results.__main__"), self._paths.schema, self._paths.result]
        check = CheckStep(self._command_step(step, argv), self._schema)
        return self._agent_steps.with_second_ask(check) if self._agent_steps else check

    @cached_property
    def _agent_steps(self) -> AgentSteps | None:
        main = self._plan.main_step
        if not (main and isinstance(call := inline_file(main.action), CallAgent)):
            return None
        home = [] if call.options.sandboxed else [self._environ.get("HOME", "/")]
        return AgentSteps(
            *(AGENTS[self._plan.kind], main, call, self._schema),
            schema_file=SCHEMA_FILE if self._plan.sandbox else self._paths.schema,
            settings_folders=(*home, self.workdir),
            routing=self._routing if isinstance(self._routing, Routing) else None,
            command_step=self._command_step,
        )

    @cached_property
    def _schema(self) -> str | None:
        for step in self._plan.steps:
            if step.action.type == "check":
                action = inline_file(step.action)
                return action.schema if isinstance(action, CheckResult) else None
        return None

    def _command_step(self, step: Step, argv: list[str], **extra_env: str) -> CommandStep:
        sandbox = self._sandbox if step.place is Place.SANDBOX else None
        in_config_folder = step.place is Place.CONFIG_FOLDER
        cwd = str(self._plan.config_folder) if in_config_folder else self.workdir
        env = self._env(step, sandbox.environ if sandbox else self._environment.inherited(step))
        env |= {"PWD": cwd, **extra_env}
        if sandbox and isinstance(self._routing, Routing):
            env |= self._routing.env
        if isinstance(step.action, CallAgent):
            try:
                env |= AGENTS[self._plan.kind].environment(step.action.options, env)
            except ValueError as error:
                raise CannotStart(str(error)) from None
        command = Command(
            resolve_harness(argv) if in_config_folder else argv,
            cwd,
            env,
            stdin=self._paths.prompt if step.is_main else None,
            interactive=self._plan.interactive,
        )
        command = command._replace(if_missing=_why_missing(command, step))
        if sandbox:
            confined = sandbox.confine(command, read_only=_only_reads(step))
            return CommandStep(step, argv, confined, sandbox.network)
        return CommandStep(step, argv, command)

    @cached_property
    def _sandbox(self) -> Sandbox | None:
        if not self._plan.sandbox:
            return None
        env, routing = self._environment.given_to_main(), self._routing
        keys = self._environment.key_files.values()
        make = partial(Sandbox, self._plan, self._paths, self.workdir, self._environ, env, keys)
        if isinstance(routing, Routing):
            sandbox = make(routing.setup.hosts)
            sandbox.network = sandbox.network._replace(relay=routing.config)
        else:
            agent = AGENTS.get(self._plan.kind)
            sandbox = make(agent.api_hosts(env) if agent else [])
            sandbox.network = sandbox.network._replace(why_no_relay=routing)
        return sandbox

    @cached_property
    def _routing(self) -> Routing | str | None:
        """Text says why a run that is meant to be relayed cannot be."""
        plan = self._plan
        if not (plan.sandbox and (settings := plan.sandbox.relay)):
            return None
        env = self._environment.given_to_main()
        try:
            return route_calls(plan, settings, self._paths.shim, self._environ, env)
        except NotRelayed as reason:
            if settings.is_required:
                problem = f"needs the relay, which cannot be used, as {reason}"
                raise CannotStart(f"max_cost_per_run or max_cost_per_day {problem}") from None
            return str(reason)

    def _env(self, step: Step, inherited: Mapping[str, str]) -> dict[str, str]:
        env = dict(inherited)
        if self._plan.interactive:
            env.setdefault("TERM", "xterm-256color")
        else:
            env |= _NO_PAGER
        env |= self._environment.given(step)
        # A variable that does not apply to this step must not come from somewhere else.
        for name in RUN_VARIABLES:
            env.pop(name, None)
        return env | run_variables(step, self._plan, self._paths, self._folder)


def _only_reads(step: Step) -> bool:
    return isinstance(step.action, CallAgent) and step.action.options.access == "read"


def _why_missing(command: Command, step: Step) -> str | None:
    """The mistake to name if the program is not found: a whole command line, or a bad PATH."""
    program, search_path = command.argv[0], command.env.get("PATH")
    if " " in program or (step.env_paths and not shutil.which(program, path=search_path)):
        return why_not_found(program, step.env_paths)
    return None
