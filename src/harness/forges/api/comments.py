"""Comments, which GitLab calls notes."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from harness.forges.api.access import User, github_user, gitlab_project, gitlab_user
from harness.forges.api.client import Resource, time_of
from harness.forges.targets import IssueTarget, PullRequestTarget
from harness.model.records import Json


class Comment(NamedTuple):
    id: int
    author: User
    text: str
    created_at: datetime
    url: str
    """On GitLab, it is relative to the pull request's."""
    review_id: int | None = None
    is_internal: bool = False
    """A GitLab note that only the project's members can read."""


class GitHubComments(Resource):
    def oldest_first(self, target: PullRequestTarget | IssueTarget) -> Iterator[Comment]:
        return map(github_comment, self._api.paginate(self._path(target)))

    def add(self, target: PullRequestTarget | IssueTarget, text: str) -> None:
        self._api.send("POST", self._path(target), {"body": text})

    def edit(self, target: PullRequestTarget | IssueTarget, comment_id: int, text: str) -> None:
        self._api.send("PATCH", f"repos/{target.repo}/issues/comments/{comment_id}", {"body": text})

    def _path(self, target: PullRequestTarget | IssueTarget) -> str:
        return f"repos/{target.repo}/issues/{target.number}/comments"


class GitLabComments(Resource):
    def oldest_first(self, target: PullRequestTarget | IssueTarget) -> Iterator[Comment]:
        for data in self._api.paginate(self._path(target), order_by="created_at", sort="asc"):
            if not data["system"]:
                yield gitlab_comment(data)

    def add(self, target: PullRequestTarget | IssueTarget, text: str) -> None:
        self._api.send("POST", self._path(target), {"body": text})

    def edit(self, target: PullRequestTarget | IssueTarget, comment_id: int, text: str) -> None:
        self._api.send("PUT", f"{self._path(target)}/{comment_id}", {"body": text})

    def _path(self, target: PullRequestTarget | IssueTarget) -> str:
        kind = "issues" if isinstance(target, IssueTarget) else "merge_requests"
        return f"{gitlab_project(target.repo)}/{kind}/{target.number}/notes"


def github_comment(data: Json) -> Comment:
    author, created_at = github_user(data["user"]), time_of(data)
    text, review_id = data.get("body") or "", data.get("pull_request_review_id")
    return Comment(data["id"], author, text, created_at, data["html_url"], review_id)


def gitlab_comment(data: Json) -> Comment:
    author, created_at = gitlab_user(data["author"]), time_of(data)
    url, is_internal = f"#note_{data['id']}", bool(data.get("internal") or data.get("confidential"))
    return Comment(data["id"], author, data["body"], created_at, url, is_internal=is_internal)


BY_FORGE: dict[str, type[GitHubComments | GitLabComments]]
BY_FORGE = {"github": GitHubComments, "gitea": GitHubComments, "gitlab": GitLabComments}
