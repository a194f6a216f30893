"""GitLab, where a pull request is a merge request and a comment is a note."""

from dataclasses import replace
from functools import partial

from harness.forges.api.events import EventMapping
from harness.forges.api.forge import ForgeKind
from harness.forges.targets import CommitTarget, IssueTarget, PullRequestTarget, RepositoryTarget
from harness.payloads.lookup import MISSING

_REPO = "project.path_with_namespace"
_event = partial(EventMapping, repo=_REPO, sender_id="user.id", sender_login="user.username")
_push_event = partial(EventMapping, repo=_REPO, sender_id="user_id", sender_login="user_username")
_merge_request_event = partial(
    _event,
    "Merge Request Hook",
    PullRequestTarget,
    number="object_attributes.iid",
    title="object_attributes.title",
    description="object_attributes.description",
    head="object_attributes.last_commit.id",
    empty_update={"object_attributes.action": "update", "object_attributes.oldrev": MISSING},
)
_NOTE = _event(
    "Note Hook",
    PullRequestTarget,
    number="merge_request.iid",
    title="merge_request.title",
    description="merge_request.description",
    comment="object_attributes.note",
    comment_id="object_attributes.id",
    match={
        "object_attributes.action": ["create"],
        "object_attributes.noteable_type": ["MergeRequest"],
    },
)
_ISSUE_NOTE = replace(
    _NOTE,
    target=IssueTarget,
    number="issue.iid",
    title="issue.title",
    description="issue.description",
    match={**_NOTE.match, "object_attributes.noteable_type": ["Issue"]},
)


def _internal(note: EventMapping) -> EventMapping:
    return replace(
        note,
        name="Confidential Note Hook",
        is_internal=True,
        when={"event_type": "confidential_note"},
        match={**note.match, "event_type": ["confidential_note"]},
    )


def _issue_event(action: str, labels: str) -> EventMapping:
    return _event(
        "Issue Hook",
        IssueTarget,
        number="object_attributes.iid",
        title="object_attributes.title",
        description="object_attributes.description",
        updated_at="object_attributes.updated_at",
        labels=labels,
        is_new_issue=action == "open",
        when={"object_kind": "issue", "object_attributes.action": action},
        match={"object_kind": ["issue"], "object_attributes.action": [action]},
    )


GITLAB = ForgeKind(
    name="gitlab",
    public_url="https://gitlab.com",
    api_url=lambda url: f"{url}/api/v4",
    page_size={"per_page": 100},
    comment_limit=1_000_000,
    token_needs="the scope api",
    comment_event=_NOTE,
    internal_comment_event=_internal(_NOTE),
    pull_request_event=_merge_request_event(
        match={"object_attributes.action": ["open", "reopen", "update"]}
    ),
    edit_event=_merge_request_event(match={"object_attributes.action": ["update"]}),
    close_event=_merge_request_event(match={"object_attributes.action": ["close", "merge"]}),
    review_request_event=_merge_request_event(
        reviewer="changes.reviewers", match={"object_attributes.action": ["update"]}
    ),
    issue_event=_issue_event("open", "labels"),
    label_event=(
        replace(_issue_event("update", "changes.labels"), present="changes.labels.current.0"),
        # The labels that an issue is opened with get no event of their own.
        replace(_issue_event("open", "labels"), present="labels.0"),
    ),
    issue_comment_event=_ISSUE_NOTE,
    internal_issue_comment_event=_internal(_ISSUE_NOTE),
    failed_check_event=(
        _event(
            "Pipeline Hook",
            CommitTarget,
            head="object_attributes.sha",
            match={"object_attributes.status": ["failed"]},
        ),
    ),
    other_events=(
        _event(
            "Issue Hook", IssueTarget, number="object_attributes.iid", when={"object_kind": "issue"}
        ),
        _push_event("Push Hook", CommitTarget, head="checkout_sha"),
        _push_event("Push Hook", RepositoryTarget),  # a deleted branch
        _event("Project Hook", RepositoryTarget),
    ),
)
