"""`harness forge reply`."""

import json
from contextlib import suppress
from urllib.parse import urljoin

import click

from harness.forges.api.events import ForgeEvent
from harness.forges.api.posts import Post
from harness.forges.api.pull_requests import PullRequest
from harness.forges.errors import ApiError, ForgeError, NothingToDo
from harness.forges.markdown import MARKER, marker, to_comment
from harness.forges.targets import CommitTarget, PullRequestTarget, Target
from harness.forges.verbs.authorize import NOT_AUTHORIZED, may_post
from harness.forges.verbs.commits import CommitReply
from harness.forges.verbs.current_run import CurrentRun
from harness.forges.verbs.registry import verb
from harness.forges.verbs.requests import find_requests
from harness.model.records import Outcome
from harness.model.text import plural

_COMMAND = click.Option(
    ["--command"], default="/agent", show_default=True, help="The word that begins a request."
)


@verb(PullRequestTarget, CommitTarget, options=[_COMMAND])
def reply(run: CurrentRun, event: ForgeEvent[Target], command: str = "/agent") -> str:
    """In `before`, take on a request, or say why not. In `after`, answer it."""
    if not may_post(run):
        return NOT_AUTHORIZED
    if isinstance(event.target, CommitTarget):
        return _commit(run, event.target)
    assert isinstance(event.target, PullRequestTarget)
    replies = _Replies(run, run.pull_request(event.target))
    if run.state.request_ids:
        requests = [post for post in run.posts if post.comment.id in run.state.request_ids]
    else:
        requests = find_requests(run.posts, event, command)
    if not requests:
        raise NothingToDo("the event holds no request, or it has been deleted")
    if not (requests := [post for post in requests if not replies.is_answered_elsewhere(post)]):
        raise NothingToDo("the request was answered when another event told of it")
    if run.outcome is None:
        return _begin(run, replies, requests, command)
    try:
        answer = _answer(run)
    except ForgeError as error:
        replies.write(requests, f"{_report(run)}\n\nIts answer was withheld: {error}.")
        raise
    replies.write(requests, f"{_report(run)}\n\n{answer}")
    return f"answered {plural(len(requests), 'request')} on {event.target}"


def _commit(run: CurrentRun, target: CommitTarget) -> str:
    if run.outcome not in (None, Outcome.SUCCESS, Outcome.FAILED, Outcome.TIMED_OUT):
        return f"said nothing, as the run was {run.outcome}"
    comment, heading = CommitReply(run, target), f"**{run.harness}**, on {target.commit}:"
    if run.outcome is None:
        return f"took on {target}"
    if run.outcome != Outcome.SUCCESS:
        log = f"The log is in `harness logs {run.harness} --run {run.id}`."
        return comment.write(f"{heading} **the run failed.** {_sentence(run.cause)} {log}")
    try:
        answer = _answer(run) or "The run gave no answer."
    except ForgeError as error:
        comment.write(f"{heading} its answer was withheld: {error}.")
        raise
    opened = f" see {run.state.opened}." if run.state.opened else ""
    return comment.write(f"{heading}{opened}\n\n{answer}")


class _Replies:
    """A reply's first line names its request, and the event that brought it."""

    def __init__(self, run: CurrentRun, pull_request: PullRequest) -> None:
        self._run, self.pull_request = run, pull_request

    def is_answered_elsewhere(self, request: Post) -> bool:
        earlier = self._find(request)
        return bool(earlier and not earlier.comment.text.startswith(self._first_line(request)))

    def write(self, requests: list[Post], body: str) -> None:
        """Post a reply to each, or bring up to date the one from an earlier try."""
        forge, target = self._run.forge, self.pull_request
        for request in requests:
            link = f"[{request.comment.author.login}]({urljoin(target.url, request.comment.url)})"
            text = f"**{self._run.harness}**, in reply to {link}: {body}".strip()
            text = to_comment(self._first_line(request), text, forge.kind.comment_limit, forge.url)
            if not (earlier := self._find(request)):
                forge.posts.reply(target, request, text)
            elif earlier.comment.text.strip() != text.strip():
                forge.posts.edit(target, earlier, text)

    def _first_line(self, request: Post) -> str:
        return marker(f"{self._run.harness} reply {request.comment.id} {self._run.delivery_tag}")

    def _find(self, request: Post) -> Post | None:
        start = f"{MARKER}{self._run.harness} reply {request.comment.id} "
        bot = self._run.forge.access.token_owner()
        own = (post for post in self._run.posts if post.comment.author.id == bot.id)
        return next((post for post in own if post.comment.text.startswith(start)), None)


def _begin(run: CurrentRun, replies: _Replies, requests: list[Post], command: str) -> str:
    accepted, refusal = [], None
    for request in requests:
        if reason := _refusal(replies.pull_request, request, command):
            replies.write([request], f"nothing was done, as {reason}.")
            refusal = reason
        else:
            accepted.append(request)
    if not accepted:
        raise NothingToDo(f"replied that {refusal}")
    run.save(request_ids=[request.comment.id for request in accepted])
    for request in accepted:
        with suppress(ApiError):  # a forge may have turned this reaction off
            run.forge.posts.react(replies.pull_request, request)
    return f"took on {plural(len(accepted), 'request')}"


def _refusal(pull_request: PullRequest, request: Post, command: str) -> str | None:
    if request.comment.is_internal:
        return (
            "this note is internal, and could show in the agent's commits or its later answers. "
            "Ask again in an ordinary comment"
        )
    if not pull_request.is_open:
        return "the pull request is closed"
    # Under another comment, the word alone means "do that".
    follows_another = request.thread and request.thread.comments[0].id != request.comment.id
    if request.comment.text.strip().casefold() == command.casefold() and not follows_another:
        return f"the comment asks for nothing. Say what to do, as in `{command} fix F2`"
    return None


def _report(run: CurrentRun) -> str:
    """What happened, in Harness's words. The agent's own come after, and may claim otherwise."""
    state, parts = run.state, []
    if run.outcome != Outcome.SUCCESS:
        parts.append(f"**this was not done.** {_sentence(run.cause)}")
    if state.pushed_branch:
        parts.append(
            f"someone pushed meanwhile, so the work ({state.pushed}) is on the branch "
            f"`{state.pushed_branch}`, and not in this pull request."
        )
    elif state.pushed:
        parts.append(f"pushed {state.pushed}.")
    elif not state.problem:
        parts.append("nothing was pushed.")
    if run.outcome != Outcome.SUCCESS:
        parts.append(f"The log is in `harness logs {run.harness} --run {run.id}`.")
    return " ".join([parts[0], *map(_sentence, parts[1:])])


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


def _answer(run: CurrentRun) -> str:
    """The result, or its `summary` if it is data. Raises ForgeError if it is not safe to post."""
    answer = run.result()
    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        answer = json.loads(answer)["summary"].encode(errors="replace").decode()
    if secret := run.secrets.find_in(answer.encode()):  # JSON's escapes can hide one
        raise ForgeError(f"the result holds {secret}")
    return answer.strip()
