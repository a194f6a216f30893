"""The default branch's latest commits."""

from datetime import datetime
from typing import NamedTuple

from harness.forges.api.access import gitlab_project
from harness.forges.api.client import Resource
from harness.forges.errors import ApiError
from harness.model.records import Json

LATEST = "50"


class Commit(NamedTuple):
    id: str
    parents: list[str]
    at: datetime


class GitHubCommits(Resource):
    def on_default_branch(self, repo: str) -> list[Commit]:
        """Newest first, without those that a merge brought in."""
        try:
            listing = self._latest(repo)
        except ApiError as error:
            if error.status != 409:  # the repository is empty
                raise
            return []
        by_id, line = {commit.id: commit for commit in listing}, listing[:1]
        while line and line[-1].parents and (parent := by_id.get(line[-1].parents[0])):
            line.append(parent)
        return line

    def _latest(self, repo: str) -> list[Commit]:
        return list(map(_github_commit, self._api.get(f"repos/{repo}/commits", per_page=LATEST)))


class GiteaCommits(GitHubCommits):
    def _latest(self, repo: str) -> list[Commit]:
        slow_parts = dict.fromkeys(("stat", "files", "verification"), "false")
        listing = self._api.get(f"repos/{repo}/commits", limit=LATEST, **slow_parts)
        return list(map(_github_commit, listing))


class GitLabCommits(GitHubCommits):
    def _latest(self, repo: str) -> list[Commit]:
        path = f"{gitlab_project(repo)}/repository/commits"
        return [
            Commit(data["id"], data["parent_ids"], datetime.fromisoformat(data["committed_date"]))
            for data in self._api.get(path, per_page=LATEST, first_parent="true")
        ]


def _github_commit(data: Json) -> Commit:
    at = datetime.fromisoformat(data["commit"]["committer"]["date"])
    return Commit(data["sha"], [parent["sha"] for parent in data["parents"] or []], at)


BY_FORGE = {"github": GitHubCommits, "gitea": GiteaCommits, "gitlab": GitLabCommits}
