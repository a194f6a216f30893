"""`harness forge poll`: the events that a webhook would have sent, found through the API.

An idle repository costs one request, and a pull request with recent activity one more.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, TypeAdapter, ValidationError

from harness.forges.api.client import ETag
from harness.forges.api.comments import Comment
from harness.forges.api.forge import Forge
from harness.forges.api.pull_requests import PullRequest
from harness.forges.errors import ApiError, ForgeError
from harness.forges.markdown import has_marker
from harness.model.records import Json

OVERLAP = timedelta(minutes=2)
"""How far each poll looks behind the last, since a forge may list a change late."""
FIRST_POLL_COMMENTS = timedelta(days=1)
"""How far back a first poll reads comments, so that a lost cursor repeats no old request."""
MAX_TEXT = 32_000
"""The characters kept of a description or comment, so that its line fits a poll's limit."""

_EPOCH = datetime.fromtimestamp(0, UTC)


class _Cursor(BaseModel):
    began: AwareDatetime
    """Changes from before this are ignored."""
    polled: AwareDatetime | None = None
    etag: ETag = ETag()
    heads: dict[int, str] = {}
    """The head of each open pull request, by its number."""


_Cursors = TypeAdapter(dict[str, _Cursor])


def poll(
    forge: Forge, repos: Sequence[str], state: Path | None, since: datetime | None
) -> Iterator[Json]:
    """Yields events, oldest first, and saves the cursors after the last."""
    try:
        saved = _Cursors.validate_json(state.read_bytes()) if state and state.exists() else {}
    except ValidationError:
        raise ForgeError("the cursor is another command's; give the source a new name") from None
    cursors = {repo: saved.get(repo) or _Cursor(began=since or _EPOCH) for repo in repos}
    errors = []
    for repo, cursor in cursors.items():
        try:
            yield from _new_events(forge, repo, cursor)
        except ApiError as error:  # a deleted repository must not hold up the others
            errors.append(error)
    if errors:
        raise errors[0]
    if state:
        state.write_bytes(_Cursors.dump_json(cursors))


def _new_events(forge: Forge, repo: str, cursor: _Cursor) -> Iterator[Json]:
    if cursor.polled:
        start = max(cursor.began, cursor.polled - OVERLAP)
        listing = forge.pull_requests.latest_first(repo, closed_too=True, etag=cursor.etag)
        recent = list(takewhile(lambda pr: pr.updated_at >= start, listing))
    else:
        all_open = list(forge.pull_requests.latest_first(repo, closed_too=False, etag=cursor.etag))
        recent = [pr for pr in all_open if pr.updated_at >= cursor.began]
        cursor.heads = {pr.number: pr.head for pr in all_open if pr.updated_at < cursor.began}
        start = max(cursor.began, forge.api.server_time - FIRST_POLL_COMMENTS)
    cursor.polled = forge.api.server_time
    if recent:  # another comment in the same second may leave the listing unchanged
        cursor.etag = ETag()
    for pull_request in reversed(recent):
        if not pull_request.is_open:
            cursor.heads.pop(pull_request.number, None)
            continue
        if cursor.heads.get(pull_request.number) != pull_request.head:
            cursor.heads[pull_request.number] = pull_request.head
            yield _event(forge, pull_request)
        if pull_request.updated_at >= start:
            for comment in forge.comments.oldest_first(pull_request):
                if comment.created_at >= start and not has_marker(comment.text):
                    yield _event(forge, pull_request, comment)


def _event(forge: Forge, pull_request: PullRequest, comment: Comment | None = None) -> Json:
    mapping = forge.kind.comment_event if comment else forge.kind.pull_request_event
    sender = comment.author if comment else pull_request.author
    payload = mapping.write(
        repo=pull_request.repo,
        number=pull_request.number,
        title=pull_request.title,
        description=pull_request.description[:MAX_TEXT],
        sender_id=sender.id,
        sender_login=sender.login,
        head=pull_request.head,
        comment=comment and comment.text[:MAX_TEXT],
        pull_request_url=forge.url,
    )
    suffix = f"/comment/{comment.id}" if comment else f"@{pull_request.head}"
    subject = f"{pull_request} {pull_request.title}"
    return {"id": f"{pull_request}{suffix}", "subject": subject, **payload}
