"""Issues, and who has labelled or edited them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from typing import ClassVar, NamedTuple

from harness.forges.api.access import NOBODY, User, github_user, gitlab_project, gitlab_user
from harness.forges.api.client import ETag, Resource, time_of
from harness.forges.api.history import gitea_timeline
from harness.forges.errors import ApiError
from harness.forges.targets import IssueTarget
from harness.model.records import Json
from harness.model.units import rfc3339

# The latest edit is asked for by itself too, in case there are over a hundred.
_EDITS_QUERY = """
query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    issue(number: $number) {
      editedAt: lastEditedAt
      editor { __typename login }
      userContentEdits(first: 100) { nodes { editedAt editor { __typename login } } }
    }
  }
}"""
_GITLAB_EDIT_NOTES = (
    "changed the description",
    "changed title from",
    "<p>changed title from",
    # An edit that ticks a box gets only this note, whatever else it changes.
    "marked the checklist item",
    "marked the task",
)


@dataclass(frozen=True)
class Issue(IssueTarget):
    title: str
    description: str
    author: User
    is_open: bool
    created_at: datetime
    updated_at: datetime
    labels: tuple[str, ...]
    url: str
    is_confidential: bool = False


class Labelling(NamedTuple):
    """One time that a label was added."""

    id: int
    label: str
    user: User
    at: datetime


class Edit(NamedTuple):
    """A change of the title or the description."""

    user: User
    at: datetime


class Issues(Resource, ABC):
    tells_description_edits = True
    _status_if_turned_off: ClassVar[int | None] = None

    def updated_since(
        self, repo: str, start: datetime, *, closed_too: bool, etag: ETag
    ) -> list[Issue]:
        """Oldest change first. A repository whose issues are turned off has none."""
        try:
            found = list(self._updated_since(repo, start, closed_too, etag))
        except ApiError as error:
            if error.status != self._status_if_turned_off:
                raise
            return []
        return sorted(found, key=lambda issue: (issue.updated_at, issue.number))

    @abstractmethod
    def get(self, target: IssueTarget) -> Issue: ...

    @abstractmethod
    def labellings(self, target: IssueTarget) -> Iterator[Labelling]: ...

    @abstractmethod
    def edits(self, target: IssueTarget) -> Iterator[Edit]: ...

    @abstractmethod
    def _updated_since(
        self, repo: str, start: datetime, closed_too: bool, etag: ETag
    ) -> Iterator[Issue]: ...


class GitHubIssues(Issues):
    def get(self, target: IssueTarget) -> Issue:
        return self._parse(target.repo, self._api.get(self._path(target)))

    def labellings(self, target: IssueTarget) -> Iterator[Labelling]:
        for data in self._api.paginate(f"{self._path(target)}/events"):
            if data["event"] == "labeled":
                user = github_user(data["actor"])
                yield Labelling(data["id"], data["label"]["name"], user, time_of(data))

    def edits(self, target: IssueTarget) -> Iterator[Edit]:
        """Only GraphQL tells of the description's."""
        for data in self._api.paginate(f"{self._path(target)}/events"):
            if data["event"] == "renamed":
                yield Edit(github_user(data["actor"]), time_of(data))
        owner, name = target.repo.split("/")
        answer = self._api.graphql(_EDITS_QUERY, owner=owner, name=name, number=target.number)
        issue = answer["repository"]["issue"]
        for data in (issue, *issue["userContentEdits"]["nodes"]):
            if data["editedAt"]:
                yield Edit(_graphql_user(data["editor"]), time_of(data, "editedAt"))

    def _updated_since(
        self, repo: str, start: datetime, closed_too: bool, etag: ETag
    ) -> Iterator[Issue]:
        # Without `since`, the address stays the same, so that its ETag holds.
        query = {"state": "all" if closed_too else "open", "sort": "updated", "direction": "desc"}
        listing = self._api.paginate(f"repos/{repo}/issues", etag, **query)
        recent = takewhile(lambda data: time_of(data, "updated_at") >= start, listing)
        return (self._parse(repo, data) for data in recent if not data.get("pull_request"))

    def _path(self, target: IssueTarget) -> str:
        return f"repos/{target.repo}/issues/{target.number}"

    def _parse(self, repo: str, data: Json) -> Issue:
        return Issue(
            repo=repo,
            number=data["number"],
            title=data["title"],
            description=data.get("body") or "",
            author=github_user(data["user"]),
            is_open=data["state"] == "open",
            created_at=time_of(data),
            updated_at=time_of(data, "updated_at"),
            labels=tuple(label["name"] for label in data["labels"] or []),
            url=data["html_url"],
        )


class GiteaIssues(GitHubIssues):
    tells_description_edits = False
    _status_if_turned_off = 404

    def labellings(self, target: IssueTarget) -> Iterator[Labelling]:
        for data in gitea_timeline(self._api, target):
            # A removal has an empty body, and a deleted label is null.
            if data["type"] == "label" and data["body"] and data["label"]:
                user = github_user(data["user"])
                yield Labelling(data["id"], data["label"]["name"], user, time_of(data))

    def edits(self, target: IssueTarget) -> Iterator[Edit]:
        for data in gitea_timeline(self._api, target):
            if data["type"] == "change_title":
                yield Edit(github_user(data["user"]), time_of(data))

    def _updated_since(
        self, repo: str, start: datetime, closed_too: bool, etag: ETag
    ) -> Iterator[Issue]:
        """It cannot sort them."""
        query = {"state": "all" if closed_too else "open", "type": "issues"}
        listing = self._api.paginate(f"repos/{repo}/issues", None, since=rfc3339(start), **query)
        return (self._parse(repo, data) for data in listing)


class GitLabIssues(Issues):
    _status_if_turned_off = 403

    def get(self, target: IssueTarget) -> Issue:
        return self._parse(target.repo, self._api.get(self._path(target)))

    def labellings(self, target: IssueTarget) -> Iterator[Labelling]:
        for data in self._api.paginate(f"{self._path(target)}/resource_label_events"):
            if data["action"] == "add" and data["label"] and data["user"]:
                user = gitlab_user(data["user"])
                yield Labelling(data["id"], data["label"]["name"], user, time_of(data))

    def edits(self, target: IssueTarget) -> Iterator[Edit]:
        for data in self._api.paginate(f"{self._path(target)}/notes"):
            if data["system"] and data["body"].startswith(_GITLAB_EDIT_NOTES):
                yield Edit(gitlab_user(data["author"]), time_of(data))

    def _updated_since(
        self, repo: str, start: datetime, closed_too: bool, etag: ETag
    ) -> Iterator[Issue]:
        query = {"order_by": "updated_at", "sort": "desc"}
        query |= {} if closed_too else {"state": "opened"}
        listing = self._api.paginate(f"{gitlab_project(repo)}/issues", etag, **query)
        issues = (self._parse(repo, data) for data in listing)
        return takewhile(lambda issue: issue.updated_at >= start, issues)

    def _path(self, target: IssueTarget) -> str:
        return f"{gitlab_project(target.repo)}/issues/{target.number}"

    def _parse(self, repo: str, data: Json) -> Issue:
        return Issue(
            repo=repo,
            number=data["iid"],
            title=data["title"],
            description=data["description"] or "",
            author=gitlab_user(data["author"]),
            is_open=data["state"] == "opened",
            created_at=time_of(data),
            updated_at=time_of(data, "updated_at"),
            labels=tuple(data["labels"]),
            url=data["web_url"],
            is_confidential=data["confidential"],
        )


def _graphql_user(actor: Json | None) -> User:
    """With no ID, as GitHub's roles go by the login."""
    if not actor:
        return NOBODY
    return User(0, actor["login"] + ("[bot]" if actor["__typename"] == "Bot" else ""))


BY_FORGE: dict[str, type[Issues]]
BY_FORGE = {"github": GitHubIssues, "gitea": GiteaIssues, "gitlab": GitLabIssues}
