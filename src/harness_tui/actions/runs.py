"""What can be done to a harness and to a run, from its row or from its own screen."""

from collections.abc import Iterator, Sequence

from textual.content import Content

from harness.execution.terminal import STOP_GRACE
from harness.model.errors import HarnessError
from harness.model.text import plural
from harness.protocol import phrases
from harness.protocol.attach import attach
from harness.protocol.messages import Harness, NamedRecord, Record
from harness_tui.actions.base import Actions, RowActions, row_action
from harness_tui.dialogs.questions import Choice
from harness_tui.navigation import OpenEditor
from harness_tui.state import has_process
from harness_tui.suspend import suspended
from harness_tui.text import diff, joined, short_paths, text
from harness_tui.theme import MUTED
from harness_tui.views import describe

HARNESS_ACTIONS = ("run", "stop", "pause", "attach", "edit", "restart", "delete")
RUN_ACTIONS = ("stop", "attach", "replay")

MAX_NAMED = 5
EVERY_RUN = 0


class HarnessActions(RowActions[Harness]):
    def labels(self) -> dict[str, str]:
        return super().labels() | pause_label(self.selected)

    def can_run(self, harness: Harness) -> bool:
        return harness["triggered"] or not has_process(harness)

    @row_action
    async def action_run(self, harness: Harness) -> None:
        name, warnings = harness["name"], list(_run_warnings(harness))
        if warnings and not await self.confirm(f"Run {name} now?", *warnings, yes="Run"):
            return
        answer = await self.ops.start(name=name)
        if "decision" in answer:
            self.toast(f"{name} {phrases.decision(answer)}.")
        else:
            self.toast(f"{name} is {answer['state']}.")

    def can_stop(self, harness: Harness) -> bool:
        active = harness["state"] not in ("stopped", "failed")
        return active or bool(harness.get("enabled") or harness.get("held_count"))

    @row_action
    async def action_stop(self, harness: Harness) -> None:
        name, running = harness["name"], harness.get("running", [])
        if len(running) > 1:
            everything = Choice(text("Every run, and all that is held", "bold"), EVERY_RUN)
            choices = [*_run_choices(running), everything]
            chosen = await self.choose(f"Stop which run of {name}?", choices)
            if chosen is None:
                return
            if chosen != EVERY_RUN:
                await _stop_run(self, name, next(r for r in running if r["run_id"] == chosen))
                return
        if await self.confirm(f"Stop {name}?", *_stop_effects(harness), yes="Stop"):
            await self.ops.stop(name=name)
            self.toast(f"Stopped {name}.")

    def can_pause(self, harness: Harness) -> bool:
        return harness["triggered"]

    @row_action
    async def action_pause(self, harness: Harness) -> None:
        await toggle_pause(self, harness)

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

    @row_action
    async def action_restart(self, harness: Harness) -> None:
        name, effects = harness["name"], _signal_effects(harness.get("running", []))
        if await self.confirm(f"Restart {name}?", *effects, yes="Restart"):
            restarted = await self.ops.restart(name=name)
            self.toast(f"{name} is {restarted['state']}.")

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
        if await self.confirm(f"Delete {name}?", about, "", diff(preview["diff"]), yes="Delete"):
            await self.ops.save_harness(name=name, file=file, revision=revision, table=None)
            self.toast(f"Deleted {name}. Its history is kept.")


class RunActions(RowActions[NamedRecord]):
    def can_stop(self, run: NamedRecord) -> bool:
        return run["name"] in self.state.harnesses and run["outcome"] == "running"

    @row_action
    async def action_stop(self, run: NamedRecord) -> None:
        await _stop_run(self, run["name"], run)

    can_attach = can_stop

    @row_action
    async def action_attach(self, run: NamedRecord) -> None:
        await _attach(self, run["name"], run["run_id"])

    def can_replay(self, run: NamedRecord) -> bool:
        return run["name"] in self.state.harnesses and "event_id" in run

    @row_action
    async def action_replay(self, run: NamedRecord) -> None:
        name, run_id = run["name"], run["run_id"]
        about = f"{name} gets this event again, and may repeat what it did."
        if await self.confirm(
            f"Replay run {run_id}?", describe.subject(run), "", about, yes="Replay"
        ):
            answer = await self.ops.replay(name=name, run_id=run_id)
            self.toast(f"{name} {phrases.decision(answer)}.")


def pause_label(harness: Harness | None) -> dict[str, str]:
    return {"pause": "resume"} if harness and harness.get("paused") else {}


async def toggle_pause(owner: Actions, harness: Harness) -> None:
    name = harness["name"]
    if harness.get("paused"):
        await owner.ops.resume(name=name)
        owner.toast(f"Resumed {name}.")
    else:
        await owner.ops.pause(name=name)
        owner.toast(f"Paused {name}; runs in flight go on.")


async def _stop_run(owner: Actions, name: str, run: Record) -> None:
    run_id = run["run_id"]
    if await owner.confirm(f"Stop {name} {run_id}?", *_signal_effects([run]), yes="Stop"):
        await owner.ops.stop(name=name, run_id=run_id)
        owner.toast(f"Stopped {name} {run_id}.")


async def _attach(owner: Actions, name: str, run_id: int | None) -> None:
    client, what = owner.session.connection.client, f"{name} {run_id}" if run_id else name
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
    return [*map(_run_line, running[:MAX_NAMED]), "", signals] if running else [signals]


def _stop_effects(harness: Harness) -> list[Content | str]:
    effects = _signal_effects(harness.get("running", [])) if has_process(harness) else []
    if held := harness.get("held_count"):
        effects.append(f"{plural(held, 'held firing')} will be dropped.")
    if harness["triggered"]:
        return [*effects, "The next firing starts it again. To prevent that, pause it."]
    return [*effects, "It stays stopped until it is started."]
