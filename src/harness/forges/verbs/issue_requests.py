"""Requests on an issue: which an event holds, when one is refused, and what the agent is told."""

from collections.abc import Iterator
from datetime import timedelta
from functools import cache

from harness.forges.api.access import User
from harness.forges.api.comments import Comment
from harness.forges.api.events import ForgeEvent
from harness.forges.api.issues import Issue, Labelling
from harness.forges.api.posts import Post
from harness.forges.markdown import has_marker
from harness.forges.review.context import title_and_description
from harness.forges.review.text import code_block
from harness.forges.targets import IssueTarget, Target
from harness.forges.verbs.current_run import CurrentRun
from harness.forges.verbs.requests import MAX_TEXT, MAX_THREAD
from harness.model.text import plural

MAX_LABEL_DELAY = timedelta(seconds=5)
"""How far the time in Gitea's event may be from that of a label that it added."""


def labellings_in(run: CurrentRun, event: ForgeEvent[Target]) -> list[Labelling]:
    """The timeline's entries for the labels that the event added, the nearest in time first."""
    if not (isinstance(event.target, IssueTarget) and event.may_add_labels and event.updated_at):
        return []
    at, names = event.updated_at, event.added_labels
    found = [
        each
        for each in run.forge.issues.labellings(event.target)
        if each.user.id == event.sender.id
        and (abs(each.at - at) <= MAX_LABEL_DELAY if names is None else each.label in names)
    ]
    # The token may be a person's own. `label` never adds these, so only they are surely theirs.
    if event.sender.id == run.forge.access.token_owner().id:
        found = [each for each in found if each.label in run.start_labels]
    return sorted(found, key=lambda each: (abs(each.at - at), -each.id))


def requests_without_comment(
    run: CurrentRun, event: ForgeEvent[Target], issue: Issue, label: str | None
) -> list[Post]:
    """The adding of `label`, or if there is none to look for, the opening of the issue."""
    if not label:
        opening = Comment(0, issue.author, "", issue.created_at, "")
        return [Post(opening, issue.created_at, is_opening=True)] if event.is_new_issue else []
    if taken_on := run.state.request_ids:
        return [_as_request(e) for e in run.forge.issues.labellings(issue) if e.id in taken_on]
    if label not in issue.labels:  # taking it off withdraws the request
        return []
    return [_as_request(each) for each in labellings_in(run, event) if each.label == label][:1]


def _as_request(labelling: Labelling) -> Post:
    comment = Comment(labelling.id, labelling.user, "", labelling.at, "")
    return Post(comment, labelling.at, label=labelling.label)


def issue_refusal(
    run: CurrentRun, event: ForgeEvent[Target], issue: Issue, request: Post
) -> str | None:
    if issue.is_confidential:
        return "the issue is confidential, and could show in the agent's commits"
    if not issue.is_open:
        return "the issue is closed"
    if request.is_opening:  # its author's later words are as good as the first
        return None
    again = "take the label off and add it again" if request.label else "ask again"
    advice = f"Read it as it is now, then {again}"
    issues, since = run.forge.issues, request.published_at
    for editor in {edit.user for edit in issues.edits(issue) if edit.at >= since}:
        if not _is_trusted(run, issue, editor):
            return f"{editor.login}, who has no write access, has edited the issue since. {advice}"
    if not (issues.tells_description_edits or _is_trusted(run, issue, issue.author)):
        if event.may_be_edited:
            return f"the forge cannot tell whether its author has edited the issue since. {advice}"
        if title_and_description(issue.title, event.description or "") != issue_text(issue):
            return f"the issue has been edited since, and its author has no write access. {advice}"
    return None


def _is_trusted(run: CurrentRun, issue: Issue, user: User) -> bool:
    access = run.forge.access
    return user.login == access.token_owner().login or access.may_write(issue.repo, user)


def issue_text(issue: Issue) -> str:
    return title_and_description(issue.title, issue.description)


def describe_issue(run: CurrentRun, event: ForgeEvent[Target], issue: Issue) -> str:
    """Markdown. Other people's text is in code blocks, which it cannot end."""
    access = "has" if _is_trusted(run, issue, issue.author) else "has no"
    parts = [
        "## The issue",
        f"{issue} is by {issue.author.login}, who {access} write access. Its title and text:",
        code_block(run.state.issue_text or issue_text(issue)),
    ]
    if issue.labels:
        parts += ["It has these labels:", code_block("\n".join(issue.labels))]
    parts += _comments(run, issue, event.comment_id)
    if run.state.request_ids:
        asked = code_block(event.comment[:MAX_TEXT]) if event.comment else "What the issue says."
        parts += [f"## The request, from {event.sender.login}", asked]
    return "".join(f"{part}\n\n" for part in parts)


def _comments(run: CurrentRun, issue: Issue, request_id: int | None) -> Iterator[str]:
    """An outsider's are left out, since nobody has vouched for them."""
    is_trusted = cache(lambda user: _is_trusted(run, issue, user))
    every = (post.comment for post in run.posts)
    public = [c for c in every if not c.is_internal and c.id != request_id]
    trusted = [comment for comment in public if is_trusted(comment.author)]
    if public:
        yield "## Its comments"
    for comment in trusted[-MAX_THREAD:]:
        author, text = comment.author.login, comment.text
        if has_marker(text) and comment.author.id == run.forge.access.token_owner().id:
            author, text = "Harness", text.partition("\n")[2]
        yield f"{author} wrote:\n\n{code_block(text[:MAX_TEXT])}"
    if left_out := len(public) - len(trusted):
        yield f"Left out: {plural(left_out, 'comment')} by people with no write access."
