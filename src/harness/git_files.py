"""Reading a workspace's `.git` as plain files.

Git itself would obey the config, hooks, alternates, grafts and links that an agent can write there.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from harness.model.units import MIB

MAX_TEXT_FILE = 16 * MIB

_COMMIT_ID = re.compile(r"[0-9a-f]{40}")
_OBJECT_FILE = re.compile(r"[0-9a-f]{2}/[0-9a-f]{38}|pack/pack-[0-9a-f]+\.(pack|idx)")


def head_commit(workspace: Path) -> str | None:
    head = read_text(workspace, "HEAD")
    if head.startswith("ref: "):
        ref = head.removeprefix("ref: ")
        packed = re.search(rf"^(\w+) {re.escape(ref)}$", read_text(workspace, "packed-refs"), re.M)
        head = read_text(workspace, ref) or (packed[1] if packed else "")
    return head if _COMMIT_ID.fullmatch(head) else None


def link_objects(workspace: Path, objects: Path, *, hard: bool = False) -> None:
    """Give each of the workspace's object files a link in the folder `objects`."""
    for name, file in _object_files(workspace):
        link = objects / name
        link.parent.mkdir(exist_ok=True)
        (link.hardlink_to if hard else link.symlink_to)(file)


def read_text(workspace: Path, name: str) -> str:
    if not (path := regular_file(workspace, name)):
        return ""
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read(MAX_TEXT_FILE).strip()


def regular_file(workspace: Path, name: str) -> Path | None:
    """A regular file in `.git`, reached through no link and no `..`."""
    path = workspace.parent.resolve() / workspace.name / ".git" / name
    is_safe = not name.startswith("/") and os.path.isfile(path) and path.resolve() == path
    return path if is_safe else None


def _object_files(workspace: Path) -> Iterator[tuple[str, Path]]:
    for path in (workspace / ".git/objects").glob("*/*"):
        name = f"{path.parent.name}/{path.name}"
        if _OBJECT_FILE.fullmatch(name) and (file := regular_file(workspace, f"objects/{name}")):
            yield name, file
