"""A bare copy of a forge's repository, kept so that a checkout fetches only what is new."""

import fcntl
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.forges.git.command import Git


def mirror_folder(job_folder: Path, git_url: str) -> Path:
    digest = hashlib.sha256(git_url.encode()).hexdigest()[:12]
    return job_folder / "mirrors" / f"{digest}-{git_url.rpartition('/')[2]}"


@contextmanager
def locked_mirror(folder: Path) -> Iterator[Git]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(folder / "in-use", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for stale in (*folder.glob("*.lock"), *folder.glob("refs/**/*.lock")):
            stale.unlink()  # left by a git that was killed
        yield Git.init(folder, "--bare")
