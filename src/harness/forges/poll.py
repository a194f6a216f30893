"""`harness forge poll`: the events that a webhook would have sent, found through the API.

An idle repository costs one request, and only a pull request with recent activity costs more.
The kinds of event in `ON_REQUEST` have to be asked for: most cost requests of their own, and a
harness with no filter would take a `close` for new work.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, TypeAdapter, ValidationError

from harness.forges.api.access import NOBODY, User
from harness.forges.api.client import ETag
from harness.forges.api.events import MAX_POLLED_TEXT, MAY_BE_EDITED, REQUESTED_AT, EventMapping
from harness.forges.api.forge import Forge
from harness.forges.api.posts import Post
from harness.forges.api.pull_requests import PullRequest
from harness.forges.errors import ApiError, ForgeError, TryLater
from harness.forges.markdown import has_marker
from harness.forges.poll_checks import ChecksCursor, failed_checks
from harness.forges.poll_issues import ISSUE_KINDS, ROUNDING, IssuesCursor, issue_events
from harness.model.records import Json

ON_REQUEST = ("close", "failed_check", *ISSUE_KINDS)
OVERLAP = timedelta(minutes=2)
"""How far each poll looks behind the last, since a forge may list a change late."""
FIRST_POLL_COMMENTS = timedelta(days=1)
"""How far back a first poll reads comments and issues, so that a lost cursor repeats little."""

_EPOCH = datetime.fromtimestamp(0, UTC)


class _Cursor(BaseModel):
    began: AwareDatetime
    """Changes from before this are ignored."""
    polled: AwareDatetime | None = None
    etag: ETag = ETag()
    heads: dict[int, str] = {}
    """The head of each open pull request, by its number."""
    bases: dict[int, str] = {}
    drafts: dict[int, bool] = {}
    count: int = 0
    """The polls that have succeeded. It gives a return to an earlier head an ID of its own."""
    checks: ChecksCursor | None = None
    issues: IssuesCursor = IssuesCursor()

    def note(self, pull_request: PullRequest) -> None:
        number = pull_request.number
        if pull_request.is_open:
            self.heads[number], self.bases[number] = pull_request.head, pull_request.base_branch
            self.drafts[number] = pull_request.is_draft
        else:
            for table in (self.heads, self.bases, self.drafts):
                table.pop(number, None)


_Cursors = TypeAdapter(dict[str, _Cursor])


def poll(
    forge: Forge,
    repos: Sequence[str],
    state: Path | None,
    since: datetime | None,
    on: Collection[str] = (),
) -> Iterator[Json]:
    """Yields events, oldest first, and saves the cursors after the last."""
    try:
        saved = _Cursors.validate_json(state.read_bytes()) if state and state.exists() else {}
    except ValidationError:
        raise ForgeError("the cursor is another command's; give the source a new name") from None
    if not saved.keys() >= set(repos):
        saved = _renamed(forge, {old: saved[old] for old in saved if old not in repos}) | saved
    cursors = {repo: saved.get(repo) or _Cursor(began=since or _EPOCH) for repo in repos}
    errors = []
    for repo, cursor in cursors.items():
        try:
            start = max(cursor.began, cursor.polled - OVERLAP) if cursor.polled else cursor.began
            is_first = not cursor.polled
            yield from _new_events(forge, repo, cursor, on)
            if any(kind in on for kind in ISSUE_KINDS):
                earliest = forge.api.server_time - FIRST_POLL_COMMENTS if is_first else start
                yield from issue_events(forge, repo, cursor.issues, max(start, earliest), on)
            if "failed_check" in on:
                cursor.checks = cursor.checks or ChecksCursor(began=start)
                yield from failed_checks(forge, repo, cursor.checks, start)
        except ForgeError as error:  # a deleted repository must not hold up the others
            if isinstance(error, TryLater) and error.seconds:
                raise
            errors.append(error)
    if errors:
        raise errors[0]
    if state:
        state.write_bytes(_Cursors.dump_json(cursors))


def _renamed(forge: Forge, unused: dict[str, _Cursor]) -> dict[str, _Cursor]:
    """By each repository's present name, so that a poll under that name goes on from there."""
    cursors = {}
    for old_name, cursor in unused.items():
        with suppress(ApiError):
            cursors[forge.access.repository(old_name).name] = cursor
    return cursors


def _new_events(forge: Forge, repo: str, cursor: _Cursor, on: Collection[str]) -> Iterator[Json]:
    if cursor.polled:
        start = max(cursor.began, cursor.polled - OVERLAP)
        listing = forge.pull_requests.latest_first(repo, closed_too=True, etag=cursor.etag)
        recent = list(takewhile(lambda pr: pr.updated_at >= start, listing))
    else:
        all_open = list(forge.pull_requests.latest_first(repo, closed_too=False, etag=cursor.etag))
        recent = [pr for pr in all_open if pr.updated_at >= cursor.began]
        for pull_request in all_open[len(recent) :]:
            cursor.note(pull_request)
        start = max(cursor.began, forge.api.server_time - FIRST_POLL_COMMENTS)
    polled = forge.api.server_time
    if recent:  # another comment in the same second may leave the listing unchanged
        cursor.etag = ETag()
    for pull_request in reversed(recent):
        if pull_request.is_open:
            yield from _changes(forge, pull_request, cursor, start)
        elif "close" in on and pull_request.number in cursor.heads:
            # The listing does not say who closed it.
            yield _event(
                forge, forge.kind.close_event, pull_request, f"/close/{cursor.count}", NOBODY
            )
        if pull_request.updated_at >= start:
            for post in forge.posts.oldest_first(pull_request):
                if post.published_at >= start and not has_marker(post.comment.text):
                    yield _comment_event(forge, pull_request, post)
        cursor.note(pull_request)
    cursor.polled, cursor.count = polled, cursor.count + 1


def _changes(
    forge: Forge, pull_request: PullRequest, cursor: _Cursor, start: datetime
) -> Iterator[Json]:
    kind, history, number = forge.kind, forge.history, pull_request.number
    actions = [action for action in history.actions(pull_request) if action.at >= start]
    version = f"@{pull_request.head}/{cursor.count}"

    reopenings = (a for a in actions if a.kind == "reopen" and a.at > (cursor.polled or start))
    reopening = max(reopenings, key=lambda action: action.at, default=None)
    if reopening or cursor.heads.get(number) != pull_request.head:
        sender = history.sender(pull_request, reopening)
        names = ["reopened", "reopen"] if reopening else []
        yield _event(forge, kind.pull_request_event, pull_request, version, sender, names)

    has_new_base = cursor.bases.get(number, pull_request.base_branch) != pull_request.base_branch
    if has_new_base or (cursor.drafts.get(number) and not pull_request.is_draft):
        sender, names = history.sender(pull_request), [] if has_new_base else ["ready_for_review"]
        yield _event(forge, kind.edit_event, pull_request, f"{version}/edit", sender, names)

    for action in actions:
        if action.reviewer and action.reviewer == (bot := forge.access.token_owner()).login:
            user = bot._asdict()
            request = _event(
                forge,
                kind.review_request_event,
                pull_request,
                f"/review-request/{action.at.timestamp():.0f}",
                history.sender(pull_request, action),
                reviewer={"previous": [], "current": [user]} if kind.name == "gitlab" else user,
            )
            yield request | {REQUESTED_AT: action.at.isoformat()}


def _comment_event(forge: Forge, pull_request: PullRequest, post: Post) -> Json:
    kind, comment = forge.kind, post.comment
    mapping = kind.comment_event
    if comment.is_internal and kind.internal_comment_event:
        mapping = kind.internal_comment_event
    elif post.thread and kind.inline_comment_event:
        mapping = kind.inline_comment_event
    elif post.review_node:
        mapping = kind.review_event[0]
    facts = {"comment": comment.text[:MAX_POLLED_TEXT], "comment_id": comment.id}
    event = _event(
        forge, mapping, pull_request, f"/comment/{comment.id}", comment.author, (), **facts
    )
    if pull_request.updated_at > post.published_at + ROUNDING:
        event[MAY_BE_EDITED] = True
    return event


def _event(
    forge: Forge,
    mapping: EventMapping,
    pull_request: PullRequest,
    id_suffix: str,
    sender: User,
    actions: Sequence[str] = (),
    **facts: object,
) -> Json:
    payload = mapping.write(
        actions,
        repo=pull_request.repo,
        number=pull_request.number,
        title=pull_request.title,
        description=pull_request.description[:MAX_POLLED_TEXT],
        sender_id=sender.id,
        sender_login=sender.login,
        head=pull_request.head,
        pull_request_url=forge.url,
        **facts,
    )
    subject = f"{pull_request} {pull_request.title}"
    return {"id": f"{pull_request}{id_suffix}", "subject": subject, **payload}
