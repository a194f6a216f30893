"""`harness forge checkout`."""

from time import sleep
from urllib.parse import urlsplit

from harness.forges.api.events import PullRequestEvent
from harness.forges.api.pull_requests import PullRequest
from harness.forges.errors import ForgeError, NothingToDo
from harness.forges.git.command import Git
from harness.forges.git.mirror import locked_mirror, mirror_folder
from harness.forges.targets import PullRequestTarget
from harness.forges.verbs.current_run import CurrentRun
from harness.forges.verbs.registry import verb
from harness.model.errors import UsageError

FETCH_DELAYS = (0, 0.5, 1, 2, 4)
"""A forge may announce a commit a moment before it serves it."""


@verb(PullRequestTarget)
def checkout(run: CurrentRun, event: PullRequestEvent) -> str:
    """Fill the workspace with the pull request's head."""
    if run.outcome or any(run.workspace.iterdir()):
        raise UsageError("checkout belongs in `before`, and needs the workspace to be empty")
    login, refs = run.forge.access.token_owner().login, f"refs/pulls/{event.target.number}"
    url = run.forge.git_url(event.target.repo)
    with locked_mirror(mirror_folder(run.job_folder, url)) as mirror:
        pull_request, commit = _fetch(run, event, mirror, refs)
        # A copy, with no hard link or alternate, so that the agent cannot reach the mirror.
        git = Git.init(run.workspace)
        branches = (f"{refs}/head:refs/heads/pull", f"{refs}/base:refs/heads/base")
        flags = ("--quiet", "--no-tags", "--update-head-ok", "--no-write-fetch-head")
        git.run("fetch", *flags, str(mirror.folder), *branches)
    git.run("reset", "--quiet", "--hard")
    git.run("config", "user.name", login)
    git.run("config", "user.email", f"{login}@users.noreply.{urlsplit(url).hostname}")
    run.save(commit=commit, branch=pull_request.head_branch)
    return f"checked out {event.target} at {commit[:10]}; its changes are `git diff base...HEAD`"


def _fetch(
    run: CurrentRun, event: PullRequestEvent, mirror: Git, refs: str
) -> tuple[PullRequest, str]:
    """Fetch the head and base into `refs`. Returns the pull request, and the event's commit."""
    forge, target = run.forge, event.target
    for delay in FETCH_DELAYS:
        sleep(delay)
        pull_request = run.pull_request(target)
        if not pull_request.is_open:
            raise NothingToDo(f"{target} is closed")
        head = f"+{forge.pull_requests.head_ref.format(target.number)}:{refs}/head"
        base = f"+refs/heads/{pull_request.base_branch}:{refs}/base"
        url = forge.git_url(target.repo)
        try:
            mirror.run_with_token(forge, "fetch", "--quiet", "--no-tags", url, head, base)
        except ForgeError as error:
            failure = error
            continue
        fetched, latest = mirror.resolve(f"{refs}/head"), pull_request.head
        wanted = event.head or latest
        if fetched == wanted:
            return pull_request, wanted
        # A force push looks the same as a forge that lags, until the last try.
        is_last_try = delay == FETCH_DELAYS[-1]
        if wanted != latest and (is_last_try or mirror.is_ancestor(wanted, fetched)):
            raise NothingToDo(f"{target} has moved on from {wanted[:10]} to {latest[:10]}")
        failure = ForgeError(f"the forge does not serve {wanted[:10]} as the head of {target}")
    raise failure
