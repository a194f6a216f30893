"""The harness table's keys, in tabs. A tab's rows are made when it is first opened."""

from collections.abc import Sequence
from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import VerticalScroll

from harness.protocol.messages import TomlTable, TomlValue
from harness_tui.editor.fields import TABS
from harness_tui.forms.rows import FieldRow, row_for

TAB_OF = {field.key: title for title, fields in TABS.items() for field in fields}


class Edits(NamedTuple):
    changes: dict[str, TomlValue | None]
    """None removes a key."""
    field_errors: dict[str, str]
    """The reason, for each key whose text cannot be parsed."""


class KeysForm(VerticalScroll, can_focus=False):
    def __init__(
        self,
        table: TomlTable,
        inherited: TomlTable,
        sources: Sequence[str],
        top_rows: Sequence[FieldRow],
    ) -> None:
        """`inherited` is from the table's recipe. `top_rows` go above the first tab's keys."""
        super().__init__(id="form")
        self.base = table
        self.tab = next(iter(TABS))
        self.rows: dict[str, FieldRow] = {}
        self._original = inherited | table
        self._inherited = inherited
        self._sources = sources
        self._top_rows = top_rows

    @property
    def focused_row(self) -> FieldRow | None:
        return next((row for row in self.rows.values() if row.control is self.screen.focused), None)

    def compose(self) -> ComposeResult:
        yield from self._top_rows
        yield from self._new_rows()

    async def open_tab(self, title: str) -> None:
        self.tab = title
        rows = self._new_rows()
        self.show_what_applies()
        await self.mount_all(rows)

    def read(self) -> Edits:
        edits = Edits({}, {})
        for key, row in self.rows.items():
            try:
                if row.value != row.original:
                    # Leaving a flag out would let the recipe turn it on again.
                    is_turned_off = row.original is True and "recipe" in self.base
                    edits.changes[key] = False if is_turned_off else row.value
            except ValueError as error:
                edits.field_errors[key] = str(error)
        return edits

    def table(self) -> TomlTable:
        merged = {**self.base, **self.read().changes}
        return {key: value for key, value in merged.items() if value is not None}

    def keys_that_apply(self) -> set[str]:
        """The keys for the chosen kind of harness, and any other that has a value."""
        table = self._inherited | self.table()
        kind = "command" if table.get("harness") == "command" else "agent"
        fields = (field for fields in TABS.values() for field in fields)
        usual = {field.key for field in fields if field.only_for in (None, kind)}
        return usual | table.keys() | self.read().field_errors.keys()

    def show_what_applies(self) -> None:
        applying = self.keys_that_apply()
        for key, row in self.rows.items():
            row.display = TAB_OF[key] == self.tab and (key in applying or row.control.has_focus)
        for row in self._top_rows:
            row.display = self.tab == next(iter(TABS))

    def show_inherited(self, inherited: TomlTable) -> None:
        """What the recipe would give, if the form were saved as it is now."""
        self._inherited = inherited
        for key, row in self.rows.items():
            row.show_inherited(inherited.get(key))

    def _new_rows(self) -> list[FieldRow]:
        fields = [field for field in TABS[self.tab] if field.key not in self.rows]
        rows = [row_for(field, self._original.get(field.key), self._sources) for field in fields]
        for row in rows:
            row.show_inherited(self._inherited.get(row.field.key))
        self.rows |= {row.field.key: row for row in rows}
        return rows
