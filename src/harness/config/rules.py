"""Which keys go together. Rules read the raw table, so one bad value hides no other error."""

import re

from harness.agents import AGENTS
from harness.agents.base import Agent, Options
from harness.config.harness_table import FILLING_KEYS, PROMPTS, WORKSPACE_KEYS, HarnessTable
from harness.config.keys import AGENT, COMMAND, RESIDENT, TRIGGERED, keys_of
from harness.config.problems import Hints
from harness.config.raw_table import KeyProblems, is_triggered, keys_in, strings
from harness.config.source_table import FilterKeys
from harness.model.records import Json

MAX_QUEUE_LIMIT = 1000
"""Does not apply to a durable harness."""
_KEYS = keys_of(HarnessTable)
_AGENT_FLAGS = ("model", "auto_accept", "max_turns", "max_cost_per_run")
_STEPS = ("before", "success_check", "after")
_PLACEHOLDER = re.compile(r"\{\{\s*trigger_event")
NOT_IN_PROJECTS = [
    name
    for name, key in _KEYS.items()
    if key.group == "Triggers" or key.only & (TRIGGERED | RESIDENT)
]


def harness_errors(table: Json) -> KeyProblems:
    yield from _program_errors(table)
    yield from _declared_errors(table)
    if is_triggered(table):
        yield from _trigger_errors(table)
        yield from _queue_errors(table)
    if table.get("sandbox") is True and not (table.get("workdir") or _has_workspace(table)):
        yield "sandbox", "needs a folder to work in: add workspace = true, or name a workdir"
    on_channel = any(source.startswith("channel.") for source in strings(table.get("triggers")))
    if "catch_up" in table and not (on_channel or keys_in(table, "schedule", "operating_hours")):
        reason = "needs a schedule, a channel trigger or operating_hours: nothing can be missed"
        yield "catch_up", reason


def harness_warnings(table: Json) -> KeyProblems:
    if agent := AGENTS.get(str(table.get("harness"))):
        for key in _AGENT_FLAGS:
            relay_keeps_it = key == "max_cost_per_run" and _is_relayed(table, agent)
            if table.get(key) and key not in agent.flags and not relay_keeps_it:
                yield key, f"{agent.program} has no flag for this, so it has no effect"
        is_filled = _has_workspace(table) and any(map(table.get, FILLING_KEYS))
        if not agent.can_ignore_workspace and not table.get("trust_workspace", not is_filled):
            yield "harness", f"its runs will fail: {agent.cannot_ignore_workspace()}"
    if "steps_env_file" in table and not keys_in(table, "before", "after"):
        yield "steps_env_file", "has no effect, as only before and after steps get it"
    for key in ("args", "argv", "workspace_clone", "workspace_setup", *_STEPS):
        if _PLACEHOLDER.search(str(table.get(key))):
            yield key, "is passed unchanged: no placeholder is expanded; read $HARNESS_EVENT_FILE"
    if "workdir" in table and _has_workspace(table):
        yield "workdir", "has no effect, as each run starts in its workspace"
    if "{{trigger_event" in str(table.get("prompt", "")):
        yield "prompt", "is passed unchanged; to fill in placeholders, use prompt_template"
    if is_triggered(table) and table.get("enabled") is False:
        yield "enabled", "does not keep a triggered harness from running; use `harness pause`"


def server_errors(table: Json) -> KeyProblems:
    cert, key = "webhook_tls_cert_file", "webhook_tls_key_file"
    for given, other in ((cert, key), (key, cert)):
        if given in table and other not in table:
            yield other, f"is required with {given}"


def profile_errors(table: Json, harnesses: Json, hints: Hints) -> KeyProblems:
    for name in strings(table.get("harnesses")):
        if name not in harnesses:
            yield "harnesses", f'no harness is named "{name}"{hints.suggest(name)}'
        elif is_triggered(harnesses[name]):
            reason = "has a schedule or triggers, and a profile would start it with no event"
            yield "harnesses", f"harness.{name} {reason}"


def _declared_errors(table: Json) -> KeyProblems:
    """Violations of the `only` and `needs` in the keys' declarations."""
    triggered, kind = is_triggered(table), str(table.get("harness"))
    for name in keys_in(table, *_KEYS):
        key = _KEYS[name]
        if TRIGGERED in key.only and not triggered:
            yield name, "applies only to a harness with a schedule or triggers"
        elif RESIDENT in key.only and triggered:
            yield name, "applies only to a resident harness; timeout bounds a triggered run"
        elif COMMAND in key.only and kind in AGENTS:
            yield name, 'applies only to harness = "command"; an agent takes args'
        elif AGENT in key.only and kind == "command" and name != "max_cost_per_day":
            # That key is refused by `_trigger_errors`, which names its alternative.
            yield name, "applies only to agents; a command takes its whole command line from argv"
        elif key.needs and key.needs not in table:
            is_flag = HarnessTable.model_fields[key.needs].annotation is bool
            yield name, f"needs {key.needs} = true" if is_flag else f"needs {key.needs}"


def _program_errors(table: Json) -> KeyProblems:
    kind, prompts = str(table.get("harness")), keys_in(table, *PROMPTS)
    if "cmd" in table:
        reason = 'is not a key; use harness = "command" with argv = ["program", "argument"]'
        if is_triggered(table) and not prompts:
            reason += "; as it stands, this triggered harness has no prompt or prompt_file"
        yield "cmd", reason
    for key in prompts[1:]:
        yield key, f"cannot be combined with {prompts[0]}; keep one"
    if kind == "command" and "argv" not in table:
        yield "argv", 'is required for a command, as in argv = ["make", "test"]'
    if kind in AGENTS and not prompts:
        for key in keys_in(table, "access", *_AGENT_FLAGS):
            yield key, "needs a prompt or prompt_file; give a resident agent its flags in args"
        for key in keys_in(table, "schedule", "triggers"):
            yield key, "needs a prompt or prompt_file, as a triggered agent is a one-shot"
    if kind in AGENTS and table.get("resume") is True:
        yield from _resume_errors(table, AGENTS[kind])
    if kind in AGENTS and table.get("access") in ("read", "edit"):
        yield from _access_errors(table, AGENTS[kind])


def _access_errors(table: Json, agent: Agent) -> KeyProblems:
    options = Options(
        args=strings(table.get("args")),
        access=table["access"],
        sandboxed=table.get("sandbox") is True,
        trust=table.get("trust_workspace"),
    )
    if table.get("auto_accept"):
        yield "access", "cannot be combined with auto_accept; keep one"
    elif problem := agent.access_problem(options):
        yield "access", problem


def _resume_errors(table: Json, agent: Agent) -> KeyProblems:
    folder_changes = _has_workspace(table) and not table.get("sandbox")
    if not agent.can_resume:
        yield "resume", f"{agent.program} cannot continue a session"
    elif "queue_key" not in table:
        yield "resume", "needs a queue_key, which says which runs share a session"
    elif folder_changes and not agent.can_resume_in_other_folder:
        reason = f"{agent.program} ties a session to its folder, and each run's workspace is new"
        yield "resume", f"{reason}; set sandbox = true, or use workdir"


def _trigger_errors(table: Json) -> KeyProblems:
    fired_by = "triggers" if "triggers" in table else "schedule"
    if table.get("enabled") is True:
        yield "enabled", f"cannot be true with {fired_by}: the harness is armed already; remove it"
    if table.get("restart") in ("always", "unless-stopped"):
        yield "restart", f'would rerun it with no event; with {fired_by}, use "no" or "on-failure"'
    if "schedule" in table and "operating_hours" in table:
        yield "operating_hours", "cannot be combined with schedule; put the hours in the schedule"
    agent = AGENTS.get(str(table.get("harness")))
    if "max_cost_per_day" in table and not (
        agent and (agent.reports_cost or _is_relayed(table, agent))
    ):
        other = ", or the sandbox and its relay" if agent and agent.can_relay else ""
        reason = f"this kind of harness reports no cost; use max_runs_per_day{other}"
        yield "max_cost_per_day", reason
    if "triggers" not in table:
        for key in keys_in(table, *FilterKeys.model_fields):
            yield key, "filters events, so it needs triggers"


def _queue_errors(table: Json) -> KeyProblems:
    durable = table.get("durable") is True
    queues = table.get("on_overlap", "queue" if "triggers" in table else "skip") == "queue"
    if table.get("restart") == "on-interruption" and not durable:
        yield "restart", "needs durable = true, as only a durable harness goes on after a restart"
    if "queue_key" in table and not queues:
        yield "queue_key", 'needs on_overlap = "queue"'
    if "queue_limit" in table and "queue_key" not in table and not (durable and queues):
        yield "queue_limit", 'needs queue_key, or durable = true with on_overlap = "queue"'
    limit = table.get("queue_limit")
    if not durable and isinstance(limit, int) and limit > MAX_QUEUE_LIMIT:
        yield "queue_limit", f"must be at most {MAX_QUEUE_LIMIT}, unless durable = true"
    if table.get("queue_keep") == "all" and table.get("supersede_on_update") is True:
        yield "supersede_on_update", 'would stop a run that queue_keep = "all" keeps; choose one'


def _is_relayed(table: Json, agent: Agent) -> bool:
    return agent.can_relay and table.get("sandbox") is True and table.get("relay") is not False


def _has_workspace(table: Json) -> bool:
    return any(table.get(key) for key in WORKSPACE_KEYS)
