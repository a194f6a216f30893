"""A dialog of fields, which stays open until what was typed has been accepted."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Button, Static

from harness.model.errors import HarnessError, UsageError
from harness.protocol.messages import TomlValue
from harness_tui.background import spawn
from harness_tui.dialogs.questions import Dialog, T
from harness_tui.forms.field import Field
from harness_tui.forms.rows import row_for
from harness_tui.text import lines, short_paths, text
from harness_tui.theme import BAD, MUTED

MAX_ERROR_LINES = 4

Values = Mapping[str, TomlValue]
"""By key. A field that was left empty is not there."""


class FieldError(UsageError):
    def __init__(self, key: str, reason: str) -> None:
        super().__init__(reason)
        self.key = key


class Form(Dialog[T], inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "close"),
        Binding("tab", "app.focus_next"),
        Binding("shift+tab", "app.focus_previous"),
        Binding("ctrl+s", "submit", id="save", priority=True),
    ]
    AUTO_FOCUS = "Input, Select"

    def __init__(
        self,
        title: str,
        fields: Sequence[Field],
        accept: Callable[[Values], T],
        *,
        save_key: str,
        filled: Values,
    ) -> None:
        """`accept` runs in a thread, and raises HarnessError to refuse."""
        super().__init__()
        self._heading, self._accept, self._save_key = title, accept, save_key
        self._rows = {field.key: row_for(field, filled.get(field.key)) for field in fields}
        self._status = Static(classes="status")
        self._submitting = False

    def compose(self) -> ComposeResult:
        rows = VerticalScroll(*self._rows.values(), can_focus=False)
        button = Horizontal(Button(f"{self._save_key}  Continue", compact=True), classes="buttons")
        hint = "tab moves on · esc closes"
        yield self.frame(self._heading, rows, self._status, button, hint=hint)

    def on_input_submitted(self) -> None:
        self.focus_next()

    def on_button_pressed(self) -> None:
        self.action_submit()

    def action_close(self) -> None:
        if not self._submitting:  # the thread cannot be cancelled
            self.dismiss()

    def action_submit(self) -> None:
        if not self._submitting:
            self._submitting = True
            spawn(self, self._submit)

    async def _submit(self) -> None:
        for row in self._rows.values():
            row.show_error(None)
        self._status.update(text("◐ Checking…", MUTED))
        try:
            self.dismiss(await asyncio.to_thread(self._accept, self._values()))
        except FieldError as error:
            self._status.update("")
            self._rows[error.key].show_error(str(error))
            self._rows[error.key].control.focus()
        except HarnessError as error:
            reasons = short_paths(str(error)).split("\n")[:MAX_ERROR_LINES]
            self._status.update(lines(*(text(f"✗ {reason}", BAD) for reason in reasons)))
        finally:
            self._submitting = False

    def _values(self) -> Values:
        values = {}
        for key, row in self._rows.items():
            try:
                if (value := row.value) is not None:
                    values[key] = value
            except ValueError as error:
                raise FieldError(key, str(error)) from None
            if row.field.required and key not in values:
                raise FieldError(key, "this is needed")
        return values
