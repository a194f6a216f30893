"""A pull request's comments and threads, read as the record of its reviews."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

from harness.forges.api.access import User
from harness.forges.api.comments import Comment
from harness.forges.api.forge import Forge
from harness.forges.api.reviews import Thread
from harness.forges.markdown import has_marker
from harness.forges.review.findings import Finding, close
from harness.forges.review.state import ReviewState
from harness.forges.review.text import SUMMARY_MARKER, THREAD_MARKER
from harness.forges.targets import PullRequestTarget

_DISMISS = re.compile(r"\s*/dismiss(?![\w-])(?P<ids>(?:(?:[ \t,]|\band\b)+F\d+\b)*)", re.IGNORECASE)


class Summary(NamedTuple):
    comment: Comment
    state: ReviewState


class Reply(NamedTuple):
    """What a person wrote."""

    comment: Comment
    thread: Thread | None


def current_findings(forge: Forge, target: PullRequestTarget) -> list[Finding]:
    """Every finding of a pull request, open or closed, in its present state. It only reads."""
    return Conversation(forge, target).findings


class Conversation:
    """Each part is fetched once, when it is first needed."""

    def __init__(self, forge: Forge, target: PullRequestTarget) -> None:
        self.forge, self.target = forge, target
        self.may_write = cache(lambda user: forge.access.may_write(target.repo, user))

    @cached_property
    def bot(self) -> User:
        return self.forge.access.token_owner()

    @cached_property
    def comments(self) -> list[Comment]:
        return list(self.forge.comments.oldest_first(self.target))

    @cached_property
    def threads(self) -> list[Thread]:
        return self.forge.reviews.threads(self.target)

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        """By harness, as they were last written."""
        summaries: dict[str, Summary] = {}
        for comment in self.comments:
            match = self._own_marker(comment, SUMMARY_MARKER)
            if match and (state := ReviewState.decode(match["state"])):
                summaries.setdefault(match["harness"], Summary(comment, state))
        return summaries

    @cached_property
    def states(self) -> dict[str, ReviewState]:
        """By harness, with what people have dismissed since."""
        return {
            harness: replace(state, findings=[self._if_dismissed(f) for f in state.findings])
            for harness, (_, state) in self.summaries.items()
        }

    @property
    def findings(self) -> list[Finding]:
        """Of every harness. They share one series of IDs, so that `/dismiss F1` is clear."""
        findings = (finding for state in self.states.values() for finding in state.findings)
        return sorted(findings, key=lambda finding: finding.number)

    @property
    def next_number(self) -> int:
        """Threads count too, as they outlast a summary that someone deletes."""
        return 1 + max([0, *self.finding_threads, *(f.number for f in self.findings)])

    @cached_property
    def finding_threads(self) -> dict[int, Thread]:
        """By the finding's number."""
        matches = ((self._own_marker(t.comments[0], THREAD_MARKER), t) for t in self.threads)
        return {int(match["number"]): thread for match, thread in matches if match}

    @cached_property
    def replies(self) -> list[Reply]:
        """Oldest first. The token may be a person's own, so only a marker shows the bot's words."""
        reviews = [post.comment for post in self.forge.posts.reviews(self.target).values()]
        # GitLab lists a thread's notes among the comments too.
        replies = dict.fromkeys([*self.comments, *(c for c in reviews if c.text)]) | {
            comment: thread for thread in self.threads for comment in thread.comments
        }
        by_people = (Reply(*reply) for reply in replies.items() if not has_marker(reply[0].text))
        return sorted(by_people, key=lambda reply: reply.comment.created_at)

    def _own_marker(self, comment: Comment, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(comment.text)
        return match if match and comment.author.id == self.bot.id else None

    def _if_dismissed(self, finding: Finding) -> Finding:
        if finding.state == "open":
            for user in self._objectors(finding):
                if self.may_write(user):
                    return close(finding, "dismissed", user.login)
        return finding

    def _objectors(self, finding: Finding) -> Iterator[User]:
        thread = self.finding_threads.get(finding.number)
        for comment, in_thread in self.replies:
            match = _DISMISS.match(comment.text)
            # A mistyped ID must not dismiss a finding that comes later.
            if match and comment.created_at.timestamp() >= finding.posted_at:
                ids = re.findall(r"F\d+", match["ids"].upper())
                if finding.id in ids or (not ids and thread and in_thread is thread):
                    yield comment.author
        if thread:
            # The bot resolves a thread only after its finding has been saved as closed. So this
            # was a person, even if the account is the same.
            if thread.resolved_by:
                yield thread.resolved_by
            yield from self.forge.reviews.thumbs_down(self.target, thread)
