"""Checks of the state folder."""

import asyncio
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from harness.daemon.doctor.finding import Finding
from harness.engine.engine import Engine
from harness.model.text import plural
from harness.model.units import MIB
from harness.store.store import Store

LOW_DISK = 64 * MIB
MAX_STRAYS_LISTED = 20
_RUN_FILE = re.compile(r"([0-9]{1,18})\.")


def state_lost(problem: str) -> Finding:
    fix = "restart the daemon; to restore a backup, do so while it is stopped"
    return Finding("error", "state_lost", "state", f"{problem}, so nothing starts", fix)


def check_recording(engine: Engine) -> Iterator[Finding]:
    state = engine.store.state_folder
    fix = "free some space, or close whatever has state.db locked; the daemon's log has the cause"
    failing = [s.reference for s in engine.sources.by_reference.values() if s.last_write_failed]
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


async def check_stray_files(engine: Engine) -> list[Finding]:
    """One finding for each folder, as a lost database leaves every file of every run."""
    fix = "nothing will prune them, so delete them if you do not need them"
    findings = []
    for folder, paths in groupby(await _find_stray_files(engine.store), lambda path: path.parent):
        names = [path.name for path in paths]
        listed = ", ".join(names[:MAX_STRAYS_LISTED])
        if len(names) > MAX_STRAYS_LISTED:
            listed += f" and {len(names) - MAX_STRAYS_LISTED:,} more"
        message = f"{folder} has {plural(len(names), 'file')} of no recorded run: {listed}"
        findings.append(Finding("warning", "stray_file", "state", message, fix))
    return findings


async def check_leftovers(engine: Engine) -> list[Finding]:
    """The folders of harnesses that have left the config, and have no work left."""
    store = engine.store
    in_use = {*engine.tables(), *store.firings.backlogs(), *(run.name for run in engine.in_flight)}
    in_use.update(publication.harness for publication in store.publications.listed())
    in_use.update(name for trial in store.trials.listed() for name in trial.names)
    findings = []
    for folder in sorted(store.jobs_folder.glob("[!.]*/")):
        name = folder.name.replace("+", "/")
        if name.rpartition("/")[0] in engine.unloaded_projects():
            continue  # it comes back when the project's file is mended
        if name not in in_use and (size := await asyncio.to_thread(_disk_usage, folder)):
            message = (
                f"has left the config, and {max(0.1, size / MIB):,.1f} MiB of its files remain"
            )
            fix = f"if you do not need its logs, run `rm -rf {shlex.quote(str(folder))}`"
            findings.append(Finding("warning", "leftover_files", f"harness.{name}", message, fix))
    return findings


def _disk_usage(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                size += os.lstat(os.path.join(parent, name)).st_size
    return size


async def _find_stray_files(store: Store) -> list[Path]:
    """The files that no record accounts for."""
    # List them before reading the records, so that a run which starts meanwhile has one.
    listing = await asyncio.to_thread(_list_files, store.jobs_folder)
    strays = store.trash.stuck()
    for folder, names in listing.items():
        harness = folder.name.replace("+", "/")
        run_ids = store.runs.ids(harness)
        homes = {store.folder(harness).home(key).name for key in store.sessions.keys(harness)}
        for name in names:
            run = _RUN_FILE.match(name)
            has_no_record = run and int(run[1]) not in run_ids
            if has_no_record or (name.endswith(".home") and name not in homes):
                strays.append(folder / name)
    return sorted(filter(os.path.lexists, strays))


def _list_files(jobs: Path) -> dict[Path, list[str]]:
    return {folder: [file.name for file in folder.glob("*")] for folder in jobs.glob("*/")}
