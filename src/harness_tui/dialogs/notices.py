"""Dialogs that are only for reading."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from harness.config.keymap import GROUPS
from harness.protocol.messages import Status
from harness_tui.dialogs.questions import Dialog
from harness_tui.session import Session
from harness_tui.text import key_name, lines, short_paths, text
from harness_tui.theme import BAD, KEY, LIVE, WARN
from harness_tui.views.symbols import SYMBOLS

_HELP_COLUMNS = {
    2: (("Marks", "Look", "In a run"), ("Act", "Config", "In a form", "Cockpit")),
    3: (("Look", "Marks"), ("Act", "Config"), ("In a run", "In a form", "Cockpit")),
}
HELP_COLUMN_WIDTH = 40


class Details(Dialog[None]):
    """All of a row's details, since a small terminal shows only the first few."""

    def __init__(self, sheet: Widget) -> None:
        super().__init__()
        self._sheet = sheet.add_class("dialog")
        sheet.border_subtitle = "esc closes"

    def compose(self) -> ComposeResult:
        yield self._sheet


class Help(Dialog[None]):
    """The marks, and the keys of the actions that this operator may take."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session

    def compose(self) -> ComposeResult:
        count = 3 if self.app.size.width > 3 * HELP_COLUMN_WIDTH + 6 else 2
        columns = (Static(lines(*self._list(groups)[:-1])) for groups in _HELP_COLUMNS[count])
        hint = "↑ ↓ j k g G move · [tui.keys] remaps · esc closes"
        guide = [Static(lines(*self._session.demo_guide, ""))] if self._session.demo_guide else []
        page = VerticalScroll(*guide, Horizontal(*columns))
        frame = self.frame("Keys and marks", page, hint=hint)
        frame.styles.width = count * HELP_COLUMN_WIDTH + 6
        yield frame

    def _list(self, groups: Sequence[str]) -> list[Content | str]:
        listed: list[Content | str] = []
        for group in groups:
            if entries := self._entries(group):
                listed += [text(group, f"bold {LIVE}"), *entries, ""]
        return listed

    def _entries(self, group: str) -> list[Content]:
        if group == "Marks":
            return [text(f"{symbol.glyph:7}", symbol.style) + symbol.meaning for symbol in SYMBOLS]
        return [
            text(f"{key_name(self._session.keys[name]):7}", KEY) + action.help
            for name, action in GROUPS[group].items()
            if self._session.is_allowed(name)
        ]


class Notice(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "dismiss")]

    def __init__(self, title: str, *notes: Content | str) -> None:
        super().__init__()
        self._heading, self._notes = title, notes

    def compose(self) -> ComposeResult:
        yield self.frame(self._heading, VerticalScroll(Static(lines(*self._notes))))


def problems(daemon: Status) -> Notice:
    errors = (text(f"✗ {short_paths(error)}", BAD) for error in daemon["config_errors"])
    warnings = (text(f"▲ {short_paths(warning)}", WARN) for warning in daemon["config_warnings"])
    return Notice("Problems in the config", *errors, *warnings)
