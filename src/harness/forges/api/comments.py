"""Comments, which GitLab calls notes."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from harness.forges.api.access import User, github_user, gitlab_project, gitlab_user
from harness.forges.api.client import Resource
from harness.forges.targets import PullRequestTarget
from harness.model.records import Json


class Comment(NamedTuple):
    id: int
    author: User
    text: str
    created_at: datetime
    url: str
    """On GitLab, it is relative to the pull request's."""


class GitHubComments(Resource):
    def oldest_first(self, target: PullRequestTarget) -> Iterator[Comment]:
        return map(github_comment, self._api.paginate(self._path(target)))

    def add(self, target: PullRequestTarget, text: str) -> None:
        self._api.send("POST", self._path(target), {"body": text})

    def edit(self, target: PullRequestTarget, comment_id: int, text: str) -> None:
        self._api.send("PATCH", f"repos/{target.repo}/issues/comments/{comment_id}", {"body": text})

    def _path(self, target: PullRequestTarget) -> str:
        return f"repos/{target.repo}/issues/{target.number}/comments"


class GitLabComments(Resource):
    def oldest_first(self, target: PullRequestTarget) -> Iterator[Comment]:
        for data in self._api.paginate(self._path(target), order_by="created_at", sort="asc"):
            if not data["system"]:
                yield gitlab_comment(data)

    def add(self, target: PullRequestTarget, text: str) -> None:
        self._api.send("POST", self._path(target), {"body": text})

    def edit(self, target: PullRequestTarget, comment_id: int, text: str) -> None:
        self._api.send("PUT", f"{self._path(target)}/{comment_id}", {"body": text})

    def _path(self, target: PullRequestTarget) -> str:
        return f"{gitlab_project(target.repo)}/merge_requests/{target.number}/notes"


def github_comment(data: Json) -> Comment:
    author, created_at = github_user(data["user"]), datetime.fromisoformat(data["created_at"])
    return Comment(data["id"], author, data.get("body", ""), created_at, data["html_url"])


def gitlab_comment(data: Json) -> Comment:
    author, created_at = gitlab_user(data["author"]), datetime.fromisoformat(data["created_at"])
    return Comment(data["id"], author, data["body"], created_at, f"#note_{data['id']}")


BY_FORGE: dict[str, type[GitHubComments | GitLabComments]]
BY_FORGE = {"github": GitHubComments, "gitea": GitHubComments, "gitlab": GitLabComments}
