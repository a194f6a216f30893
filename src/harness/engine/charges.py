"""What a run is charged: the relay's sum if it had one, or else what its agent reported."""

from dataclasses import replace
from datetime import datetime

from harness.agents import AGENTS
from harness.agents.base import Agent
from harness.engine.in_flight import Run
from harness.execution.executor import Ending
from harness.execution.spend import saved_spend
from harness.model.records import Json, Outcome, RunRecord
from harness.store.sessions import Sessions
from harness.store.store import Store

MAX_REPORT_IN_CAPS = 2
"""A forged report must not use up the day's budget."""
_KILLED_BY_SIGNAL = 128
"""A shell, bubblewrap or a signal's handler then exits with a code above this."""


def charge(
    record: RunRecord, run: Run, ending: Ending | None, store: Store, now: datetime
) -> RunRecord:
    """`record`, with the cost, turns and tokens that this run used."""
    if (agent := AGENTS.get(run.kind)) is None:
        return record
    spend = ending.spend if ending else None
    spend = spend or saved_spend(store.folder(run.name).shim(record.run_id))
    if ending and not ending.agent_started and not (spend and spend["cost_usd"]):
        return record
    usage = _reported(agent, ending, record.outcome, store.sessions, now)
    if spend:
        return replace(record, agent=(usage or {}) | spend)
    if record.agent:  # the last word from a relay on a lost worker, which may have spent more since
        usage = record.agent
    elif not agent.reports_cost:
        return replace(record, agent=usage)
    cost = usage.get("cost_usd") if usage else None
    if cap := run.firing.reserved_usd:
        floor = 0 if cost is not None and _ended_normally(ending) else cap
        cost = min(max(cost or 0, floor), MAX_REPORT_IN_CAPS * cap)
        return replace(record, agent=(usage or {}) | {"cost_usd": cost})
    is_unknown = cost is None and record.outcome is not Outcome.SUCCESS
    return replace(record, agent=usage, cost_unknown=is_unknown or None)


def _ended_normally(ending: Ending | None) -> bool:
    """The agent printed its result, and then exited by itself in a way that agrees with it."""
    if not (ending and ending.report and ending.report.concluded) or ending.code is None:
        return False
    return ending.code == 0 or (ending.code < _KILLED_BY_SIGNAL and bool(ending.report.failure))


def _reported(
    agent: Agent, ending: Ending | None, outcome: Outcome, sessions: Sessions, now: datetime
) -> Json | None:
    usage = ending.report.to_json() if ending and ending.report else None
    if usage and (session_id := usage.get("session_id")):
        totals = {name: usage[name] for name in agent.cumulative_fields if name in usage}
        before = sessions.totals(session_id)
        usage |= _usage_since(totals, before, outcome)
        # An error may report all zeros, which must not reset the session's totals.
        sessions.set_totals(session_id, before | {k: v for k, v in totals.items() if v}, now)
    return usage


def _usage_since(totals: Json, before: Json, outcome: Outcome) -> Json:
    """A resumed session reports running totals, so subtract what it reported `before`."""
    grew = any(value > before.get(name, 0) for name, value in totals.items())
    if outcome is Outcome.SUCCESS and not grew:  # the totals must have been reset
        return totals
    return {name: max(0, round(value - before.get(name, 0), 9)) for name, value in totals.items()}
