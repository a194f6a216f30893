"""Taking an agent's commits out of its workspace, without running git in there.

The agent can write the workspace's config, hooks, alternates, grafts and links. So only two things
are read from its `.git`, as plain files: the ID of the commit at HEAD, and the object files.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from harness.forges.errors import ForgeError
from harness.forges.git.command import Git
from harness.forges.targets import is_commit_id
from harness.model.units import MIB

MAX_REFS_FILE = 16 * MIB

_OBJECT_FILE = re.compile(r"[0-9a-f]{2}/[0-9a-f]{38}|pack/pack-[0-9a-f]+\.(pack|idx)")


def read_head(workspace: Path) -> str:
    head = _read(workspace, "HEAD")
    if head.startswith("ref: "):
        ref = head.removeprefix("ref: ")
        packed = re.search(rf"^(\w+) {re.escape(ref)}$", _read(workspace, "packed-refs"), re.M)
        head = _read(workspace, ref) or (packed[1] if packed else "")
    if not is_commit_id(head):
        raise ForgeError("the workspace's HEAD names no commit")
    return head


def import_commit(workspace: Path, commit: str, borrowed: Path, scratch: Path) -> Git:
    """A new repository with `commit` in it, after git has checked each of its new objects."""
    untrusted = Git.init(scratch / "untrusted", "--bare", borrow=borrowed)
    for name in _object_files(workspace):
        link = untrusted.folder / "objects" / name
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(workspace / ".git/objects" / name)
    untrusted.run("update-ref", "HEAD", commit)
    checked = Git.init(scratch / "checked", "--bare", borrow=borrowed)
    strict = {"fetch.fsckObjects": "true"}
    checked.run("fetch", "--quiet", str(untrusted.folder), "HEAD:refs/work", settings=strict)
    return checked


def _object_files(workspace: Path) -> Iterator[str]:
    for path in (workspace / ".git/objects").glob("*/*"):
        name = f"{path.parent.name}/{path.name}"
        if _OBJECT_FILE.fullmatch(name) and _regular_file(workspace, f"objects/{name}"):
            yield name


def _read(workspace: Path, name: str) -> str:
    if not (path := _regular_file(workspace, name)):
        return ""
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read(MAX_REFS_FILE).strip()


def _regular_file(workspace: Path, name: str) -> Path | None:
    """A regular file in `.git`, reached through no link and no `..`."""
    path = workspace.parent.resolve() / workspace.name / ".git" / name
    is_safe = not name.startswith("/") and os.path.isfile(path) and path.resolve() == path
    return path if is_safe else None
