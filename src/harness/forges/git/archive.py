"""A checkout as its agent found it, kept so that a trial can make it again.

The archive has only the `.git` folders, which borrow the mirror's objects. So it is small, and no
ref in it can lead to a commit that came later.
"""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from harness.forges.git.command import Git
from harness.forges.git.workspace import write_files
from harness.store.files import write_private


def save_checkout(archive: Path, top: Path, repositories: Iterable[Path]) -> None:
    """`repositories` are the workspace `top` and its submodules, each after its parent."""
    saved = {
        str(folder.resolve().relative_to(top.resolve())): _read_files(folder / ".git")
        for folder in repositories
    }
    write_private(archive, json.dumps(saved).encode())


def restore_checkout(archive: Path, top: Path) -> list[Path]:
    """Fill the empty folder `top`. Returns the folders of objects that it borrows."""
    borrowed = []
    for folder, files in json.loads(archive.read_bytes()).items():
        git = Git.init(top / folder)
        for name, content in files.items():
            path = git.folder / ".git" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.fsencode(content))
        git.run("rev-list", "--no-walk", "--all")  # fails if a new mirror lacks any ref's commit
        write_files(git)
        borrowed.append(Path(files["objects/info/alternates"].removesuffix("\n")))
    return borrowed


def _read_files(git_folder: Path) -> dict[str, str]:
    """The index is left out, as it is large and follows from HEAD."""
    paths = {str(path.relative_to(git_folder)): path for path in git_folder.rglob("*")}
    return {
        name: os.fsdecode(path.read_bytes())
        for name, path in paths.items()
        if name != "index" and path.is_file()
    }
