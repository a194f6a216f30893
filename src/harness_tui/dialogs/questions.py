"""Dialogs that ask: for a yes or no, or for one of several choices."""

from collections.abc import Sequence
from typing import ClassVar, Generic, NamedTuple, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.await_complete import AwaitComplete
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Button, OptionList, Static

from harness_tui.text import lines, text
from harness_tui.theme import KEY, MUTED
from harness_tui.widgets.search_box import MAX_SEARCH_LENGTH

MENU_ROWS = 14

T = TypeVar("T")


class Dialog(ModalScreen[T]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss")]

    def dismiss(self, result: T | None = None) -> AwaitComplete:
        # A doubled key or click must not close the screen beneath as well.
        return super().dismiss(result) if self.is_active else AwaitComplete()

    def frame(self, title: str, *children: Widget, hint: str = "esc closes") -> Vertical:
        frame = Vertical(*children, classes="dialog")
        frame.border_title, frame.border_subtitle = text(title), text(hint)
        return frame


class Confirm(Dialog[bool]):
    """The focus starts on "No", so that enter alone never confirms."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)"),
        Binding("n", "dismiss(False)"),
        Binding("left,right", "app.focus_next"),
    ]
    AUTO_FOCUS = "#no"

    def __init__(self, question: str, *details: Content | str, yes: str) -> None:
        super().__init__()
        self._question, self._details, self._yes = question, details, yes

    def compose(self) -> ComposeResult:
        buttons = Horizontal(
            Button(f"y  {self._yes}", id="yes", compact=True),
            Button("n  No", id="no", compact=True),
            classes="buttons",
        )
        details = VerticalScroll(Static(lines(*self._details)), can_focus=False)
        yield self.frame(self._question, details, buttons, hint="")

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.id == "yes")


class Choice(NamedTuple, Generic[T]):
    shown: Content
    value: T
    name: str = ""
    """Typing its beginning brings the choice to the top."""


class Menu(OptionList, can_focus=False):
    def on_click(self, event: events.Click) -> None:
        if event.style.meta.get("option", 0) >= self.option_count:
            event.prevent_default()  # the list has shrunk since it was drawn


class Picker(Dialog[T]):
    """A list that typing filters. It reads keys itself, so that none is lost while it opens."""

    def __init__(self, title: str, choices: Sequence[Choice[T]], about: str = "") -> None:
        super().__init__()
        self.words = ""
        self.menu = Menu(compact=True)
        self.menu.styles.height = min(len(choices), MENU_ROWS)
        self._heading, self._about, self._choices = title, about, choices
        self._found: list[Choice[T]] = []
        self._typed = Static()

    @property
    def picked(self) -> T | None:
        return None if self.menu.highlighted is None else self._found[self.menu.highlighted].value

    def compose(self) -> ComposeResult:
        about = [Static(text(self._about), classes="about")] if self._about else []
        hint = "enter picks · esc closes"
        yield self.frame(self._heading, *about, self._typed, self.menu, hint=hint)

    def on_mount(self) -> None:
        self.set_filter("")

    def on_key(self, event: events.Key) -> None:
        match event.key:
            case "up":
                self.menu.action_cursor_up()
            case "down":
                self.menu.action_cursor_down()
            case "enter" if self._found:
                self.dismiss(self.picked)
            case "backspace":
                self.set_filter(self.words[:-1])
            case _ if event.character and event.is_printable:
                self.set_filter((self.words + event.character)[:MAX_SEARCH_LENGTH])
            case _:
                return
        event.stop()

    def on_option_list_option_selected(self) -> None:
        self.dismiss(self.picked)

    def set_filter(self, words: str) -> None:
        self.words, wanted = words, words.lower().split()
        self._typed.update(text("> ", KEY) + (text(words) or text("type to narrow", MUTED)))
        found = [c for c in self._choices if all(word in c.shown.plain.lower() for word in wanted)]
        self._found = []
        self.menu.clear_options()
        self.add_choices(sorted(found, key=lambda choice: not choice.name.startswith(words)))

    def add_choices(self, choices: Sequence[Choice[T]]) -> None:
        self._found += choices
        self.menu.add_options(choice.shown for choice in choices)
        if self._found and self.menu.highlighted is None:
            self.menu.highlighted = 0
