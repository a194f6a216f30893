"""Spend, outcomes and findings: by harness, and for the selected one by day and model."""

from datetime import date, timedelta
from typing import NamedTuple

from textual.containers import Horizontal
from textual.content import Content

from harness.display.charts import run_counts
from harness.display.phrases import dollars
from harness.protocol.messages import Figures, Stats, StatsGroup
from harness_tui.actions.base import async_action, bindings
from harness_tui.dialogs.questions import Choice
from harness_tui.panes.base import Pane
from harness_tui.panes.pager import Pager
from harness_tui.session import Session
from harness_tui.text import joined, text
from harness_tui.theme import ACCENT, BAD, GOOD, MUTED
from harness_tui.views import stats as views
from harness_tui.views.column_layout import Row
from harness_tui.widgets.day_chart import Day, DayChart
from harness_tui.widgets.table import Page, Table, single_page
from harness_tui.widgets.titles import set_titles

PERIODS = (7, 14, 30, 90, 365)


class _Fetched(NamedTuple):
    name: str | None
    dates: list[date]
    by_harness: Stats
    by_day: Stats
    by_model: Stats
    by_repository: Stats


class StatsPane(Pane[StatsGroup]):
    TITLE = "Stats"
    BINDINGS = bindings("narrow")

    def __init__(self, session: Session) -> None:
        columns = views.group_columns("HARNESS", lambda: self._fetched.by_harness["total"])
        super().__init__(session, Table(columns, lambda group: group["name"] or ""))
        self._days = 14
        self._fetched: _Fetched
        self._pager = Pager(session, self.table, self._fetch)
        self._spend = DayChart([ACCENT], in_dollars=True)
        self._runs = DayChart([BAD, GOOD, MUTED], mark="✗")
        self._models = Table(views.group_columns("MODEL", lambda: self._fetched.by_model["total"]))
        self._repositories = Table(
            views.group_columns("REPOSITORY", lambda: self._fetched.by_repository["total"])
        )
        self._findings = Table(views.share_columns(), titles=False)
        self._causes = Table(views.share_columns(), titles=False)
        self.details = [
            Horizontal(self._spend, self._runs),
            Horizontal(self._models, self._findings, classes="breakdown"),
            Horizontal(self._repositories, self._causes, classes="breakdown -extra"),
        ]

    def heading(self) -> Content:
        return joined(super().heading(), f"last {self._days} days")

    def labels(self) -> dict[str, str]:
        return {"narrow": "period"}

    def page(self) -> Page[StatsGroup] | None:
        query = (self._selected_name(), self._dates(), self.state.runs_revision)
        page = self._pager.page(None, query)
        return page and self.filtered(page.rows)

    def empty_message(self) -> Content:
        title = self._pager.refusal or f"No run has ended in the last {self._days} days."
        return self.placeholder(title, narrow="picks another period")

    def show_details(self, row: StatsGroup) -> None:
        self.sheet.show(row["name"] or "All harnesses", views.facts(row))
        name, dates, _, by_day, by_model, by_repository = self._fetched
        total = by_day["total"]
        groups = {group["name"]: group for group in by_day["groups"]}
        days = [(day, groups.get(day.isoformat())) for day in dates]
        self._spend.show([Day(day, [group["cost_usd"] if group else 0]) for day, group in days])
        self._runs.show([Day(day, _failed_first(group)) for day, group in days])
        set_titles(self._spend, joined("Spend by day", name), text(dollars(total["cost_usd"])))
        set_titles(self._runs, joined("Runs by day", name), _legend(total))

        _show(self._models, joined("Models", name), _named(by_model))
        _show(self._repositories, joined("Repositories", name), _named(by_repository))
        _show(self._causes, joined("Causes of failure", name), views.cause_shares(total))
        findings = views.finding_shares(total)
        _show(self._findings, joined("Findings", name), findings, _findings_summary(total))

    @async_action
    async def action_narrow(self) -> None:
        choices = [Choice(text(f"the last {days} days"), days) for days in PERIODS]
        self._days = await self.choose("Period", choices) or self._days
        self.session.changed()

    def _selected_name(self) -> str | None:
        return self.selected["name"] if self.selected else None

    def _dates(self) -> tuple[date, ...]:
        today = self.session.now().date()
        return tuple(today - timedelta(days=ago) for ago in reversed(range(self._days)))

    async def _fetch(self, _offset: int, _limit: int) -> Page[StatsGroup]:
        name, dates = self._selected_name(), list(self._dates())
        since = dates[0].isoformat()
        by_harness = await self.ops.stats(since=since)
        by_day = await self.ops.stats(name=name, by="day", since=since)
        by_model = await self.ops.stats(name=name, by="model", since=since)
        by_repository = await self.ops.stats(name=name, by="repository", since=since)
        self._fetched = _Fetched(name, dates, by_harness, by_day, by_model, by_repository)
        groups = by_harness["groups"]
        if len(groups) > 1:
            groups = [StatsGroup(name=None, **by_harness["total"]), *groups]
        return single_page(groups)


def _show(table: Table[Row], title: Content, rows: list[Row], note: Content | None = None) -> None:
    """These tables do not scroll, so each says how many rows it has no room for."""
    table.show(single_page(rows), text("None.", MUTED))
    hidden = len(rows) - table.rows_in_view
    set_titles(table, title, joined(f"{hidden:,} more" if hidden > 0 else None, note))


def _named(stats: Stats) -> list[StatsGroup]:
    return [group for group in stats["groups"] if group["name"]]


def _failed_first(figures: Figures | None) -> tuple[int, int, int]:
    """Failures are at the bottom of a column, where their heights can be compared."""
    succeeded, failed, other = run_counts(figures) if figures else (0, 0, 0)
    return failed, succeeded, other


def _legend(total: Figures) -> Content:
    counts = zip(("✓", "✗", "○"), run_counts(total), (GOOD, BAD, MUTED), strict=True)
    return joined(*(text(f"{mark} {n:,}", colour) for mark, n, colour in counts if n), by="  ")


def _findings_summary(total: Figures) -> Content:
    if "findings" not in total:
        return Content()
    per_fix = dollars(total.get("cost_per_fix_usd"))
    return joined(f"{total['findings']['posted']:,} posted", per_fix and f"{per_fix} a fix")
