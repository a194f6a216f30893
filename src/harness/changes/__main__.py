"""The two steps around a run's work: `before|after FOLDER WORKSPACE CACHE COMMIT_FILE`.

They are processes of their own, so that the shim can go on acting on the daemon's messages.
"""

import re
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from harness.changes.snapshots import MAX_PATCH, GitFailed, Snapshots
from harness.git_files import head_commit
from harness.model.text import one_line
from harness.model.units import MIB

_COMMITS_DIFFER = "What the run committed differs from the files that it left. Its commits have:"


def before(folder: Path, workspace: Path, cache: Path) -> None:
    try:
        Snapshots(folder, workspace).start(cache)
    except (GitFailed, OSError) as error:
        (folder / "failure").write_bytes(_note(f"The changes could not be recorded: {error}"))


def after(folder: Path, workspace: Path, commit_file: Path) -> bytes:
    if (folder / "failure").exists():
        return (folder / "failure").read_bytes()
    snapshots = Snapshots(folder, workspace)
    head = _checked_commit(commit_file) or head_commit(workspace)
    # The commits come first, as they are what a step would push.
    commits = _patch_or_note("commits", lambda: snapshots.patch_of_commits(head))
    files = _patch_or_note("files", snapshots.patch_of_files)
    shown = set(_by_file(files))
    unseen = b"".join(part for part in _by_file(commits) if part not in shown)
    return files + (_note(_COMMITS_DIFFER) if unseen.startswith(b"diff") else b"") + unseen


def _checked_commit(commit_file: Path) -> str | None:
    """The one that `workspace_commit` made, wherever a check has since moved HEAD."""
    with suppress(OSError), open(commit_file, errors="replace") as file:
        if re.fullmatch("[0-9a-f]{40}", commit := file.read(64).strip()):
            return commit
    return None


def _patch_or_note(what: str, make: Callable[[], bytes]) -> bytes:
    try:
        patch = make()
    except (GitFailed, OSError) as error:
        return _note(f"The changes in the run's {what} could not be recorded: {error}")
    if len(patch) <= MAX_PATCH:
        return patch
    whole_lines = patch[: patch.rfind(b"\n", 0, MAX_PATCH) + 1]
    return whole_lines + _note(
        f"The {what} have more changes, past the {MAX_PATCH // MIB} MiB shown."
    )


def _by_file(patch: bytes) -> list[bytes]:
    return re.split(rb"(?m)^(?=diff --git |# )", patch)


def _note(text: str) -> bytes:
    return f"# {one_line(text, 500)}\n".encode()


def main(moment: str, folder: Path, workspace: Path, cache: Path, commit_file: Path) -> None:
    if moment == "before":
        before(folder, workspace, cache)
    else:
        folder.with_suffix(".diff").write_bytes(after(folder, workspace, commit_file))
        shutil.rmtree(folder, ignore_errors=True)


main(sys.argv[1], *map(Path, sys.argv[2:]))
