"""One trial: its progress, its totals, and each event's run beside the original."""

import asyncio
from contextlib import suppress

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from harness.model.errors import HarnessError
from harness.protocol.trials import Trial
from harness.trials import text as words
from harness.trials.report import EventReport, Report, build_report
from harness_tui.actions.base import async_action, bindings
from harness_tui.background import spawn
from harness_tui.navigation import OpenRun
from harness_tui.panes.base import FRAME_ROWS
from harness_tui.screens.base import CockpitScreen
from harness_tui.session import Session
from harness_tui.text import lines, text
from harness_tui.theme import GOOD, LIVE, MUTED, WARN
from harness_tui.views.trial import EVENT_COLUMNS, comparison_rows, total_rows
from harness_tui.widgets.bar import Bar, BarItem
from harness_tui.widgets.table import Table, single_page

_STATES = {"running": ("●", LIVE), "finished": ("✓", GOOD), "stopped": ("■", WARN)}


class TrialScreen(CockpitScreen):
    BINDINGS = bindings("embed", "back", "stop", "next_pane", "open", "help", "quit")
    AUTO_FOCUS = "Table"

    def __init__(self, session: Session, trial: Trial) -> None:
        super().__init__(session)
        self._report = Report(trial, [], [], [])
        self._revision, self._outdated = -1, asyncio.Event()
        self._summary = Bar("summary")
        self._table = Table(
            EVENT_COLUMNS, lambda event: event.original and event.original.run["run_id"]
        )
        self._sides_text, self._totals_text = Static(), Static()
        self._sides = VerticalScroll(self._sides_text, id="sides")
        self._totals = VerticalScroll(self._totals_text, id="totals")
        self._table.border_title, self._totals.border_title = "Each event", "In total"
        self._shown_totals = Content()
        self._compared: tuple[EventReport, int] | None = None
        """The event whose runs are shown, and at what width."""

    def heading(self) -> list[BarItem]:
        return [BarItem(text(words.headline(self._report.trial), "bold"))]

    def subheader(self) -> ComposeResult:
        yield self._summary

    def body(self) -> ComposeResult:
        with Horizontal():
            yield Vertical(self._table, self._sides, id="events")
            yield self._totals

    def on_mount(self) -> None:
        spawn(self, self._follow)

    def on_table_moved(self) -> None:
        self.session.changed()

    def on_table_opened(self) -> None:
        if self.can_open():
            self.action_open()

    def redraw_body(self) -> None:
        if self._revision != self.state.trials_revision:
            self._revision = self.state.trials_revision
            self._outdated.set()
        trial = self._report.trial
        mark, style = _STATES[trial["state"]]
        changes = text(f"Changes: {words.changes(trial['changes'])}", MUTED)
        parts = text(f"{mark} {trial['state']}", style), text(words.progress(trial)), changes
        self._summary.show(list(map(BarItem, parts)))
        totals = lines(*total_rows(self._report, self._totals.size.width - 1))
        if not totals.is_same(self._shown_totals):
            self._shown_totals = totals
            self._totals_text.update(totals)
        self._compare()

    def labels(self) -> dict[str, str]:
        following = {self._table: "results", self._sides: "totals", self._totals: "events"}
        label = next((name for part, name in following.items() if part.has_focus), "next")
        return {"next_pane": label, "open": "open the run"}

    def action_back(self) -> None:
        if self.can_stop():
            self.toast(f"Trial {self._report.trial['trial_id']} goes on.")
        self.app.pop_screen()

    def action_next_pane(self) -> None:
        order: list[Widget] = [self._table, self._sides, self._totals]
        part = order[(order.index(self.focused or self._totals) + 1) % len(order)]
        self.set_class(part is self._totals, "-totals")
        self.set_focus(part)
        self.call_after_refresh(self.session.changed)  # once the part has its size

    def can_open(self) -> bool:
        return bool(self._table.selected and self._table.selected.changed)

    def action_open(self) -> None:
        if event := self._table.selected:
            run = event.changed[0].run
            self.post_message(OpenRun(run["name"], run["run_id"]))

    def can_stop(self) -> bool:
        return self._report.trial["state"] == "running"

    @async_action
    async def action_stop(self) -> None:
        trial_id = self._report.trial["trial_id"]
        effect = "Its runs in flight are ended, and the rest never start."
        if await self.confirm(f"Stop trial {trial_id}?", effect, yes="Stop"):
            await self.ops.stop_trial(trial_id=trial_id)

    async def _follow(self) -> None:
        while await self._outdated.wait():
            self._outdated.clear()
            with suppress(HarnessError):  # the banner says so if the daemon has gone
                trial = await self.ops.trial(trial_id=self._report.trial["trial_id"])
                self._show(await asyncio.to_thread(build_report, trial))

    def _show(self, report: Report) -> None:
        self._report = report
        self._table.styles.height = len(report.events) + FRAME_ROWS
        self._table.show(single_page(report.events), Content())
        self.session.changed()

    def _compare(self) -> None:
        event, width = self._table.selected, self._sides.size.width - 1  # less the scrollbar
        if event and width > 0 and (event, width) != self._compared:
            if not self._compared or self._compared[0].original != event.original:
                self._sides.scroll_home(animate=False)
            self._compared = event, width
            self._sides.border_title = text(event.subject or "Side by side")
            self._sides_text.update(lines(*comparison_rows(self._report, event, width)))
