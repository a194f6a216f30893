"""`harness forge reply`."""

import json
from contextlib import suppress
from urllib.parse import urljoin

import click

from harness.forges.api.events import ForgeEvent
from harness.forges.api.issues import Issue
from harness.forges.api.posts import Post
from harness.forges.api.pull_requests import PullRequest
from harness.forges.errors import ApiError, ForgeError, NothingToDo
from harness.forges.markdown import MARKER, marker, to_comment
from harness.forges.targets import (
    CommitTarget,
    IssueTarget,
    PullRequestTarget,
    ScheduledTarget,
    Target,
)
from harness.forges.verbs.authorize import NOT_AUTHORIZED, may_post
from harness.forges.verbs.commits import CommitReply
from harness.forges.verbs.current_run import CurrentRun
from harness.forges.verbs.issue_requests import issue_refusal, issue_text, requests_without_comment
from harness.forges.verbs.registry import verb
from harness.forges.verbs.requests import covers_head, find_requests
from harness.model.records import Outcome
from harness.model.text import plural

_COMMAND = click.Option(
    ["--command"],
    metavar="WORD",
    default="/agent",
    show_default=True,
    help="The word that begins a request.",
)
_LABEL = click.Option(
    ["--label"], metavar="LABEL", help="The label whose adding to an issue is a request too."
)


@verb(PullRequestTarget, IssueTarget, CommitTarget, ScheduledTarget, options=[_COMMAND, _LABEL])
def reply(
    run: CurrentRun, event: ForgeEvent[Target], command: str = "/agent", label: str | None = None
) -> str:
    """In `before`, take on a request, or say why not. In `after`, answer it.

    $ harness forge reply --command /fix
    """
    if isinstance(event.target, ScheduledTarget):
        return "nobody asked, so there is no reply"
    if not may_post(run):
        return NOT_AUTHORIZED
    if isinstance(event.target, CommitTarget):
        return _commit(run, event.target)
    if isinstance(event.target, IssueTarget):
        replies = _Replies(run, run.issue(event.target))
    else:
        assert isinstance(event.target, PullRequestTarget)
        replies = _Replies(run, run.pull_request(event.target))
    if not (requests := _requests(run, event, replies.place, command, label)):
        raise NothingToDo("the event holds no request, or it has been deleted")
    if not (requests := [post for post in requests if not replies.is_answered_elsewhere(post)]):
        raise NothingToDo("the request was answered when another event told of it")
    if run.outcome is None:
        return _begin(run, event, replies, requests, command)
    try:
        answer = "" if run.state.opened else _answer(run)  # what was opened has its words
    except ForgeError as error:
        replies.write(requests, f"{_report(run)}\n\nIts answer was withheld: {error}.")
        raise
    replies.write(requests, f"{_report(run)}\n\n{answer}")
    return f"answered {plural(len(requests), 'request')} on {event.target}"


def _requests(
    run: CurrentRun,
    event: ForgeEvent[Target],
    place: PullRequest | Issue,
    command: str,
    label: str | None,
) -> list[Post]:
    if isinstance(place, Issue) and event.comment is None:
        return requests_without_comment(run, event, place, label)
    if run.state.request_ids:
        return [post for post in run.posts if post.comment.id in run.state.request_ids]
    return find_requests(run.posts, event, command)


def _commit(run: CurrentRun, target: CommitTarget) -> str:
    if run.outcome not in (None, Outcome.SUCCESS, Outcome.FAILED, Outcome.TIMED_OUT):
        return f"said nothing, as the run was {run.outcome}"
    comment, heading = CommitReply(run, target), f"**{run.harness}**, on {target.commit}:"
    if run.outcome is None:
        return f"took on {target}"
    if run.outcome != Outcome.SUCCESS:
        return comment.write(f"{heading} **the run failed.** {_sentence(run.cause)} {run.log_hint}")
    try:
        answer = _answer(run) or "The run gave no answer."
    except ForgeError as error:
        comment.write(f"{heading} its answer was withheld: {error}.")
        raise
    opened = f" see {run.state.opened}." if run.state.opened else ""
    return comment.write(f"{heading}{opened}\n\n{answer}")


class _Replies:
    """A reply's first line names its request, and the event that brought it."""

    def __init__(self, run: CurrentRun, place: PullRequest | Issue) -> None:
        self._run, self.place = run, place

    def is_answered_elsewhere(self, request: Post) -> bool:
        earlier = self._find(request)
        return bool(earlier and not earlier.comment.text.startswith(self._first_line(request)))

    def write(self, requests: list[Post], body: str) -> None:
        """Post a reply to each, or bring up to date the one from an earlier try."""
        forge, target = self._run.forge, self.place
        for request in requests:
            link = f"[{request.comment.author.login}]({urljoin(target.url, request.comment.url)})"
            if request.label:
                link = f"{request.comment.author.login}'s label `{request.label}`"
            text = f"**{self._run.harness}**, in reply to {link}: {body}".strip()
            text = to_comment(self._first_line(request), text, forge.kind.comment_limit, forge.url)
            if not (earlier := self._find(request)):
                forge.posts.reply(target, request, text)
            elif earlier.comment.text.strip() != text.strip():
                forge.posts.edit(target, earlier, text)

    def _first_line(self, request: Post) -> str:
        return marker(f"{self._name(request)} {self._run.delivery_tag}")

    def _name(self, request: Post) -> str:
        return f"{self._run.harness} {'label' if request.label else 'reply'} {request.comment.id}"

    def _find(self, request: Post) -> Post | None:
        start = f"{MARKER}{self._name(request)} "
        bot = self._run.forge.access.token_owner()
        own = (post for post in self._run.posts if post.comment.author.id == bot.id)
        return next((post for post in own if post.comment.text.startswith(start)), None)


def _begin(
    run: CurrentRun,
    event: ForgeEvent[Target],
    replies: _Replies,
    requests: list[Post],
    command: str,
) -> str:
    accepted, refusal = [], None
    for request in requests:
        if reason := _refusal(run, event, replies.place, request, command):
            replies.write([request], f"nothing was done, as {reason}.")
            refusal = reason
        else:
            accepted.append(request)
    if not accepted:
        raise NothingToDo(f"replied that {refusal}")
    checked_text = issue_text(replies.place) if isinstance(replies.place, Issue) else None
    run.save(request_ids=[request.comment.id for request in accepted], issue_text=checked_text)
    if isinstance(replies.place, PullRequest) and replies.place.from_fork:
        run.save(request_head=replies.place.head)
    for request in accepted:
        with suppress(ApiError):  # a forge may have turned this reaction off
            run.forge.posts.react(replies.place, request)
    return f"took on {plural(len(accepted), 'request')}"


def _refusal(
    run: CurrentRun,
    event: ForgeEvent[Target],
    place: PullRequest | Issue,
    request: Post,
    command: str,
) -> str | None:
    if request.comment.is_internal:
        return (
            "this note is internal, and could show in the agent's commits or its later answers. "
            "Ask again in an ordinary comment"
        )
    if isinstance(place, Issue):
        return issue_refusal(run, event, place, request)
    if not place.is_open:
        return "the pull request is closed"
    # Under another comment, the word alone means "do that".
    follows_another = request.thread and request.thread.comments[0].id != request.comment.id
    if request.comment.text.strip().casefold() == command.casefold() and not follows_another:
        return f"the comment asks for nothing. Say what to do, as in `{command} fix F2`"
    if not covers_head(run.forge, place, request.comment.created_at):
        return "someone with no write access has pushed since. Read the changes, then ask again"
    return None


def _report(run: CurrentRun) -> str:
    """What happened, in Harness's words. The agent's own come after, and may claim otherwise."""
    state, parts = run.state, []
    if run.outcome != Outcome.SUCCESS:
        parts.append(f"**this was not done.** {_sentence(run.cause)}")
    if state.pushed_branch:
        parts.append(
            f"someone pushed meanwhile, so the work ({state.pushed}) is on the branch "
            f"`{state.pushed_branch}`, and not in {state.opened or 'this pull request'}."
        )
    elif state.opened:
        parts.append(f"see {state.opened}.")
    elif state.pushed:
        parts.append(f"pushed {state.pushed}.")
    elif state.may_push and not state.problem:
        parts.append("nothing was pushed.")
    if run.outcome != Outcome.SUCCESS:
        parts.append(run.log_hint)
    return " ".join([*parts[:1], *map(_sentence, parts[1:])])


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


def _answer(run: CurrentRun) -> str:
    """The result, or its `summary` if it is data. Raises ForgeError if it is not safe to post."""
    answer = run.result()
    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        answer = json.loads(answer)["summary"].encode(errors="replace").decode()
    run.refuse_secrets(answer)
    return answer.strip()
