"""What a run is charged, given what its agent reported or failed to."""

from dataclasses import replace
from datetime import datetime

from harness.agents import AGENTS
from harness.engine.in_flight import Run
from harness.execution.executor import Ending
from harness.model.records import Json, Outcome, RunRecord
from harness.store.sessions import Sessions


def with_usage(
    record: RunRecord, run: Run, ending: Ending | None, sessions: Sessions, now: datetime
) -> RunRecord:
    """`record`, with the cost, turns and tokens that this run used."""
    agent = AGENTS.get(run.kind)
    if agent is None or (ending and not ending.agent_started):
        return record
    usage = ending.report.to_json() if ending and ending.report else None
    if usage and (session_id := usage.get("session_id")):
        totals = {name: usage[name] for name in agent.cumulative if name in usage}
        before = sessions.totals(session_id)
        usage |= _own_share(totals, before, record.outcome)
        # An error may report all zeros, which must not reset the session's totals.
        sessions.set_totals(session_id, before | {k: v for k, v in totals.items() if v}, now)
    record = replace(record, agent=usage)
    if record.cost_usd is not None or not agent.reports_cost:
        return record
    if run.firing.reserved_usd:
        return replace(record, agent=(usage or {}) | {"cost_usd": run.firing.reserved_usd})
    return record if record.outcome is Outcome.SUCCESS else replace(record, cost_unknown=True)


def _own_share(totals: Json, before: Json, outcome: Outcome) -> Json:
    """A resumed session reports running totals, so subtract what it reported `before`."""
    grew = any(value > before.get(name, 0) for name, value in totals.items())
    if outcome is Outcome.SUCCESS and not grew:  # a success is never free: the totals have reset
        return totals
    return {name: max(0, round(value - before.get(name, 0), 9)) for name, value in totals.items()}
