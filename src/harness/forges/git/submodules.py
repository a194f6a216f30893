"""Checking out submodules. The base says where each comes from, so that a head cannot choose."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from harness.forges.git.command import Git, GitError
from harness.forges.git.mirror import Mirror
from harness.forges.git.workspace import Workspace
from harness.forges.targets import is_repository_name

MAX_DEPTH = 4

_ADDRESS = re.compile(
    r"(?:(?:https?|ssh|git)://(?:[^/@]*@)?(?P<host>[^/:]+)(?::\d+)?/|[^/@]+@(?P<scp_host>[^/:]+):)"
    r"(?P<path>.+)"
)


class Submodule(NamedTuple):
    name: str
    path: str
    url: str


class Skipped(NamedTuple):
    submodule: Submodule
    reason: str


def add_submodules(
    parent: Workspace, base: str, run_id: str, depth: int = 1
) -> Iterator[Workspace | Skipped]:
    """Fills those of the workspace's submodules that `base` names, and theirs in turn."""
    for submodule in _declared(parent.git, base):
        if not (commit := _commit_at(parent.git, parent.commit, submodule.path)):
            continue
        folder = parent.folder.resolve() / submodule.path
        repo = repository_on_forge(submodule.url, parent.mirror.forge.url, parent.mirror.repo)
        if not repo:
            yield Skipped(submodule, "it is not on this forge")
        elif depth > MAX_DEPTH:
            yield Skipped(submodule, f"it is nested over {MAX_DEPTH} deep")
        elif folder.resolve() == folder and folder.is_dir() and not any(folder.iterdir()):
            mirror = Mirror(parent.mirror.job_folder, parent.mirror.forge, repo)
            try:
                child = Workspace(folder, mirror, mirror.fetch(commit, run_id), parent.author)
            except GitError as error:
                yield Skipped(submodule, str(error))
                continue
            parent.configure("submodule", submodule.name, active="true", url=mirror.url)
            yield child
            if inner_base := _commit_at(parent.git, base, submodule.path):
                yield from add_submodules(child, inner_base, run_id, depth + 1)


def repository_on_forge(url: str, forge_url: str, parent_repo: str) -> str | None:
    """The repository that a submodule's URL names, whether it is relative, HTTP or SSH."""
    forge = urlsplit(forge_url)
    if url.startswith(("./", "../")):
        path = posixpath.normpath(f"{parent_repo}/{url}")
    elif (found := _ADDRESS.fullmatch(url)) is None or (
        found["host"] or found["scp_host"]
    ).lower() != forge.hostname:
        return None
    elif not url.startswith("http"):
        path = found["path"]
    elif f"/{found['path']}".startswith(f"{forge.path}/"):
        path = found["path"][len(forge.path) :]
    else:
        return None
    repo = path.strip("/").removesuffix(".git")
    return repo if is_repository_name(repo) else None


def _declared(git: Git, commit: str) -> list[Submodule]:
    try:
        settings = git.fields("config", "--no-includes", f"--blob={commit}:.gitmodules", "-lz")
    except GitError:
        return []
    by_name: dict[str, dict[str, str]] = defaultdict(dict)
    for setting in settings:
        if found := re.fullmatch(r"submodule\.(.+)\.(path|url)\n(.+)", setting):
            by_name[found[1]][found[2]] = found[3]
    return [Submodule(name, **keys) for name, keys in by_name.items() if len(keys) == 2]


def _commit_at(git: Git, commit: str, path: str) -> str | None:
    """The commit that a tree has for the submodule at `path`."""
    try:
        entries = git.fields("ls-tree", "-z", commit, "--", path)
    except GitError:  # the path leads outside the repository
        return None
    matches = (re.fullmatch(rf"160000 commit (\w+)\t{re.escape(path)}", each) for each in entries)
    return next((match[1] for match in matches if match), None)
