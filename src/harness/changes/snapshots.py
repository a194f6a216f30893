"""A repository of our own beside a workspace, which takes snapshots of the workspace's files.

Git is never shown the workspace's `.git`, nor that of a repository inside it, so nothing that the
agent writes there can make it run a program or leave a change out.
"""

import os
import shutil
import stat
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import git_files
from harness.model.units import MIB

MAX_SECONDS = 60
MAX_PATCH = 16 * MIB

_SETTINGS = (
    *("-c", "core.quotePath=false", "-c", "core.bigFileThreshold=20m", "-c", "core.fsync=none"),
    *("-c", "core.compression=1", "-c", "fetch.fsckObjects=true", "-c", "maintenance.auto=false"),
)
_SUBMODULE_MODE = b"160000"


class GitFailed(Exception):
    pass


class Snapshots:
    """Each method raises GitFailed or OSError."""

    def __init__(self, folder: Path, workspace: Path) -> None:
        self._folder = folder
        self._repository = folder / "repository"
        self._workspace = workspace.parent.resolve() / workspace.name
        self._deadline = time.monotonic() + MAX_SECONDS

    def start(self, cache: Path) -> None:
        """Take the snapshot that the later ones are compared with."""
        self._folder.mkdir(mode=0o700, parents=True)
        self._init(self._repository, borrow=self._borrowed_from(cache))
        if exclude := git_files.regular_file(self._workspace, "info/exclude"):
            (self._repository / "info").mkdir()
            shutil.copyfile(exclude, self._repository / "info/exclude")
        (self._folder / "commit").write_text(git_files.head_commit(self._workspace) or "")
        try:
            self._reuse_checkout()
            tree = self._snapshot()
        except (GitFailed, OSError):  # as in a partial clone, or on a disk without hard links
            (self._repository / "index").unlink(missing_ok=True)
            tree = self._snapshot()
        (self._folder / "tree").write_text(tree)

    def patch_of_files(self) -> bytes:
        return self._patch((self._folder / "tree").read_text(), self._snapshot())

    def patch_of_commits(self, head: str | None) -> bytes:
        """From the commit that the workspace began with, if it had one."""
        start = (self._folder / "commit").read_text()
        if not (start and head) or head == start:
            return b""
        self._git("update-ref", "refs/start", start)
        # By a fetch, which checks that each object is what its name says.
        untrusted = self._folder / "untrusted"
        self._init(untrusted, borrow=[self._repository / "objects"])
        git_files.link_objects(self._workspace, untrusted / "objects")
        self._git("update-ref", "HEAD", head, GIT_DIR=untrusted)
        self._git("fetch", "--quiet", "--no-recurse-submodules", str(untrusted), "HEAD")
        return self._patch(start, head)

    def _borrowed_from(self, cache: Path) -> list[Path]:
        named = git_files.read_text(self._workspace, "objects/info/alternates").splitlines()
        folders = (Path(os.path.realpath(line)) for line in named if "\0" not in line)
        return [folder for folder in folders if folder.is_relative_to(cache.resolve())]

    def _reuse_checkout(self) -> None:
        """With a checkout's index and objects, only the files that differ need to be read."""
        if not (index := git_files.regular_file(self._workspace, "index")):
            return
        git_files.link_objects(self._workspace, self._repository / "objects", hard=True)
        shutil.copy2(index, self._repository / "index")
        # Git would start itself in a submodule, and would skip a file that is marked as unchanged.
        entries = self._listing("ls-files", "--stage", "-v")
        unusual = (e for e in entries if not e.startswith(b"H ") or e[2:8] == _SUBMODULE_MODE)
        self._update_index("--force-remove", [entry.partition(b"\t")[2] for entry in unusual])

    def _snapshot(self) -> str:
        changed = {*self._listing("diff-files", "--name-only"), *self._new_files()}
        files = set(filter(self._is_file, changed))
        self._update_index("--force-remove", sorted(changed - files))
        self._update_index("--add", sorted(files))
        return self._git("write-tree").decode().strip()

    def _new_files(self) -> Iterator[bytes]:
        """Git names only the folder of an inner repository, so each is listed by itself."""
        folders = [b""]
        for folder in folders:
            index = self._folder / "no-index" if folder else self._repository / "index"
            place = {
                "GIT_WORK_TREE": self._workspace / os.fsdecode(folder),
                "GIT_INDEX_FILE": index,
            }
            for name in self._listing("ls-files", "--others", "--exclude-standard", **place):
                if name.endswith(b"/"):
                    folders.append(folder + name)
                else:
                    yield folder + name

    def _is_file(self, name: bytes) -> bool:
        """A plain file or a link, which no link leads to."""
        path = self._workspace / os.fsdecode(name)
        if not os.path.lexists(path) or os.path.realpath(path.parent) != str(path.parent):
            return False
        return stat.S_IFMT(path.lstat().st_mode) in (stat.S_IFREG, stat.S_IFLNK)

    def _update_index(self, flag: str, names: Sequence[bytes]) -> None:
        if names:
            listed = b"".join(name + b"\0" for name in names)
            flags = (flag, "--replace", "-z", "--stdin")
            self._git("update-index", *flags, stdin=listed, GIT_WORK_TREE=self._workspace)

    def _patch(self, old: str, new: str) -> bytes:
        """One byte more than the limit, at most."""
        output = self._folder / "patch"
        self._git("diff-tree", "--patch", "--find-renames", f"--output={output}", old, new)
        with open(output, "rb") as file:
            return file.read(MAX_PATCH + 1)

    def _init(self, repository: Path, borrow: Sequence[Path]) -> None:
        self._git("init", "--quiet", "--bare", "--template=", GIT_DIR=repository)
        alternates = b"".join(os.fsencode(folder) + b"\n" for folder in borrow)
        (repository / "objects/info/alternates").write_bytes(alternates)

    def _listing(self, *args: str, **place: Path) -> list[bytes]:
        place = {"GIT_WORK_TREE": self._workspace} | place
        return self._git(*args, "-z", stdin=b"", **place).split(b"\0")[:-1]

    def _git(self, *args: str, stdin: bytes = b"", **place: Path) -> bytes:
        # With no HOME, git reads none of the user's config either.
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_DEFAULT_HASH": "sha1"}
        place = {"GIT_DIR": self._repository} | place
        try:
            done = subprocess.run(
                ["git", *_SETTINGS, *args],
                cwd=self._folder,
                env=env | {name: str(path) for name, path in place.items()},
                input=stdin,
                capture_output=True,
                timeout=self._deadline - time.monotonic(),
                check=False,
            )
        except FileNotFoundError:
            raise GitFailed("git is not on the daemon's PATH") from None
        except subprocess.TimeoutExpired:
            raise GitFailed(f"git took more than {MAX_SECONDS} s") from None
        if done.returncode:
            raise GitFailed(done.stderr.decode(errors="replace").strip())
        return done.stdout
