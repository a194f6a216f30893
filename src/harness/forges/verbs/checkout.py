"""`harness forge checkout`."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import sleep

from harness.forges.api.events import ForgeEvent
from harness.forges.api.pull_requests import PullRequest
from harness.forges.errors import ForgeError, NothingToDo
from harness.forges.git.archive import save_checkout
from harness.forges.git.command import GitError
from harness.forges.git.mirror import Mirror, Snapshot
from harness.forges.git.refs import BRANCHES
from harness.forges.git.submodules import Skipped, add_submodules
from harness.forges.git.workspace import Workspace
from harness.forges.targets import (
    CommitTarget,
    IssueTarget,
    PullRequestTarget,
    ScheduledTarget,
    Target,
)
from harness.forges.verbs.commits import pull_request_of
from harness.forges.verbs.current_run import CurrentRun
from harness.forges.verbs.proposing import Subject
from harness.forges.verbs.registry import verb

FETCH_DELAYS = (0, 0.5, 1, 2, 4)
"""A forge may announce a commit a moment before it serves it."""


@verb(PullRequestTarget, IssueTarget, CommitTarget, ScheduledTarget)
def checkout(run: CurrentRun, event: ForgeEvent[Target]) -> str:
    """Fill the workspace with the pull request's head, the commit, or the default branch.

    It goes in `before`.

    $ harness forge authorize checkout
    """
    run.require_empty_workspace()
    run.save()  # the mirror keeps commits only for a run that has this file
    mirror = Mirror(run.job_folder, run.forge, event.target.repo)
    if isinstance(event.target, PullRequestTarget):
        return _pull_request(run, event.target, event.head or run.state.request_head, mirror)
    if isinstance(event.target, CommitTarget) and (owner := pull_request_of(run, event.target)):
        return _pull_request(run, owner, event.target.commit, mirror)
    return _repository(run, event.target, mirror)


def _repository(run: CurrentRun, target: Target, mirror: Mirror) -> str:
    """Work that this job has proposed for the target is carried on, so that none is overwritten."""
    base_branch = run.forge.access.repository(target.repo).default_branch
    wanted = target.commit if isinstance(target, CommitTarget) else BRANCHES + base_branch
    snapshot, subject, branch = mirror.fetch(wanted, run.id), Subject(run, target), None
    has_branch = any(subject.owns(ref.removeprefix(BRANCHES)) for ref in snapshot.refs)
    if has_branch and (earlier := subject.pull_request()):
        branch, base_branch = earlier.head_branch, earlier.base_branch
        snapshot = mirror.fetch(BRANCHES + branch, run.id)
    base = snapshot.refs[BRANCHES + base_branch]
    workspace = Workspace(run.workspace, mirror, snapshot, run.forge.access.commit_author())
    workspace.add_branch(base_branch, base)
    workspace.set_ref("refs/base", base)
    if branch:
        workspace.add_branch(branch, snapshot.commit)
        workspace.set_ref("HEAD", f"ref: {BRANCHES}{branch}")
        workspace.merge(BRANCHES + base_branch)
    elif snapshot.commit == base:
        workspace.set_ref("HEAD", f"ref: {BRANCHES}{base_branch}")
    notes, tree = _finish(run, workspace, base), workspace.git.tree("HEAD")
    run.save(commit=snapshot.commit, base=base, branch=branch, base_branch=base_branch, tree=tree)
    return "; ".join([f"checked out {branch or target.repo} at {snapshot.commit[:10]}", *notes])


def _pull_request(
    run: CurrentRun, target: PullRequestTarget, head: str | None, mirror: Mirror
) -> str:
    try:
        pull_request, snapshot = _fetch(run, target, head, mirror)
    except NothingToDo as reason:
        if not run.state.request_ids:
            raise
        # `reply` owes an answer, and a skipped run would not reach its `after` steps.
        run.save(problem="the pull request was closed or pushed to before the work began")
        raise ForgeError(str(reason)) from None
    base = snapshot.refs[BRANCHES + pull_request.base_branch]
    branches = {"branch": pull_request.head_branch, "base_branch": pull_request.base_branch}
    run.save(commit=snapshot.commit, base=base, **branches)
    # Later verbs read the mirror, so they need not wait for the files.
    run.in_background("checkout", partial(_fill, run, mirror, pull_request, snapshot))
    return f"fetched {target}"


def _fill(run: CurrentRun, mirror: Mirror, pull_request: PullRequest, snapshot: Snapshot) -> str:
    workspace = Workspace(run.workspace, mirror, snapshot, run.forge.access.commit_author())
    _add_branches(run, workspace, pull_request, snapshot)
    notes = _finish(run, workspace, snapshot.refs[BRANCHES + pull_request.base_branch])
    done = f"checked out {pull_request} at {snapshot.commit[:10]}"
    return "; ".join([done, "its changes are `git diff base...HEAD`", *notes])


def _fetch(
    run: CurrentRun, target: PullRequestTarget, head: str | None, mirror: Mirror
) -> tuple[PullRequest, Snapshot]:
    """Returns the pull request, and a snapshot that has the event's commit and the base branch."""
    head_ref = run.forge.pull_requests.head_ref.format(target.number)
    for delay in FETCH_DELAYS:
        sleep(delay)
        with ThreadPoolExecutor() as pool:
            fetching = pool.submit(mirror.fetch, head_ref, run.id)
            pull_request = run.pull_request(target) if delay else run.recent_pull_request(target)
            run.forge.access.token_owner()  # for the workspace's author, while there is time
        if not pull_request.is_open:
            raise NothingToDo(f"{target} is closed")
        try:
            snapshot = fetching.result()
        except GitError as error:
            failure: ForgeError = error
            continue
        latest = pull_request.head
        wanted = head or latest
        if snapshot.commit == wanted and BRANCHES + pull_request.base_branch in snapshot.refs:
            return pull_request, snapshot
        # A force push looks the same as a forge that lags, until the last try.
        is_last_try = delay == FETCH_DELAYS[-1]
        if wanted != latest and (is_last_try or mirror.git.is_ancestor(wanted, snapshot.commit)):
            raise NothingToDo(f"{target} has moved on from {wanted[:10]} to {latest[:10]}")
        failure = ForgeError(f"the forge does not serve {wanted[:10]} and the base of {target}")
    raise failure


def _add_branches(
    run: CurrentRun, workspace: Workspace, pull_request: PullRequest, snapshot: Snapshot
) -> None:
    base, branch = snapshot.refs[BRANCHES + pull_request.base_branch], pull_request.head_branch
    workspace.add_branch(pull_request.base_branch, base)
    upstream = None
    # A fork's branch may have any name, even that of the base.
    if pull_request.from_fork or BRANCHES + branch not in snapshot.refs:
        branch = f"pr-{pull_request.number}"
        upstream = run.forge.pull_requests.head_ref.format(pull_request.number)
    workspace.add_branch(branch, snapshot.commit, upstream)
    workspace.set_ref("HEAD", f"ref: {BRANCHES}{branch}")
    # Git looks for a short name in refs/ first, so no branch or tag can take the place of these.
    workspace.set_ref("refs/base", base)
    workspace.set_ref("refs/pull", f"ref: {BRANCHES}{branch}")


def _finish(run: CurrentRun, workspace: Workspace, base: str) -> list[str]:
    """Add the submodules, and let the sandbox read each mirror. Returns notes for the log."""
    notes, folders = [], []
    for each in (workspace, *add_submodules(workspace, base, run.id)):
        if isinstance(each, Skipped):
            notes.append(f"the submodule {each.submodule.path} is left empty: {each.reason}")
        else:
            run.show_in_sandbox(each.mirror.objects)
            each.mirror.clean_if_due()
            folders.append(each.folder)
    save_checkout(run.checkout_file, workspace.folder, folders)
    return notes
