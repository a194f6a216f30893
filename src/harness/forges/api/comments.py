"""Comments, which GitLab calls notes."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from harness.forges.api.access import User, github_user, gitlab_project, gitlab_user
from harness.forges.api.client import Resource
from harness.forges.targets import PullRequestTarget


class Comment(NamedTuple):
    id: int
    author: User
    text: str
    created_at: datetime


class GitHubComments(Resource):
    def oldest_first(self, target: PullRequestTarget) -> Iterator[Comment]:
        for data in self._api.paginate(self._path(target)):
            created_at = datetime.fromisoformat(data["created_at"])
            yield Comment(data["id"], github_user(data["user"]), data.get("body", ""), created_at)

    def add(self, target: PullRequestTarget, text: str) -> None:
        path, body = self._path(target), {"body": text}
        self._api.send("POST", path, body, lambda: _has_text(self.oldest_first(target), text))

    def edit(self, target: PullRequestTarget, comment_id: int, text: str) -> None:
        self._api.send("PATCH", f"repos/{target.repo}/issues/comments/{comment_id}", {"body": text})

    def _path(self, target: PullRequestTarget) -> str:
        return f"repos/{target.repo}/issues/{target.number}/comments"


class GitLabComments(Resource):
    def oldest_first(self, target: PullRequestTarget) -> Iterator[Comment]:
        for data in self._api.paginate(self._path(target), order_by="created_at", sort="asc"):
            if not data["system"]:
                created_at = datetime.fromisoformat(data["created_at"])
                yield Comment(data["id"], gitlab_user(data["author"]), data["body"], created_at)

    def add(self, target: PullRequestTarget, text: str) -> None:
        path, body = self._path(target), {"body": text}
        self._api.send("POST", path, body, lambda: _has_text(self.oldest_first(target), text))

    def edit(self, target: PullRequestTarget, comment_id: int, text: str) -> None:
        self._api.send("PUT", f"{self._path(target)}/{comment_id}", {"body": text})

    def _path(self, target: PullRequestTarget) -> str:
        return f"{gitlab_project(target.repo)}/merge_requests/{target.number}/notes"


def _has_text(comments: Iterable[Comment], text: str) -> bool:
    return any(comment.text.strip() == text.strip() for comment in comments)


BY_FORGE: dict[str, type[GitHubComments | GitLabComments]]
BY_FORGE = {"github": GitHubComments, "gitea": GitHubComments, "gitlab": GitLabComments}
