"""Checks of the state folder."""

import shutil
from collections.abc import Iterator

from harness.daemon.doctor.finding import Finding
from harness.engine.engine import Engine
from harness.model.units import MIB
from harness.store.strays import find_strays

LOW_DISK = 64 * MIB
MAX_STRAYS_LISTED = 20


def state_lost(problem: str) -> Finding:
    fix = "restart the daemon; to restore a backup, do so while it is stopped"
    return Finding("error", "state_lost", "state", f"{problem}, so nothing starts", fix)


def check_recording(engine: Engine) -> Iterator[Finding]:
    state = engine.store.state_folder
    fix = "free some space, or close whatever has state.db locked; the daemon's log has the cause"
    failing = [s.reference for s in engine.sources.by_reference.values() if s.refusing]
    failing += [
        f"harness.{name}" for name in sorted(engine.stuck_schedules() | engine.stuck_runs())
    ]
    if problem := engine.store.write_problem():
        yield Finding("error", "cannot_record", "state", f"{problem}, so nothing starts", fix)
    elif failing:
        message = f"the last event, start or ending of {', '.join(failing)} could not be recorded"
        yield Finding("error", "cannot_record", "state", message, fix)
    elif (free := shutil.disk_usage(state).free) < LOW_DISK:
        message = f"the disk of {state} has {free // MIB} MiB left; once it is full, nothing starts"
        yield Finding("warning", "low_disk", "state", message, "free some space")


async def check_strays(engine: Engine) -> list[Finding]:
    strays = await find_strays(engine.store)
    messages = [f"{path} belongs to no recorded run" for path in strays[:MAX_STRAYS_LISTED]]
    if more := len(strays) - len(messages):
        messages.append(f"{more:,} more in {engine.store.state_folder} belong to no recorded run")
    fix = "nothing will prune it, so delete it if you do not need it"
    return [Finding("warning", "stray_file", "state", message, fix) for message in messages]
