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

_BUTTONS: dict[Verdict, tuple[str, str]] = {
    "approve": ("y", "Approve"),
    "cancel": ("x", "Cancel it"),
    "later": ("n", "Not now"),
}


class Approval(Dialog[Verdict]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(key, f"dismiss({verdict!r})") for verdict, (key, _) in _BUTTONS.items()
    ]
    AUTO_FOCUS = "ApprovalView"

    def __init__(self, question: str, view: ApprovalView) -> None:
        super().__init__()
        self._view = view
        view.border_title = text(question)

    def compose(self) -> ComposeResult:
        yield self._view
        buttons = (
            Button(f"{key}  {label}", id=verdict, compact=True)
            for verdict, (key, label) in _BUTTONS.items()
        )
        yield Horizontal(*buttons, classes="buttons")

    def on_mount(self) -> None:
        for child in self.children:
            child.styles.max_width = MAX_WIDTH
        # A doubled `y` must not approve what nobody has seen.
        assert isinstance(self.app, TypeAheadApp)
        self.app.discard_typed()

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(next(verdict for verdict in _BUTTONS if verdict == event.button.id))
