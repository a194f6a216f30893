"""`harness forge push`."""

import tempfile
from pathlib import Path

from harness.forges.api.events import PullRequestEvent
from harness.forges.errors import ForgeError
from harness.forges.git.diff import added_content
from harness.forges.git.mirror import mirror_folder
from harness.forges.git.quarantine import import_commit, read_head
from harness.forges.targets import PullRequestTarget
from harness.forges.verbs.current_run import CurrentRun
from harness.forges.verbs.registry import verb
from harness.model.errors import UsageError
from harness.model.records import Outcome
from harness.model.units import MIB

MAX_PUSH = 100 * MIB


class PushRefused(ForgeError):
    """Its message is safe to post on the pull request."""


@verb(PullRequestTarget)
def push(run: CurrentRun, event: PullRequestEvent) -> str:
    """Push the agent's commits to the pull request's branch."""
    if (outcome := run.require_outcome()) != Outcome.SUCCESS:
        return f"pushed nothing, as the run's outcome is {outcome}"
    start, branch = run.state.commit, run.state.branch
    if not (start and branch):
        raise UsageError("push needs `harness forge checkout` among the `before` steps")
    try:
        if (head := read_head(run.workspace)) == start:
            return "pushed nothing, as the agent made no commit"
        _push(run, event.target, start, head, branch)
    except ForgeError as error:
        # Git's own errors may hold paths of this machine, or names that the agent chose.
        reason = f": {error}" if isinstance(error, PushRefused) else ""
        run.save(problem=f"Its commits were not pushed{reason}.")
        raise
    run.save(pushed=head)
    return f"pushed {head[:10]} to {branch}"


def _push(run: CurrentRun, target: PullRequestTarget, start: str, head: str, branch: str) -> None:
    mirror = mirror_folder(run.job_folder, run.forge.git_url(target.repo))
    with tempfile.TemporaryDirectory(prefix="harness-push-") as scratch:
        git = import_commit(run.workspace, head, mirror, Path(scratch))
        if not git.is_ancestor(start, head):
            raise PushRefused("they rewrite the pull request's history")
        if (content := added_content(git, start, head, MAX_PUSH)) is None:
            raise PushRefused(f"they hold over {MAX_PUSH // MIB} MiB")
        if secret := run.secrets.find_in(content):
            raise PushRefused(f"a commit holds {secret}")
        url = run.forge.git_url(_destination(run, target, start, branch))
        git.run_with_token(run.forge, "push", "--quiet", url, f"{head}:refs/heads/{branch}")


def _destination(run: CurrentRun, target: PullRequestTarget, start: str, branch: str) -> str:
    """The repository that holds the branch, if the branch may be pushed to."""
    pull_request = run.pull_request(target)
    if not pull_request.is_open:
        raise PushRefused("the pull request is closed")
    if pull_request.head_repo is None:
        raise PushRefused("the pull request has no branch")
    if (pull_request.head_branch, pull_request.head) != (branch, start):
        raise PushRefused("the pull request's branch changed during the run")
    repository = run.forge.access.repository(pull_request.head_repo)
    if branch == repository.default_branch:
        raise PushRefused(f"the pull request's branch is the default branch of {repository.name}")
    return repository.name
