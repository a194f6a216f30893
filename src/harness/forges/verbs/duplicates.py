"""Telling when a webhook and a poll have both brought one event.

A push has no ID that both know, and a head can come back. So an event is a duplicate only if the
last of its kind on that pull request had the same head, came from another source, and has not been
paired with another event. A retry is the same delivery, and gets the same answer as before.
"""

import fcntl
import json

from harness.config.files import write_atomically
from harness.forges.api.events import ForgeEvent
from harness.forges.targets import Target
from harness.forges.verbs.current_run import CurrentRun

MAX_REMEMBERED = 2000


def earlier_source(run: CurrentRun, event: ForgeEvent[Target]) -> str | None:
    """Remember the event. Returns the source that brought it first, if that was another."""
    if not (kind := _kind(run, event)):
        return None
    key, path = f"{event.target} {kind}".lower(), run.job_folder / "forge-events.json"
    source, event_id = run.delivery
    with open(path.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        seen = json.loads(path.read_bytes()) if path.exists() else {}
        last = seen.pop(key, None)
        if not (
            last and last["head"] == event.head and last["ids"].get(source, event_id) == event_id
        ):
            last = {"head": event.head, "first": source, "ids": {}}
        last["ids"][source] = event_id
        latest = [*seen.items(), (key, last)][-MAX_REMEMBERED:]
        write_atomically(path, json.dumps(dict(latest)).encode())
    return None if last["first"] == source else str(last["first"])


def _kind(run: CurrentRun, event: ForgeEvent[Target]) -> str | None:
    if event.comment_id is not None:
        return f"comment {event.comment_id}"
    if event.is_new_issue:
        return "opening"
    if event.reviewer_ids and run.forge.access.token_owner().id in event.reviewer_ids:
        return "review request"
    return "push" if event.is_push else None
