"""Pushing commits to a forge's branch, without overwriting anyone's."""

from functools import partial

from harness.forges.api.forge import Forge
from harness.forges.git.command import GitError
from harness.forges.git.guards import Work
from harness.forges.git.refs import BRANCHES, parse_refs


def push_branch(work: Work, forge: Forge, repo: str, branch: str, expected: str = "") -> bool:
    """Push, if the branch is still at the commit `expected`. With none, it must not exist yet.

    Returns whether the branch now has the work, which it may have had already.
    """
    git, url, ref = work.git, forge.git_url(repo), BRANCHES + branch
    run = partial(git.run_with_token, forge, repo)
    lease = f"--force-with-lease={ref}:{expected}"
    try:
        run("push", "--quiet", lease, url, f"{work.head}:{ref}")
    except GitError:
        tip = parse_refs(run("ls-remote", url, ref)).get(ref, "")
        if tip == expected:  # nobody was in the way, so the forge refused
            raise
        if not tip:
            return False
        run("fetch", "--quiet", "--no-tags", url, f"+{ref}:refs/theirs")
        return git.is_ancestor(work.head, "refs/theirs")
    return True
