"""The Stats pane's columns and facts."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from textual.content import Content

from harness.display import charts, phrases
from harness.protocol.messages import Figures, StatsGroup
from harness_tui.text import joined, text
from harness_tui.theme import ACCENT, BAD, GOOD, LIVE, MUTED, WARN
from harness_tui.views.column_layout import Column
from harness_tui.views.facts import Facts

BAR, SHARE_BAR = 24, 12


class Share(NamedTuple):
    """One of several counts that make up a whole."""

    name: str
    number: int
    whole: int
    colour: str


def group_columns(title: str, whole: Callable[[], Figures]) -> list[Column[StatsGroup]]:
    """The bars are shares of `whole`."""

    def runs(group: StatsGroup) -> Content:
        cells = charts.stacked(charts.run_counts(group), whole()["runs"], BAR)
        parts = zip("━╍┄", cells, (GOOD, BAD, MUTED), strict=True)
        return Content.assemble(*((line * count, colour) for line, count, colour in parts))

    def spend(group: StatsGroup) -> str:
        return _line(group["cost_usd"], whole()["cost_usd"], BAR)

    def fixed(group: StatsGroup) -> str | None:
        findings = group.get("findings")
        return findings and f"{findings['fixed']:,} of {findings['posted']:,}"

    def skipped(group: StatsGroup) -> str:
        return phrases.count(group["outcomes"].get("skipped", 0))

    def wait(group: StatsGroup) -> str:
        return phrases.duration(group.get("mean_waited_ms"))

    return [
        Column(title, _name, min_width=18, searched=True),
        Column("RUNS", lambda g: f"{g['runs']:,}", right=True),
        Column("OUTCOMES", runs, drop=8),
        Column(
            "FAILED", lambda g: phrases.count(charts.run_counts(g).failed), BAD, right=True, drop=1
        ),
        Column("SKIPPED", skipped, WARN, right=True, drop=7),
        Column("SPEND", lambda g: phrases.dollars(g["cost_usd"] or None), right=True),
        Column("SHARE", spend, ACCENT, drop=9),
        Column("WAIT", wait, MUTED, right=True, drop=6),
        Column("TOOK", lambda g: phrases.duration(g.get("mean_ran_ms")), MUTED, right=True, drop=5),
        Column("FIXED", fixed, right=True, drop=3),
        Column("PER FIX", lambda g: phrases.dollars(g.get("cost_per_fix_usd")), right=True, drop=2),
    ]


def share_columns() -> list[Column[Share]]:
    return [
        Column("", lambda share: share.name, min_width=9),
        Column("", lambda share: f"{share.number:,}", right=True),
        Column("", lambda share: f"{share.number / share.whole:.0%}", MUTED, right=True, drop=1),
        Column("", lambda s: text(_line(s.number, s.whole, SHARE_BAR), s.colour), drop=2),
    ]


def finding_shares(figures: Figures) -> list[Share]:
    if not (findings := figures.get("findings")):
        return []
    posted = findings["posted"]
    return [
        Share("fixed", findings["fixed"], posted, GOOD),
        Share("open", findings["open"], posted, LIVE),
        Share("dismissed", findings["dismissed"], posted, WARN),
        Share("withdrawn", findings["withdrawn"], posted, MUTED),
    ]


def cause_shares(figures: Figures) -> list[Share]:
    causes = figures["causes"]
    return [Share(cause, count, sum(causes.values()), BAD) for cause, count in causes.items()]


def facts(figures: Figures) -> Facts:
    def listed(counts: Mapping[str, object]) -> Content:
        return joined(*(f"{count:,} {name}" for name, count in counts.items()))

    yield "outcomes", listed(figures["outcomes"])
    yield "causes", listed(figures["causes"])
    unknown = figures["unknown_costs"]
    yield (
        "spend",
        joined(phrases.dollars(figures["cost_usd"]), f"{unknown:,} unknown" if unknown else None),
    )
    yield "mean wait", phrases.duration(figures.get("mean_waited_ms"))
    yield "mean time", phrases.duration(figures.get("mean_ran_ms"))
    yield "findings", listed(figures.get("findings", {}))
    yield "per fix", phrases.dollars(figures.get("cost_per_fix_usd"))


def _line(value: float, whole: float, length: int) -> str:
    return "━" * charts.stacked([value], whole, length)[0]


def _name(group: StatsGroup) -> Content:
    return text(group["name"]) if group["name"] else text("All", "bold")
