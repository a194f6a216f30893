"""Editing a prompt that is kept in a file. The operator's editor works on a copy."""

import difflib
from pathlib import Path

from harness.config.drafts import Draft
from harness.config.recipe import BUILT_IN
from harness.model.errors import HarnessError
from harness.payloads.template import Template
from harness_tui.actions.base import Actions
from harness_tui.editor.external import edit_prompt
from harness_tui.text import diff, short_paths

KEYS = ("prompt_file", "prompt_template_file")


async def edit(owner: Actions, path: Path, *, is_template: bool) -> None:
    if path.resolve().is_relative_to(BUILT_IN.resolve()):
        raise HarnessError(f"{path.name} is part of a built-in recipe; name a copy of it here")
    written = before = _text_of(_read(path))
    while (written := await edit_prompt(owner, written)) != before:
        if not (problem := _problem(written, is_template=is_template)):
            await _save(owner, path, written)
            return
        if not await owner.confirm("Edit it again?", problem, "No discards it.", yes="Edit"):
            return


async def _save(owner: Actions, path: Path, written: str) -> None:
    draft = _read(path)  # again, so that the diff shows any change that this would undo
    changes = difflib.unified_diff(_text_of(draft).split("\n"), written.split("\n"), lineterm="")
    about = f"Every harness that names {short_paths(str(path))} uses it from its next run."
    if await owner.confirm(f"Save {path.name}?", about, "", diff("\n".join(changes)), yes="Save"):
        draft.text = written.replace("\n", "\r\n") if "\r\n" in draft.original else written
        draft.save()
        owner.toast(f"Saved {path.name}.")


def _read(path: Path) -> Draft:
    try:
        return Draft(path)
    except (OSError, ValueError) as error:
        raise HarnessError(str(error)) from None


def _text_of(draft: Draft) -> str:
    return draft.original.replace("\r\n", "\n")


def _problem(prompt: str, *, is_template: bool) -> str | None:
    try:
        if is_template:
            Template.parse(prompt)
    except ValueError as error:
        return str(error)
    return None if prompt.strip() else "A prompt must not be empty."
