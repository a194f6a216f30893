"""The requests that an event holds, and what the agent is told of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from harness.forges.api.comments import Comment
from harness.forges.api.events import ForgeEvent
from harness.forges.api.forge import Forge
from harness.forges.api.posts import Post
from harness.forges.api.pull_requests import PullRequest
from harness.forges.api.reviews import Thread
from harness.forges.git.diff import Diff, read_files
from harness.forges.markdown import has_marker
from harness.forges.review.conversation import Conversation
from harness.forges.review.text import code_block
from harness.forges.targets import Target
from harness.forges.verbs.current_run import CurrentRun
from harness.model.text import one_line
from harness.payloads.filters import after_command

MAX_TEXT = 16_000
MAX_THREAD = 30
"""The earlier comments of a thread that the agent gets, besides its first."""
MAX_HUNK_LINES = 20
MAX_REVIEW_DELAY = timedelta(minutes=1)
"""How far the time in Gitea's event may be from that of the review that it tells of."""


def find_requests(posts: Sequence[Post], event: ForgeEvent[Target], command: str) -> list[Post]:
    """A comment's event holds one request. Gitea's event for a review may hold any number."""
    own = [post for post in posts if post.comment.author.id == event.sender.id]
    if event.comment_id is not None:
        return [post for post in own if post.comment.id == event.comment_id]
    if event.comment is not None:
        return [post for post in own if post.comment.text == event.comment][-1:]
    return [
        post
        for post in posts_in_review(posts, event)
        if after_command(post.comment.text, command) is not None
        and not has_marker(post.comment.text)
    ]


def posts_in_review(posts: Sequence[Post], event: ForgeEvent[Target]) -> list[Post]:
    """Those of the review that Gitea's event tells of, which only its time identifies."""
    own = [p for p in posts if p.comment.author.id == event.sender.id and p.comment.review_id]
    if not (own and (reviewed_at := event.updated_at)):
        return []
    nearest = min((post.published_at for post in own), key=lambda at: abs(at - reviewed_at))
    is_near = abs(nearest - reviewed_at) <= MAX_REVIEW_DELAY
    return [post for post in own if is_near and post.published_at == nearest]


def has_trusted_head(forge: Forge, pull_request: PullRequest) -> bool:
    if not pull_request.from_fork:
        return True
    return forge.access.may_write(pull_request.repo, forge.history.sender(pull_request))


def covers_head(forge: Forge, pull_request: PullRequest, asked_at: datetime | None) -> bool:
    """A comment names no commit, and an outsider may have pushed since it was written."""
    if has_trusted_head(forge, pull_request):
        return True
    pushed_at = forge.reviews.last_push(pull_request)
    # Times are in whole seconds, so a push in the same second may be the later of the two.
    return bool(asked_at and pushed_at and pushed_at < asked_at)


def as_asked(pull_request: PullRequest, event: ForgeEvent[Target]) -> PullRequest:
    """With only the title and description that the event's sender can have read."""
    if event.may_be_edited:
        note = "[The title and description are left out, as they may have changed since.]"
        return replace(pull_request, title=note, description="")
    return replace(pull_request, title=event.title or "", description=event.description or "")


def describe_requests(
    run: CurrentRun, event: ForgeEvent[Target], conversation: Conversation
) -> str:
    """Markdown about those that `reply` took on, if any."""
    if not run.state.request_ids:
        return ""
    parts = []
    for post in run.posts:
        if post.comment.id in run.state.request_ids:
            parts.append(f"## The request, from {event.sender.login}")
            if post.thread:
                parts += _place(post.thread, run.diff)
                parts += _earlier(post.thread, post.comment, conversation)
            # The event's text is what was approved, whatever has been edited since.
            text = event.comment or post.comment.text
            parts += ["They ask:", code_block(text[:MAX_TEXT])]
    return "".join(f"{part}\n\n" for part in parts)


def _place(thread: Thread, diff: Diff) -> Iterator[str]:
    if not thread.path:
        return
    path, line = thread.path, thread.line
    yield "It is in a thread on:\n\n" + code_block(f"{one_line(path)}:{line or 1}")
    lines = thread.hunk.splitlines()
    if line and not lines:
        commit = diff.base if thread.is_on_removed_line else diff.head
        lines = read_files(diff.git, commit, [path]).get(path, "").split("\n")[:line]
    if line and lines:
        excerpt = "\n".join(lines[-MAX_HUNK_LINES:])[-MAX_TEXT:]
        yield f"That line is the last of these:\n\n{code_block(excerpt)}"


def _earlier(thread: Thread, request: Comment, conversation: Conversation) -> Iterator[str]:
    """An outsider's words are left out, since the agent's work will be pushed."""
    earlier = [c for c in thread.comments if c.id < request.id and not c.is_internal]
    for comment in earlier[:1] + earlier[1:][-MAX_THREAD:]:
        author, text = comment.author, comment.text
        if author.id == conversation.bot.id and has_marker(text):
            without_marker = text.partition("\n")[2]
            yield f"Harness wrote there:\n\n{code_block(without_marker[:MAX_TEXT])}"
        elif conversation.may_write(author):
            yield f"{author.login} wrote there:\n\n{code_block(text[:MAX_TEXT])}"
        else:
            yield f"A comment there by {author.login}, who has no write access, is left out."
