"""Recovery after a crash: stopping the processes it left.

A process ID proves nothing, as it may have been reused. A process is ours if it started at the
remembered instant, or if its environment names one of our unfinished runs.
"""

import asyncio
import os
import signal
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from harness import log
from harness.clock import Clock
from harness.execution.plan import RunRef
from harness.execution.process_tree import live_groups, signal_groups, terminate_groups
from harness.execution.terminal import STOP_GRACE, SWEEP_INTERVAL
from harness.model.errors import HarnessError
from harness.store.folder import JobFolder
from harness.store.notes import Notes

_TOPIC = "process"

RunTag = tuple[str | None, str | None]
"""The job folder and run ID that a process has in its environment."""


class Orphans:
    def __init__(self, jobs_folder: Path, notes: Notes, clock: Clock) -> None:
        self._jobs_folder = jobs_folder
        self._notes = notes
        self._clock = clock
        self._noted: set[RunRef] = set()

    def remember(self, ref: RunRef, pid: int) -> None:
        born = None
        with suppress(psutil.Error):  # it may be gone already, though its children are not
            born = _start_time(psutil.Process(pid))
        self._noted.add(ref)
        self._note(ref, {"pid": pid, "born": born, "mark": self._tag_of(ref)})

    def forget(self, ref: RunRef) -> None:
        if ref in self._noted:
            self._noted.remove(ref)
            self._note(ref, None)

    async def stop_one(self, ref: RunRef, pid: int | None) -> None:
        """Stop the processes of a run whose shim has just died. `pid` is its current step."""
        groups = _groups_of({self._tag_of(ref)}, {})
        await _stop(groups | {pid} if pid else groups, self._clock)

    async def stop(self, refs: Collection[RunRef], adopted: Collection[RunRef]) -> None:
        remembered = self._notes.notes(_TOPIC)
        for ref in adopted:
            if remembered.pop(_subject(ref), None):
                self._note(ref, None)
        tags: set[RunTag] = {tuple(note["mark"]) for note in remembered.values()}
        tags.update(map(self._tag_of, refs))
        start_times = {note["pid"]: note["born"] for note in remembered.values() if note["born"]}
        if tags:
            await _stop(_groups_of(tags, start_times), self._clock)
        for subject in remembered:
            self._notes.set_note(_TOPIC, subject, None)

    def _note(self, ref: RunRef, value: object) -> None:
        # With no note a process is still found by its environment, and a stale one is harmless.
        with suppress(HarnessError):
            self._notes.set_note(_TOPIC, _subject(ref), value)

    def _tag_of(self, ref: RunRef) -> RunTag:
        folder = JobFolder(self._jobs_folder, ref.harness)
        return str(folder.path), str(ref.run_id) if ref.run_id else None


def _subject(ref: RunRef) -> str:
    return f"{ref.harness} {ref.run_id}"


def _tag_in(environ: Mapping[str, str]) -> RunTag:
    return environ.get("HARNESS_JOB_DIR"), environ.get("HARNESS_RUN_ID")


def _start_time(process: psutil.Process) -> list[float]:
    """When the machine booted, and how long after that the process started."""
    boot = psutil.boot_time()
    return [boot, round(process.create_time() - boot, 2)]


def _started_at(process: psutil.Process, born: list[float]) -> bool:
    # The reported boot time moves a little whenever the clock is set; the time since does not.
    boot, since_boot = _start_time(process)
    return since_boot == born[1] and abs(boot - born[0]) < 10


def _groups_of(tags: set[RunTag], start_times: Mapping[int, list[float]]) -> set[int]:
    groups = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):  # gone, or someone else's
            process, born = psutil.Process(pid), start_times.get(pid)
            if (born and _started_at(process, born)) or _tag_in(process.environ()) in tags:
                groups.add(os.getpgid(pid))
    return groups - {os.getpgrp()}


async def _stop(groups: set[int], clock: Clock) -> None:
    if not groups:
        return
    log.warning("stopping processes that a crash left behind", groups=len(groups))
    deadline = clock.monotonic() + STOP_GRACE
    terminate_groups(groups)
    # An empty group is dropped, as its ID may be reused.
    while (groups := groups & live_groups()) and clock.monotonic() < deadline:
        await asyncio.sleep(SWEEP_INTERVAL)
    signal_groups(groups, signal.SIGKILL)
