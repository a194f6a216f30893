"""One run: its log, its event, its prompt and its record. A resident has only the log."""

import asyncio
from functools import partial
from itertools import chain
from pathlib import Path

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widgets import Input

from harness.model.errors import HarnessError, UnknownRun
from harness.protocol import phrases
from harness.protocol.client import Refused
from harness.protocol.messages import Harness, LogLocation, NamedRecord
from harness_tui.actions.base import bindings
from harness_tui.actions.runs import HARNESS_ACTIONS, RUN_ACTIONS, HarnessActions, RunActions
from harness_tui.background import spawn
from harness_tui.navigation import OpenRun
from harness_tui.screens.base import GENERAL_ACTIONS, CockpitScreen
from harness_tui.session import Session
from harness_tui.state import named, run_key
from harness_tui.text import joined, short_paths, text
from harness_tui.theme import MUTED
from harness_tui.transcript import search
from harness_tui.views import describe, facts, symbols
from harness_tui.widgets.bar import Bar, BarItem, tab
from harness_tui.widgets.event_tree import EventTree, read_event
from harness_tui.widgets.fact_sheet import FactSheet
from harness_tui.widgets.log_view import LogView
from harness_tui.widgets.run_log import RunLog
from harness_tui.widgets.search_box import SearchBox

Part = LogView | EventTree | FactSheet

_NEED_A_LOG = (
    *("next_match", "previous_match", "open", "search", "next_error"),
    *("next_turn", "previous_turn", "fold", "raw"),
)
_LOG_ACTIONS = ("back", *_NEED_A_LOG, "next_pane", "copy")


class LogScreen(CockpitScreen):
    """What the screens of a run and of a resident share."""

    AUTO_FOCUS = ""

    def __init__(self, session: Session, harness: str, location: LogLocation | None) -> None:
        """A record that had no process has no `location`."""
        super().__init__(session)
        self._harness, self._location = harness, location
        self._files: list[facts.Fact] = []
        self._log, self._prompt = RunLog(session, classes="part"), LogView(classes="part")
        self._log.border_title, self._prompt.border_title = "Log", "Prompt"
        self._event = EventTree(classes="part")
        self._sheet = FactSheet(focusable=True, classes="part")
        self._search = SearchBox("search the log")
        by_file: dict[str, Part] = {
            "path": self._log,
            "event_file": self._event,
            "prompt_file": self._prompt,
        }
        self._parts = [part for file, part in by_file.items() if file in (location or ())]
        self._parts.append(self._sheet)
        self._part = self._parts[0]
        beside = (self._sheet, self._event, self._prompt)
        self._side_panel = Vertical(*(part for part in beside if part in self._parts), id="beside")
        self._summary = Bar("summary")

    def subheader(self) -> ComposeResult:
        yield self._summary

    def body(self) -> ComposeResult:
        with Horizontal():
            if self._location:
                yield self._log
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
        self._show_part(self._part)

    def on_descendant_focus(self) -> None:
        self._show_part(next((part for part in self._parts if part.has_focus), self._part))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._close_search()
        self._log.highlight(event.value.strip())
        if self._log.words:
            self._find()

    def applies(self, action: str) -> bool:
        if self._search.display:
            return action == "back"
        if action in _NEED_A_LOG and not self._log.document:
            return False
        return super().applies(action)

    def labels(self) -> dict[str, str]:
        labels = super().labels()
        if document := self._log.document:
            expanded = self._log.step_to_expand() in document.expanded
            labels["open"] = "shorten" if expanded else "expand"
            labels["fold"] = "unfold" if document.folded else "fold"
            labels["raw"] = "transcript" if document.raw else "raw"
        return labels

    def action_back(self) -> None:
        if self._search.display:
            self._close_search()
        elif self._log.words:
            self._log.highlight("")
        else:
            self.app.pop_screen()

    def action_search(self) -> None:
        self._search.open(self._log.words)

    def can_next_match(self) -> bool:
        return bool(self._log.words)

    def action_next_match(self) -> None:
        self._find()

    can_previous_match = can_next_match

    def action_previous_match(self) -> None:
        self._find(backwards=True)

    def can_open(self) -> bool:
        return self._part is self._log and self._log.step_to_expand() is not None

    def action_open(self) -> None:
        if (step := self._log.step_to_expand()) is not None:
            self._log.toggle(step)

    def action_next_error(self) -> None:
        self._jump(search.ERROR, "The log shows no error.")

    def can_next_turn(self) -> bool:
        return bool(self._log.document and self._log.document.has_steps)

    def action_next_turn(self) -> None:
        self._jump(search.TURN, "The agent has taken no turn.")

    can_previous_turn = can_fold = can_next_turn

    def action_previous_turn(self) -> None:
        self._jump(search.TURN, "", backwards=True)

    def action_fold(self) -> None:
        assert self._log.document
        self._log.set_format(raw=False, folded=not self._log.document.folded)

    def action_raw(self) -> None:
        assert self._log.document
        raw = not self._log.document.raw
        self._log.border_title = "Raw log" if raw else "Log"
        self._log.set_format(raw=raw, folded=False)

    def action_next_pane(self) -> None:
        self._show_part(self._parts[(self._parts.index(self._part) + 1) % len(self._parts)])

    def action_copy(self) -> None:
        self.copy_text(self.get_selected_text() or self._part.as_text())

    def _show(self, title: str, summary: Content, known: facts.Facts, *, running: bool) -> None:
        self._sheet.show(title, chain(known, self._files))
        tabs = [
            tab(text(p.border_title), "next_pane", current=p is self._part) for p in self._parts
        ]
        self._summary.show([BarItem(summary)], tabs)
        self._log.follow_if(running=running)

    def _show_part(self, current: Part) -> None:
        self._part = current
        for part in self._parts:
            part.set_class(part is current, "-current")
        self._side_panel.set_class(current is not self._log, "-current")
        if not self._search.display:
            self.set_focus(current)

    def _close_search(self) -> None:
        self._search.close()
        self._show_part(self._log)

    def _find(self, *, backwards: bool = False) -> None:
        words = self._log.words
        self._jump(search.words(words), f'The log does not show "{words}".', backwards=backwards)

    def _jump(self, matcher: search.Matcher, if_absent: str, *, backwards: bool = False) -> None:
        async def jump() -> None:
            if not await self._log.jump(matcher, backwards=backwards) and if_absent:
                self.toast(if_absent)
            self.session.changed()

        self._show_part(self._log)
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


class RunScreen(LogScreen, RunActions):
    BINDINGS = bindings(*RUN_ACTIONS, *_LOG_ACTIONS, "next_run", "previous_run", *GENERAL_ACTIONS)

    def __init__(self, session: Session, run: NamedRecord, location: LogLocation | None) -> None:
        super().__init__(session, run["name"], location)
        self._run = run

    @property
    def selected(self) -> NamedRecord:
        return self._run

    def heading(self) -> list[BarItem]:
        return [BarItem(describe.run_title(self._harness[:40], self._run))]

    def redraw_body(self) -> None:
        run = self._run = self.state.runs.get(run_key(self._run), self._run)
        now = self.session.now()
        figures = (describe.took(run, now), phrases.cost(run), phrases.detail(run))
        summary = joined(symbols.outcome(run), *figures)
        self._show("Record", summary, facts.of_run(run, now), running=run["outcome"] == "running")

    def action_next_run(self) -> None:
        self.post_message(OpenRun(self._harness, self._run["run_id"] + 1, replace=True))

    def action_previous_run(self) -> None:
        self.post_message(OpenRun(self._harness, self._run["run_id"] - 1, replace=True))


class ResidentScreen(LogScreen, HarnessActions):
    BINDINGS = bindings(*_LOG_ACTIONS, *HARNESS_ACTIONS, *GENERAL_ACTIONS)

    @property
    def selected(self) -> Harness | None:
        return self.state.harnesses.get(self._harness)

    def heading(self) -> list[BarItem]:
        return [BarItem(text(self._harness[:40], "bold"))]

    def redraw_body(self) -> None:
        if harness := self.selected:
            known = facts.of_harness(harness, self.session.now())
            self._show("Harness", symbols.harness_state(harness), known, running="pid" in harness)
        else:
            self._show("Harness", text("no longer in the config", MUTED), iter(()), running=False)


async def load_log_screen(session: Session, name: str, run_id: int | None) -> LogScreen:
    """With no `run_id`, for the harness's latest log."""
    try:
        location = await session.connection.ops.logs(name=name, run_id=run_id)
    except Refused:
        if run_id is None:
            raise
        # A record such as a skip had no process, and so has no files.
        return RunScreen(session, await _find_record(session, name, run_id), None)
    if "record" in location:
        return RunScreen(session, named(name, location["record"]), location)
    return ResidentScreen(session, name, location)


async def _find_record(session: Session, name: str, run_id: int) -> NamedRecord:
    ops, words = session.connection.ops, [str(run_id)]
    page = await ops.run_page(name=name, words=words, order="run_id", descending=False)
    for record in page["runs"]:
        if record["run_id"] == run_id:
            return record
    raise UnknownRun(f"{name} has no run {run_id}")
