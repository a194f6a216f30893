"""`harness forge refresh`."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

from harness.forges.api.events import PullRequestEvent
from harness.forges.api.pull_requests import PullRequest
from harness.forges.errors import NothingToDo
from harness.forges.markdown import marker
from harness.forges.review.conversation import Conversation
from harness.forges.review.findings import Finding
from harness.forges.review.publisher import Publisher
from harness.forges.review.state import ReviewState, Verdict, passed
from harness.forges.targets import PullRequestTarget
from harness.forges.verbs.current_run import CurrentRun
from harness.forges.verbs.registry import verb
from harness.forges.verbs.requests import covers_head
from harness.model.text import plural

_PUSHED_SINCE = (
    "No review began, as someone with no write access has pushed since it was asked for. "
    "Comment `/review` for one."
)


@verb(PullRequestTarget)
def refresh(run: CurrentRun, event: PullRequestEvent) -> str:
    """Apply dismissals, and take back a verdict that no longer holds.

    $ harness forge refresh
    """
    # Anyone's event may run this. It goes only by what the forge holds.
    with reviews_of(run, event.target) as (pull_request, conversation):
        states = dict(conversation.states)
        for harness, state in states.items():
            Publisher(conversation, pull_request, harness).publish(state)
        for harness in {*states, run.harness}:
            _unless_reviewed(conversation, pull_request, harness, states.get(harness))
        # `checkout` or `authorize` will skip such a request. A poll gives it as the pusher's.
        is_request = event.reviewer_ids and conversation.bot.id in event.reviewer_ids
        if is_request and not (
            event.head == pull_request.head and conversation.may_write(event.sender)
        ):
            _ask_for_another_request(conversation, pull_request)
    findings = [finding for state in states.values() for finding in state.findings]
    leave_findings(run, findings)
    count = sum(finding.state == "open" for finding in findings)
    return f"{event.target} has {plural(count, 'open finding')}"


def leave_findings(
    run: CurrentRun, findings: Iterable[Finding], new_ids: Collection[str] = ()
) -> None:
    """Add them to the run's facts. `new_ids` are those that this run has posted."""
    by_id = {fact["id"]: fact for fact in run.facts.get("findings", [])}
    for finding in findings:
        is_new = finding.id in new_ids or by_id.get(finding.id, {}).get("is_new", False)
        fields = ("id", "state", "severity", "path", "line", "end_line", "title")
        by_id[finding.id] = {name: getattr(finding, name) for name in fields} | {"is_new": is_new}
    run.leave_facts(findings=list(by_id.values()))


@contextmanager
def reviews_of(
    run: CurrentRun, target: PullRequestTarget
) -> Iterator[tuple[PullRequest, Conversation]]:
    """Read afresh, and held against this machine's other verbs."""
    with run.turn_at(str(target)):
        pull_request = run.pull_request(target)
        conversation = run.conversation(target)
        if not pull_request.is_open:
            # Threads are often resolved just before the merge, and the stats must learn of that.
            leave_findings(run, conversation.findings)
            raise NothingToDo(f"{target} is closed")
        yield pull_request, conversation


def _ask_for_another_request(conversation: Conversation, pull_request: PullRequest) -> None:
    """Once, if a member asked the bot's account for a review and an outsider pushed first."""
    forge, bot = conversation.forge, conversation.bot
    requests = (each for each in forge.history.actions(pull_request) if each.reviewer == bot.login)
    asked_at = max((r.at for r in requests if conversation.may_write(r.user)), default=None)
    if not asked_at or covers_head(forge, pull_request, asked_at):
        return
    reviewed_at = max((state.reviewed_at for state in conversation.states.values()), default=0)
    first_line = marker(f"review-request {asked_at.timestamp():.0f}")
    own = (comment.text for comment in conversation.comments if comment.author.id == bot.id)
    is_told = any(text.startswith(first_line) for text in own)
    if reviewed_at < forge.api.by_own_clock(asked_at) and not is_told:
        forge.comments.add(pull_request, f"{first_line}\n{_PUSHED_SINCE}")


def _unless_reviewed(
    conversation: Conversation, pull_request: PullRequest, harness: str, state: ReviewState | None
) -> None:
    """A status belongs to a commit, so a head may be green from an older push or another base."""
    head, publisher = pull_request.head, Publisher(conversation, pull_request, harness)
    if state and (not state.sets_status or (state.reviewed and state.reviewed.commit == head)):
        return
    status = conversation.forge.statuses.latest(pull_request, head, publisher.status_name)
    # Another pull request's review of the same commit, against the same base, is left standing.
    is_shared = not (state and state.reviewed) and status == passed(pull_request.base_branch)
    if status and status[0] == "success" and not is_shared:
        publisher.set_status(ReviewState(), head, Verdict("pending", "Not yet reviewed"))
