"""Gitea and Forgejo, whose API and payloads follow GitHub's."""

from dataclasses import replace

from harness.forges.api.events import EventMapping
from harness.forges.api.github import GITHUB, event_on_pull_request
from harness.forges.targets import CommitTarget

GITEA = replace(
    GITHUB,
    name="gitea",
    public_url=None,
    api_url=lambda url: f"{url}/api/v1",
    page_size={"limit": 50},
    comment_limit=65_535,  # Gitea sets none, but this is what a MySQL TEXT column holds
    token_needs="the scopes write:repository, write:issue, read:user and read:organization",
    comment_event=replace(
        GITHUB.comment_event,
        pull_request_url=None,
        when={"is_pull": True},
        match={"action": ["created"], "is_pull": [True]},
    ),
    pull_request_event=replace(
        GITHUB.pull_request_event, match={"action": ["opened", "reopened", "synchronized"]}
    ),
    label_event=(
        replace(
            GITHUB.label_event[0],
            hides_labels=True,
            labels=None,
            label_name=None,
            when={"action": "label_updated"},
            match={"action": ["label_updated"]},
        ),
    ),
    issue_comment_event=replace(
        GITHUB.issue_comment_event, absent=None, match={"action": ["created"], "is_pull": [False]}
    ),
    failed_check_event=(
        GITHUB.failed_check_event[0],
        # Forgejo sends no statuses, and only this for its own CI.
        EventMapping(
            "action_run_failure",
            CommitTarget,
            repo="run.repository.full_name",
            sender_id="run.trigger_user.id",
            sender_login="run.trigger_user.login",
            head="run.commit_sha",
            match={"action": ["failure"]},
        ),
    ),
    # A reply on the diff is a `comment_event`. The first comment there comes only as a review.
    inline_comment_event=None,
    review_event=tuple(
        event_on_pull_request(
            f"pull_request_{verdict}",
            review_text="review.content",
            updated_at="pull_request.updated_at",
            when={"action": "reviewed"},
            match={"action": ["reviewed"]},
        )
        for verdict in ("comment", "approved", "rejected")
    ),
)
