"""What can be done to a harness and to a run, from its row or from its own screen."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from textual.content import Content

from harness.agents import AGENTS
from harness.display import phrases
from harness.execution.terminal import STOP_GRACE
from harness.model.errors import HarnessError
from harness.model.kept import KEPT_FOR
from harness.model.text import plural
from harness.protocol.attach import attach
from harness.protocol.messages import Fired, Harness, NamedRecord, Record
from harness_tui.actions.base import (
    Actions,
    RowActions,
    first_few,
    for_each,
    row_action,
    rows_action,
)
from harness_tui.dialogs.questions import Choice
from harness_tui.links import open_in_browser
from harness_tui.navigation import OpenEditor, OpenRun
from harness_tui.state import has_process, named
from harness_tui.suspend import suspended
from harness_tui.text import diff, joined, short_paths, text
from harness_tui.theme import MUTED, WARN
from harness_tui.views import describe

HARNESS_ACTIONS = ("run", "stop", "pause", "attach", "edit", "restart", "delete")
RUN_ACTIONS = ("stop", "attach", "replay", "browse")

EVERY_RUN = 0


class HarnessActions(RowActions[Harness]):
    def labels(self) -> dict[str, str]:
        return super().labels() | pause_label(self.marked or [*filter(None, [self.selected])])

    def can_run(self, harness: Harness) -> bool:
        return harness["triggered"] or not has_process(harness)

    @rows_action
    async def action_run(self, harnesses: list[Harness]) -> None:
        warnings = _effects(harnesses, _run_warnings)
        if warnings and not await self.confirm(
            f"Run {_named(harnesses)} now?", *warnings, yes="Run"
        ):
            return

        async def run(harness: Harness) -> None:
            answer = await self.ops.start(name=harness["name"])
            self.toast(f"{phrases.state_after(answer)}.")

        await for_each(self, harnesses, run)

    def can_stop(self, harness: Harness) -> bool:
        active = harness["state"] not in ("stopped", "failed")
        return active or bool(harness.get("enabled") or harness.get("held_count"))

    @rows_action
    async def action_stop(self, harnesses: list[Harness]) -> None:
        name, running = _named(harnesses), harnesses[0].get("running", [])
        if len(harnesses) == 1 and len(running) > 1:
            everything = Choice(text("Every run, and all that is held", "bold"), EVERY_RUN)
            choices = [*_run_choices(running), everything]
            chosen = await self.choose(f"Stop which run of {name}?", choices)
            if chosen is None:
                return
            if chosen != EVERY_RUN:
                await _stop_runs(self, [named(name, r) for r in running if r["run_id"] == chosen])
                return
        if await self.confirm(f"Stop {name}?", *_effects(harnesses, _stop_effects), yes="Stop"):
            await for_each(self, harnesses, lambda harness: self.ops.stop(name=harness["name"]))
            self.toast(f"Stopped {name}.")

    def can_pause(self, harness: Harness) -> bool:
        return harness["triggered"]

    @rows_action
    async def action_pause(self, harnesses: list[Harness]) -> None:
        await toggle_pause(self, harnesses)

    def can_attach(self, harness: Harness) -> bool:
        return has_process(harness)

    @row_action
    async def action_attach(self, harness: Harness) -> None:
        name, running = harness["name"], harness.get("running", [])
        if len(running) <= 1:
            await _attach(self, name, None)
        elif run_id := await self.choose(f"Attach to which run of {name}?", _run_choices(running)):
            await _attach(self, name, run_id)

    def can_edit(self, harness: Harness) -> bool:
        return "file" in harness

    @row_action
    async def action_edit(self, harness: Harness) -> None:
        self.post_message(OpenEditor(harness["name"]))

    def can_restart(self, harness: Harness) -> bool:
        return has_process(harness)

    @rows_action
    async def action_restart(self, harnesses: list[Harness]) -> None:
        async def restart(harness: Harness) -> None:
            restarted = await self.ops.restart(name=harness["name"])
            self.toast(f"{harness['name']} is {restarted['state']}.")

        effects = _effects(harnesses, lambda harness: _signal_effects(harness.get("running", [])))
        if await self.confirm(f"Restart {_named(harnesses)}?", *effects, yes="Restart"):
            await for_each(self, harnesses, restart)

    def can_delete(self, harness: Harness) -> bool:
        return "file" in harness

    @row_action
    async def action_delete(self, harness: Harness) -> None:
        name = harness["name"]
        opened = await self.ops.open_harness(name=name)
        file, revision = opened["file"], opened["revision"]
        preview = await self.ops.preview_harness(name=name, file=file, table=None)
        if errors := preview["errors"]:
            reasons = (f"{error['table']}: {error['reason']}" for error in errors)
            raise HarnessError("\n".join([f"Without {name}, the config would not load:", *reasons]))
        about = f"These lines leave {short_paths(file)}:"
        details = (*_delete_effects(harness), about, "", diff(preview["diff"]))
        if await self.confirm(f"Delete {name}?", *details, yes="Delete"):
            await self.ops.save_harness(name=name, file=file, revision=revision, table=None)
            self.toast(f"Deleted {name}. Its history is kept.")


class RunActions(RowActions[NamedRecord]):
    def can_stop(self, run: NamedRecord) -> bool:
        return run["name"] in self.state.harnesses and run["outcome"] == "running"

    @rows_action
    async def action_stop(self, runs: list[NamedRecord]) -> None:
        await _stop_runs(self, runs)

    can_attach = can_stop

    @row_action
    async def action_attach(self, run: NamedRecord) -> None:
        await _attach(self, run["name"], run["run_id"])

    def can_browse(self, run: NamedRecord) -> bool:
        return "link" in run

    @row_action
    async def action_browse(self, run: NamedRecord) -> None:
        if not self.session.connection.remote and await open_in_browser(run["link"]):
            self.toast(f"Opened {run['link']}")
        else:
            self.copy_text(run["link"], "the link")

    def can_replay(self, run: NamedRecord) -> bool:
        return run["name"] in self.state.harnesses and "event_id" in run

    @rows_action
    async def action_replay(self, runs: list[NamedRecord]) -> None:
        answers: list[Fired] = []

        async def replay(run: NamedRecord) -> None:
            answers.append(await self.ops.replay(name=run["name"], run_id=run["run_id"]))

        what = f"run {runs[0]['run_id']}" if len(runs) == 1 else plural(len(runs), "run")
        subjects = first_few([describe.subject(run) for run in runs])
        about = "The harness gets the event again, and may repeat what it did."
        if await self.confirm(f"Replay {what}?", *subjects, "", about, yes="Replay"):
            await for_each(self, sorted(runs, key=lambda run: run["run_id"]), replay)
            if len(runs) == 1:
                self.toast(f"{runs[0]['name']} {phrases.decision(answers[0])}.")
            else:
                tally = Counter(answer["decision"] for answer in answers)
                self.toast(", ".join(f"{n:,} {decision}" for decision, n in tally.items()) + ".")


def pause_label(harnesses: Sequence[Harness]) -> dict[str, str]:
    return {"pause": "resume"} if _all_paused(harnesses) else {}


async def toggle_pause(owner: RowActions[Any], harnesses: Sequence[Harness]) -> None:
    if _all_paused(harnesses):
        await for_each(owner, harnesses, lambda harness: owner.ops.resume(name=harness["name"]))
        owner.toast(f"Resumed {_named(harnesses)}.")
    else:
        await for_each(owner, harnesses, lambda harness: owner.ops.pause(name=harness["name"]))
        owner.toast(f"Paused {_named(harnesses)}; runs in flight go on.")


def _all_paused(harnesses: Sequence[Harness]) -> bool:
    return all(harness.get("paused") for harness in harnesses if harness["triggered"])


def _named(harnesses: Sequence[Harness]) -> str:
    return harnesses[0]["name"] if len(harnesses) == 1 else plural(len(harnesses), "harness")


def _effects(
    harnesses: Sequence[Harness], of_one: Callable[[Harness], Iterable[Content | str]]
) -> list[Content | str]:
    """What an action does to each harness, under its name if there are several."""
    listed: list[Content | str] = []
    for harness in harnesses:
        effects = list(of_one(harness))
        if effects and len(harnesses) > 1:
            listed.append(text(harness["name"], "bold"))
        listed += effects
    return listed


async def _stop_runs(owner: RowActions[Any], runs: Sequence[NamedRecord]) -> None:
    what = f"{runs[0]['name']} {runs[0]['run_id']}" if len(runs) == 1 else plural(len(runs), "run")
    if await owner.confirm(f"Stop {what}?", *_signal_effects(runs), yes="Stop"):
        await for_each(owner, runs, lambda r: owner.ops.stop(name=r["name"], run_id=r["run_id"]))
        owner.toast(f"Stopped {what}.")


async def _attach(owner: Actions, name: str, run_id: int | None) -> None:
    client, what = owner.session.connection.client, f"{name} {run_id}" if run_id else name
    location = await owner.ops.logs(name=name, run_id=run_id)
    if location["kind"] in AGENTS and not location.get("interactive"):  # it prints JSON
        owner.post_message(OpenRun(name, location.get("run_id")))
        return
    with suspended(owner):
        print(f"\x1b[2J\x1b[H[attached to {what}; Ctrl-b d returns]", flush=True)
        detached = await attach(client, name, run_id=run_id)
    owner.toast(f"Detached; {what} runs on." if detached else f"{what} has ended.")


def _run_warnings(harness: Harness) -> Iterator[str]:
    if harness["triggers"]:
        sources = ", ".join(trigger["source"] for trigger in harness["triggers"])
        yield f"It expects an event from {sources}, and this run gets none."
    if harness.get("paid"):
        yield f"It starts {harness['kind']}, which may cost money."
    running = harness.get("running", [])
    if harness.get("on_overlap") == "replace" and len(running) >= harness.get("concurrency", 1):
        yield f"Run {running[0]['run_id']} is in flight, and would be stopped for this one."


def _run_choices(running: Sequence[Record]) -> list[Choice[int]]:
    return [Choice(_run_line(run), run["run_id"]) for run in running]


def _run_line(run: Record) -> Content:
    return joined(text(f"run {run['run_id']}", MUTED), describe.subject(run), by="  ")


def _signal_effects(running: Sequence[Record]) -> list[Content | str]:
    who = "Each gets" if len(running) > 1 else "It gets"
    signals = f"{who} SIGTERM, and SIGKILL {STOP_GRACE} s later."
    return [*first_few([_run_line(run) for run in running]), "", signals] if running else [signals]


def _stop_effects(harness: Harness) -> list[Content | str]:
    effects = _signal_effects(harness.get("running", [])) if has_process(harness) else []
    if held := harness.get("held_count"):
        effects.append(f"{plural(held, 'held firing')} will be dropped.")
    if harness["triggered"]:
        return [*effects, "The next firing starts it again. To prevent that, pause it."]
    return [*effects, "It stays stopped until it is started."]


def _delete_effects(harness: Harness) -> list[Content | str]:
    if not (held := harness.get("held_count")):
        return []
    firings = f"Its {plural(held, 'held firing')}"
    effect = f"{firings} will be cancelled."
    if harness.get("durable"):
        effect = (
            f"{firings} will wait {KEPT_FOR.days} days for it to return. "
            f"`harness retry {harness['name']} --as NEW` moves them to another harness."
        )
    return [text(f"▲ {effect}", WARN), ""]
