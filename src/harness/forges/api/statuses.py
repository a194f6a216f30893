"""Commit statuses."""

from typing import Literal, NamedTuple

from harness.forges.api.access import gitlab_project
from harness.forges.api.client import Resource
from harness.forges.api.pull_requests import GitLabPullRequests
from harness.forges.errors import ApiError
from harness.forges.targets import PullRequestTarget

StatusState = Literal["pending", "success", "failure", "cancelled"]


class CommitStatus(NamedTuple):
    commit: str
    name: str
    state: StatusState
    description: str


class GitHubStatuses(Resource):
    def set(self, target: PullRequestTarget, status: CommitStatus) -> None:
        state = "error" if status.state == "cancelled" else status.state
        body = {"state": state, "context": status.name, "description": status.description}
        self._api.send("POST", f"repos/{target.repo}/statuses/{status.commit}", body)


class GitLabStatuses(Resource):
    def set(self, target: PullRequestTarget, status: CommitStatus) -> None:
        state = {"failure": "failed", "cancelled": "canceled"}.get(status.state, status.state)
        body = {"state": state, "name": status.name, "description": status.description}
        pull_request = GitLabPullRequests(self._api).get(target)
        if pull_request and pull_request.from_fork:
            # GitLab looks for a branch that holds the commit, and none holds a fork's.
            body["ref"] = GitLabPullRequests.head_ref.format(target.number)
        try:
            self._api.send("POST", f"{gitlab_project(target.repo)}/statuses/{status.commit}", body)
        except ApiError as error:
            if "from :pending" not in str(error):  # an interrupted run left it pending
                raise


BY_FORGE: dict[str, type[GitHubStatuses | GitLabStatuses]]
BY_FORGE = {"github": GitHubStatuses, "gitea": GitHubStatuses, "gitlab": GitLabStatuses}
