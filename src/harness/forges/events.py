"""Where a forge's payloads keep each fact.

One description serves the steps that read an event, the poll that writes one and the recipes that
filter and key them, so the three cannot disagree.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness.forges.errors import ForgeError
from harness.forges.model import Comment, Pull, PullId, User, is_commit, is_repository
from harness.model.records import Json
from harness.payloads.lookup import MISSING, look_up

MAX_TEXT = 32_000
"""Of a polled description or comment, so that its line fits a poll's limit."""


class PullEvent(NamedTuple):
    """Something that happened on a pull request."""

    repo: str
    number: int
    sender: User
    head: str | None
    """The commit that it announces. A comment announces none."""
    comment: str | None
    is_news: bool
    """False for an update that brought no commit."""

    @property
    def pull(self) -> PullId:
        return PullId(self.repo, self.number)


@dataclass(frozen=True)
class Shape:
    """One kind of event. But for `name`, each string is a dotted path in its payload."""

    name: str
    repo: str
    number: str
    title: str
    description: str
    sender_id: str
    sender_login: str
    match: dict[str, list[Any]]
    """The filter that passes new work. A polled event has the first value of each path."""
    head: str | None = None
    comment: str | None = None
    pull_url: str | None = None
    """Where only this tells a pull request from an issue."""
    empty_update: dict[str, object] = field(default_factory=dict)
    """What marks an event that passes `match`, and yet brings no commit."""

    def read(self, payload: Any) -> PullEvent | None:
        """None if the payload is of another kind."""

        def at(path: str | None) -> Any:
            return look_up(payload, path.split(".")) if path else None

        if MISSING in (at(self.number), at(self.head), at(self.comment)):
            return None
        empty = self.empty_update and all(at(p) == v for p, v in self.empty_update.items())
        match at(self.repo), at(self.number), at(self.sender_id), at(self.sender_login):
            case str(repo), int(number), int(id), str(login) if is_repository(repo):
                head, comment = at(self.head), at(self.comment)
                if (head is None or is_commit(str(head))) and isinstance(comment, str | None):
                    return PullEvent(repo, number, User(id, login), head, comment, not empty)
        raise ForgeError(f'the "{self.name}" event has no valid repository, commit or sender')

    def write(self, pull: Pull, address: str, comment: Comment | None = None) -> Json:
        sender = comment.author if comment else pull.author
        facts: dict[str | None, object] = {path: wanted[0] for path, wanted in self.match.items()}
        facts |= {
            self.repo: pull.repo,
            self.number: pull.number,
            self.title: pull.title,
            self.description: pull.description[:MAX_TEXT],
            self.sender_id: sender.id,
            self.sender_login: sender.login,
            self.head: pull.head,
            self.comment: comment and comment.text[:MAX_TEXT],
            self.pull_url: address,
        }
        payload: Json = {"event": self.name}
        for path, value in facts.items():
            if path:
                *parents, key = path.split(".")
                holder = payload
                for parent in parents:
                    holder = holder.setdefault(parent, {})
                holder[key] = value
        return payload
