"""What the screens of a run and of a resident share: the log, and the parts beside it."""

import asyncio
import os
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Literal

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widgets import Input

from harness.changes.summary import summarize
from harness.model.errors import HarnessError
from harness.protocol.messages import LogLocation
from harness_tui.background import spawn
from harness_tui.screens.base import CockpitScreen
from harness_tui.session import Session
from harness_tui.text import short_paths, text
from harness_tui.transcript import search
from harness_tui.views import facts
from harness_tui.widgets.bar import Bar, BarItem, tab
from harness_tui.widgets.event_tree import EventTree, read_event
from harness_tui.widgets.fact_sheet import FactSheet
from harness_tui.widgets.log_view import LogView
from harness_tui.widgets.result import ResultView
from harness_tui.widgets.run_log import RunLog
from harness_tui.widgets.search_box import SearchBox

Part = LogView | ResultView | EventTree | FactSheet

_NEED_A_LOG = (
    *("next_match", "previous_match", "open", "search", "next_error"),
    *("next_turn", "previous_turn", "fold", "raw"),
)
_NOT_FOR_CHANGES = ("next_error", "fold", "raw")
LOG_ACTIONS = ("back", "next_pane", *_NEED_A_LOG, "copy")


class LogScreen(CockpitScreen):
    AUTO_FOCUS = ""

    def __init__(self, session: Session, harness: str, location: LogLocation | None) -> None:
        """A record that had no process has no `location`."""
        super().__init__(session)
        self._harness, self._location = harness, location
        self._files: list[facts.Fact] = []
        self._log, self._prompt = RunLog(session, classes="part main"), LogView(classes="part")
        self._log.border_title, self._prompt.border_title = "Log", "Prompt"
        self._result, self._changes = ResultView(classes="part main"), LogView(classes="part main")
        self._changes.border_title = "Changes"
        self._event = EventTree(classes="part")
        self._sheet = FactSheet(focusable=True, classes="part")
        self._search = SearchBox("search")
        by_file: dict[str, Part] = {
            "path": self._log,
            "event_file": self._event,
            "prompt_file": self._prompt,
        }
        self._parts = [part for file, part in by_file.items() if file in (location or ())]
        self._parts.append(self._sheet)
        self._part = self._parts[0]
        self._main: Part = self._log
        """The large part, which a wide terminal shows whichever has the focus."""
        beside = (self._sheet, self._event, self._prompt)
        self._side_panel = Vertical(*(part for part in beside if part in self._parts), id="beside")
        self._summary = Bar("summary")

    def subheader(self) -> ComposeResult:
        yield self._summary

    def body(self) -> ComposeResult:
        with Horizontal():
            if self._location:
                yield from (self._log, self._result, self._changes)
            yield self._side_panel
        yield self._search

    def on_mount(self) -> None:
        if location := self._location:
            self._log.open_location(location)
            self._files = [
                ("workspace", short_paths(location.get("workspace", ""))),
                ("log", short_paths(location["path"])),
            ]
            if "prompt_file" in location:
                self._prompt.open(location["prompt_file"], "command", at_start=True)
            if "event_file" in location:
                spawn(self, partial(self._load_event, Path(location["event_file"])))
            if not location["live"]:
                self._add_outcome(location)
        self._show_part(self._part)

    @property
    def _pager(self) -> LogView:
        """What a search and the other keys for a log act on."""
        return self._changes if self._main is self._changes else self._log

    def on_descendant_focus(self) -> None:
        self._show_part(next((part for part in self._parts if part.has_focus), self._part))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._close_search()
        self._pager.highlight(event.value.strip())
        if self._pager.words:
            self._find()

    def applies(self, action: str) -> bool:
        if self._search.display:
            return action == "back"
        if action in _NEED_A_LOG and (self._part is self._result or not self._pager.document):
            return False
        if action in _NOT_FOR_CHANGES and self._pager is self._changes:
            return False
        return super().applies(action)

    def labels(self) -> dict[str, str]:
        labels = super().labels()
        if document := self._pager.document:
            expanded = self._pager.step_to_expand() in document.expanded
            labels["open"] = "shorten" if expanded else "expand"
            labels["fold"] = "unfold" if document.folded else "fold"
            labels["raw"] = "transcript" if document.raw else "raw"
        return labels | ({"next_turn": "next file"} if self._pager is self._changes else {})

    def action_back(self) -> None:
        if self._search.display:
            self._close_search()
        elif self._pager.words:
            self._pager.highlight("")
        else:
            self.app.pop_screen()

    def action_search(self) -> None:
        self._search.open(self._pager.words)

    def can_next_match(self) -> bool:
        return bool(self._pager.words)

    def action_next_match(self) -> None:
        self._find()

    can_previous_match = can_next_match

    def action_previous_match(self) -> None:
        self._find(backwards=True)

    def can_open(self) -> bool:
        return self._part is self._pager and self._pager.step_to_expand() is not None

    def action_open(self) -> None:
        if (step := self._pager.step_to_expand()) is not None:
            self._pager.toggle(step)

    def action_next_error(self) -> None:
        self._jump(search.ERROR, "The log shows no error.")

    def can_next_turn(self) -> bool:
        document = self._pager.document
        return self._pager is self._changes or bool(document and document.has_steps)

    def action_next_turn(self) -> None:
        self._jump(self._turns, "The agent has taken no turn.")

    can_previous_turn = can_fold = can_next_turn

    def action_previous_turn(self) -> None:
        self._jump(self._turns, "", backwards=True)

    def action_fold(self) -> None:
        assert self._pager.document
        self._pager.set_format(raw=False, folded=not self._pager.document.folded)

    def action_raw(self) -> None:
        assert self._pager.document
        raw = not self._pager.document.raw
        self._log.border_title = "Raw log" if raw else "Log"
        self._pager.set_format(raw=raw, folded=False)

    def action_next_pane(self) -> None:
        self._show_part(self._parts[(self._parts.index(self._part) + 1) % len(self._parts)])

    def action_copy(self) -> None:
        self.copy_text(self.get_selected_text() or self._part.as_text())

    @property
    def _turns(self) -> search.Matcher:
        return search.FILE if self._pager is self._changes else search.TURN

    def _add_outcome(self, location: LogLocation) -> None:
        """Add the result and the changes, which a run has once its work is done."""
        added: list[Part] = []
        result, changes = (_if_filled(location, file) for file in ("result_file", "changes_file"))
        if result:
            self._result.open(result, location.get("workspace"))
            added.append(self._result)
        if changes:
            self._changes.open(changes, "diff", at_start=True)
            added.append(self._changes)
        if path := location.get("changes_file"):
            with suppress(OSError):  # pruned
                summary = str(summarize(path))
                self._files.insert(0, ("changes", summary))
                self._changes.border_title = f"Changes: {summary}"
        self._parts[1:1] = added

    def _show(self, title: str, summary: Content, known: facts.Facts, *, running: bool) -> None:
        self._sheet.show(title, chain(known, self._files))
        names = {part: str(part.border_title).partition(":")[0] for part in self._parts}
        tabs = [tab(text(names[p]), "next_pane", current=p is self._part) for p in self._parts]
        self._summary.show([BarItem(summary)], tabs)
        self._log.follow_if(running=running)

    def _show_part(self, current: Part) -> None:
        self._part = current
        self._main = current if current.has_class("main") else self._main
        for part in self._parts:
            part.set_class(part is current, "-current").set_class(part is self._main, "-shown")
        self._side_panel.set_class(current is not self._main, "-current")
        if not self._search.display:
            self.set_focus(current)

    def _close_search(self) -> None:
        self._search.close()
        self._show_part(self._pager)

    def _find(self, *, backwards: bool = False) -> None:
        words = self._pager.words
        where = "The changes do" if self._pager is self._changes else "The log does"
        self._jump(search.words(words), f'{where} not show "{words}".', backwards=backwards)

    def _jump(self, matcher: search.Matcher, if_absent: str, *, backwards: bool = False) -> None:
        async def jump() -> None:
            if not await self._pager.jump(matcher, backwards=backwards) and if_absent:
                self.toast(if_absent)
            self.session.changed()

        self._show_part(self._pager)
        spawn(self, jump, replacing="jump")

    async def _load_event(self, path: Path) -> None:
        try:
            event = await asyncio.to_thread(read_event, path)
        except HarnessError as error:
            self._event.show_error(str(error))
            return
        self._event.show(event)
        if isinstance(seeded := event.get("workspace_file_paths"), list):
            self._files[:0] = facts.listed("seeded", [text(path) for path in seeded])
        self.session.changed()


def _if_filled(location: LogLocation, file: Literal["result_file", "changes_file"]) -> str | None:
    with suppress(OSError, KeyError):
        return location[file] if os.path.getsize(location[file]) else None
    return None
