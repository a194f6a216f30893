"""Writing a harness's review of a pull request to the forge.

Each method compares what is there with what should be, so a second call writes nothing.
"""

from collections.abc import Iterator
from urllib.parse import urljoin

from harness.forges.api.pull_requests import PullRequest
from harness.forges.api.reviews import Anchor, GitLabReviews, NewThread, Thread
from harness.forges.api.statuses import CommitStatus
from harness.forges.errors import ApiError
from harness.forges.git.diff import Diff
from harness.forges.review import text
from harness.forges.review.conversation import Conversation
from harness.forges.review.findings import Finding
from harness.forges.review.state import ReviewState, Verdict, verdict

MAX_THREADS = 10


class Publisher:
    def __init__(self, conversation: Conversation, pull_request: PullRequest, harness: str) -> None:
        self._conversation, self._pull_request, self._harness = conversation, pull_request, harness
        self._forge = conversation.forge
        self.status_name = f"harness/{harness}"

    def publish(self, state: ReviewState) -> None:
        """Bring the summary, the verdict and the earlier threads into line with `state`."""
        self.write_summary(state)
        if state.reviewed:
            judged = verdict(state, self._pull_request.base_branch)
            self.set_status(state, state.reviewed.commit, judged)
        self._close_threads(state)
        self._reopen_threads(state)

    def publish_unreviewed(self, state: ReviewState, commit: str, status: Verdict) -> None:
        """No review was made, and a note in `state` says why. An earlier one of `commit` stands."""
        if state.has_reviewed(commit, self._pull_request.base_branch):
            self.publish(state)
        else:
            self.write_summary(state)
            self.set_status(state, commit, status)

    def write_summary(self, state: ReviewState) -> None:
        urls = {
            number: urljoin(self._pull_request.url, thread.comments[0].url)
            for number, thread in self._conversation.finding_threads.items()
        }
        new = text.summary_text(self._harness, state, urls, self._forge.kind.comment_limit)
        summary = self._conversation.summaries.get(self._harness)
        if summary is None:
            self._forge.comments.add(self._pull_request, new)
        elif summary.comment.text.strip() != new.strip():
            self._forge.comments.edit(self._pull_request, summary.comment.id, new)
        else:
            return
        self._reload()

    def set_status(self, state: ReviewState, commit: str, judged: Verdict) -> None:
        if state.sets_status:
            status = CommitStatus(commit, self.status_name, *judged, url=self._summary_url())
            self._forge.statuses.set(self._pull_request, status)

    def post_new_findings(self, state: ReviewState, diff: Diff) -> None:
        """Open their threads. Where none has one, a comment tells the author instead."""
        new = [finding for finding in state.findings if finding.id in state.new_ids]
        if not new:
            return
        announcement = text.announcement_text(self._harness, new, self._summary_url())
        missing = [
            self._new_thread(finding, anchor)
            for finding, anchor in self._thread_places(state, new, diff)
            if finding.number not in self._conversation.finding_threads and finding.state == "open"
        ]
        if missing:
            self._forge.reviews.post(self._pull_request, new[0].commit, announcement, missing)
            self._reload()
        if not self._is_announced(state, new, announcement):
            self._forge.comments.add(self._pull_request, announcement)

    def _thread_places(
        self, state: ReviewState, new: list[Finding], diff: Diff
    ) -> Iterator[tuple[Finding, Anchor | None]]:
        count = 0
        for finding in new:
            anchor = diff.anchor(finding.path, finding.line, finding.end_line)
            is_needed = self._forge.reviews.threads_block_merge and finding in state.blocking
            if is_needed or (anchor and finding.is_at_least("major") and count < MAX_THREADS):
                count += 1
                yield finding, anchor

    def _new_thread(self, finding: Finding, anchor: Anchor | None) -> NewThread:
        label = None
        if anchor and (anchor.line, anchor.end_line) == (finding.line, finding.end_line):
            label = self._forge.reviews.suggestion_label(anchor)
        return NewThread(text.thread_text(self._harness, finding, label), anchor)

    def _is_announced(self, state: ReviewState, new: list[Finding], announcement: str) -> bool:
        conversation, first_line = self._conversation, announcement.partition("\n")[0]
        own = (c.text for c in conversation.comments if c.author.id == conversation.bot.id)
        return (
            state.is_first_comment
            or any(finding.number in conversation.finding_threads for finding in new)
            or any(comment.startswith(first_line) for comment in own)
        )

    def _close_threads(self, state: ReviewState) -> None:
        for finding in state.findings:
            thread = self._conversation.finding_threads.get(finding.number)
            if finding.state == "open" or not thread or text.says_closed(thread.comments[0].text):
                continue
            if not thread.resolved_by:
                self._resolve(thread)
            closed = text.closed_thread_text(self._harness, finding, thread.comments[0].text)
            self._forge.reviews.edit(self._pull_request, thread, closed)

    def _reopen_threads(self, state: ReviewState) -> None:
        """On GitLab a thread is what stops the merge, and an outsider may resolve it as author."""
        may_write = self._conversation.may_write
        if isinstance(reviews := self._forge.reviews, GitLabReviews):
            for finding in state.blocking:
                thread = self._conversation.finding_threads.get(finding.number)
                if thread and thread.resolved_by and not may_write(thread.resolved_by):
                    reviews.reopen(self._pull_request, thread)

    def _resolve(self, thread: Thread) -> None:
        """A token may be allowed to review and not to resolve. The edit is then enough."""
        try:
            self._forge.reviews.resolve(self._pull_request, thread)
        except ApiError as error:
            if error.status != 403:
                raise

    def _reload(self) -> None:
        self._conversation = Conversation(self._forge, self._pull_request)

    def _summary_url(self) -> str:
        summary = self._conversation.summaries.get(self._harness)
        return urljoin(self._pull_request.url, summary.comment.url if summary else "")
