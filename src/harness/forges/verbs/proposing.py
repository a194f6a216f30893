"""What `open-pr` and `open-issue` share: finding a job's own, and bringing its text up to date.

A pull request is known by its author and its branch, and an issue by its author and first line.
That line also holds a digest of what Harness wrote, which tells whether a person has edited it.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import NamedTuple

from harness.forges.api.client import ETag
from harness.forges.api.events import ForgeEvent
from harness.forges.api.proposals import OwnIssue, Proposal, without_draft_prefix
from harness.forges.api.pull_requests import PullRequest
from harness.forges.errors import ForgeError, NothingToDo, TryLater
from harness.forges.markdown import MARKER, escape_mentions, marker, to_comment
from harness.forges.targets import CommitTarget, IssueTarget, Target
from harness.forges.verbs.current_run import CurrentRun
from harness.model.records import Outcome
from harness.model.text import one_line

MAX_TITLE = 150
MAX_SEARCHED = 300
MAX_TURNED_DOWN = 5
_ROOM_FOR_OWN_WORDS = 1000


class Text(NamedTuple):
    """A title and a description that are safe to post."""

    title: str
    body: str
    note: str = ""
    """For the log."""

    @property
    def digest(self) -> str:
        """Forges differ in the whitespace that they keep."""
        words = f"{without_draft_prefix(self.title)} {self.body}".split()
        return hashlib.sha256(" ".join(words).encode(errors="replace")).hexdigest()[:12]


class Subject:
    """What one job opens for one target."""

    def __init__(self, run: CurrentRun, target: Target) -> None:
        self._run, self._forge, self.repo = run, run.forge, target.repo
        name = "repository"
        if isinstance(target, IssueTarget):
            name = f"issue-{target.number}"
        elif isinstance(target, CommitTarget):
            name = f"commit-{target.commit[:10]}"
        self._key = f"{run.harness} {name}"
        # No branch's name may hold "..", or have a part that ends in ".lock".
        folder = "harness/" + run.harness.replace(".", "+")
        self._branch_prefix = f"{folder}/" if name == "repository" else f"{folder}/{name}-"

    def branch_for(self, commit: str) -> str:
        """Named after its first head, so that a closed pull request's is never in the way."""
        return self._branch_prefix + commit[:10]

    def owns(self, branch: str) -> bool:
        return bool(re.fullmatch(re.escape(self._branch_prefix) + "[0-9a-f]{10}", branch))

    def pull_request(self) -> PullRequest | None:
        all_open = self._forge.pull_requests.latest_first(self.repo, closed_too=False, etag=ETag())
        return next(filter(self._is_own, all_open), None)

    def turned_down(self) -> list[PullRequest]:
        """The latest that were closed without being merged."""
        every = self._forge.pull_requests.latest_first(self.repo, closed_too=True, etag=ETag())
        own = filter(self._is_own, islice(every, MAX_SEARCHED))
        return [each for each in own if not (each.is_open or each.is_merged)][:MAX_TURNED_DOWN]

    def issue(self) -> OwnIssue | None:
        issues = self._forge.proposals.issues_by(self.repo, self._forge.access.token_owner())
        return next((i for i in issues if i.description.startswith(f"{MARKER}{self._key} ")), None)

    def description(self, text: Text) -> str:
        return f"{self._first_line(text)}\n{text.body}"

    def update(self, proposal: Proposal, text: Text) -> None:
        """Rewrite it. If a person has edited it, leave their words, and comment instead."""
        first_line, _, body = proposal.description.partition("\n")
        if first_line.strip() == self._first_line(text):
            return
        if first_line.strip() == self._first_line(Text(proposal.title, body)):
            self._forge.proposals.edit(proposal, text.title, self.description(text))
        else:
            self.comment(proposal, text)

    def comment(self, proposal: Proposal, text: Text) -> None:
        """Once for each text."""
        first_line = self._first_line(text)
        if not self._forge.own_comment(proposal, first_line):
            self._forge.comments.add(proposal, f"{first_line}\n{text.body}")

    def _is_own(self, pull_request: PullRequest) -> bool:
        is_bots = pull_request.author.id == self._forge.access.token_owner().id
        return is_bots and not pull_request.from_fork and self.owns(pull_request.head_branch)

    def _first_line(self, text: Text) -> str:
        return marker(f"{self._key} {text.digest}")


@contextmanager
def trying(run: CurrentRun, failure: str, *others: str) -> Iterator[None]:
    """A try at publishing a successful run. If it fails, `failure` is saved for the reply.

    `others` are the starts of any other problem that an earlier try may have saved.
    """
    if (run.state.problem or "").startswith((failure, *others)):
        run.save(problem=None)
    if (outcome := run.require_outcome()) != Outcome.SUCCESS:
        raise NothingToDo(f"the run's outcome is {outcome}")
    try:
        yield
    except TryLater:
        raise
    except ForgeError:
        run.save(problem=run.state.problem or f"{failure}.")
        raise


def read_text(run: CurrentRun, event: ForgeEvent[Target], own_words: str = "") -> Text:
    """From the run's result. `own_words` come after the agent's, and are not escaped."""
    if event.is_internal:
        raise NothingToDo("the request is internal, and its answer would be public")
    given, summary = _fields(run.result())
    run.refuse_secrets(f"{given}\n{summary}")
    title = without_draft_prefix(_first_line_of(given))
    if not title:
        raise NothingToDo("the result has no title")
    note = "" if title == given else "; its title was trimmed to one short line"
    forge = run.forge
    limit = forge.kind.comment_limit - _ROOM_FOR_OWN_WORDS
    summary = to_comment("", summary, limit, forge.url).strip()
    commit = f", on {run.state.commit}" if run.state.commit else ""
    parts = (summary, own_words, f"From **{run.harness}**, run {run.id}{commit}.")
    title = _first_line_of(escape_mentions(title))
    return Text(title, "\n\n".join(filter(None, parts)), note)


def _fields(result: str) -> tuple[str, str]:
    with suppress(ValueError, RecursionError):
        match json.loads(result):
            case {"title": str() | None as title, "summary": str(summary)}:
                return _encodable(title or "").strip(), _encodable(summary)
    raise ForgeError("the result must be JSON with a title and a summary; set result_schema")


def _encodable(text: str) -> str:
    """JSON can hold half of a surrogate pair."""
    return text.encode(errors="replace").decode()


def _first_line_of(text: str) -> str:
    line = " ".join(next(iter(text.splitlines()), "").split())
    return one_line(one_line(line), MAX_TITLE)  # twice, as an escape is longer than its character
