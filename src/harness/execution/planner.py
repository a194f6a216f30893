"""Turns a harness's table into a plan. Nothing in an event can change the plan."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from harness.agents import AGENTS
from harness.agents.base import Options
from harness.config.daemon_tables import ModelPriceTable
from harness.config.harness_table import HarnessTable
from harness.execution.plan import (
    CallAgent,
    CheckResult,
    CloneRepository,
    Phase,
    Place,
    Plan,
    RelaySettings,
    RenderPrompt,
    RestoreContext,
    RunGitScript,
    RunProgram,
    RunRef,
    SandboxSettings,
    SeedFiles,
    Step,
)
from harness.model.records import Cause


@dataclass(frozen=True)
class RunFacts:
    """What a plan needs to know about one run, besides its harness's table."""

    ref: RunRef
    trigger: str
    source: str | None = None
    has_event: bool = False
    limit_is_final: bool = False
    """The firing has waited for a usage limit as long as it may, and will not be queued again."""
    may_defer: bool = False
    config_folder: Path = Path("/")
    notes: Sequence[str] = ()
    resume_session: str | None = None
    home: Path | None = None
    """The private HOME that the run's queue key keeps from one sandboxed run to the next."""
    private: Sequence[Path] = ()
    """What no sandbox may show: the config's files, every env file and the control socket."""
    source_env_files: Sequence[Path] = ()
    budget_left: float | None = None
    """Of the daily budgets in dollars, if any applies to this run."""
    has_own_cap: bool = False
    """Its `max_cost_per_run` is the operator's. A run may go without a recipe's."""
    model_prices: Mapping[str, ModelPriceTable] = field(default_factory=dict)
    original: RunRef | None = None
    original_context: Path | None = None
    original_commit: str | None = None
    """What `workspace_clone` gave the original."""


def plan_run(table: HarnessTable, facts: RunFacts) -> Plan:
    return Plan(
        ref=facts.ref,
        kind=table.harness,
        steps=list(_steps(table, facts)),
        workdir=table.workdir,
        config_folder=facts.config_folder,
        has_workspace=table.has_workspace,
        sandbox=_sandbox(table, facts) if table.sandbox else None,
        timeout=table.timeout,
        trigger=facts.trigger,
        source=facts.source,
        has_event=facts.has_event,
        has_context=bool(table.before or facts.original_context),
        withholds_credentials=table.harness in AGENTS
        and bool(table.triggers)
        and not table.sandbox,
        pass_env=table.pass_env,
        source_env_files=list(facts.source_env_files),
        may_defer=facts.may_defer,
        needs_approval=table.approval == "result",
        durable=table.durable,
        requeued_on_limit=table.durable and not facts.limit_is_final,
        original=facts.original,
        notes=list(facts.notes),
    )


def plan_resident(name: str, table: HarnessTable) -> Plan:
    step, interactive = _main_step(table), not (table.prompt or table.prompt_file)
    if interactive and (agent := AGENTS.get(table.harness)):
        step = replace(step, action=RunProgram([agent.program, *table.args]))
    ref = RunRef(name, 0)
    return Plan(
        ref, table.harness, [step], table.workdir, interactive=interactive, notes=["started"]
    )


def _steps(table: HarnessTable, facts: RunFacts) -> Iterator[Step]:
    """Every step of a run, in order."""
    run_env = {"env_file": table.env_file}
    inner = partial(Step, env_files=run_env)
    outer = partial(
        Step,
        place=Place.CONFIG_FOLDER,
        may_defer=True,
        env_files=run_env | {"steps_env_file": table.steps_env_file},
    )
    for label, program in _numbered("before", table.before):
        yield outer(label, program, may_skip=True)
    if facts.original_context:
        yield Step("context", RestoreContext(facts.original_context), place=Place.WORKDIR)
    if table.prompt_template or table.prompt_template_file:
        render = RenderPrompt(table.prompt_template, table.prompt_template_file)
        yield Step("prompt_template", render, place=Place.WORKDIR)
    if table.workspace_clone:
        yield inner("workspace_clone", CloneRepository(table.workspace_clone), place=Place.WORKDIR)
    if table.workspace_clone and facts.original_commit:
        rewind = RunGitScript("rewind", [facts.original_commit])
        yield inner("workspace_clone", rewind, place=Place.WORKDIR)
    if table.workspace_files:
        yield Step("workspace_files", SeedFiles(), place=Place.WORKDIR)
    agent = AGENTS.get(table.harness) if table.sandbox else None
    if agent and (argv := agent.sandbox_setup(agent_options(table))):
        yield inner(f"{agent.program}'s settings", RunProgram(argv))
    setup = [inner(*each) for each in _numbered("workspace_setup", table.workspace_setup)]
    yield from setup
    if table.workspace_commit and (setup or table.workspace_files):
        yield inner("workspace_commit", RunGitScript("ignore"))
    yield _main_step(table, facts.resume_session)
    if table.result_schema:
        check = CheckResult(None, table.result_schema)
        yield Step("result_schema", check, place=Place.CONFIG_FOLDER, cause=Cause.BAD_RESULT)
    if table.workspace_commit:
        yield inner("workspace_commit", RunGitScript("commit"), cause=Cause.CHECK)
    if table.workspace_commit and table.success_check:
        yield inner("workspace_commit", RunGitScript("clean"), cause=Cause.CHECK)
        # The checks need what the setup installs, and that was just removed.
        yield from (replace(step, cause=Cause.CHECK) for step in setup)
    for label, program in _numbered("success_check", table.success_check):
        yield inner(label, program, reads_result=bool(table.result_schema), cause=Cause.CHECK)
    for label, program in _numbered("after", table.after):
        yield outer(label, program, phase=Phase.PUBLISH, reads_result=True, cause=Cause.PUBLISH)


def _numbered(key: str, commands: Sequence[list[str]]) -> list[tuple[str, RunProgram]]:
    return [(f"{key}[{index}]", RunProgram(argv)) for index, argv in enumerate(commands)]


def _main_step(table: HarnessTable, session: str | None = None) -> Step:
    main = partial(Step, env_files={"env_file": table.env_file}, is_main=True, cause=None)
    if table.harness not in AGENTS:
        return main("argv", RunProgram(table.argv))
    return main("agent", CallAgent(agent_options(table, session), table.prompt, table.prompt_file))


def agent_options(table: HarnessTable, session: str | None = None) -> Options:
    return Options(
        model=table.model,
        auto_accept=table.auto_accept,
        max_turns=table.max_turns,
        args=table.args,
        resume=session,
        max_cost=table.max_cost_per_run,
        has_triggers=bool(table.triggers),
        access=table.access,
        sandboxed=table.sandbox,
        trust=table.trusts_folder,
    )


def _sandbox(table: HarnessTable, facts: RunFacts) -> SandboxSettings:
    return SandboxSettings(
        read=table.sandbox_read,
        write=table.sandbox_write,
        hosts=table.sandbox_hosts,
        private=[*facts.private, *table.env_file, *table.steps_env_file],
        home=facts.home,
        relay=_relay(table, facts),
        processes=table.sandbox_processes,
        tmp_size=table.sandbox_tmp_size,
    )


def _relay(table: HarnessTable, facts: RunFacts) -> RelaySettings | None:
    agent, prices = AGENTS.get(table.harness), facts.model_prices
    if not (table.relay and agent and agent.can_relay):
        return None
    keeps_budget = bool(table.max_cost_per_day) and not agent.reports_cost
    keeps_cap = facts.has_own_cap and "max_cost_per_run" not in agent.flags
    return RelaySettings(
        max_cost=table.max_cost_per_run or facts.budget_left,
        prices={model: price.model_dump(exclude_none=True) for model, price in prices.items()},
        is_required=keeps_budget or keeps_cap,
    )
