"""From a harness's keys to the plan for one start. No event has a say in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.agents import AGENTS
from harness.agents.base import Options
from harness.config.run_keys import RunKeys
from harness.execution.plan import AgentCall, Confinement, Plan, RunRef, Workspace


@dataclass(frozen=True)
class RunFacts:
    """What the engine knows about one run."""

    ref: RunRef
    trigger: str
    source: str | None = None
    has_event: bool = False
    has_triggers: bool = False
    """Events can start the harness. The same for all its runs, unlike `has_event`."""
    durable: bool = False
    limit_is_final: bool = False
    """Durable or not, it will not be put back if its agent meets a usage limit."""
    config_folder: Path = Path("/")
    """Where `before` and `after` steps start."""
    notes: Sequence[str] = ()
    """Lines for the run's log."""
    resume_session: str | None = None
    home: Path | None = None
    """The private HOME that the run's key keeps from one sandboxed run to the next."""
    private: Sequence[Path] = ()
    """What no sandbox may show: the config's files, every env file and the control socket."""


def plan_run(spec: RunKeys, facts: RunFacts) -> Plan:
    workspace = Workspace(spec.workspace_clone, spec.workspace_files, spec.workspace_setup)
    sandbox = Confinement(
        spec.sandbox_read, spec.sandbox_write, spec.sandbox_hosts, list(facts.private), facts.home
    )
    call = _agent_call(spec, facts.resume_session, has_triggers=facts.has_triggers)
    return Plan(
        ref=facts.ref,
        kind=spec.harness,
        main=call if spec.harness in AGENTS else spec.argv,
        workdir=spec.workdir,
        env_files=spec.env_file,
        durable=facts.durable,
        waits_out_limits=facts.durable and not facts.limit_is_final,
        timeout=spec.timeout,
        trigger=facts.trigger,
        source=facts.source,
        has_event=facts.has_event,
        template=spec.prompt_template,
        template_file=spec.prompt_template_file,
        workspace=workspace if spec.has_workspace else None,
        before=spec.before,
        success_check=spec.success_check,
        after=spec.after,
        steps_env_files=spec.steps_env_file,
        steps_folder=facts.config_folder,
        sandbox=sandbox if spec.sandbox else None,
        notes=list(facts.notes),
    )


def plan_resident(name: str, spec: RunKeys) -> Plan:
    agent, prompted = AGENTS.get(spec.harness), bool(spec.prompt or spec.prompt_file)
    argv = [agent.program, *spec.args] if agent else spec.argv
    return Plan(
        ref=RunRef(name, 0),
        kind=spec.harness,
        main=_agent_call(spec) if prompted else argv,
        workdir=spec.workdir,
        env_files=spec.env_file,
        interactive=not prompted,
        notes=["started"],
    )


def _agent_call(
    spec: RunKeys, session: str | None = None, *, has_triggers: bool = False
) -> AgentCall:
    options = Options(
        model=spec.model,
        auto_accept=spec.auto_accept,
        max_turns=spec.max_turns,
        args=spec.args,
        resume=session,
        max_cost=spec.max_cost_per_run,
        has_triggers=has_triggers,
    )
    return AgentCall(options, spec.prompt, spec.prompt_file)
