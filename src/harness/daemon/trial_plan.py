"""What a trial would cost and could touch, worked out before anyone agrees to it."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from harness.agents import AGENTS
from harness.config.harness_table import HarnessTable
from harness.config.keys import keys_of
from harness.config.overrides import Overridden
from harness.display.phrases import dollars
from harness.engine.engine import Engine
from harness.model.errors import UsageError
from harness.model.records import RunRecord
from harness.model.text import plural
from harness.model.trials import Trial
from harness.protocol.trials import TrialPlan
from harness.store.folder import JobFolder

ESTIMATE_FROM = 10
"""How many of the latest runs stand in for the original, when an event has none."""

_IGNORED_GROUPS = ("Triggers", "Queue", "Restarts")
_IGNORED_KEYS = ("after", "resume", "max_runs_per_day", "max_cost_per_day", "keep_runs")


def plan_trial(
    engine: Engine, trial: Trial, tables: Overridden, originals: Sequence[RunRecord]
) -> TrialPlan:
    """Raises UsageError for a trial that cannot be run."""
    used = [tables.changed, tables.unchanged][: len(trial.names)]
    for table in used:
        _check(engine, trial, table, originals)
    plan = TrialPlan(
        changes=trial.changes,
        run_ids=list(trial.originals),
        runs=trial.runs,
        paid=any(table.harness in AGENTS for table in used),
        risks=list(dict.fromkeys(risk for table in used for risk in _risks(table))),
        notes=[*tables.warnings, *_notes(trial, tables, engine.store.folder(trial.harness))],
    )
    basis = originals or engine.latest_runs(trial.harness, ESTIMATE_FROM)
    if costs := [record.cost_usd for record in basis if record.cost_usd is not None]:
        plan["estimate_usd"] = round(fmean(costs) * trial.runs, 9)
    caps = [table.max_cost_per_run for table in used if table.max_cost_per_run]
    by_caps = fmean(caps) * trial.runs if len(caps) == len(used) else None
    if bounds := list(filter(None, (trial.max_cost, by_caps))):
        plan["most_usd"] = min(bounds)
    plan["notes"] += _budget_notes(engine, trial, plan.get("estimate_usd", 0))
    return plan


def _check(
    engine: Engine, trial: Trial, table: HarnessTable, originals: Sequence[RunRecord]
) -> None:
    if engine.over_budget(engine.triggered(trial.harness), reserved=False):
        raise UsageError(f"{trial.harness} has reached its daily budget, which counts trials too")
    if trial.max_cost and not _counts_cost(table):
        raise UsageError(f"--max-cost cannot bound it, as {table.harness} reports no cost here")
    for record in originals:
        run = f"run {record.run_id} of {trial.harness}"
        has_context = engine.store.folder(trial.harness).context(record.run_id).exists()
        if record.worker and (table.before or has_context):
            raise UsageError(f"{run} was on {record.worker}, which has what its before steps made")
        if table.runs_on and (table.before or has_context):
            raise UsageError(f"what {run} saw is on this machine; add --unset runs_on")


def _counts_cost(table: HarnessTable) -> bool:
    agent = AGENTS.get(table.harness)
    is_relayed = table.sandbox and table.relay
    return bool(agent and (agent.reports_cost or (agent.can_relay and is_relayed)))


def _risks(table: HarnessTable) -> Iterator[str]:
    for argv in table.before:
        if argv[:2] != ["harness", "forge"]:
            yield f"The before step {argv[0]} runs, and only HARNESS_TRIAL=1 tells it of the trial."
    if not table.sandbox:
        yield "It has no sandbox, so it can do whatever a live run can."
        return
    workdir = [] if table.has_workspace or table.access == "read" else [table.workdir]
    if paths := [*workdir, *table.sandbox_write]:
        yield f"Its sandbox can write to {', '.join(map(str, paths))}."
    if table.sandbox_hosts:
        yield f"Its sandbox can reach {', '.join(table.sandbox_hosts)}."


def _notes(trial: Trial, tables: Overridden, folder: JobFolder) -> Iterator[str]:
    keys, (unchanged, changed, _) = keys_of(HarnessTable), tables
    for key, value in trial.changes.items():
        is_ignored = key in _IGNORED_KEYS or (key in keys and keys[key].group in _IGNORED_GROUPS)
        if is_ignored and value is not None:
            yield f"A change to {key} has no effect in a trial."
    if (changed.harness, changed.model) != (unchanged.harness, unchanged.model):
        yield "Another model may cost much more, or less, than earlier runs did."
    if changed.harness != unchanged.harness:
        for key in ("model", "args"):
            if getattr(changed, key) and key not in trial.changes:
                yield f"{changed.harness} is given the {key} of {unchanged.harness}."
    is_known = not changed.prompt_template_file
    if is_known and _has_context(unchanged) and not _has_context(changed):
        yield "The new prompt has no {{context}}, so it leaves out what before steps gathered."
    commits = map(folder.cloned_commit, trial.originals) if changed.workspace_clone else ()
    if unknown := list(commits).count(None):
        yield f"For {plural(unknown, 'event')}, workspace_clone gives the repository as it is now."
    if unchanged.resume and trial.originals:
        yield "Each run starts a new session, where its original may have continued one."


def _has_context(table: HarnessTable) -> bool:
    return bool(table.prompt_template and table.prompt_template.uses_context)


def _budget_notes(engine: Engine, trial: Trial, estimate: float) -> Iterator[str]:
    name, table = harness = engine.triggered(trial.harness)
    left = engine.budget_left(harness)
    if left is not None and min(estimate, trial.max_cost or estimate) >= left:
        yield f"Only {dollars(max(0, left))} of the daily budget is left, and live work shares it."
    if table.max_runs_per_day:
        runs = table.max_runs_per_day - engine.store.spending.runs(name, engine.clock.now())
        if trial.runs >= runs:
            yield f"max_runs_per_day leaves room for {runs:,} more, and live work shares it."
