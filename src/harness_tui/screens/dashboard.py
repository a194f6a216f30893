"""The main screen: the header's gauges, above one of the panes."""

from functools import partialmethod
from itertools import pairwise
from typing import Any

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Input, Static

from harness_tui.actions.base import Actions, bindings
from harness_tui.actions.config import DAEMON_ACTIONS, DaemonActions
from harness_tui.dialogs.notices import Details
from harness_tui.panes.base import Pane
from harness_tui.panes.deliveries import DeliveriesPane
from harness_tui.panes.harnesses import HarnessesPane
from harness_tui.panes.inbox import InboxPane
from harness_tui.panes.queue import QueuePane
from harness_tui.panes.runs import RunsPane
from harness_tui.panes.sources import SourcesPane
from harness_tui.panes.stats import StatsPane
from harness_tui.panes.workers import WorkersPane
from harness_tui.screens.base import GENERAL_ACTIONS, PANE_ACTIONS, CockpitScreen
from harness_tui.session import Session
from harness_tui.text import joined, key_hint, lines, short_paths, text
from harness_tui.theme import BAD, MUTED, WARN
from harness_tui.views import gauges
from harness_tui.widgets.bar import BarItem, tab
from harness_tui.widgets.search_box import SearchBox

MAX_ERRORS = 50
NAME_WIDTH, STATUS_WIDTH = 9, 13
"""Of the header's two ends."""


class Dashboard(CockpitScreen, DaemonActions):
    BINDINGS = bindings(
        "back", "details", "search", *DAEMON_ACTIONS, *PANE_ACTIONS, "next_pane", *GENERAL_ACTIONS
    )
    AUTO_FOCUS = "HarnessesPane > Table"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._panes: dict[str, Pane[Any]] = {
            "inbox": InboxPane(session),
            "harnesses": HarnessesPane(session),
            "sources": SourcesPane(session),
            "runs": RunsPane(session),
            "deliveries": DeliveriesPane(session),
            "queue": QueuePane(session),
            "workers": WorkersPane(session),
            "stats": StatsPane(session),
        }
        self._current = self._previous = "harnesses"
        self._gauges, self._readings = Static(id="gauges"), Content()
        self._filter = SearchBox("filter by any words")
        self._failure = Static(id="failure")

    @property
    def _pane(self) -> Pane[Any]:
        return self._panes[self._current]

    def subheader(self) -> ComposeResult:
        yield self._gauges

    def body(self) -> ComposeResult:
        yield self._failure
        yield from self._panes.values()
        yield self._filter

    def heading(self) -> list[BarItem]:
        """If there is no room for every title, the widest tabs show only their keys."""
        tabs = {name: self._tab(name, self._panes[name].TITLE) for name in self._tabs()}
        room = self.size.width - STATUS_WIDTH - (0 if self.has_class("-narrow") else NAME_WIDTH)
        for name in sorted(tabs.keys() - {"inbox", "harnesses"}, key=lambda n: (-len(n), n)):
            if name != self._current and sum(item.width for item in tabs.values()) > room:
                tabs[name] = self._tab(name, "")
        return list(tabs.values())

    def _tab(self, name: str, title: str) -> BarItem:
        count = len(self.session.inbox.items) if name == "inbox" else 0
        badge = text(f"({count:,})", f"bold {WARN}") if count else None
        content = joined(key_hint(self.session.keys[name], title), badge, by=" ")
        return tab(content, name, current=name == self._current)

    def action_owners(self) -> list[Actions]:
        return [self] if self._filter.display or not self.session.has_state else [self._pane, self]

    def applies(self, action: str) -> bool:
        if self._filter.display:
            return action == "back"
        return (self.session.has_state or action in GENERAL_ACTIONS) and super().applies(action)

    def can_back(self) -> bool:
        return bool(self._pane.words or self._pane.scope or self._pane.marked)

    def action_back(self) -> None:
        if self._pane.marked and not self._filter.display:
            self._pane.clear_marks()
        elif (
            self._filter.display
            or (self._pane.words and self._previous != "inbox")
            or not self._pane.scope
        ):
            self._filter.close()
            self._pane.set_filter(self._pane.scope)
        else:
            self._pane.set_filter(None)
            self._current = self._previous
        self.redraw()

    def can_details(self) -> bool:
        return self._pane.selected is not None

    def action_details(self) -> None:
        self.app.push_screen(Details(self._pane.sheet.copy()))

    def action_search(self) -> None:
        self._filter.open(self._pane.words)

    def can_workers(self) -> bool:
        return "workers" in self._tabs()

    def action_next_pane(self) -> None:
        tabs = self._tabs()
        self.show_pane(dict(pairwise(tabs)).get(self._current, tabs[0]))

    def show_pane(
        self, name: str, scope: str | None = None, select: str | int | None = None, words: str = ""
    ) -> None:
        self._previous, self._current = self._current, name
        if scope or self._pane.scope or select is not None:
            self._pane.set_filter(scope, words)
            self._pane.table.select(select)
        self.redraw()

    action_inbox = partialmethod(show_pane, "inbox")
    action_harnesses = partialmethod(show_pane, "harnesses")
    action_sources = partialmethod(show_pane, "sources")
    action_runs = partialmethod(show_pane, "runs")
    action_deliveries = partialmethod(show_pane, "deliveries")
    action_queue = partialmethod(show_pane, "queue")
    action_workers = partialmethod(show_pane, "workers")
    action_stats = partialmethod(show_pane, "stats")

    def redraw_body(self) -> None:
        session, connection = self.session, self.session.connection
        for pane in self._panes.values():
            pane.display = pane is self._pane and session.has_state
        self._failure.display = connection.status == "failed"
        if connection.failure:
            self._failure.border_title = "No daemon"
            self._failure.update(_failure_message(str(connection.failure)))
        self._gauges.display = session.has_state
        if session.has_state:
            self._redraw_gauges()
            self._pane.redraw()
            if not self._filter.display:
                self.set_focus(self._pane.table)

    def on_table_moved(self) -> None:
        self.session.changed()

    async def on_table_opened(self) -> None:
        await self.action_perform("open")

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._filter.display:
            self._pane.set_filter(self._pane.scope, event.value)
            self.session.changed()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._pane.set_filter(self._pane.scope, event.value)
        self._filter.close()
        self.redraw()

    def _tabs(self) -> list[str]:
        has_workers = self.session.has_state and self.state.workers is not None
        return [name for name in self._panes if name != "workers" or has_workers]

    def _redraw_gauges(self) -> None:
        large = self.has_class("-tall") and not self.has_class("-narrow")
        render = gauges.in_two_lines if large else gauges.in_one_line
        readings = render(self.state, self.size.width - (4 if large else 2))
        self._gauges.set_class(large, "-large")
        if not readings.is_same(self._readings):
            self._readings = readings
            self._gauges.update(readings, layout=False)


def _failure_message(failure: str) -> Content:
    errors = short_paths(failure).split("\n")
    return lines(
        text("Fix this, and the cockpit carries on by itself.", "bold"),
        "",
        *(text(f"✗ {error}", BAD) for error in errors[:MAX_ERRORS]),
        "",
        text("`harness check` lists every error; `harness init` writes a missing config.", MUTED),
    )
