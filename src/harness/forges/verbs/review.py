"""`harness forge review`."""

import time
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

import click

from harness.forges.api.events import PullRequestEvent
from harness.forges.api.pull_requests import PullRequest
from harness.forges.errors import ForgeError, NothingToDo
from harness.forges.git.diff import read_files
from harness.forges.review.conversation import Conversation
from harness.forges.review.findings import SEVERITIES, Finding, Severity, fingerprint, merge
from harness.forges.review.publisher import Publisher
from harness.forges.review.state import (
    MAX_AUTOMATIC_REVIEWS,
    MAX_DIFF,
    Change,
    Decision,
    ReviewState,
    Verdict,
    decide,
)
from harness.forges.review.text import failure_note
from harness.forges.targets import PullRequestTarget
from harness.forges.verbs.authorize import NOT_AUTHORIZED, may_post
from harness.forges.verbs.current_run import CurrentRun
from harness.forges.verbs.duplicates import earlier_source
from harness.forges.verbs.refresh import leave_findings, reviews_of
from harness.forges.verbs.registry import verb
from harness.forges.verbs.requests import covers_head, find_requests, has_trusted_head
from harness.model.records import Outcome
from harness.model.text import plural

if TYPE_CHECKING:
    from harness.forges.review.answer import Answer

_OPTIONS = (
    click.Option(
        ["--fail-on"],
        type=click.Choice(SEVERITIES),
        default="blocker",
        help="The least severity that fails the status.",
    ),
    click.Option(
        ["--status/--no-status"],
        default=None,
        help="Whether to set a status. By default it does, except on GitLab.",
    ),
)
_NEEDS_REQUEST = {
    Decision.NOT_TRUSTED: "the head is not from someone with write access",
    Decision.PUSHED_SINCE: "there has been a push since the request",
    Decision.TOO_MANY: f"there have been {MAX_AUTOMATIC_REVIEWS} automatic reviews",
    Decision.TOO_LARGE: f"the diff is over {MAX_DIFF:,} bytes",
}


@verb(PullRequestTarget, options=_OPTIONS)
def review(
    run: CurrentRun,
    event: PullRequestEvent,
    *,
    fail_on: Severity = "blocker",
    status: bool | None = None,
) -> str:
    """In `before`, decide whether a review is due. In `after`, post it.

    $ harness forge review --fail-on major
    """
    if not may_post(run):
        return NOT_AUTHORIZED
    if event.hides_comments and run.outcome != Outcome.SUCCESS:
        event = replace(event, comment=_request_in_review(run, event))
    with reviews_of(run, event.target) as (pull_request, conversation):
        state = conversation.states.get(run.harness, ReviewState())
        sets_status = not run.forge.reviews.threads_block_merge if status is None else status
        state = replace(state, sets_status=sets_status)
        step = _ReviewStep(run, event, pull_request, conversation)
        if run.outcome is None:
            return step.begin(state)
        if run.outcome != Outcome.SUCCESS:
            return step.report_failure(state, run.cause)
        return step.post(replace(state, fail_on=fail_on))


def _request_in_review(run: CurrentRun, event: PullRequestEvent) -> str:
    if not (requests := find_requests(run.posts, event, "/review")):
        raise NothingToDo("the review does not say /review")
    request = requests[-1].comment
    if source := earlier_source(run, replace(event, comment_id=request.id)):  # as a poll tells it
        raise NothingToDo(f"the same request came from {source} before")
    return request.text


class _ReviewStep:
    def __init__(
        self,
        run: CurrentRun,
        event: PullRequestEvent,
        pull_request: PullRequest,
        conversation: Conversation,
    ) -> None:
        self._run, self._event, self._pull_request = run, event, pull_request
        self._conversation = conversation
        self._publisher = Publisher(conversation, pull_request, run.harness)

    def begin(self, state: ReviewState) -> str:
        """Raises NothingToDo unless the agent is needed."""
        change, decision = self._change(), self._decide(state)
        match decision:
            case Decision.REVIEW:
                running = Verdict("pending", f"Run {self._run.id} is reviewing it")
                self._publisher.set_status(state, change.commit, running)
                return f"{change.commit[:10]} needs a review"
            case Decision.ALREADY_REVIEWED:
                reason = "it has been reviewed"
            case Decision.CARRY_OVER:
                self._publisher.publish(replace(state, reviewed=change, notes=()))
                reason = "it has the diff that was last reviewed, and keeps that verdict"
            case Decision.DRAFT:
                reason = "it waits until the pull request is no longer a draft"
                waiting = Verdict("pending", "Waits until it is no longer a draft")
                self._publisher.set_status(state, change.commit, waiting)
            case _:
                reason = f"it waits for /review, as {_NEEDS_REQUEST[decision]}"
                note = f"Comment `/review` for a review. None began, as {_NEEDS_REQUEST[decision]}."
                waiting = Verdict("pending", f"Waits for /review, as {_NEEDS_REQUEST[decision]}")
                self._publisher.publish_unreviewed(state.with_note(note), change.commit, waiting)
        raise NothingToDo(f"{change.commit[:10]}: {reason}")

    def report_failure(self, state: ReviewState, cause: str) -> str:
        run, commit = self._run, self._run.commit(self._event)
        state = state.with_note(f"{failure_note(run.id, commit, cause)} {run.log_hint}")
        error = Verdict("error", f"Run {run.id} could not review it")
        self._publisher.publish_unreviewed(state, commit, error)
        leave_findings(run, state.findings)  # some may have been dismissed since it began
        return f"said that {commit[:10]} could not be reviewed"

    def post(self, state: ReviewState) -> str:
        from harness.forges.review.answer import parse_answer  # pydantic is slow to import

        run = self._run
        try:
            answer = parse_answer(run.result())
            run.refuse_secrets(answer.text)
        except ForgeError as error:
            self.report_failure(state, str(error))
            raise
        review_id = fingerprint(f"{run.id}:{run.diff.head}:{answer.model_dump_json()}")
        if state.review_id != review_id:
            state = replace(self._with_answer(state, answer), review_id=review_id)
            # The IDs are saved first, so that a second try gives no finding another.
            self._publisher.write_summary(state)
        leave_findings(run, state.findings, state.new_ids)
        self._publisher.post_new_findings(state, run.diff)
        self._publisher.publish(state)
        return f"posted {plural(len(state.new_ids), 'new finding')} on {self._event.target}"

    def _with_answer(self, state: ReviewState, answer: "Answer") -> ReviewState:
        states = {earlier.id: earlier.state for earlier in answer.earlier}
        reported = self._located(answer.reported(self._run.diff.paths))
        merged = merge(state.findings, states, reported, self._conversation.next_number)
        new_ids = [finding.id for finding in merged[len(state.findings) :]]
        return replace(
            state,
            findings=merged,
            reviewed=self._change(),
            reviewed_at=time.time(),
            new_ids=new_ids,
            is_first_comment=self._run.harness not in self._conversation.summaries,
            summary=answer.summary.strip(),
            automatic_reviews=state.automatic_reviews + (0 if self._is_requested() else 1),
            notes=(),
        )

    def _located(self, findings: list[Finding]) -> list[Finding]:
        """With the commit, the code and the time that each is of."""
        diff, now = self._run.diff, self._run.forge.api.server_time.timestamp()
        files = read_files(diff.git, diff.head, list({finding.path for finding in findings}))
        located = []
        for finding in findings:
            lines = files.get(finding.path, "").split("\n") if finding.line > 0 else []
            code = fingerprint("".join(lines[finding.line - 1 : finding.end_line]))
            located.append(replace(finding, commit=diff.head, fingerprint=code, posted_at=now))
        return located

    def _change(self) -> Change:
        diff = self._run.diff
        return Change(diff.head, self._run.state.base_branch or "", diff.id)

    def _decide(self, state: ReviewState) -> Decision:
        change, pull_request = self._change(), self._pull_request
        if self._event.comment is not None:
            return Decision.REVIEW if self._comment_covers_head() else Decision.PUSHED_SINCE
        if self._is_requested():
            # A request may come with the opening's own event, or again from a poll after a push.
            is_served = state.reviewed == change and self._requested_at() < state.reviewed_at
            return Decision.ALREADY_REVIEWED if is_served else Decision.REVIEW
        size = sum(len(file.data) for file in self._run.diff.to_review)
        # Whoever edits a title has not thereby vouched for the head.
        is_trusted = self._event.is_push or has_trusted_head(self._run.forge, pull_request)
        return decide(
            state, change, size=size, is_draft=pull_request.is_draft, is_trusted=is_trusted
        )

    def _is_requested(self) -> bool:
        event = self._event
        is_comment = event.comment is not None or event.hides_comments
        return is_comment or self._conversation.bot.id in event.reviewer_ids

    def _requested_at(self) -> float:
        """By this machine's clock."""
        if at := self._event.requested_at:
            return self._run.forge.api.by_own_clock(at)
        return datetime.fromisoformat(self._run.envelope.values["received_at"]).timestamp()

    def _comment_covers_head(self) -> bool:
        sender, text = self._event.sender, (self._event.comment or "").strip()
        asked_at = [
            comment.created_at
            for comment, _ in self._conversation.replies
            if comment.author.id == sender.id and comment.text.strip().startswith(text)
        ]
        return covers_head(self._run.forge, self._pull_request, max(asked_at, default=None))
