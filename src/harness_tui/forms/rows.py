"""One row of a form for each field: its label, its control, what it means and what is wrong."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Checkbox, Input, Label, Select, SelectionList, TextArea

from harness.protocol.messages import TomlValue
from harness_tui.forms.field import Field, from_text, to_text
from harness_tui.text import joined, short_paths, text
from harness_tui.theme import ACCENT, BAD, GOOD, MUTED


class FieldRow(Vertical):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "app.focus_previous"),
        Binding("down", "app.focus_next"),
    ]

    control: Widget

    def __init__(self, field: Field, original: TomlValue | None) -> None:
        super().__init__(id=f"field-{field.key}")
        self.field, self.original = field, original
        self._about = Label(text(field.about), classes="about")
        self._label = Label(field.label or field.key, classes="key")
        self._error: str | None = None

    @property
    def value(self) -> TomlValue | None:
        """None for a key that is to be left out. Raises ValueError."""
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield self._label
        yield self.control
        yield self._about

    def show_inherited(self, value: TomlValue | None) -> None:
        """Mark the row while its key gets `value` from a recipe."""
        mark = None if value is None else text("(recipe)", ACCENT)
        self._label.update(joined(self.field.label or self.field.key, mark, by=" "))

    def show_error(self, reason: str | None) -> None:
        """Show the error in place of the field's description."""
        if reason != self._error:
            self._error = reason
            self.set_class(bool(reason), "-wrong")
            self._about.update(
                text(f"✗ {short_paths(reason)}", BAD) if reason else text(self.field.about)
            )


class TextRow(FieldRow):
    control: Input | TextArea

    def __init__(self, field: Field, original: TomlValue | None) -> None:
        super().__init__(field, original)
        self._shown = shown = to_text(field.input_type, original)
        hint, secret = field.placeholder, field.input_type == "secret"
        if field.input_type in ("prose", "commands", "table") or "\n" in shown or "\t" in shown:
            self.control = TextArea(
                shown, compact=True, placeholder=hint, highlight_cursor_line=False
            )
        else:
            self.control = Input(shown, hint, password=secret, compact=True, select_on_focus=False)
        self.control.cursor_blink = False

    def show_inherited(self, value: TomlValue | None) -> None:
        super().show_inherited(value)
        inherited = to_text(self.field.input_type, value).partition("\n")[0]
        self.control.placeholder = f"recipe: {inherited}" if inherited else self.field.placeholder

    @property
    def value(self) -> TomlValue | None:
        typed = self.control.value if isinstance(self.control, Input) else self.control.text
        # Not every value survives being shown as text, so one that is untouched is not read back.
        return self.original if typed == self._shown else from_text(self.field.input_type, typed)


class FlagRow(FieldRow):
    control: Checkbox

    def __init__(self, field: Field, original: TomlValue | None) -> None:
        super().__init__(field, original)
        self.control = Checkbox("yes" if original else "no", bool(original), compact=True)

    @property
    def value(self) -> TomlValue | None:
        if self.control.value == bool(self.original):
            return self.original
        return self.control.value or None

    def on_checkbox_changed(self, event: Checkbox.Changed) -> None:
        self.control.label = "yes" if event.value else "no"


class ChoiceRow(FieldRow):
    control: Select[str]

    def __init__(self, field: Field, original: TomlValue | None) -> None:
        super().__init__(field, original)
        self.control = Select(
            [(text(short_paths(choice)), choice) for choice in field.choices],
            prompt=field.placeholder,
            value=str(original) if original in field.choices else Select.NULL,
            allow_blank=not field.required,
            compact=True,
        )

    @property
    def value(self) -> TomlValue | None:
        return self.control.selection if self.control.is_mounted else self.original


class SourcesRow(FieldRow):
    control: SelectionList[str] | Label

    def __init__(self, field: Field, original: TomlValue | None, declared: Sequence[str]) -> None:
        super().__init__(field, original)
        self._bound = [str(source) for source in original] if isinstance(original, list) else []
        sources = dict.fromkeys([*self._bound, *declared])
        options = [(self._caption(s, s in self._bound), s, s in self._bound) for s in sources]
        none = text("no source is declared", MUTED)
        self.control = SelectionList(*options, compact=True) if options else Label(none)

    @property
    def value(self) -> TomlValue | None:
        picked = self.control.selected if isinstance(self.control, SelectionList) else []
        # Those that were bound keep their order.
        return [s for s in dict.fromkeys([*self._bound, *picked]) if s in picked] or None

    def on_selection_list_selection_toggled(
        self, event: SelectionList.SelectionToggled[str]
    ) -> None:
        sources, source = event.selection_list, event.selection.value
        caption = self._caption(source, source in sources.selected)
        sources.replace_option_prompt_at_index(event.selection_index, caption)

    def _caption(self, source: str, bound: bool) -> Content:
        return joined(source, text("fires it", GOOD) if bound else None)


def row_for(field: Field, original: TomlValue | None, sources: Sequence[str] = ()) -> FieldRow:
    match field.input_type:
        case "flag":
            return FlagRow(field, original)
        case "choice":
            return ChoiceRow(field, original)
        case "sources":
            return SourcesRow(field, original, sources)
        case _:
            return TextRow(field, original)
