"""What one commit adds to another. It is read from a mirror, where no agent has been."""

import hashlib
import io
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from harness.forges.api.reviews import Anchor
from harness.forges.git.command import Git

LOCK_FILES = frozenset(
    [
        "Cargo.lock",
        "Gemfile.lock",
        "Package.resolved",
        "Pipfile.lock",
        "Podfile.lock",
        "bun.lock",
        "composer.lock",
        "deno.lock",
        "flake.lock",
        "go.sum",
        "gradle.lockfile",
        "mix.lock",
        "npm-shrinkwrap.json",
        "package-lock.json",
        "packages.lock.json",
        "pdm.lock",
        "pixi.lock",
        "pnpm-lock.yaml",
        "poetry.lock",
        "pubspec.lock",
        "uv.lock",
        "yarn.lock",
    ]
)
_GENERATED_ATTRIBUTES = ("linguist-generated", "gitlab-generated")
_SETTINGS = {
    "core.quotePath": "false",
    "core.bigFileThreshold": "20m",  # a larger file counts as binary
    "attr.tree": "",  # no commit's .gitattributes decides what is shown
}
_STATUSES = {"A": "added", "D": "deleted", "M": "modified", "R": "renamed", "T": "changed in type"}
_HUNK_HEADER = re.compile(r"^@@ -(\d+)\S* \+(\d+)\S* @@.*\n", re.MULTILINE)
# The rest of a hunk's header names its function, and so tells places that look alike apart.
_CHANGED_BY_REBASE = re.compile(rb"(?m)^(@@ \S+ \S+ @@|index \w+\.\.\w+|similarity index .*)")


@dataclass(frozen=True)
class FileDiff:
    path: str
    old_path: str
    status: str
    data: bytes
    """Its patch."""

    @property
    def patch(self) -> str:
        return _decode(self.data)

    def hunks(self) -> Iterator[dict[int, int | None]]:
        """Each maps the head's line numbers to the earlier ones, or to None for an added line."""
        parts = _HUNK_HEADER.split(self.patch)
        for old_start, new_start, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
            old, new, numbers = int(old_start), int(new_start), dict[int, int | None]()
            for mark in (line[:1] for line in body.split("\n")):
                if mark in (" ", "+"):
                    numbers[new] = old if mark == " " else None
                    new += 1
                if mark in (" ", "-"):
                    old += 1
            yield numbers


class Diff:
    """What `head` changes since it parted from `base`, as a forge shows a pull request."""

    def __init__(self, git: Git, base: str, head: str) -> None:
        self.git, self.base, self.head = git, base, head
        flags = ("--find-renames", "--raw", "-z", "--patch", "--full-index")
        # Not --merge-base, which fails if each branch has merged the other.
        output = git.run("diff", *flags, f"{base}...{head}", "--", settings=_SETTINGS)
        self.files = list(_parse(output))
        self.paths = [file.path for file in self.files]

    @property
    def id(self) -> str:
        """The same after a rebase that only moves the changes to other lines."""
        digest = hashlib.sha256()
        for file in self.files:
            data = file.data
            # Only the IDs show a change that has no hunks, as a binary file's.
            if b"\n@@ " in data and b"\nBinary files " not in data:
                data = _CHANGED_BY_REBASE.sub(b"", data)
            digest.update(data)
        return digest.hexdigest()[:32]

    @cached_property
    def generated(self) -> set[str]:
        """Lock files, and what the base calls generated. A file cannot become one by a rename."""
        names = {name for file in self.files for name in (file.path, file.old_path)}
        marked = {name for name in names if PurePosixPath(name).name in LOCK_FILES}
        marked |= self._marked_as_generated(names)
        return {file.path for file in self.files if {file.path, file.old_path} <= marked}

    @property
    def to_review(self) -> list[FileDiff]:
        return [file for file in self.files if file.path not in self.generated]

    def anchor(self, path: str, line: int, end_line: int) -> Anchor | None:
        """As many of these lines as the first hunk that has any of them holds."""
        for file in self.files:
            if file.path != path or "\ufffd" in path:  # JSON cannot hold a name that is not UTF-8
                continue
            for hunk in file.hunks():
                if lines := [number for number in hunk if line <= number <= end_line]:
                    return Anchor(path, lines[0], lines[-1], file.old_path, hunk[lines[0]])
        return None

    def _marked_as_generated(self, paths: set[str]) -> set[str]:
        # Before 2.40, git can read a commit's attributes only through an index.
        with tempfile.TemporaryDirectory(prefix="harness-attributes-") as scratch:
            git = Git.init(Path(scratch), "--bare", borrow=self.git.folder / "objects")
            git.run("read-tree", self.base)
            flags, names = ("--cached", "-z", "--stdin"), "".join(f"{path}\0" for path in paths)
            fields = git.fields("check-attr", *flags, *_GENERATED_ATTRIBUTES, stdin=names.encode())
        values = zip(fields[::3], fields[2::3], strict=True)
        return {path for path, value in values if value in ("set", "true")}


def read_files(git: Git, commit: str, paths: Sequence[str]) -> dict[str, str]:
    """The text of each path that is a file in `commit`, or a link to one."""
    paths = [path for path in paths if not re.search(r"[\0\r\n]|^\.\.?/", path)]
    names = "".join(f"{commit}:{path}\n" for path in paths).encode()
    output = io.BytesIO(git.run("cat-file", "--batch", "--follow-symlinks", stdin=names))
    files = {}
    for path in paths:
        *about, size = output.readline().split()
        if size.isdigit():  # otherwise it is missing
            content = output.read(int(size) + 1)[:-1]
            if about[-1] == b"blob":
                files[path] = _decode(content).removeprefix("\ufeff")
    return files


def added_content(git: Git, start: str, head: str, limit: int) -> bytes | None:
    """Every new object: messages, file names, and files that a later commit removed.

    Returns None if they hold over `limit` bytes.
    """
    objects = git.run("rev-list", "--objects", "--no-object-names", head, f"^{start}")
    sizes = git.run("cat-file", "--batch-check=%(objectsize)", stdin=objects)
    if sum(map(int, sizes.split())) > limit:
        return None
    return git.run("cat-file", "--batch", stdin=objects)


def _parse(output: bytes) -> Iterator[FileDiff]:
    """Git lists the files first, with exact names, and then gives their patches in that order."""
    listing, _, rest = output.partition(b"\0\0")
    patches = iter(re.split(rb"(?m)^(?=diff --git )", rest)[1:])
    fields = iter(_decode(listing).split("\0") if listing else [])
    for record in fields:
        letter, old_path = record.split()[-1][0], next(fields)
        path = next(fields) if letter == "R" else old_path
        # A change of type is shown as a deletion and an addition.
        data = next(patches) + (next(patches) if letter == "T" else b"")
        yield FileDiff(path, old_path, _STATUSES[letter], data)


def _decode(data: bytes) -> str:
    return data.decode(errors="replace")
