"""A sandbox's limits on processes and on folders in memory."""

import os
import resource
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

CHECK_SECONDS = 0.25


@cache
def can_size_folders(bubblewrap: str) -> bool:
    """Bubblewrap has had `--size` since 0.7."""
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run([bubblewrap, "--help"], capture_output=True, timeout=5, check=False)
        return b"--size" in done.stdout
    return False


def memory_folders(bubblewrap: str, size: int) -> Iterator[str]:
    limit = ("--size", str(size)) if can_size_folders(bubblewrap) else ()
    for folder in ("/tmp", "/dev/shm"):
        yield from (*limit, "--tmpfs", folder)


def limit_tasks(first_process: int, most: int) -> None:
    """Set in the sandbox's own user namespace, where the user's other processes do not count."""
    with suppress(OSError):  # as when a lower limit is in force already
        resource.prlimit(first_process, resource.RLIMIT_NPROC, (most, most))


def count_tasks(first_process: int) -> int:
    """The sandbox's processes and threads. The kernel does not hold root to the limit above."""
    folder, count = f"/proc/{first_process}/root/proc", 0
    with suppress(OSError):
        if os.stat(folder).st_dev == os.stat("/proc").st_dev:
            return 0  # it does not have its own yet
        for pid in filter(str.isdigit, os.listdir(folder)):
            with suppress(OSError):
                count += os.stat(f"{folder}/{pid}/task").st_nlink - 2
    return count
