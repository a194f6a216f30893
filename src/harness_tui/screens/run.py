"""One run: its log, its event, its prompt and its record. A resident has only the log."""

import asyncio
from functools import partial
from itertools import chain
from pathlib import Path

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.widgets import Input

from harness.model.errors import HarnessError
from harness.protocol import phrases
from harness.protocol.messages import LogLocation, NamedRecord
from harness_tui import offers
from harness_tui.background import spawn
from harness_tui.requests import Copy, Offer, Offers, OpenRun, Tell
from harness_tui.screens.base import CockpitScreen
from harness_tui.session import Session
from harness_tui.state import run_key
from harness_tui.text import joined, text, tilde
from harness_tui.theme import QUIET
from harness_tui.transcript import search
from harness_tui.views import facts, marks, story
from harness_tui.widgets.bar import Bar, Piece, tab
from harness_tui.widgets.event_tree import EventTree, read_event
from harness_tui.widgets.fact_sheet import FactSheet
from harness_tui.widgets.log_view import LogView
from harness_tui.widgets.run_log import RunLog
from harness_tui.widgets.search_box import SearchBox

Part = LogView | EventTree | FactSheet


class RunScreen(CockpitScreen):
    AUTO_FOCUS = ""

    def __init__(
        self, session: Session, harness: str, record: NamedRecord | None, place: LogLocation | None
    ) -> None:
        """A record that had no process has no `place`."""
        super().__init__(session)
        self._harness, self._record, self._place = harness, record, place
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
        self._parts = [part for file, part in by_file.items() if file in (place or ())]
        self._parts.append(self._sheet)
        self._part = self._parts[0]
        beside = (self._sheet, self._event, self._prompt)
        self._beside = Vertical(*(part for part in beside if part in self._parts), id="beside")
        self._summary = Bar("summary")

    def subheader(self) -> ComposeResult:
        yield self._summary

    def body(self) -> ComposeResult:
        with Horizontal():
            if self._place:
                yield self._log
            yield self._beside
        yield self._search

    def on_mount(self) -> None:
        if place := self._place:
            self._log.open_place(place)
            self._files = [
                ("workspace", tilde(place.get("workspace", ""))),
                ("log", tilde(place["path"])),
            ]
            if "prompt_file" in place:
                self._prompt.open(place["prompt_file"], "command", at_start=True)
            if "event_file" in place:
                spawn(self, partial(self._load_event, Path(place["event_file"])))
        self._show_part(self._part)

    def heading(self) -> list[Piece]:
        name = self._harness[:40]
        return [Piece(story.run_title(name, self._record) if self._record else text(name, "bold"))]

    def own_offers(self) -> Offers:
        if self._search.display:
            return {"back": self._close_search}
        state, mine = self.session.state, Offers(back=self._back)
        if self._log.document:
            mine |= self._log_offers()
        mine |= {"next_pane": self._next_part, "copy": self._copy}
        if not (record := self._record):
            view = state.harnesses.get(self._harness)
            return mine | (offers.for_harness(view) if view else {})
        for action, step in (("next_run", 1), ("previous_run", -1)):
            mine[action] = OpenRun(self._harness, record["run_id"] + step, instead=True)
        return {"back": self._back} | offers.for_run(record, state) | mine

    def redraw_body(self) -> None:
        state, now = self.session.state, self.session.now()
        if self._record:
            record = self._record = state.runs.get(run_key(self._record), self._record)
            known, running = facts.of_run(record, now), record["outcome"] == "running"
            figures = (story.took(record, now), phrases.cost(record), phrases.detail(record))
            summary = joined(marks.outcome(record), *figures)
        elif view := state.harnesses.get(self._harness):
            known, running = facts.of_harness(view, now), "pid" in view
            summary = marks.harness_state(view)
        else:
            known, running, summary = iter(()), False, text("no longer in the config", QUIET)
        self._sheet.show("Record" if self._record else "Harness", chain(known, self._files))
        tabs = [
            tab(text(p.border_title), "next_pane", current=p is self._part) for p in self._parts
        ]
        self._summary.show([Piece(summary)], tabs)
        self._log.keep_up(running=running)

    def on_descendant_focus(self) -> None:
        self._show_part(next((part for part in self._parts if part.has_focus), self._part))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._close_search()
        self._log.highlight(event.value.strip())
        if self._log.words:
            self._find()

    def _log_offers(self) -> Offers:
        log, mine = self._log, Offers()
        assert log.document
        raw, folded = log.document.raw, log.document.folded
        if log.words:
            mine["next_match"] = self._find
            mine["previous_match"] = partial(self._find, backwards=True)
        if self._part is log and (step := log.step_to_expand()) is not None:
            label = "shorten" if step in log.document.expanded else "expand"
            mine["open"] = Offer(partial(log.toggle, step), label)
        mine["search"] = partial(self._search.open, log.words)
        mine["next_error"] = partial(self._jump, search.ERROR, "The log shows no error.")
        if log.document.has_steps:
            mine["next_turn"] = partial(self._jump, search.TURN, "The agent has taken no turn.")
            mine["previous_turn"] = partial(self._jump, search.TURN, "", backwards=True)
            refold = partial(log.read_as, raw=False, folded=not folded)
            mine["fold"] = Offer(refold, "unfold" if folded else "fold")
        mine["raw"] = Offer(partial(self._read_raw, not raw), "transcript" if raw else "raw")
        return mine

    def _show_part(self, current: Part) -> None:
        self._part = current
        for part in self._parts:
            part.set_class(part is current, "-current")
        self._beside.set_class(current is not self._log, "-current")
        if not self._search.display:
            self.set_focus(current)

    def _next_part(self) -> None:
        self._show_part(self._parts[(self._parts.index(self._part) + 1) % len(self._parts)])

    def _back(self) -> None:
        if self._log.words:
            self._log.highlight("")
        else:
            self.app.pop_screen()

    def _close_search(self) -> None:
        self._search.close()
        self._show_part(self._log)

    def _find(self, *, backwards: bool = False) -> None:
        words = self._log.words
        self._jump(search.words(words), f'The log does not show "{words}".', backwards=backwards)

    def _jump(self, target: search.Target, absent: str, *, backwards: bool = False) -> None:
        async def jump() -> None:
            if not await self._log.jump(target, backwards=backwards) and absent:
                self.post_message(Tell(absent))
            self.session.changed()

        self._show_part(self._log)
        spawn(self, jump, replacing="jump")

    def _read_raw(self, raw: bool) -> None:
        self._log.border_title = "Raw log" if raw else "Log"
        self._log.read_as(raw=raw, folded=False)

    def _copy(self) -> None:
        self.post_message(Copy(self.get_selected_text() or self._part.as_text()))

    async def _load_event(self, path: Path) -> None:
        try:
            event = await asyncio.to_thread(read_event, path)
        except HarnessError as error:
            self._event.explain(str(error))
            return
        self._event.show(event)
        if isinstance(seeded := event.get("workspace_file_paths"), list):
            self._files[:0] = facts.listed("seeded", [text(path) for path in seeded])
        self.session.changed()
