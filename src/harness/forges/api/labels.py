"""A repository's labels, and adding them to an issue."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from harness.forges.api.access import gitlab_project
from harness.forges.api.client import Resource
from harness.forges.errors import ApiError
from harness.forges.targets import IssueTarget
from harness.model.records import Json

_ARCHIVED = ("archived_at", "is_archived", "archived")
"""On GitHub, Gitea and GitLab."""


class Label(NamedTuple):
    name: str
    description: str
    scope: str = ""
    """If it has one, adding it takes away the issue's other label of that scope."""
    is_archived: bool = False


class GitHubLabels(Resource):
    def of(self, repo: str) -> list[Label]:
        return list(_parse(self._api.paginate(f"repos/{repo}/labels")))

    def add(self, target: IssueTarget, names: Sequence[str]) -> None:
        """GitHub and GitLab would create one that does not exist."""
        path = f"repos/{target.repo}/issues/{target.number}/labels"
        self._api.send("POST", path, {"labels": list(names)})


class GiteaLabels(GitHubLabels):
    def of(self, repo: str) -> list[Label]:
        """With its organisation's, if it has one and the token may read them."""
        try:
            shared = list(_parse(self._api.paginate(f"orgs/{repo.partition('/')[0]}/labels")))
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            shared = []
        return super().of(repo) + shared


class GitLabLabels(Resource):
    def of(self, repo: str) -> list[Label]:
        labels = _parse(self._api.paginate(f"{gitlab_project(repo)}/labels"))
        return [label._replace(scope=label.name.rpartition("::")[0]) for label in labels]

    def add(self, target: IssueTarget, names: Sequence[str]) -> None:
        path = f"{gitlab_project(target.repo)}/issues/{target.number}"
        self._api.send("PUT", path, {"add_labels": ",".join(names)})


def _parse(listing: Iterable[Json]) -> Iterator[Label]:
    for data in listing:
        scope = data["name"].rpartition("/")[0] if data.get("exclusive") else ""
        is_archived = any(map(data.get, _ARCHIVED))
        yield Label(data["name"], data["description"] or "", scope, is_archived)


BY_FORGE: dict[str, type[GitHubLabels | GitLabLabels]]
BY_FORGE = {"github": GitHubLabels, "gitea": GiteaLabels, "gitlab": GitLabLabels}
