"""Pull requests, which GitLab calls merge requests."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar

from harness.forges.api.access import User, github_user, gitlab_project, gitlab_user
from harness.forges.api.client import ETag, Resource, time_of
from harness.forges.targets import PullRequestTarget
from harness.model.records import Json


@dataclass(frozen=True)
class PullRequest(PullRequestTarget):
    title: str
    description: str
    author: User
    is_open: bool
    created_at: datetime
    updated_at: datetime
    base_branch: str
    head: str
    head_branch: str
    head_repo: str | None
    """The name or ID of the repository that holds `head_branch`, if one does."""
    from_fork: bool
    is_draft: bool
    url: str
    is_merged: bool = False


class GitHubPullRequests(Resource):
    head_ref = "refs/pull/{}/head"
    """Where the base repository keeps a pull request's head, even a fork's."""
    _order: ClassVar[dict[str, str]] = {"sort": "updated", "direction": "desc"}

    def get(self, target: PullRequestTarget) -> PullRequest | None:
        data = self._api.get_or_none(f"repos/{target.repo}/pulls/{target.number}")
        return self._parse(target.repo, data) if data else None

    def latest_first(self, repo: str, *, closed_too: bool, etag: ETag) -> Iterator[PullRequest]:
        state = "all" if closed_too else "open"
        for data in self._api.paginate(f"repos/{repo}/pulls", etag, state=state, **self._order):
            yield self._parse(repo, data)

    def _parse(self, repo: str, data: Json) -> PullRequest:
        head = data["head"]
        # A fork may have been deleted, and Gitea accepts pull requests that have no branch.
        has_branch = head["repo"] and not head["ref"].startswith("refs/")
        head_repo = head["repo"]["full_name"] if has_branch else None
        return PullRequest(
            repo=repo,
            number=data["number"],
            title=data["title"],
            description=data["body"] or "",
            author=github_user(data["user"]),
            is_open=data["state"] == "open",
            created_at=time_of(data),
            updated_at=time_of(data, "updated_at"),
            base_branch=data["base"]["ref"],
            head=head["sha"],
            head_branch=head["ref"],
            head_repo=head_repo,
            from_fork=head_repo != data["base"]["repo"]["full_name"],
            is_draft=data.get("draft", False),
            url=data["html_url"],
            is_merged=bool(data.get("merged_at")),
        )


class GiteaPullRequests(GitHubPullRequests):
    _order: ClassVar[dict[str, str]] = {"sort": "recentupdate"}


class GitLabPullRequests(Resource):
    head_ref = "refs/merge-requests/{}/head"

    def get(self, target: PullRequestTarget) -> PullRequest | None:
        path = f"{gitlab_project(target.repo)}/merge_requests/{target.number}"
        data = self._api.get_or_none(path)
        return self._parse(target.repo, data) if data else None

    def latest_first(self, repo: str, *, closed_too: bool, etag: ETag) -> Iterator[PullRequest]:
        path, state = f"{gitlab_project(repo)}/merge_requests", "all" if closed_too else "opened"
        for data in self._api.paginate(path, etag, state=state, order_by="updated_at", sort="desc"):
            if data["sha"]:  # null while its branch does not exist
                yield self._parse(repo, data)

    def _parse(self, repo: str, data: Json) -> PullRequest:
        source_id = data["source_project_id"]
        return PullRequest(
            repo=repo,
            number=data["iid"],
            title=data["title"],
            description=data["description"] or "",
            author=gitlab_user(data["author"]),
            is_open=data["state"] == "opened",
            created_at=time_of(data),
            updated_at=time_of(data, "updated_at"),
            base_branch=data["target_branch"],
            head=data["sha"],
            head_branch=data["source_branch"],
            head_repo=str(source_id) if source_id else None,
            from_fork=source_id != data["target_project_id"],
            is_draft=data["draft"],
            url=data["web_url"],
            is_merged=data["state"] == "merged",
        )


BY_FORGE: dict[str, type[GitHubPullRequests | GitLabPullRequests]]
BY_FORGE = {"github": GitHubPullRequests, "gitea": GiteaPullRequests, "gitlab": GitLabPullRequests}
