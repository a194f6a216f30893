"""`harness forge push`."""

import json
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from harness.forges.api.events import PullRequestEvent
from harness.forges.errors import ForgeError, TryLater
from harness.forges.git.branches import push_branch
from harness.forges.git.command import GitError
from harness.forges.git.guards import PushRefused, Work
from harness.forges.git.mirror import Mirror
from harness.forges.git.quarantine import import_commit, read_head
from harness.forges.targets import PullRequestTarget
from harness.forges.verbs.current_run import CurrentRun
from harness.forges.verbs.registry import verb
from harness.model.errors import UsageError
from harness.model.records import Outcome

ALLOW_PATH = click.Option(
    ["--allow-path", "allowed_paths"],
    multiple=True,
    metavar="PATTERN",
    help="Let the commits change this protected file or folder.",
)
NOT_PUSHED = "Its commits were not pushed"


@verb(PullRequestTarget, options=[ALLOW_PATH])
def push(run: CurrentRun, event: PullRequestEvent, allowed_paths: Collection[str] = ()) -> str:
    """Push the agent's commits to the pull request's branch.

    It goes in `after`, ahead of the verb that answers.

    $ harness forge push reply
    """
    if run.state.pushed:
        return f"{run.state.pushed[:10]} is pushed already"
    run.save(may_push=True)
    if (run.state.problem or "").startswith(NOT_PUSHED):
        run.save(problem=None)  # this is a new try
    if (outcome := run.require_outcome()) != Outcome.SUCCESS:
        return f"pushed nothing, as the run's outcome is {outcome}"
    if event.is_push and _was_pushed_by_harness(run, str(event.head)):
        return "pushed nothing, as Harness's own push started the run, and that could go on forever"
    with checked_work(run, event.target.repo, allowed_paths) as work:
        if work is None:
            return "pushed nothing, as the agent made no commit"
        branch = _push(run, event.target, work)
    run.save(pushed=work.head, pushed_branch=None if branch == run.state.branch else branch)
    return f"pushed {work.head[:10]} to {branch}"


def _was_pushed_by_harness(run: CurrentRun, commit: str) -> bool:
    """By any harness on this machine. The sender does not tell, as the token may be a person's."""
    for path in run.job_folder.parent.glob("*/*.forge.json"):
        with suppress(FileNotFoundError):  # it has just been pruned
            if json.loads(path.read_bytes()).get("pushed") == commit:
                return True
    return False


@contextmanager
def checked_work(
    run: CurrentRun, repo: str, allowed_paths: Collection[str]
) -> Iterator[Work | None]:
    """The agent's commits, once they have passed every guard, or None if it made none.

    The reason for a failure, here or in the caller's block, is saved for the reply.
    """
    if not (start := run.state.commit) or not (run.state.base or run.state.branch):
        raise UsageError("this verb needs `harness forge checkout` among the `before` steps")
    try:
        if (head := run.checked_commit() or read_head(run.workspace)) == start:
            yield None
            return
        mirror = Mirror(run.job_folder, run.forge, repo)
        mirror.create()
        with tempfile.TemporaryDirectory(prefix="harness-push-") as scratch:
            git = import_commit(run.workspace, head, mirror.objects, Path(scratch))
            # 0.2.0's checkout saved no base. Without one, every change counts as the agent's own.
            work = Work(git, start, head, run.state.base or start)
            work.check(run.secrets, allowed_paths)
            yield work
    except TryLater:
        raise
    except ForgeError as error:
        # Git's own errors may hold paths of this machine, or names that the agent chose.
        reason = f": {error.reason}" if isinstance(error, PushRefused) else ""
        run.save(problem=f"{NOT_PUSHED}{reason}.")
        raise


def _push(run: CurrentRun, target: PullRequestTarget, work: Work) -> str:
    """Returns the branch that has the work."""
    pull_request, branch = run.pull_request(target), str(run.state.branch)
    if pull_request.head == work.head:
        return branch
    if not pull_request.is_open:
        raise PushRefused("the pull request is closed")
    if pull_request.head_repo is None:
        raise PushRefused("the pull request has no branch")
    repository = run.forge.access.repository(pull_request.head_repo)
    if branch == repository.default_branch:
        raise PushRefused(f"the pull request's branch is the default branch of {repository.name}")
    # In the same repository: a fork's code on a branch of the base would get the base's CI secrets.
    spare = f"harness/pr-{target.number}-{work.head[:10]}"
    return push_or_set_aside(run, work, repository.name, branch, spare)


def push_or_set_aside(run: CurrentRun, work: Work, repo: str, branch: str | None, new: str) -> str:
    """Push to `branch` if nobody else has, or else make the branch `new`. Returns which it was."""
    try:
        if branch and push_branch(work, run.forge, repo, branch, work.start):
            return branch
        if push_branch(work, run.forge, repo, new):
            return new
    except GitError as error:
        raise PushRefused("the forge refused them; the branch may be protected", error) from None
    raise PushRefused(f"someone else pushed meanwhile, and `{new}` is taken too")
