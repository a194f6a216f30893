"""GitHub, and GitHub Enterprise."""

from functools import partial
from urllib.parse import urlsplit

from harness.forges.api.checks import FAILED_CONCLUSIONS, FAILED_STATES
from harness.forges.api.events import EventMapping
from harness.forges.api.forge import ForgeKind
from harness.forges.targets import CommitTarget, IssueTarget, PullRequestTarget, RepositoryTarget

WRITE_PERMISSIONS = "write access to contents, issues, pull requests, commit statuses and webhooks"

_event = partial(
    EventMapping, repo="repository.full_name", sender_id="sender.id", sender_login="sender.login"
)
_issue_event = partial(_event, number="issue.number", title="issue.title", description="issue.body")
event_on_pull_request = partial(
    _event,
    target=PullRequestTarget,
    number="pull_request.number",
    title="pull_request.title",
    description="pull_request.body",
)
_pull_request_event = partial(event_on_pull_request, "pull_request", head="pull_request.head.sha")


def _api_url(url: str) -> str:
    host = urlsplit(url).netloc
    is_hosted = host == "github.com" or host.endswith(".ghe.com")
    return f"https://api.{host}" if is_hosted else f"{url}/api/v3"


GITHUB = ForgeKind(
    name="github",
    public_url="https://github.com",
    api_url=_api_url,
    page_size={"per_page": 100},
    comment_limit=65_536,
    token_needs=f"the scope repo or, if fine-grained, {WRITE_PERMISSIONS}, "
    "and read access to actions",
    comment_event=_issue_event(
        "issue_comment",
        PullRequestTarget,
        comment="comment.body",
        comment_id="comment.id",
        pull_request_url="issue.pull_request.url",
        match={"action": ["created"]},
    ),
    pull_request_event=_pull_request_event(match={"action": ["opened", "reopened", "synchronize"]}),
    edit_event=_pull_request_event(match={"action": ["edited", "ready_for_review"]}),
    close_event=_pull_request_event(match={"action": ["closed"]}),
    review_request_event=_pull_request_event(
        reviewer="requested_reviewer",
        when={"action": "review_requested"},
        match={"action": ["review_requested"]},
    ),
    inline_comment_event=event_on_pull_request(
        "pull_request_review_comment",
        comment="comment.body",
        comment_id="comment.id",
        match={"action": ["created"]},
    ),
    review_event=(
        event_on_pull_request(
            "pull_request_review",
            comment="review.body",
            comment_id="review.id",
            match={"action": ["submitted"]},
        ),
    ),
    issue_event=_issue_event(
        "issues",
        IssueTarget,
        is_new_issue=True,
        when={"action": "opened"},
        match={"action": ["opened"]},
    ),
    label_event=(
        _issue_event(
            "issues",
            IssueTarget,
            labels="label",
            label_name="label.name",
            updated_at="issue.updated_at",
            when={"action": "labeled"},
            match={"action": ["labeled"]},
        ),
    ),
    issue_comment_event=_issue_event(
        "issue_comment",
        IssueTarget,
        comment="comment.body",
        comment_id="comment.id",
        absent="issue.pull_request",
        match={"action": ["created"]},
    ),
    failed_check_event=(
        _event(
            "status",
            CommitTarget,
            head="sha",
            status_name="context",
            match={"state": FAILED_STATES},
        ),
        _event(
            "check_run",
            CommitTarget,
            head="check_run.head_sha",
            match={"action": ["completed"], "check_run.conclusion": FAILED_CONCLUSIONS},
        ),
    ),
    other_events=(
        _issue_event("issues", IssueTarget),
        _event("push", CommitTarget, head="head_commit.id"),
        _event("workflow_run", CommitTarget, head="workflow_run.head_sha"),
        _event("repository", RepositoryTarget),
    ),
)
