"""`harness stats`."""

import asyncio

from harness.daemon.operations.arguments import parse_since
from harness.engine.engine import Engine
from harness.model.stats import Grouping, Sums
from harness.model.units import rfc3339
from harness.protocol import messages as m
from harness.store.stats import midnight, read_stats

MICROS = 1_000_000


async def stats(
    engine: Engine, /, name: str | None = None, by: Grouping = "harness", since: str | None = None
) -> m.Stats:
    if name is not None:
        engine.require_known(name)
    zone, state = engine.zone, engine.store.state_folder
    start = None if since is None else parse_since(since, engine)
    if start and by == "day" and start.timestamp() > 0:  # part of a day would look like a dip
        start = midnight(start.astimezone(zone).date(), zone)
    groups = await asyncio.to_thread(read_stats, state, by, name, start, zone)
    total = Sums()
    for sums in groups.values():
        total.add(sums)
    names = sorted(groups)
    if by != "day":
        names.sort(key=lambda name: (-groups[name].amounts["cost_micros"], -groups[name].runs))
    return m.Stats(
        by=by,
        since=rfc3339(start) if start else None,
        total=_figures(total),
        groups=[m.StatsGroup(name=name or None, **_figures(groups[name])) for name in names],
    )


def _figures(sums: Sums) -> m.Figures:
    amounts = sums.amounts
    figures = m.Figures(
        runs=sums.runs,
        outcomes=dict(sums.outcomes.most_common()),
        causes=dict(sums.causes.most_common()),
        cost_usd=amounts["cost_micros"] / MICROS,
        unknown_costs=amounts["unknown_costs"],
        waited_ms=amounts["waited_ms"],
        ran_ms=amounts["ran_ms"],
    )
    if amounts["waits"]:
        figures["mean_waited_ms"] = round(amounts["waited_ms"] / amounts["waits"])
    if amounts["timed"]:
        figures["mean_ran_ms"] = round(amounts["ran_ms"] / amounts["timed"])
    if findings := sums.findings:
        figures["findings"] = m.FindingCounts(
            posted=findings.total(),
            fixed=findings["fixed"],
            dismissed=findings["dismissed"],
            withdrawn=findings["withdrawn"],
            open=findings["open"],
        )
    if findings["fixed"] and amounts["review_micros"]:
        figures["cost_per_fix_usd"] = round(amounts["review_micros"] / findings["fixed"]) / MICROS
    return figures
