"""The dialog that shows what is approved."""

from typing import ClassVar, Literal

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Button

from harness_tui.dialogs.questions import Dialog
from harness_tui.text import text
from harness_tui.type_ahead import TypeAheadApp
from harness_tui.widgets.approval_view import ApprovalView

Verdict = Literal["approve", "cancel", "later"]
MAX_WIDTH = 140
QUIET_SECONDS = 0.75
"""Longer than a double click, and than the wait before a held key repeats."""

_BUTTONS: dict[Verdict, tuple[str, str]] = {
    "approve": ("y", "Approve"),
    "cancel": ("x", "Cancel it"),
    "later": ("n", "Not now"),
}


class Approval(Dialog[Verdict]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(key, f"answer({verdict!r})") for verdict, (key, _) in _BUTTONS.items()
    ]
    AUTO_FOCUS = "ApprovalView"

    def __init__(self, question: str, view: ApprovalView, *, follows_another: bool) -> None:
        """One that follows another takes no answer until the keys have been quiet."""
        super().__init__()
        self._view = view
        view.border_title = text(question)
        buttons = (
            Button(f"{key}  {label}", id=verdict, compact=True)
            for verdict, (key, label) in _BUTTONS.items()
        )
        self._buttons = Horizontal(*buttons, classes="buttons", disabled=follows_another)

    def compose(self) -> ComposeResult:
        yield self._view
        yield self._buttons

    def on_mount(self) -> None:
        for child in self.children:
            child.styles.max_width = MAX_WIDTH
        # A doubled `y` must not approve what nobody has seen.
        assert isinstance(self.app, TypeAheadApp)
        self.app.discard_typed()
        self._quiet = self.set_timer(QUIET_SECONDS, self._take_answers)

    def _take_answers(self) -> None:
        self._buttons.disabled = False

    def action_answer(self, verdict: Verdict) -> None:
        if self._buttons.disabled:
            self._quiet.stop()
            self._quiet = self.set_timer(QUIET_SECONDS, self._take_answers)
        else:
            self.dismiss(verdict)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(next(verdict for verdict in _BUTTONS if verdict == event.button.id))
