"""The verbs' work for a commit: where it belongs, whether to trust it, and where to answer."""

from collections.abc import Iterator
from itertools import islice

from harness.forges.api.client import ETag
from harness.forges.api.comments import Comment
from harness.forges.api.proposals import OwnIssue
from harness.forges.errors import NothingToDo
from harness.forges.markdown import MARKER, marker, to_comment
from harness.forges.targets import CommitTarget, IssueTarget, PullRequestTarget
from harness.forges.verbs.current_run import CurrentRun

MAX_PULL_REQUESTS = 500
"""The open ones, latest first, among which a commit is looked for."""
MAX_ISSUES = 3
"""The job's latest issues, in which an earlier answer is looked for."""

_ISSUE_TEXT = (
    "**{}** adds a comment here for each commit. Close this issue when you have dealt with them, "
    "and it opens another when it has more to say."
)

_Place = PullRequestTarget | IssueTarget


def pull_request_of(run: CurrentRun, target: CommitTarget) -> PullRequestTarget | None:
    """The open one whose head it was when the run began, unless it is on the default branch."""
    if run.state.on_default_branch is None:
        line = run.forge.commits.on_default_branch(target.repo)
        if any(commit.id == target.commit for commit in line):
            run.save(on_default_branch=True)
        else:
            run.save(on_default_branch=False, pull_number=_number_with_head(run, target))
    return PullRequestTarget(target.repo, number) if (number := run.state.pull_number) else None


def _number_with_head(run: CurrentRun, target: CommitTarget) -> int | None:
    listing = run.forge.pull_requests.latest_first(target.repo, closed_too=False, etag=ETag())
    latest = islice(listing, MAX_PULL_REQUESTS)
    return next((each.number for each in latest if each.head == target.commit), None)


def _require_place(run: CurrentRun, target: CommitTarget) -> PullRequestTarget | None:
    if not ((pull_request := pull_request_of(run, target)) or run.state.on_default_branch):
        raise NothingToDo(f"{target} is not on the default branch, or an open pull request's head")
    return pull_request


def authorize_failure(run: CurrentRun, target: CommitTarget) -> str:
    """The sender is only the CI, so what counts is who brought the commit."""
    if not run.forge.checks.failed(target):
        raise NothingToDo(f"no check of {target} is failing, apart from Harness's own")
    if not (pull_request := _require_place(run, target)):
        return f"{target} is on the default branch"
    sender = run.forge.history.sender(run.pull_request(pull_request))
    if not run.forge.access.may_write(target.repo, sender):
        raise NothingToDo(f"the head of {pull_request} is from nobody with write access")
    return f"{target} is the head of {pull_request}, from {sender.login}"


class CommitReply:
    """One comment for each commit: on its pull request, or on the job's one open issue.

    Its first line names the commit, and the event that brought it.
    """

    def __init__(self, run: CurrentRun, target: CommitTarget) -> None:
        self._run, self._forge, self._target = run, run.forge, target
        self._pull_request = _require_place(run, target)
        self._first_line = marker(f"{run.harness} commit {target.commit} {run.delivery_tag}")
        self._issue_marker = marker(f"{run.harness} default-branch")
        self._earlier = next(self._answers(), None)
        if self._earlier and not self._earlier[1].text.startswith(self._first_line):
            raise NothingToDo(f"{target} was answered when another event told of it")

    def write(self, text: str) -> str:
        """Post it, or bring up to date the one from an earlier try."""
        forge = self._forge
        text = to_comment(self._first_line, text, forge.kind.comment_limit, forge.url)
        if self._earlier:
            place, comment = self._earlier
            if comment.text.strip() != text.strip():
                forge.comments.edit(place, comment.id, text)
        else:
            with self._run.turn_at(self._target.repo):  # or two commits could each open an issue
                place = self._place()
            forge.comments.add(place, text)
        if isinstance(place, OwnIssue):
            self._run.leave_facts(link=place.url)
        return f"answered for {self._target} on {place}"

    def _answers(self) -> Iterator[tuple[_Place, Comment]]:
        start = f"{MARKER}{self._run.harness} commit {self._target.commit} "
        for place in [self._pull_request] if self._pull_request else self._issues():
            if comment := self._forge.own_comment(place, start):
                yield place, comment

    def _issues(self) -> list[OwnIssue]:
        bot = self._forge.access.token_owner()
        issues = self._forge.proposals.issues_by(self._target.repo, bot, closed_too=True)
        own = (issue for issue in issues if issue.description.startswith(self._issue_marker))
        return list(islice(own, MAX_ISSUES))

    def _place(self) -> _Place:
        if not self._pull_request:
            still_open = (issue for issue in self._issues() if issue.is_open)
            return next(still_open, None) or self._new_issue()
        if not self._run.pull_request(self._pull_request).is_open:
            raise NothingToDo(f"{self._pull_request} is closed")
        return self._pull_request

    def _new_issue(self) -> OwnIssue:
        repo, event = self._target.repo, self._run.event
        subject = "Failed checks" if event and event.is_failed_check else "Reports"
        title = f"{subject} on the default branch"
        text = f"{self._issue_marker}\n{_ISSUE_TEXT.format(self._run.harness)}"
        url = self._forge.proposals.open_issue(repo, title, text)
        return OwnIssue(repo, int(url.rpartition("/")[2]), title, text, True, url)
