"""Approving and cancelling held firings, and retrying kept events, from any pane."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from harness.display import phrases
from harness.model.text import plural
from harness.protocol.messages import KeptEvent, Queued
from harness_tui.actions.base import Actions, RowActions, first_few, for_each
from harness_tui.dialogs.approval import MAX_WIDTH, Approval
from harness_tui.text import joined, text
from harness_tui.theme import MUTED
from harness_tui.views import describe
from harness_tui.widgets.approval_view import ApprovalView

BATCH = 1000


async def approve_each(owner: RowActions[Any], firings: Sequence[Queued]) -> None:
    """Each is shown, and answered, by itself. Escape leaves the rest."""
    owner.clear_marks()
    for number, firing in enumerate(firings, 1):
        view, firing_id = ApprovalView(), firing["firing_id"]
        await view.load(owner.ops, firing_id, min(owner.app.size.width, MAX_WIDTH))
        question = f"Approve this {'result' if 'run_id' in firing else 'firing'}?"
        place = f" {number:,} of {len(firings):,}" if len(firings) > 1 else ""
        dialog = Approval(question + place, view, follows_another=number > 1)
        match await owner.app.push_screen_wait(dialog):
            case "approve":
                await owner.ops.approve(firing_id=firing_id)
            case "cancel":
                await owner.ops.cancel(firing_id=firing_id)
            case "later":
                continue
            case None:
                return
        owner.session.inbox.forget(f"approval {firing_id}")


async def cancel_all(owner: RowActions[Any], firings: Sequence[Queued]) -> None:
    what = "this firing" if len(firings) == 1 else plural(len(firings), "firing")
    listed = [joined(text(f["harness"], MUTED), describe.subject(f), by="  ") for f in firings]
    effects = dict.fromkeys(
        "A result is not published."
        if "run_id" in firing
        else "A firing leaves the queue. Its record can still be replayed."
        for firing in firings
    )
    if await owner.confirm(f"Cancel {what}?", *first_few(listed), "", *effects, yes="Cancel"):
        await for_each(owner, firings, lambda f: owner.ops.cancel(firing_id=f["firing_id"]))
        owner.toast(f"Cancelled {plural(len(firings), 'firing')}.")


async def retry_events(owner: RowActions[Any], events: Sequence[KeptEvent]) -> None:
    """Oldest first, for each harness. Work that is done is only published again."""
    unpublished = {(e["harness"], e["run_id"]) for e in events if e["cause"] == "publish"}
    verdicts = Counter[str]()
    for name, ids in _batches([event for event in events if event["cause"] != "publish"]):
        verdicts.update(await owner.ops.retry(ids=ids, name=name))
    if verdicts:
        queued = f"Queued {plural(verdicts.pop('queued', 0), 'event')}."
        owner.toast(" ".join([queued, *phrases.left_out(verdicts)]))
    if unpublished:
        await publish_runs(owner, sorted(unpublished))


async def publish_runs(owner: RowActions[Any], runs: Sequence[tuple[str, int]]) -> None:
    await for_each(owner, runs, lambda run: owner.ops.publish(name=run[0], run_id=run[1]))
    owner.toast(f"Publishing {plural(len(runs), 'result')}.")


async def set_events_aside(owner: Actions, events: Sequence[KeptEvent]) -> None:
    for name, ids in _batches(events):
        await owner.ops.set_aside(ids=ids, name=name)


def _batches(events: Sequence[KeptEvent]) -> Iterator[tuple[str, list[int]]]:
    oldest_first = sorted(events, key=lambda event: (event["received_at"], event["id"]))
    for name in dict.fromkeys(event["harness"] for event in events):
        ids = [event["id"] for event in oldest_first if event["harness"] == name]
        for start in range(0, len(ids), BATCH):
            yield name, ids[start : start + BATCH]
