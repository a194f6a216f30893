"""The editor: a form, beside the daemon's preview of what saving it would do."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from textual import on
from textual.app import ComposeResult
from textual.containers import Container, Vertical, VerticalScroll
from textual.widgets import Checkbox, Input, Select, SelectionList, Static, Tab, Tabs, TextArea

from harness.config.fields import resolve_path
from harness.model.errors import Conflict, HarnessError
from harness.protocol.messages import OpenedHarness, Preview
from harness_tui.actions.base import async_action, bindings
from harness_tui.background import spawn
from harness_tui.dialogs.questions import Confirm
from harness_tui.editor import external, prompt_file, trying
from harness_tui.editor.fields import TABS
from harness_tui.editor.form import TAB_OF, KeysForm
from harness_tui.editor.preview import preview_text, table_text
from harness_tui.forms.field import Field
from harness_tui.forms.rows import ChoiceRow, TextRow
from harness_tui.navigation import ShowPane
from harness_tui.screens.base import CockpitScreen
from harness_tui.session import Session
from harness_tui.text import text
from harness_tui.theme import BAD
from harness_tui.widgets.bar import BarItem

TYPING_PAUSE = 0.15

_NAME = Field("name", "text", "Letters, digits, _ . and -", example="nightly")
_FILE = Field("file", "choice", "The file that gets its table.", required=True)


class Editor(CockpitScreen):
    BINDINGS = bindings("embed", "save", "back", "try", "next_pane", "next_tab", "compose")
    AUTO_FOCUS = "#field-name Input, #field-description Input, #field-description TextArea"

    def __init__(self, session: Session, harness: str | None, opened: OpenedHarness) -> None:
        """With no `harness`, a new one is made."""
        super().__init__(session)
        self._harness, self._revisions = harness, _revisions(opened)
        files, state = tuple(self._revisions), session.state
        self._name_row = TextRow(_NAME, harness)
        self._file_row = ChoiceRow(_FILE._replace(choices=files), files[0])
        others = (v["name"] for v in state.harnesses.values() if v["triggered"])
        sources = [*state.sources, *(f"harness.{name}" for name in others if name != harness)]
        top_rows = [] if harness else [self._name_row, self._file_row]
        self._form = KeysForm(
            opened.get("table", {}), opened.get("inherited", {}), sources, top_rows
        )
        self._form.border_title = text(f"[harness.{harness or 'NAME'}]")
        self._tabs = {title: Tab(title, id=title) for title in TABS}
        self._preview_text, self._toml = Static(), Static(id="toml")
        self._changed_on_disk = self._saving = False

    @property
    def unsaved(self) -> str | None:
        changes, field_errors = self._form.read()
        touched = changes.keys() - (set() if self._harness else {"harness"})
        if touched or field_errors or self._name_row.value != self._harness:
            return "What you typed in the editor has not been saved."
        return None

    def subheader(self) -> ComposeResult:
        yield Tabs(*self._tabs.values())

    def body(self) -> ComposeResult:
        self._toml.border_title = "The whole table"
        with Container(id="workbench"):
            yield self._form
            with Vertical(id="outcome"):
                with VerticalScroll(self._preview_text, id="preview") as box:
                    box.border_title = "If saved"
                yield self._toml

    def on_mount(self) -> None:
        self._form.show_what_applies()
        self._form_changed()

    def heading(self) -> list[BarItem]:
        title = f"Edit {self._harness[:40]}" if self._harness else "New harness"
        return [BarItem(text(title, "bold"))]

    def applies(self, action: str) -> bool:
        menu_is_open = bool(self.query("Select.-expanded"))
        return not menu_is_open and super().applies(action)

    @async_action
    async def action_save(self) -> None:
        if self._saving:
            return
        self._saving = True
        try:
            await self._require_no_errors()
            await self._write()
        finally:
            self._saving = False

    def can_try(self) -> bool:
        harness = self.state.harnesses.get(self._harness or "")
        return bool(harness and harness["triggered"])

    @async_action
    async def action_try(self) -> None:
        await self._require_no_errors()
        saved, table = self._form.base, self._form.table()
        changes = {key: table.get(key) for key in saved | table if table.get(key) != saved.get(key)}
        await trying.offer_trial(self, self._typed_name, changes)

    def action_back(self) -> None:
        if loss := self.unsaved:
            question = Confirm("Discard your changes?", loss, yes="Discard")
            self.app.push_screen(question, self._discard)
        else:
            self.app.pop_screen()

    def action_next_pane(self) -> None:
        self.focus_next()

    def action_next_tab(self) -> None:
        self.query_one(Tabs).action_next_tab()

    def labels(self) -> dict[str, str]:
        return {"compose": "edit the file"} if self._focused_prompt_file() else {}

    def can_compose(self) -> bool:
        row = self._form.focused_row
        return bool(row and row.field.input_type == "prose") or bool(self._focused_prompt_file())

    @async_action
    async def action_compose(self) -> None:
        if (path := self._focused_prompt_file()) and (row := self._form.focused_row):
            await prompt_file.edit(self, path, is_template="template" in row.field.key)
            self._form_changed()
        elif isinstance(area := self.focused, TextArea):
            area.text = await external.edit_prompt(self, area.text)

    def _focused_prompt_file(self) -> Path | None:
        row = self._form.focused_row
        if (
            row
            and row.field.key in prompt_file.KEYS
            and (typed := self._form.table().get(row.field.key))
        ):
            return resolve_path(Path(str(self._file_row.value)).parent, str(typed))
        return None

    async def on_tabs_tab_activated(self, event: Tabs.TabActivated) -> None:
        if event.tab.id and event.tab.id != self._form.tab:
            on_the_tabs = event.tabs.has_focus
            await self._form.open_tab(event.tab.id)
            shown = (row.control for row in self._form.rows.values() if row.display)
            if not on_the_tabs:
                self.set_focus(next((control for control in shown if control.focusable), None))
            self._form_changed()

    @on(Input.Changed)
    @on(TextArea.Changed)
    @on(Checkbox.Changed)
    @on(Select.Changed)
    @on(SelectionList.SelectedChanged)
    def _form_changed(self) -> None:
        spawn(self, self._preview_after_a_pause, replacing="preview")

    @property
    def _typed_name(self) -> str:
        return str(self._name_row.value or "")

    async def _preview_after_a_pause(self) -> None:
        await asyncio.sleep(TYPING_PAUSE)
        self._form.show_what_applies()
        await self._preview()

    async def _require_no_errors(self) -> None:
        if not await self._preview():
            raise HarnessError("Fix the errors that are marked ✗ first.")

    async def _preview(self) -> bool:
        """Show what saving would do, and return whether it may be tried."""
        name, table = self._typed_name, self._form.table()
        field_errors = self._form.read().field_errors
        preview: Preview | None = None
        other_errors = [] if name else ["Give it a name."]
        try:
            if name:
                preview = await self.ops.preview_harness(
                    name=name, file=str(self._file_row.value), table=table, create=not self._harness
                )
        except HarnessError as error:
            other_errors.append(str(error))
        for problem in preview["errors"] if preview else ():
            key = problem["key"].partition("[")[0].partition(".")[0]
            if key in TAB_OF and problem["table"] == f"harness.{name}":
                field_errors.setdefault(key, problem["reason"])
            else:
                other_errors.append(
                    ": ".join(filter(None, (problem["table"], key, problem["reason"])))
                )
        self._mark_errors(field_errors)
        if preview and not preview["errors"]:
            self._form.show_inherited(preview["inherited"])
        errors = [*(f"{key}: {reason}" for key, reason in field_errors.items()), *other_errors]
        now = self.session.now()
        self._preview_text.update(preview_text(preview, errors, now, rebased=self._changed_on_disk))
        self._toml.update(
            table_text(name or "NAME", table, preview["inherited"] if preview else {})
        )
        return not errors

    def _mark_errors(self, field_errors: Mapping[str, str]) -> None:
        for key, row in self._form.rows.items():
            row.show_error(field_errors.get(key))
        wrong = {TAB_OF[key] for key in field_errors}
        in_use = {TAB_OF.get(key) for key in self._form.keys_that_apply()}
        for title, tab in self._tabs.items():
            label = text(f"✗ {title}", BAD) if title in wrong else text(title)
            if label != tab.label:
                tab.label = label
            tab.disabled = title not in in_use

    async def _write(self) -> None:
        name, file, ops = self._typed_name, str(self._file_row.value), self.ops
        table, revision = self._form.table(), self._revisions[file]
        try:
            await ops.save_harness(
                name=name, file=file, revision=revision, table=table, create=not self._harness
            )
        except HarnessError as error:
            if error.code != Conflict.code:
                raise
            await self._rebase()
        else:
            self.toast(f"Saved {name}, and reloaded.")
            self.app.post_message(ShowPane("harnesses", select=name))

    async def _rebase(self) -> None:
        """Apply the form's edits to the file's current content, so that no change is lost."""
        opened = await self.ops.open_harness(name=self._harness)
        self._form.base = opened.get("table", {})
        self._revisions |= _revisions(opened)
        self._changed_on_disk = True
        self._form_changed()

    def _discard(self, agreed: bool | None) -> None:
        if agreed:
            self.app.pop_screen()


def _revisions(opened: OpenedHarness) -> dict[str, str]:
    """By file: each that a new harness may go in, or the one that holds this harness."""
    return opened.get("files") or {opened["file"]: opened["revision"]}
