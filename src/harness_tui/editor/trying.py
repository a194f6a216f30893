"""Starting a trial of what the editor holds."""

from functools import partial
from typing import NamedTuple

from harness.model.records import Json
from harness.trials import text as words
from harness_tui.actions.base import Actions
from harness_tui.dialogs.questions import Choice
from harness_tui.screens.trial import TrialScreen
from harness_tui.text import joined, text
from harness_tui.theme import MUTED, WARN


class _Size(NamedTuple):
    last: int
    repeat: int | None = None


_SIZES = {
    "The last 10 events": _Size(10),
    "The last event": _Size(1),
    "The last 30 events": _Size(30),
    "The last 10 events, 4 times each with and without the changes": _Size(10, 4),
}


async def offer_trial(owner: Actions, name: str, changes: Json) -> None:
    """An earlier trial can be opened from here too."""
    choices = [Choice[_Size | int](text(title), size) for title, size in _SIZES.items()]
    for trial in await owner.ops.trials():
        if trial["harness"] == name:
            about = text(f"{trial['state']}, {words.changes(trial['changes'])}", MUTED)
            shown = joined(f"Open trial {trial['trial_id']}", about, by="  ")
            choices.append(Choice(shown, trial["trial_id"]))
    chosen = await owner.choose(f"Try {name} on which events?", choices)
    trial_id = await _start(owner, name, changes, chosen) if isinstance(chosen, _Size) else chosen
    if trial_id:
        owner.app.push_screen(TrialScreen(owner.session, await owner.ops.trial(trial_id=trial_id)))


async def _start(owner: Actions, name: str, changes: Json, size: _Size) -> int | None:
    start = partial(owner.ops.start_trial, name=name, changes=changes, repeat=size.repeat)
    plan = await start(last=size.last, dry_run=True)
    said = words.plan_lines(name, plan)
    details = (text(line, WARN if line in plan["risks"] else "") for line in said)
    if not await owner.confirm("Start a trial?", *details, yes="Start"):
        return None
    # The runs that were agreed to, even if newer ones have ended since.
    return (await start(run_ids=plan["run_ids"]))["trial_id"]
