"""Finding and signalling processes, with the standard library alone, as a shim has no more."""

import ctypes
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

LIBC = ctypes.CDLL(None, use_errno=True)
IS_SUBREAPER = sys.platform == "linux"
_PR_SET_CHILD_SUBREAPER = 36


class ProcessInfo(NamedTuple):
    pid: int
    parent: int
    group: int
    session: int


def become_subreaper() -> None:
    """A descendant whose parent dies becomes our child, and so can still be found."""
    if IS_SUBREAPER:
        LIBC.prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def live_processes() -> list[ProcessInfo]:
    """Every process but the zombies, which are never reaped in a container with no init."""
    processes = []
    for pid, parent, state in _from_proc() if sys.platform == "linux" else _from_ps():
        if not state.startswith(b"Z"):
            with suppress(OSError):
                processes.append(ProcessInfo(pid, parent, os.getpgid(pid), os.getsid(pid)))
    return processes


def live_groups() -> set[int]:
    return {process.group for process in live_processes()}


def signal_groups(groups: set[int], number: int) -> None:
    for group in groups:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)


def terminate_groups(groups: set[int]) -> None:
    signal_groups(groups, signal.SIGTERM)
    signal_groups(groups, signal.SIGCONT)  # a suspended process cannot act on SIGTERM


def descendants(processes: list[ProcessInfo]) -> list[ProcessInfo]:
    found, parents = [], {os.getpid()}
    while generation := [process for process in processes if process.parent in parents]:
        found += generation
        parents = {process.pid for process in generation}
    return found


def kill_children() -> bool:
    """SIGKILL to each child outside our own group, without the delay of listing every process.

    Returns whether there was any, counting one that has exited and is not yet reaped.
    """
    groups = set()
    with suppress(OSError), open(f"/proc/self/task/{os.getpid()}/children", "rb", 0) as file:
        groups = {os.getpgid(int(pid)) for pid in file.read().split()} - {os.getpgrp()}
    signal_groups(groups, signal.SIGKILL)
    return bool(groups)


def _from_proc() -> Iterator[tuple[int, int, bytes]]:
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb", 0) as file:
            state, parent, _ = file.read(4096).rpartition(b")")[2].split(maxsplit=2)
            yield int(name), int(parent), state


def _from_ps() -> Iterator[tuple[int, int, bytes]]:
    with os.popen("/bin/ps -A -o pid= -o ppid= -o stat=") as listing:
        rows = [line.encode().split() for line in listing]
    for pid, parent, state in rows:
        yield int(pid), int(parent), state
