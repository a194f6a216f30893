"""Opening, starting, stopping and joining runs, and what can be done with a held firing."""

from collections.abc import Iterator, Sequence

from textual.content import Content

from harness.execution.terminal import STOP_GRACE
from harness.model.errors import UnknownRun
from harness.model.text import plural
from harness.protocol import phrases
from harness.protocol.attach import attach
from harness.protocol.client import Refused
from harness.protocol.messages import Harness, NamedRecord, Queued, Record
from harness_tui.controls.base import Controls
from harness_tui.dialogs.questions import Choice
from harness_tui.lending import terminal_lent
from harness_tui.screens.run import RunScreen
from harness_tui.state import named
from harness_tui.text import joined, text
from harness_tui.theme import QUIET
from harness_tui.views import story

MAX_NAMED = 5
EVERY_RUN = 0


class RunControls(Controls):
    async def open(self, name: str, run_id: int | None, *, instead: bool) -> None:
        over, place = self.app.screen, None
        try:
            place = await self.ops.logs(name=name, run_id=run_id)
            record = named(name, place["record"]) if "record" in place else None
        except Refused:
            if run_id is None:
                raise
            record = await self._record(name, run_id)  # it had no process, so there are no files
        if self.app.screen is over:
            screen = RunScreen(self.session, name, record, place)
            (self.app.switch_screen if instead else self.app.push_screen)(screen)

    async def run_now(self, view: Harness) -> None:
        name, cautions = view["name"], list(_cautions(view))
        if cautions and not await self.agreed(f"Run {name} now?", *cautions, yes="Run"):
            return
        answer = await self.ops.start(name=name)
        if "decision" in answer:
            self.tell(f"{name} {phrases.decision(answer)}.")
        else:
            self.tell(f"{name} is {answer['state']}.")

    async def replay(self, run: NamedRecord) -> None:
        name, run_id = run["name"], run["run_id"]
        about = f"{name} gets this event again, and may repeat what it did."
        if await self.agreed(f"Replay run {run_id}?", story.subject(run), "", about, yes="Replay"):
            self.tell(
                f"{name} {phrases.decision(await self.ops.replay(name=name, run_id=run_id))}."
            )

    async def stop(self, view: Harness, run: Record | None) -> None:
        name, running = view["name"], view.get("running", [])
        if run is None and len(running) > 1:
            everything = Choice(text("Every run, and all that is held", "bold"), EVERY_RUN)
            chosen = await self.choose(f"Stop which run of {name}?", [*_runs(running), everything])
            if chosen is None:
                return
            run = next((run for run in running if run["run_id"] == chosen), None)
        if run:
            question, effects = f"Stop {name} {run['run_id']}?", _signals([run])
        else:
            question, effects = f"Stop {name}?", _stopping(view)
        if await self.agreed(question, *effects, yes="Stop"):
            await self.ops.stop(name=name, run_id=run["run_id"] if run else None)
            self.tell(f"Stopped {name} {run['run_id']}." if run else f"Stopped {name}.")

    async def restart(self, view: Harness) -> None:
        name = view["name"]
        if await self.agreed(f"Restart {name}?", *_signals(view.get("running", [])), yes="Restart"):
            self.tell(f"{name} is {(await self.ops.restart(name=name))['state']}.")

    async def attach(self, view: Harness, run: Record | None) -> None:
        name, running = view["name"], view.get("running", [])
        run_id = run["run_id"] if run else None
        if run is None and len(running) > 1:
            run_id = await self.choose(f"Attach to which run of {name}?", _runs(running))
            if run_id is None:
                return
        client, what = self.session.link.client, f"{name} {run_id}" if run_id else name
        with terminal_lent(self.app):
            print(f"\x1b[2J\x1b[H[attached to {what}; Ctrl-b d returns]", flush=True)
            detached = await attach(client, name, run_id=run_id)
        self.tell(f"Detached; {what} runs on." if detached else f"{what} has ended.")

    async def approve(self, firing: Queued) -> None:
        about = f"{firing['harness']} starts on it as soon as it can."
        if await self.agreed("Approve this firing?", *_about(firing), about, yes="Approve"):
            await self.ops.approve(firing_id=firing["firing_id"])
            self.tell(f"Approved {story.subject(firing).plain}.")

    async def cancel(self, firing: Queued) -> None:
        about = "It leaves the queue. Its record can still be replayed."
        if await self.agreed("Cancel this firing?", *_about(firing), about, yes="Cancel it"):
            await self.ops.cancel(firing_id=firing["firing_id"])
            self.tell(f"Cancelled {story.subject(firing).plain}.")

    async def pause(self, name: str | None, *, paused: bool) -> None:
        await (self.ops.pause if paused else self.ops.resume)(name=name)
        what = name or "every harness"
        self.tell(f"Paused {what}; runs in flight go on." if paused else f"Resumed {what}.")

    async def _record(self, name: str, run_id: int) -> NamedRecord:
        words = [str(run_id)]
        page = await self.ops.run_page(name=name, words=words, order="run_id", descending=False)
        for record in page["runs"]:
            if record["run_id"] == run_id:
                return record
        raise UnknownRun(f"{name} has no run {run_id}")


def _cautions(view: Harness) -> Iterator[str]:
    if view["triggers"]:
        sources = ", ".join(trigger["source"] for trigger in view["triggers"])
        yield f"It expects an event from {sources}, and this run gets none."
    if view.get("paid"):
        yield f"It starts {view['kind']}, which may cost money."
    running = view.get("running", [])
    if view.get("on_overlap") == "replace" and len(running) >= view.get("concurrency", 1):
        yield f"Run {running[0]['run_id']} is in flight, and would be stopped for this one."


def _runs(running: Sequence[Record]) -> list[Choice[int]]:
    return [Choice(_run_line(run), run["run_id"]) for run in running]


def _run_line(run: Record) -> Content:
    return joined(text(f"run {run['run_id']}", QUIET), story.subject(run), by="  ")


def _signals(running: Sequence[Record]) -> list[Content | str]:
    who = "Each gets" if len(running) > 1 else "It gets"
    named_runs: list[Content | str] = [*map(_run_line, running[:MAX_NAMED]), ""] if running else []
    return [*named_runs, f"{who} SIGTERM, and SIGKILL {STOP_GRACE} s later."]


def _stopping(view: Harness) -> list[Content | str]:
    effects = _signals(view.get("running", [])) if "pid" in view or view.get("running") else []
    if held := view.get("held_count"):
        effects.append(f"{plural(held, 'held firing')} will be dropped.")
    if view["triggered"]:
        return [*effects, "The next firing starts it again. To prevent that, pause it."]
    return [*effects, "It stays stopped until it is started."]


def _about(firing: Queued) -> list[Content | str]:
    return [story.subject(firing), text(f"{firing['harness']} · {story.cause(firing)}", QUIET), ""]
