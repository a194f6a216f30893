"""A bare copy of a forge's repository, which all harnesses share and whose objects runs borrow.

Besides the forge's branches and tags, it has two kinds of ref, so that cleaning removes nothing
that a kept run has seen:

- `refs/runs/HARNESS/RUN-COMMIT` holds what a run checked out, until that run is pruned.
- `refs/replaced/ID` holds what a branch or tag used to be, until every earlier run is pruned.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from harness.config.files import write_atomically
from harness.forges.api.forge import Forge
from harness.forges.git.command import Git
from harness.forges.git.refs import BRANCHES, TAGS, Refs, format_refs, parse_refs
from harness.installation import harness_command
from harness.model.text import ERASE_LINE
from harness.store.folder import CACHE

CLEAN_AFTER_PACKS = 20
CLEAN_AFTER_LOOSE_OBJECTS = 2000
CLEAN_INTERVAL = 24 * 3600

_WANTED = "refs/wanted"


class Snapshot(NamedTuple):
    """A repository, as one fetch found it."""

    commit: str
    """The one that was asked for."""
    refs: Refs
    """Its branches and tags."""


class Mirror:
    def __init__(self, job_folder: Path, forge: Forge, repo: str) -> None:
        self.forge, self.repo, self.url = forge, repo, forge.git_url(repo)
        self.job_folder = job_folder
        address = self.url.lower()  # as a forge ignores case
        name = f"{hashlib.sha256(address.encode()).hexdigest()[:12]}-{address.rpartition('/')[2]}"
        self.folder = job_folder.parent.resolve() / CACHE / "mirrors" / name
        self.objects = self.folder / "objects"
        self.git = Git(self.folder)

    @property
    def default_branch(self) -> str:
        """As it was when the mirror was made, which is also all that a clone knows."""
        return os.fsdecode((self.folder / "HEAD").read_bytes()).strip().partition(BRANCHES)[2]

    def create(self) -> None:
        """Clone the repository, unless that has been done."""
        if self.folder.exists():
            return
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _progress(f"first clone of {self.repo}") as show, _lock(self.folder):
            if self.folder.exists():
                return
            partial = self.folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            flags = ("--bare", "--template=", "--config=gc.packRefs=false")
            git = Git(partial.parent)
            git.clone(self.forge, self.repo, *flags, self.url, str(partial), on_progress=show)
            (partial / "packed-refs").touch()
            partial.rename(self.folder)

    def fetch(self, wanted: str, run_id: str) -> Snapshot:
        """Fetch every branch and tag, and the ref or commit `wanted`, and keep them for a run.

        The run must have saved its state already, as that file is the sign that it is kept.
        """
        self.create()
        with _lock(self.objects, fcntl.LOCK_SH):
            snapshot = self._fetch_objects(wanted)
            with _lock(self.folder / "refs"):
                # No ref's name may hold "..", or end in ".lock".
                harness = self.job_folder.name.replace(".", "%2E")
                self._write_ref(f"runs/{harness}/{run_id}-{snapshot.commit}", snapshot.commit)
                self._replace_refs(snapshot.refs)
                self._drop_unneeded_refs()
        return snapshot

    def clean_if_due(self) -> None:
        """In the background, so that it costs no run any time, and cannot fail one."""
        # As git does, estimate the loose objects from one of their 256 folders.
        loose = 256 * len(list(self.objects.glob("17/*")))
        packs = len(list(self.objects.glob("pack/*.pack")))
        if loose < CLEAN_AFTER_LOOSE_OBJECTS and packs < CLEAN_AFTER_PACKS:
            return
        stamp = self.folder / "cleaned"
        if stamp.exists() and abs(time.time() - stamp.stat().st_mtime) < CLEAN_INTERVAL:
            return
        stamp.touch()
        command = harness_command("forge", "clean-mirror", str(self.folder))
        subprocess.run(
            ["/bin/sh", "-c", 'nice "$@" >cleaned 2>&1 </dev/null &', "sh", *command],
            cwd=self.folder,
            env={"PATH": os.environ.get("PATH", os.defpath)},
            start_new_session=True,
        )

    def _fetch_objects(self, wanted: str) -> Snapshot:
        """Only objects go to the mirror. Each fetch has refs of its own, so none has to wait."""
        refspecs = (f"+{BRANCHES}*:{BRANCHES}*", f"+{TAGS}*:{TAGS}*", f"+{wanted}:{_WANTED}")
        flags = ("--quiet", "--prune", "--no-tags", "--no-write-fetch-head")
        with tempfile.TemporaryDirectory(prefix="harness-fetch-") as scratch:
            git = Git(Git.init(Path(scratch), "--bare").folder, self.objects)
            (git.folder / "packed-refs").write_bytes(format_refs(self._refs()))
            git.run_with_token(self.forge, self.repo, "fetch", *flags, self.url, *refspecs)
            refs = parse_refs(git.run("for-each-ref", "--format=%(objectname) %(refname)"))
        return Snapshot(refs.pop(_WANTED), refs)

    def _refs(self) -> Refs:
        refs = parse_refs((self.folder / "packed-refs").read_bytes())
        return {name: target for name, target in refs.items() if name.startswith((BRANCHES, TAGS))}

    def _replace_refs(self, refs: Refs) -> None:
        if (earlier := self._refs()) != refs:
            for target in set(earlier.values()) - set(refs.values()):
                self._write_ref(f"replaced/{target}", target)
            write_atomically(self.folder / "packed-refs", format_refs(refs))

    def _drop_unneeded_refs(self) -> None:
        jobs, oldest_run = self.job_folder.parent, time.time()
        for ref in self.folder.glob("refs/runs/*/*"):
            run_id = ref.name.partition("-")[0]
            if (jobs / unquote(ref.parent.name) / f"{run_id}.forge.json").exists():
                oldest_run = min(oldest_run, ref.stat().st_mtime)
            else:
                ref.unlink()
        for ref in self.folder.glob("refs/replaced/*"):
            if ref.stat().st_mtime < oldest_run:
                ref.unlink()

    def _write_ref(self, name: str, target: str) -> None:
        write_atomically(self.folder / "refs" / name, f"{target}\n".encode())


def clean(folder: Path) -> None:
    """Repack a mirror, and remove old objects that no ref needs. Runs may use it meanwhile."""
    git = Git(folder)
    git.run("gc", "--quiet", "--prune=never", settings={"gc.cruftPacks": "false"})
    # Only this removes anything. A fetch may be about to give an old object a new ref, so wait.
    with _lock(folder / "objects"):
        git.run("prune", "--expire=2.weeks.ago")


@contextmanager
def _progress(work: str) -> Iterator[Callable[[str], None]]:
    """Keeps one line up to date, if the output is a terminal, as a run's is."""

    def show(state: str, end: str = "") -> None:
        if sys.stderr.isatty():
            print(f"{ERASE_LINE}{work}: {state}", end=end, file=sys.stderr, flush=True)

    started = time.monotonic()
    show("starting")
    try:
        yield show
    finally:
        show(f"ended after {time.monotonic() - started:.1f} s", end="\n")


@contextmanager
def _lock(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
    with open(f"{path}.flock", "w") as file:
        fcntl.flock(file, mode)
        yield
