"""The poll's events for issues: a new one, a label that was added, and a comment."""

import hashlib
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

from pydantic import AwareDatetime, BaseModel

from harness.forges.api.access import User
from harness.forges.api.client import ETag
from harness.forges.api.events import MAX_POLLED_TEXT, MAY_BE_EDITED, EventMapping
from harness.forges.api.forge import Forge
from harness.forges.api.issues import Issue
from harness.forges.markdown import has_marker
from harness.model.records import Json

ISSUE_KINDS = ("issue", "label", "issue_comment", "internal_issue_comment")
MAX_REMEMBERED = 500
"""The descriptions that a cursor holds, on a forge that does not tell of their edits."""
ROUNDING = timedelta(seconds=1)

_FIRST_LISTING = timedelta(days=365)


class IssuesCursor(BaseModel):
    etag: ETag = ETag()
    descriptions: dict[int, tuple[str, AwareDatetime]] | None = None
    """By an open issue's number, a digest of its description, and a time when it had that."""

    def note(self, issue: Issue) -> datetime:
        """Returns the time since which its description is known not to have changed."""
        known = self.descriptions = self.descriptions or {}
        digest = hashlib.sha256(issue.description.encode(errors="replace")).hexdigest()[:20]
        earlier, since = known.pop(issue.number, (None, None))
        since = since if since and earlier == digest else issue.updated_at
        if issue.is_open:
            known[issue.number] = digest, since
        if len(known) > MAX_REMEMBERED:
            del known[next(iter(known))]
        return since


def issue_events(
    forge: Forge, repo: str, cursor: IssuesCursor, start: datetime, on: Collection[str]
) -> Iterator[Json]:
    issues = forge.issues
    if not issues.tells_description_edits and cursor.descriptions is None:
        cursor.descriptions, earliest = {}, start - _FIRST_LISTING
        for issue in issues.updated_since(repo, earliest, closed_too=False, etag=ETag()):
            cursor.note(issue)
    if recent := issues.updated_since(repo, start, closed_too=True, etag=cursor.etag):
        cursor.etag = ETag()  # another change in the same second may leave the listing as it is
    for issue in recent:
        unchanged_since = None if issues.tells_description_edits else cursor.note(issue)
        if not issue.is_confidential:  # as the webhook does not tell of those
            yield from _Changes(forge, issue, unchanged_since).since(start, on)


class _Changes:
    def __init__(self, forge: Forge, issue: Issue, unchanged_since: datetime | None) -> None:
        self._forge, self._issue, self._unchanged_since = forge, issue, unchanged_since

    def since(self, start: datetime, on: Collection[str]) -> Iterator[Json]:
        issue = self._issue
        if "issue" in on and issue.created_at >= start:
            yield self._event(
                self._forge.kind.issue_event, "opened", issue.author, issue.created_at
            )
        if "label" in on:
            yield from self._labels(start)
        if "issue_comment" in on or "internal_issue_comment" in on:
            yield from self._comments(start)

    def _labels(self, start: datetime) -> Iterator[Json]:
        kind = self._forge.kind
        for each in self._forge.issues.labellings(self._issue):
            if each.at >= start:
                added = {"previous": [], "current": [{"title": each.label}]}
                labels = added if kind.name == "gitlab" else {"name": each.label}
                name = f"label/{each.id}"
                yield self._event(kind.label_event[0], name, each.user, each.at, labels=labels)

    def _comments(self, start: datetime) -> Iterator[Json]:
        kind = self._forge.kind
        for each in self._forge.comments.oldest_first(self._issue):
            if each.created_at >= start and not has_marker(each.text):
                mapping = kind.issue_comment_event
                if each.is_internal and kind.internal_issue_comment_event:
                    mapping = kind.internal_issue_comment_event
                facts = {"comment": each.text[:MAX_POLLED_TEXT], "comment_id": each.id}
                name = f"comment/{each.id}"
                yield self._event(mapping, name, each.author, each.created_at, **facts)

    def _event(
        self, mapping: EventMapping, name: str, sender: User, at: datetime, **facts: object
    ) -> Json:
        issue = self._issue
        payload = mapping.write(
            (),
            repo=issue.repo,
            number=issue.number,
            title=issue.title,
            description=issue.description[:MAX_POLLED_TEXT],
            sender_id=sender.id,
            sender_login=sender.login,
            updated_at=at.isoformat(),
            **facts,
        )
        if self._unchanged_since and self._unchanged_since > at + ROUNDING:
            payload[MAY_BE_EDITED] = True
        return {"id": f"{issue}/{name}", "subject": f"{issue} {issue.title}", **payload}
