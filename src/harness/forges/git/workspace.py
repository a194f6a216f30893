"""Making a workspace that looks like a developer's clone, and holds no object of its own."""

import json
import os
from pathlib import Path

from harness.forges.api.access import Author
from harness.forges.git.command import Git, GitError
from harness.forges.git.mirror import Mirror, Snapshot
from harness.forges.git.refs import BRANCHES, TAGS, format_refs

_ORIGIN = "refs/remotes/origin/"


class Workspace:
    """Has the snapshot's files and tags, and its branches under `origin/`. HEAD is detached."""

    def __init__(self, folder: Path, mirror: Mirror, snapshot: Snapshot, author: Author) -> None:
        self.folder, self.mirror, self.commit, self.author = folder, mirror, snapshot.commit, author
        self.git = Git.init(folder, borrow=mirror.objects)
        self._branches = {
            name.removeprefix(BRANCHES): target
            for name, target in snapshot.refs.items()
            if name.startswith(BRANCHES)
        }
        refs = {name: target for name, target in snapshot.refs.items() if name.startswith(TAGS)}
        refs |= {_ORIGIN + name: target for name, target in self._branches.items()}
        (folder / ".git/packed-refs").write_bytes(format_refs(refs))
        self.set_ref("HEAD", self.commit)
        self.configure("user", name=author.name, email=author.email)
        self.configure("remote", "origin", url=mirror.url, fetch=f"+{BRANCHES}*:{_ORIGIN}*")
        # LFS objects are neither fetched nor pushed, so an installed git-lfs must stay out of it.
        self.configure("filter", "lfs", clean="", smudge="", process="", required="false")
        if mirror.default_branch in self._branches:
            self.set_ref(f"{_ORIGIN}HEAD", f"ref: {_ORIGIN}{mirror.default_branch}")
        write_files(self.git)

    def add_branch(self, name: str, commit: str, upstream: str | None = None) -> None:
        """A local branch that follows the forge's branch of that name, or its ref `upstream`."""
        self.set_ref(BRANCHES + name, commit)
        self.set_ref(_ORIGIN + name, commit)
        self.configure("branch", name, remote="origin", merge=upstream or BRANCHES + name)
        if upstream:
            self.configure("remote", "origin", fetch=f"+{upstream}:{_ORIGIN}{name}")

    def merge(self, ref: str) -> None:
        """Merge it into HEAD, unless that conflicts."""
        try:
            self.git.run("merge", "--quiet", "--no-edit", ref)
        except GitError:
            self.git.run("reset", "--quiet", "--hard")
        self.commit = self.git.resolve("HEAD")

    def set_ref(self, name: str, value: str) -> None:
        """`name` must be one that git has accepted, as it becomes a path."""
        path = self.folder / ".git" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(f"{value}\n"))

    def configure(self, section: str, subsection: str = "", /, **values: str) -> None:
        lines = [f"[{section} {_quote(subsection)}]" if subsection else f"[{section}]"]
        lines += [f"\t{key} = {_quote(value)}" for key, value in values.items()]
        with open(self.folder / ".git/config", "ab") as config:
            config.write(os.fsencode("\n".join(lines) + "\n"))


def write_files(git: Git) -> None:
    """Those of HEAD, and the index."""
    git.run("read-tree", "-u", "--reset", "HEAD", settings={"checkout.workers": "0"})


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # git's escapes are JSON's
