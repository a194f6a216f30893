"""`harness stats`: tables with small bar charts."""

from collections.abc import Iterator, Sequence
from typing import get_args

from harness.cli.arguments import any_harness_name
from harness.cli.calls import call
from harness.cli.options import Options, choice_option, since_option, verb
from harness.cli.output import Row, print_json, print_lines, print_table
from harness.display import charts, phrases
from harness.model.records import Outcome
from harness.model.stats import Grouping
from harness.model.text import plural
from harness.protocol import messages as m

BAR = 10
_EIGHTHS = " ▏▎▍▌▋▊▉"
_RUN_SHADES = {"succeeded": "█", "failed": "▒", "other": "░"}


@verb("stats")
@any_harness_name
@since_option
@choice_option(
    "--by",
    get_args(Grouping),
    "A row for each",
    metavar="GROUP",
    default="harness",
    show_default=True,
)
def stats(options: Options, name: str | None, since: str | None, by: Grouping) -> None:
    """Sum up the runs of one harness or of all, with their cost and findings.

    Runs that have been pruned are counted too.

    $ harness stats
    $ harness stats review --since 30d --by day
    """
    result = call(options, lambda daemon: daemon.stats(name=name, by=by, since=since))
    if options.json:
        print_json(result)
        return
    print_table(_run_rows(result), "No runs in that time." if since else "No runs yet.")
    if not result["groups"]:
        return
    print_lines("", *_summary(result["total"]))
    for rows in (list(_cause_rows(result["total"])), list(_finding_rows(result))):
        if rows:
            print_lines("")
            print_table(rows)


def _lines(result: m.Stats, groups: Sequence[m.StatsGroup]) -> list[tuple[str, m.Figures]]:
    unnamed = "earlier" if result["by"] == "day" else "(none)"
    lines: list[tuple[str, m.Figures]] = [(group["name"] or unnamed, group) for group in groups]
    return [*lines, ("Total", result["total"])] if len(lines) > 1 else lines


def _run_rows(result: m.Stats) -> Iterator[Row]:
    groups, total = result["groups"], result["total"]
    most_runs = max((group["runs"] for group in groups), default=0)
    most_cost = max((group["cost_usd"] for group in groups), default=0)
    runs_width = len(f"{total['runs']:,}")
    costs = [phrases.dollars(figures["cost_usd"] or None) for _, figures in _lines(result, groups)]
    for (name, figures), cost in zip(_lines(result, groups), costs, strict=True):
        counts, runs_bar, cost_bar = charts.run_counts(figures), "", ""
        if figures is not total:
            cells = charts.stacked(counts, most_runs, BAR)
            runs_bar = "".join(s * n for s, n in zip(_RUN_SHADES.values(), cells, strict=True))
            cost_bar = _bar(figures["cost_usd"], most_cost)
        yield {
            result["by"].upper(): name,
            "RUNS": f"{figures['runs']:>{runs_width},} {runs_bar}",
            "FAILED": phrases.count(counts.failed),
            "SKIPPED": phrases.count(figures["outcomes"].get(Outcome.SKIPPED, 0)),
            "COST": cost and f"{cost:>{max(map(len, costs))}} {cost_bar}",
            "WAIT": phrases.duration(figures.get("mean_waited_ms")),
            "TOOK": phrases.duration(figures.get("mean_ran_ms")),
        }


def _summary(total: m.Figures) -> Iterator[str]:
    yield "  ".join(f"{shade} {name}" for name, shade in _RUN_SHADES.items())
    yield f"Outcomes: {', '.join(f'{n:,} {outcome}' for outcome, n in total['outcomes'].items())}."
    if "mean_ran_ms" in total:
        waited, ran = phrases.duration(total["waited_ms"]), phrases.duration(total["ran_ms"])
        yield f"WAIT and TOOK are means. In all, runs waited {waited} and took {ran}."
    if unknown := total["unknown_costs"]:
        yield f"COST leaves out {plural(unknown, 'run')} that ended with no report of it."


def _cause_rows(total: m.Figures) -> Iterator[Row]:
    most = max(total["causes"].values(), default=0)
    for cause, count in total["causes"].items():
        bar = _bar(count, most)
        yield {"CAUSE": cause, "FAILED": f"{count:>{len(f'{most:,}')},} {bar}"}


def _finding_rows(result: m.Stats) -> Iterator[Row]:
    for name, figures in _lines(result, [g for g in result["groups"] if "findings" in g]):
        findings = figures["findings"]
        yield {
            result["by"].upper(): name,
            "FINDINGS": f"{findings['posted']:,}",
            "FIXED": f"{findings['fixed']:,}",
            "DISMISSED": f"{findings['dismissed']:,}",
            "WITHDRAWN": phrases.count(findings["withdrawn"]),
            "OPEN": f"{findings['open']:,}",
            "COST PER FIX": phrases.dollars(figures.get("cost_per_fix_usd")),
        }


def _bar(value: float, most: float) -> str:
    whole, part = divmod(charts.stacked([value], most, 8 * BAR)[0], 8)
    return ("█" * whole + _EIGHTHS[part]).rstrip()
