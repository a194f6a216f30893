"""The first screen: the harnesses, what the selected one is doing, and what just happened."""

from textual.containers import Container
from textual.content import Content

from harness.protocol.messages import Harness
from harness_tui.actions.base import bindings, row_action
from harness_tui.actions.runs import (
    HARNESS_ACTIONS,
    HarnessActions,
)
from harness_tui.navigation import OpenRun, ShowPane
from harness_tui.panes.base import MARK_ACTIONS, Pane
from harness_tui.session import Session
from harness_tui.state import named
from harness_tui.views import activity, columns, facts
from harness_tui.widgets.run_log import PreviewGrid
from harness_tui.widgets.table import Page, Table, single_page


class HarnessesPane(Pane[Harness], HarnessActions):
    TITLE = "Harnesses"
    BINDINGS = bindings("open", "log", *HARNESS_ACTIONS, *MARK_ACTIONS)

    def __init__(self, session: Session) -> None:
        table = Table(columns.harnesses(session), lambda view: view["name"])
        super().__init__(session, table)
        self._previews = PreviewGrid(session)
        self._feed = Table(activity.columns(session), titles=False)
        self._feed.border_title = "Activity"
        side = Container(self.sheet, self._feed, classes="side")
        self.details = [self._previews, side]

    def page(self) -> Page[Harness]:
        return self.filtered(list(self.state.harnesses.values()))

    def empty_message(self) -> Content:
        about = "A harness is an agent or a command, and what fires it."
        add = "adds a recipe or a webhook"
        if self.state.has_config:
            return self.placeholder("No harnesses yet.", about, add=add, new="creates a harness")
        return self.placeholder(
            "There is no config yet.", about, add=add, init="writes a starter config"
        )

    def show_details(self, row: Harness) -> None:
        name, state = row["name"], self.state
        self.sheet.show(name, facts.of_harness(row, self.session.now()))
        items = activity.latest(state, self._feed.rows_in_view)
        self._feed.show(single_page(items), self.placeholder("Nothing has happened yet."))
        if not row["triggered"]:
            self._previews.single().show_log(name, running="pid" in row)
        elif running := row.get("running"):
            self._previews.show([named(name, run) for run in running])
        elif "last_run" in row:
            self._previews.show([named(name, row["last_run"])])
        else:
            placeholder = self.placeholder("It has not run yet.", run="runs it now")
            self._previews.single().show_placeholder(name, placeholder)

    @row_action
    async def action_open(self, harness: Harness) -> None:
        name = harness["name"]
        self.post_message(ShowPane("runs", name) if harness["triggered"] else OpenRun(name))

    @row_action
    async def action_log(self, harness: Harness) -> None:
        self.post_message(OpenRun(harness["name"]))
