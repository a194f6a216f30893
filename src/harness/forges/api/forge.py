"""A kind of forge, and a connection to one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness.forges.api import (
    access,
    checks,
    comments,
    commits,
    history,
    issues,
    labels,
    posts,
    proposals,
    pull_requests,
    reviews,
    statuses,
    webhooks,
)
from harness.forges.api.auth import Auth
from harness.forges.api.client import ApiClient
from harness.forges.api.events import EventMapping, ForgeEvent
from harness.forges.errors import ForgeError
from harness.forges.targets import IssueTarget, PullRequestTarget, Target, is_repository_name


@dataclass(frozen=True)
class ForgeKind:
    name: str
    """Its key in each resource's `BY_FORGE`, and the name of its webhooks' signing scheme."""
    public_url: str | None
    api_url: Callable[[str], str]
    page_size: Mapping[str, int]
    comment_limit: int
    token_needs: str
    """What to choose when making a token."""
    comment_event: EventMapping
    pull_request_event: EventMapping
    edit_event: EventMapping
    """A pull request changed with no commit: it may have left draft, or have another base."""
    close_event: EventMapping
    """A pull request is merged or closed."""
    review_request_event: EventMapping
    issue_event: EventMapping
    """An issue is opened."""
    label_event: tuple[EventMapping, ...]
    """An issue gets a label. The poll writes the first."""
    issue_comment_event: EventMapping
    failed_check_event: tuple[EventMapping, ...]
    """The poll writes the first."""
    other_events: Sequence[EventMapping]
    """Tried in order, after those above."""
    inline_comment_event: EventMapping | None = None
    """A comment on the diff, where that is not a `comment_event`."""
    review_event: tuple[EventMapping, ...] = ()
    """A review is submitted, with a text of its own."""
    internal_comment_event: EventMapping | None = None
    internal_issue_comment_event: EventMapping | None = None

    def read_event(self, payload: Any) -> ForgeEvent[Target] | None:
        # An edit or a close has the same paths as a push, and is read as one that is not `is_push`.
        comments = (self.internal_comment_event, self.comment_event, self.inline_comment_event)
        changes = (self.review_request_event, self.pull_request_event)
        on_issues = (self.internal_issue_comment_event, self.issue_comment_event, self.issue_event)
        others = (*on_issues, *self.label_event, *self.failed_check_event, *self.other_events)
        for mapping in (*comments, *self.review_event, *changes, *others):
            if mapping and mapping.fits(payload):
                return mapping.read(payload)
        return None


class Forge:
    def __init__(self, kind: ForgeKind, url: str, auth: Auth, trusted: Sequence[str] = ()) -> None:
        self.kind, self.url, self.auth = kind, url, auth
        self.needs = f"the token needs {kind.token_needs}"
        """Advice for when it lacks a permission."""
        self.api = ApiClient(kind.api_url(url), auth, kind.page_size)
        self.access = access.BY_FORGE[kind.name](self.api, trusted)
        self.checks = checks.BY_FORGE[kind.name](self.api)
        self.comments = comments.BY_FORGE[kind.name](self.api)
        self.commits = commits.BY_FORGE[kind.name](self.api)
        self.history = history.BY_FORGE[kind.name](self.api)
        self.issues = issues.BY_FORGE[kind.name](self.api)
        self.labels = labels.BY_FORGE[kind.name](self.api)
        self.posts = posts.BY_FORGE[kind.name](self.api)
        self.proposals = proposals.BY_FORGE[kind.name](self.api)
        self.pull_requests = pull_requests.BY_FORGE[kind.name](self.api)
        self.reviews = reviews.BY_FORGE[kind.name](self.api)
        self.statuses = statuses.BY_FORGE[kind.name](self.api)
        self.webhooks = webhooks.BY_FORGE[kind.name](self.api)

    def own_comment(
        self, target: PullRequestTarget | IssueTarget, start: str
    ) -> comments.Comment | None:
        """The bot's first that begins so. Anyone can write a marker, so its author counts too."""
        bot = self.access.token_owner()
        own = (each for each in self.comments.oldest_first(target) if each.author.id == bot.id)
        return next((comment for comment in own if comment.text.startswith(start)), None)

    def git_url(self, repo: str) -> str:
        if self.api.was_redirected:  # git follows no redirect
            repo = self.access.repository(repo).name
        if not is_repository_name(repo):
            raise ForgeError("the forge gave a repository name that is not safe in a URL")
        return f"{self.url}/{repo}.git"
