"""Taking an agent's commits out of its workspace, without running git in there.

The agent can write the workspace's config, hooks, alternates, grafts and links. So only two things
are read from its `.git`, as plain files: the ID of the commit at HEAD, and the object files.
"""

from pathlib import Path

from harness.forges.errors import ForgeError
from harness.forges.git.command import Git
from harness.git_files import head_commit, link_objects


def read_head(workspace: Path) -> str:
    if not (head := head_commit(workspace)):
        raise ForgeError("the workspace's HEAD names no commit")
    return head


def import_commit(workspace: Path, commit: str, borrowed: Path, scratch: Path) -> Git:
    """A new repository with `commit` in it, after git has checked each of its new objects."""
    untrusted = Git.init(scratch / "untrusted", "--bare", borrow=borrowed)
    link_objects(workspace, untrusted.folder / "objects")
    untrusted.run("update-ref", "HEAD", commit)
    checked = Git.init(scratch / "checked", "--bare", borrow=borrowed)
    strict = {"fetch.fsckObjects": "true"}
    checked.run("fetch", "--quiet", str(untrusted.folder), "HEAD:refs/work", settings=strict)
    return checked
