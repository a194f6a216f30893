"""Where a forge's webhook payloads keep each fact.

One mapping serves the verbs that read an event, the poll that writes one and the recipes that
filter them, so the three cannot disagree.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, TypeVar

from harness.forges import targets
from harness.forges.api.access import User
from harness.forges.errors import ForgeError
from harness.model.records import Json
from harness.payloads.lookup import MISSING, look_up

T = TypeVar("T", bound=targets.Target, covariant=True)

MAX_POLLED_TEXT = 32_000
"""The characters kept of a description or comment, so that its line fits a poll's limit."""
MAY_BE_EDITED = "may_be_edited"
"""The key by which a poll tells that the title or description may be later than the event."""
REQUESTED_AT = "requested_at"
"""The key by which a poll tells when a review was asked for, by the forge's clock."""


@dataclass(frozen=True)
class ForgeEvent(Generic[T]):
    target: T
    sender: User
    head: str | None
    """The commit that the event announces. A comment announces none."""
    comment: str | None
    is_empty_update: bool
    """True for an update to a pull request that brought no commit."""
    is_push: bool = False
    """Whether the sender brought `head`, by opening, reopening or pushing to a pull request."""
    reviewer_ids: Sequence[int] = ()
    """The users whom the sender has just asked for a review."""
    requested_at: datetime | None = None
    comment_id: int | None = None
    is_internal: bool = False
    """Whether the comment is for the project's members only."""
    updated_at: datetime | None = None
    """When it happened, for finding a review or a label that the event gives no ID of."""
    title: str | None = None
    description: str | None = None
    may_be_edited: bool = False
    is_new_issue: bool = False
    added_labels: Sequence[str] | None = ()
    """None if the labels have changed and the event does not say how, as Gitea's does not."""
    is_failed_check: bool = False
    hides_comments: bool = False
    """True for Gitea's event for a review, whose comments have to be fetched."""

    @property
    def may_add_labels(self) -> bool:
        return self.added_labels is None or bool(self.added_labels)


PullRequestEvent = ForgeEvent[targets.PullRequestTarget]


@dataclass(frozen=True)
class EventMapping:
    """One kind of event. Each string except `name` is a dotted path into its payload."""

    name: str
    target: type[targets.Target]
    repo: str
    sender_id: str
    sender_login: str
    number: str | None = None
    title: str | None = None
    description: str | None = None
    head: str | None = None
    comment: str | None = None
    comment_id: str | None = None
    review_text: str | None = None
    """That of a review whose other comments the event leaves out, as Gitea's does."""
    is_internal: bool = False
    updated_at: str | None = None
    is_new_issue: bool = False
    hides_labels: bool = False
    """Whether it tells of a change of labels, but not of which."""
    labels: str | None = None
    """The label that was added, GitLab's `previous` and `current` lists, or a new issue's list."""
    status_name: str | None = None
    reviewer: str | None = None
    """A user, or GitLab's `previous` and `current` lists of users."""
    pull_request_url: str | None = None
    """Set if only this path tells a pull request from an issue."""
    label_name: str | None = None
    present: str | None = None
    """A path without which the event is of no interest."""
    absent: str | None = None
    """A path that only another kind of event has."""
    when: dict[str, object] = field(default_factory=dict)
    """Values that tell this kind of event from another with the same paths."""
    match: dict[str, list[Any]] = field(default_factory=dict)
    """The filter that passes new work."""
    empty_update: dict[str, object] = field(default_factory=dict)
    """Values that mark an event which passes `match` but brings no commit."""

    def fits(self, payload: Any) -> bool:
        own_paths = [self.number, self.head, self.comment, self.reviewer, self.pull_request_url]
        required = [path for path in own_paths if path] or [self.repo, self.sender_id]
        has_paths = all(_at(payload, path) not in (MISSING, None) for path in required)
        is_other_kind = _at(payload, self.absent) not in (MISSING, None)
        return has_paths and not is_other_kind and _has_values(payload, self.when)

    def read(self, payload: Any) -> ForgeEvent[targets.Target]:
        paths = (self.repo, self.number, self.head, self.comment, self.sender_id, self.sender_login)
        repo, number, head, comment, user_id, login = (_at(payload, path) for path in paths)
        checks = (
            isinstance(repo, str) and targets.is_repository_name(repo),
            head is None or targets.is_commit_id(str(head)),
            isinstance(number, int | None) and isinstance(comment, str | None),
            isinstance(user_id, int) and isinstance(login, str),
        )
        if not all(checks):
            raise ForgeError(f'the "{self.name}" event has no valid repository, commit or sender')
        target: targets.Target = targets.RepositoryTarget(repo)
        if issubclass(self.target, targets.PullRequestTarget | targets.IssueTarget):
            target = self.target(repo, number)
        elif self.target is targets.CommitTarget:
            target = targets.CommitTarget(repo, head)
        is_empty_update = bool(self.empty_update) and _has_values(payload, self.empty_update)
        is_wanted = all(_at(payload, path) in allowed for path, allowed in self.match.items())
        is_commit = self.target is targets.CommitTarget
        is_push = bool(head) and is_wanted and not (is_commit or is_empty_update or self.reviewer)
        reviewer_ids = _reviewer_ids(_at(payload, self.reviewer)) if self.reviewer else ()
        comment_id, description = _at(payload, self.comment_id), _at(payload, self.description)
        title = _at(payload, self.title)
        return ForgeEvent(
            target=target,
            sender=User(user_id, login),
            head=head,
            comment=comment,
            is_empty_update=is_empty_update,
            is_push=is_push,
            reviewer_ids=reviewer_ids,
            requested_at=_time(_at(payload, REQUESTED_AT)),
            comment_id=comment_id if isinstance(comment_id, int) else None,
            is_internal=self.is_internal,
            updated_at=_time(_at(payload, self.updated_at)),
            title=title if isinstance(title, str) else None,
            description=description if isinstance(description, str) else None,
            may_be_edited=_at(payload, MAY_BE_EDITED) is True,
            is_new_issue=self.is_new_issue,
            added_labels=None if self.hides_labels else _added_labels(_at(payload, self.labels)),
            is_failed_check=is_commit and bool(self.match) and is_wanted,
            hides_comments=bool(self.review_text),
        )

    def write(self, actions: Collection[str] = (), **facts: object) -> Json:
        """A payload that passes `match`, with one of `actions` if it allows any.

        Each fact is named after the field that has its path.
        """
        values = {
            path: next((value for value in allowed if value in actions), allowed[0])
            for path, allowed in self.match.items()
        }
        values |= {path: fact for name, fact in facts.items() if (path := getattr(self, name))}
        payload: Json = {"event": self.name}
        for path, value in values.items():
            *parents, key = path.split(".")
            table = payload
            for parent in parents:
                table = table.setdefault(parent, {})
            table[key] = value
        return payload


def _reviewer_ids(change: Json) -> list[int]:
    earlier = {user["id"] for user in change.get("previous", [])}
    users = change.get("current", [change])
    return [user["id"] for user in users if user["id"] not in earlier or user.get("re_requested")]


def _added_labels(change: object) -> list[str]:
    match change:
        case {"name": str(name)}:
            return [name]
        case {"previous": list(previous), "current": list(current)}:
            earlier = _added_labels(previous)
            return [name for name in _added_labels(current) if name not in earlier]
        case list(labels):
            return [label["title"] for label in labels]
    return []


def _time(text: object) -> datetime | None:
    """GitLab may end one in " UTC"."""
    return datetime.fromisoformat(text.replace(" UTC", "Z")) if isinstance(text, str) else None


def _at(payload: Any, path: str | None) -> Any:
    return look_up(payload, path.split(".")) if path else None


def _has_values(payload: Any, values: dict[str, object]) -> bool:
    return all(_at(payload, path) == value for path, value in values.items())
