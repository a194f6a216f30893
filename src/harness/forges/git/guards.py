"""What an agent's commits must not hold, whichever branch they are pushed to."""

import glob
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from harness.forges.errors import ForgeError
from harness.forges.git.command import Git, GitError
from harness.forges.git.diff import added_content
from harness.forges.secrets import Secrets
from harness.model.text import one_line
from harness.model.units import MIB

MAX_PUSH = 100 * MIB
MAX_LFS_POINTER = 1024

# A name stands for a file or a folder, at any depth.
PROTECTED = {
    "a CI definition": (
        *(".github/workflows", ".github/actions", ".gitea/workflows", ".forgejo/workflows"),
        *("*.gitlab-ci.y*ml", ".gitlab/ci", ".circleci", ".buildkite", ".woodpecker*"),
        *(".drone.*", ".travis.yml", "azure-pipelines.y*ml", "Jenkinsfile*"),
    ),
    "a list of code owners": ("CODEOWNERS",),
    "an agent's instructions or settings": (
        *("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md"),
        *("CRUSH.md", "REVIEW.md", ".agents", ".claude", ".codex", ".gemini", ".opencode"),
        *("opencode.json*", ".crush", ".crush.json", "crush.json", ".mcp.json", ".cursor"),
        *(".cursorrules", ".github/copilot-instructions.md", ".github/instructions"),
    ),
    "the list of submodules": (".gitmodules",),
}

_LIST_PATHS = ("diff-tree", "-r", "-z", "--name-only", "--ignore-submodules=none")
_SUBMODULE_MODE, _SYMLINK_MODE = "160000", "120000"
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\n(.+\n)*oid sha256:\w{64}\nsize \d+\n?")
_Entries = dict[str, list[str]]
"""The mode, type and ID of each path at the head."""


class PushRefused(ForgeError):
    def __init__(self, reason: str, detail: object = None) -> None:
        """`reason` is fit to post. `detail` is only for the log."""
        super().__init__(f"{reason}: {detail}" if detail else reason)
        self.reason = reason


@dataclass(frozen=True)
class Work:
    """An agent's commits, in a repository that the agent has never been in."""

    git: Git
    start: str
    head: str
    base: str
    """The tip of the base branch. What the agent merged from there is not its own change."""

    def check(self, secrets: Secrets, allowed_paths: Collection[str]) -> None:
        """Raises PushRefused."""
        if not self.git.is_ancestor(self.start, self.head):
            raise PushRefused("they rewrite the branch's history")
        if (content := added_content(self.git, self.start, self.head, MAX_PUSH)) is None:
            raise PushRefused(f"they hold over {MAX_PUSH // MIB} MiB")
        # First, as the other reasons quote a file's name.
        if secret := secrets.find_in(content):
            raise PushRefused(f"a commit holds {secret}")
        paths, entries = sorted(self._changed_paths()), self._entries()
        for path, kind in self._protected(paths, entries):
            if not any(_matches(path, pattern) for pattern in allowed_paths):
                raise PushRefused(f"they change {_quoted(path)}, which is {kind}")
        for path in self._in_lfs(path for path in paths if path in entries):
            mode, _, blob = entries[path]
            if mode.startswith("100") and not _is_lfs_pointer(self.git.run("cat-file", "-p", blob)):
                raise PushRefused(f"{_quoted(path)} is a raw file, where Git LFS wants a pointer")

    def _protected(self, paths: Iterable[str], entries: _Entries) -> Iterator[tuple[str, str]]:
        """Those of `paths` that are protected, each with its kind."""
        by_pattern = {}
        for path, (mode, _, blob) in entries.items():
            if mode == _SUBMODULE_MODE:
                by_pattern[glob.escape(path)] = "a submodule"
            elif mode == _SYMLINK_MODE and (kind := protected_kind(path)):
                target = os.fsdecode(self.git.run("cat-file", "-p", blob))
                by_pattern[glob.escape(posixpath.normpath(f"{path}/../{target}"))] = kind
        for path in paths:
            kinds = (kind for pattern, kind in by_pattern.items() if _matches(path, pattern))
            if kind := protected_kind(path) or next(kinds, None):
                yield path, kind

    def _changed_paths(self) -> set[str]:
        """Those that any new commit changes, even if a later one changes them back."""
        commits = self.git.run("rev-list", self.head, f"^{self.start}", f"^{self.base}")
        flags = ("--stdin", "-c", "--root", "--no-commit-id")
        by_commits = set(self.git.fields(*_LIST_PATHS, *flags, stdin=commits))
        # A merge can bring back an old version of a file with no commit that changes it.
        return by_commits | (self._differing(self.start, self.head) - self._merged_from_base())

    def _merged_from_base(self) -> set[str]:
        try:
            before, after = (
                self.git.run("merge-base", self.base, commit).decode().strip()
                for commit in (self.start, self.head)
            )
        except GitError:  # the branch shares no history with its base
            return set()
        return self._differing(before, after) - self._differing(after, self.head)

    def _differing(self, one: str, other: str) -> set[str]:
        return set(self.git.fields(*_LIST_PATHS, one, other))

    def _entries(self) -> _Entries:
        entries = (each.split("\t", 1) for each in self.git.fields("ls-tree", "-rz", self.head))
        return {path: facts.split() for facts, path in entries}

    def _in_lfs(self, paths: Iterable[str]) -> list[str]:
        self.git.run("read-tree", self.head)
        listing = os.fsencode("".join(f"{path}\0" for path in paths))
        found = self.git.fields("check-attr", "--cached", "--stdin", "-z", "filter", stdin=listing)
        return [path for path, value in zip(found[::3], found[2::3], strict=True) if value == "lfs"]


def protected_kind(path: str) -> str | None:
    parts = path.split("/")
    endings = ["/".join(parts[index:]) for index in range(len(parts))]
    for kind, names in PROTECTED.items():
        for name in names:
            # Some file systems ignore case. But further down, docs/agents.md is only a document.
            if _matches(path.lower(), name.lower()) or any(_matches(e, name) for e in endings):
                return kind
    return None


def _matches(path: str, pattern: str) -> bool:
    return fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern.rstrip('/')}/*")


def _is_lfs_pointer(content: bytes) -> bool:
    """Git LFS stores an empty file as it is."""
    return not content or (len(content) < MAX_LFS_POINTER and bool(_LFS_POINTER.fullmatch(content)))


def _quoted(path: str) -> str:
    """As Markdown code, whatever the name holds."""
    readable = os.fsencode(path).decode(errors="replace").replace("`", "'")
    return f"`{one_line(readable, 200)}`"
