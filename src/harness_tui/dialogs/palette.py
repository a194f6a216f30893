"""The palette, and the list of themes."""

from collections.abc import Iterable
from contextlib import suppress

from textual.await_complete import AwaitComplete
from textual.content import Content

from harness.config.keymap import ACTIONS, THEMES
from harness.model.errors import HarnessError
from harness.protocol.messages import Harness, NamedRecord
from harness_tui.background import spawn
from harness_tui.dialogs.questions import MENU_ROWS, Choice, Picker
from harness_tui.navigation import OpenRun, ShowPane
from harness_tui.session import Session
from harness_tui.text import joined, key_name, text
from harness_tui.theme import KEY, MUTED
from harness_tui.views import describe, symbols

Command = str | ShowPane | OpenRun
"""An action's name, or where to go."""


class Palette(Picker[Command]):
    """Textual's own palette reads keys through an Input, which misses those typed as it opens."""

    def __init__(self, session: Session, actions: Iterable[str]) -> None:
        commands: list[Choice[Command]] = [
            Choice(_command(name, session.keys[name]), name, name)
            for name in actions
            if name != "palette"
        ]
        views = session.state.harnesses.values() if session.has_state else ()
        super().__init__("Find a command, a harness or a run", [*commands, *map(_harness, views)])
        self.menu.styles.height = MENU_ROWS
        self._session = session

    def set_filter(self, words: str) -> None:
        super().set_filter(words)
        spawn(self, self._find_runs, replacing="runs")

    async def _find_runs(self) -> None:
        if words := self.words.split():
            with suppress(HarnessError):  # with no daemon, there are none to find
                page = await self._session.connection.ops.run_page(words=words, limit=MENU_ROWS)
                self.add_choices([_run(run) for run in page["runs"]])


def _command(name: str, key: str) -> Content:
    return text(f"{key_name(key):9}", KEY) + text(f"{name:16}", "bold") + ACTIONS[name].help


def _harness(view: Harness) -> Choice[Command]:
    name = view["name"]
    shown = text("harness  ", MUTED) + text(f"{name:15} ", "bold") + symbols.harness_state(view)
    return Choice(shown, ShowPane("harnesses", select=name), name)


def _run(run: NamedRecord) -> Choice[Command]:
    name = text(f"{run['name']} {run['run_id']}".ljust(15) + " ")
    about = joined(symbols.outcome_strip([run]), describe.subject(run), by=" ")
    return Choice(text("run      ", MUTED) + name + about, OpenRun(run["name"], run["run_id"]))


class Themes(Picker[str]):
    """Previews each theme as it is highlighted."""

    def __init__(self, current: str) -> None:
        names = sorted(THEMES, key=lambda name: name != current)
        super().__init__("Themes", [Choice(text(name), name, name) for name in names])
        self._current = current

    def on_option_list_option_highlighted(self) -> None:
        if self.is_active:
            self.app.theme = self.picked or self._current

    def dismiss(self, result: str | None = None) -> AwaitComplete:
        if self.is_active:
            self.app.theme = result or self._current
        return super().dismiss(result)
