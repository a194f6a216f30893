"""`jobs/<harness>/`: the files that belong to a harness's runs."""

import os
import re
from contextlib import suppress
from pathlib import Path

from harness.store.files import read_untrusted

CACHE = ".cache"
"""The folder in `jobs/` where steps keep what many runs use."""

_RUN_ID = re.compile("[0-9]{1,18}")
_RUN_FILES = (
    *("event.json", "context.txt", "prompt.txt", "result.txt", "commit.txt", "retry-after.txt"),
    *("facts.json", "forge.json", "checkout.json", "changes.diff", "cloned.txt", "log"),
)


class JobFolder:
    def __init__(self, jobs: Path, harness: str) -> None:
        # A project's harness is named <project>/<name>, and no name can hold a plus.
        self.path = jobs / harness.replace("/", "+")

    def log(self, run_id: int | None) -> Path:
        return self.path / f"{run_id or 'resident'}.log"

    def event(self, run_id: int) -> Path:
        return self.path / f"{run_id}.event.json"

    def prompt(self, run_id: int) -> Path:
        return self.path / f"{run_id}.prompt.txt"

    def context(self, run_id: int) -> Path:
        return self.path / f"{run_id}.context.txt"

    def workspace(self, run_id: int) -> Path:
        return self.path / f"{run_id}.workspace"

    def result(self, run_id: int) -> Path:
        return self.path / f"{run_id}.result.txt"

    def facts(self, run_id: int) -> Path:
        return self.path / f"{run_id}.facts.json"

    def commit(self, run_id: int) -> Path:
        return self.path / f"{run_id}.commit.txt"

    def retry_after(self, run_id: int) -> Path:
        return self.path / f"{run_id}.retry-after.txt"

    def shim(self, run_id: int) -> Path:
        return self.path / f"{run_id}.shim"

    def cloned(self, run_id: int) -> Path:
        return self.path / f"{run_id}.cloned.txt"

    def cloned_commit(self, run_id: int) -> str | None:
        with suppress(OSError):
            if re.fullmatch(b"[0-9a-f]{40,64}", commit := read_untrusted(self.cloned(run_id), 65)):
                return commit.decode()
        return None

    def changes(self, run_id: int) -> Path:
        return self.path / f"{run_id}.changes.diff"

    def home(self, key: bytes) -> Path:
        """The private HOME that one queue key keeps."""
        return self.path / f"{key.hex()[:32]}.home"

    def run_folders(self, run_id: int) -> tuple[Path, ...]:
        """A run's folders: its workspace, and what its shim left."""
        return self.workspace(run_id), self.shim(run_id)

    def create(self) -> None:
        if not self.path.is_dir():
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            self.path.mkdir(mode=0o700)

    def next_run_id(self, last_recorded: int) -> int:
        """Also skips the IDs of runs that have files but no record, as after a lost database."""
        files = self.log(last_recorded + 1), self.event(last_recorded + 1)
        if last_recorded and not any(map(os.path.exists, files)):
            return last_recorded + 1
        stems = (file.name.partition(".")[0] for file in self.path.glob("*.*"))
        return max([last_recorded, *(int(stem) for stem in stems if _RUN_ID.fullmatch(stem))]) + 1

    def remove_files(self, run_id: int) -> None:
        for suffix in _RUN_FILES:
            (self.path / f"{run_id}.{suffix}").unlink(missing_ok=True)
