"""Commit statuses."""

from typing import ClassVar, Literal, NamedTuple

from harness.forges.api.access import gitlab_project
from harness.forges.api.client import Resource
from harness.forges.api.pull_requests import GitLabPullRequests
from harness.forges.errors import ApiError, TryLater
from harness.forges.targets import PullRequestTarget
from harness.model.records import Json

MAX_DESCRIPTION = 140
OWN_PREFIX = "harness/"
"""How the name of each status that Harness sets begins."""

StatusState = Literal["pending", "success", "failure", "error", "cancelled"]


class CommitStatus(NamedTuple):
    commit: str
    name: str
    state: StatusState
    description: str
    url: str | None = None


class GitHubStatuses(Resource):
    _states: ClassVar[dict[str, str]] = {"cancelled": "error"}

    def set(self, target: PullRequestTarget, status: CommitStatus) -> None:
        """Does nothing if the commit has that status already."""
        state = self._states.get(status.state, status.state)
        description = status.description[:MAX_DESCRIPTION]
        if self.latest(target, status.commit, status.name) != (state, description):
            link = {"target_url": status.url} if status.url else {}
            body = {"state": state, "description": description, **link}
            self._post(target, status, body)

    def latest(self, target: PullRequestTarget, commit: str, name: str) -> tuple[str, str] | None:
        """Its state, in the forge's own word, and its description."""
        listing = self._api.paginate(f"repos/{target.repo}/commits/{commit}/statuses")
        return _latest([data for data in listing if data["context"] == name])

    def _post(self, target: PullRequestTarget, status: CommitStatus, body: Json) -> None:
        path = f"repos/{target.repo}/statuses/{status.commit}"
        self._api.send("POST", path, body | {"context": status.name})


class GitLabStatuses(GitHubStatuses):
    _states: ClassVar[dict[str, str]] = {
        "failure": "failed",
        "error": "failed",
        "cancelled": "canceled",
    }

    def latest(self, target: PullRequestTarget, commit: str, name: str) -> tuple[str, str] | None:
        path = f"{gitlab_project(target.repo)}/repository/commits/{commit}/statuses"
        return _latest(list(self._api.paginate(path, name=name)))

    def _post(self, target: PullRequestTarget, status: CommitStatus, body: Json) -> None:
        body = body | {"name": status.name}
        pull_request = GitLabPullRequests(self._api).get(target)
        if pull_request and pull_request.from_fork:
            # GitLab looks for a branch that holds the commit, and none holds a fork's.
            body["ref"] = GitLabPullRequests.head_ref.format(target.number)
        path = f"{gitlab_project(target.repo)}/statuses/{status.commit}"
        try:
            self._api.send("POST", path, body)
        except ApiError as error:
            if error.status == 409:
                raise TryLater("GitLab is busy with another status of this commit") from None
            if "from :pending" not in str(error):  # it is pending already, in other words
                raise


def _latest(statuses: list[Json]) -> tuple[str, str] | None:
    if not statuses:
        return None
    data = max(statuses, key=lambda data: data["id"])
    return data.get("state") or data["status"], data["description"] or ""


BY_FORGE = {"github": GitHubStatuses, "gitea": GitHubStatuses, "gitlab": GitLabStatuses}
