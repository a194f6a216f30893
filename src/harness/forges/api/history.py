"""Who did what to a pull request. A webhook names its sender, but a poll has to ask."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from harness.forges.api.access import NOBODY, User, github_user, gitlab_project, gitlab_user
from harness.forges.api.client import MAX_PAGES, ApiClient, Resource, time_of
from harness.forges.api.pull_requests import PullRequest
from harness.forges.errors import ApiError, ForgeError
from harness.forges.targets import IssueTarget, PullRequestTarget
from harness.model.records import Json

_SAME_REQUEST = timedelta(seconds=5)
"""What a forge records within this time may be the work of one request."""


class Action(NamedTuple):
    kind: Literal["open", "push", "reopen", "review_request"]
    user: User
    at: datetime
    reviewer: str | None = None
    """The login of whoever was asked."""


class History(Resource, ABC):
    def sender(self, pull_request: PullRequest, action: Action | None = None) -> User:
        """Who answers for the head: whoever took the action, unless someone has pushed since.

        By default the action is the opening. Anyone may open a pull request from another's fork.
        """
        action = action or Action("open", pull_request.author, pull_request.created_at)
        push = self.push(pull_request)
        if push and push.at < action.at:
            return action.user
        if push and push.user != NOBODY:
            return push.user
        if not pull_request.from_fork:
            return action.user
        fork_owner = (pull_request.head_repo or "").rpartition("/")[0]
        return pull_request.author if fork_owner == pull_request.author.login else NOBODY

    @abstractmethod
    def push(self, pull_request: PullRequest) -> Action | None:
        """The push that brought the head, if the forge tells of it."""

    @abstractmethod
    def actions(self, pull_request: PullRequest) -> Iterator[Action]:
        """Each reopening, and each request for a review."""

    def _first_page(self, path: str, **query: str) -> list[Any]:
        """Empty for a fork that the token cannot see."""
        try:
            return list(self._api.get(path, **query))
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            return []


class GitHubHistory(History):
    def push(self, pull_request: PullRequest) -> Action | None:
        if not pull_request.head_repo:
            return None
        ref = f"refs/heads/{pull_request.head_branch}"
        latest = self._first_page(f"repos/{pull_request.head_repo}/activity", ref=ref, per_page="1")
        if not latest or latest[0]["after"] != pull_request.head:
            return None
        return Action("push", github_user(latest[0]["actor"]), time_of(latest[0], "timestamp"))

    def actions(self, pull_request: PullRequest) -> Iterator[Action]:
        path = f"repos/{pull_request.repo}/issues/{pull_request.number}/events"
        for data in self._api.paginate(path):
            if data["event"] == "reopened":
                yield Action("reopen", github_user(data["actor"]), time_of(data))
            elif data["event"] == "review_requested" and data.get("requested_reviewer"):
                asker, asked = data["review_requester"], data["requested_reviewer"]
                yield Action("review_request", github_user(asker), time_of(data), asked["login"])


class GiteaHistory(History):
    def push(self, pull_request: PullRequest) -> Action | None:
        timeline = list(gitea_timeline(self._api, pull_request))
        if not (pushes := [entry for entry in timeline if entry["type"] == "pull_push"]):
            return None
        if (json.loads(pushes[-1]["body"])["commit_ids"] or [])[-1:] != [pull_request.head]:
            return None
        at, user = time_of(pushes[-1]), github_user(pushes[-1]["user"])
        # A change of base replaces the record of every push by one in the changer's name.
        changes = (time_of(entry) for entry in timeline if entry["type"] == "change_target_branch")
        is_rewritten = any(abs(at - changed_at) <= _SAME_REQUEST for changed_at in changes)
        return Action("push", NOBODY if is_rewritten else user, at)

    def actions(self, pull_request: PullRequest) -> Iterator[Action]:
        for data in gitea_timeline(self._api, pull_request):
            user, asked = github_user(data["user"]), data["assignee"]
            if data["type"] == "reopen":
                yield Action("reopen", user, time_of(data))
            elif data["type"] == "review_request" and asked and not data["removed_assignee"]:
                yield Action("review_request", user, time_of(data), asked["login"])


def gitea_timeline(api: ApiClient, target: PullRequestTarget | IssueTarget) -> Iterator[Json]:
    """Its total is only that of a page. Inline comments are taken out of each page, so one empty
    page is not yet the end."""
    path, empty_pages = f"repos/{target.repo}/issues/{target.number}/timeline", 0
    for page in range(1, MAX_PAGES + 1):
        entries = api.get(path, limit="50", page=str(page)) or []
        yield from entries
        if (empty_pages := 0 if entries else empty_pages + 1) == 2:
            return
    raise ForgeError(f"{target} has over {MAX_PAGES} pages of history")


class GitLabHistory(History):
    def push(self, pull_request: PullRequest) -> Action | None:
        if not pull_request.head_repo:
            return None
        path = f"{gitlab_project(pull_request.head_repo)}/events"
        events = self._first_page(path, action="pushed", per_page="100")
        to_branch = (e for e in events if e["push_data"]["ref"] == pull_request.head_branch)
        latest = next(to_branch, None)
        if not latest or latest["push_data"]["commit_to"] != pull_request.head:
            return None
        return Action("push", gitlab_user(latest["author"]), time_of(latest))

    def actions(self, pull_request: PullRequest) -> Iterator[Action]:
        path = f"{gitlab_project(pull_request.repo)}/merge_requests/{pull_request.number}"
        for data in self._api.paginate(f"{path}/resource_state_events"):
            if data["state"] in ("reopened", "opened") and data["user"]:
                yield Action("reopen", gitlab_user(data["user"]), time_of(data))
        for data in self._api.paginate(f"{path}/notes"):
            # For the reviewers that it is opened with, a webhook tells only of the opening.
            is_later = time_of(data) > pull_request.created_at + _SAME_REQUEST
            if is_later and data["system"] and data["body"].startswith("requested review from"):
                asker = gitlab_user(data["author"])
                for word in data["body"].partition(" removed ")[0].split():
                    if word.startswith("@"):
                        yield Action("review_request", asker, time_of(data), word.strip("@,"))


BY_FORGE: dict[str, type[History]]
BY_FORGE = {"github": GitHubHistory, "gitea": GiteaHistory, "gitlab": GitLabHistory}
