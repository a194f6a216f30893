"""GitLab, where a pull request is a merge request and a comment is a note."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from urllib.parse import quote

from harness.forges.api import ETag
from harness.forges.base import Forge
from harness.forges.errors import ForgeRefused
from harness.forges.events import Shape
from harness.forges.model import Comment, Pull, PullId, Repository, Status, User
from harness.model.records import Json, omit_none
from harness.payloads.lookup import MISSING

_DEVELOPER, _MAINTAINER = 30, 40
_STATES = {"failure": "failed", "cancelled": "canceled"}


class GitLab(Forge):
    verify = "gitlab"
    public_url = "https://gitlab.com"
    token_needs = "the scope api"
    comment_limit = 1_000_000
    pull_ref = "refs/merge-requests/{}/head"
    pull_event = Shape(
        "Merge Request Hook",
        repo="project.path_with_namespace",
        number="object_attributes.iid",
        title="object_attributes.title",
        description="object_attributes.description",
        sender_id="user.id",
        sender_login="user.username",
        head="object_attributes.last_commit.id",
        match={"object_attributes.action": ["open", "reopen", "update"]},
        empty_update={"object_attributes.action": "update", "object_attributes.oldrev": MISSING},
    )
    comment_event = replace(
        pull_event,
        name="Note Hook",
        number="merge_request.iid",
        title="merge_request.title",
        description="merge_request.description",
        head=None,
        comment="object_attributes.note",
        match={
            "object_attributes.action": ["create"],
            "object_attributes.noteable_type": ["MergeRequest"],
        },
        empty_update={},
    )

    def account(self) -> User:
        return _user(self.api.get("user"))

    def repository(self, repo: str) -> Repository:
        found = self.api.get(_project(repo))
        # The project's own `permissions` leaves out what a shared group grants.
        level = self._access_level(repo, self.account())
        name, default_branch = found["path_with_namespace"], found.get("default_branch")
        return Repository(name, default_branch, level >= _DEVELOPER, level >= _MAINTAINER)

    def may_write(self, repo: str, user: User) -> bool:
        return self._access_level(repo, user) >= _DEVELOPER

    def pull(self, repo: str, number: int) -> Pull | None:
        found = self.api.find(f"{_project(repo)}/merge_requests/{number}")
        return _pull(repo, found) if found else None

    def pulls(self, repo: str, *, closed_too: bool, etag: ETag) -> Iterator[Pull]:
        path, state = f"{_project(repo)}/merge_requests", "all" if closed_too else "opened"
        for found in self.api.each(path, etag, state=state, order_by="updated_at", sort="desc"):
            if found["sha"]:  # none while its branch does not exist
                yield _pull(repo, found)

    def comments(self, pull: PullId) -> Iterator[Comment]:
        for found in self.api.each(self._comments_path(pull), order_by="created_at", sort="asc"):
            if not found["system"]:
                created_at = datetime.fromisoformat(found["created_at"])
                yield Comment(found["id"], _user(found["author"]), found["body"], created_at)

    def edit_comment(self, pull: PullId, comment: int, text: str) -> None:
        self.api.send("PUT", f"{self._comments_path(pull)}/{comment}", {"body": text})

    def set_status(self, pull: PullId, status: Status) -> None:
        found = self.pull(pull.repo, pull.number)
        body = omit_none(
            state=_STATES.get(status.state, status.state),
            name=status.name,
            description=status.description,
            # GitLab looks for a branch that holds the commit, and a fork's is in none.
            ref=self.pull_ref.format(pull.number) if found and found.from_fork else None,
        )
        try:
            self.api.send("POST", f"{_project(pull.repo)}/statuses/{status.commit}", body)
        except ForgeRefused as refusal:
            if "from :pending" not in str(refusal):  # left so by a run that was cut short
                raise

    def _access_level(self, repo: str, user: User) -> int:
        member = self.api.find(f"{_project(repo)}/members/all/{user.id}")
        return member["access_level"] if member and member["state"] == "active" else 0

    def _api_url(self) -> str:
        return f"{self.url}/api/v4"

    def _comments_path(self, pull: PullId) -> str:
        return f"{_project(pull.repo)}/merge_requests/{pull.number}/notes"

    def _hooks_path(self, repo: str) -> str:
        return f"{_project(repo)}/hooks"

    def _hook_url(self, hook: Json) -> str | None:
        return hook.get("url")

    def _new_hook(self, url: str, secret: str) -> Json:
        events = {"merge_requests_events": True, "note_events": True, "push_events": False}
        return {"url": url, "token": secret, **events}


def _project(repo: str) -> str:
    return f"projects/{quote(repo, safe='')}"


def _user(found: Json) -> User:
    return User(found["id"], found["username"])


def _pull(repo: str, found: Json) -> Pull:
    source = found["source_project_id"]
    return Pull(
        repo=repo,
        number=found["iid"],
        title=found["title"],
        description=found["description"] or "",
        author=_user(found["author"]),
        is_open=found["state"] == "opened",
        updated_at=datetime.fromisoformat(found["updated_at"]),
        head=found["sha"],
        base_branch=found["target_branch"],
        branch=found["source_branch"],
        source=str(source) if source else None,
        from_fork=source != found["target_project_id"],
    )
