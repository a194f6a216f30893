"""`harness forge authorize`."""

from contextlib import suppress

import click

from harness.forges.api.access import NOBODY
from harness.forges.api.events import ForgeEvent
from harness.forges.errors import NothingToDo
from harness.forges.markdown import has_marker
from harness.forges.targets import (
    CommitTarget,
    IssueTarget,
    PullRequestTarget,
    ScheduledTarget,
    Target,
)
from harness.forges.verbs.commits import authorize_failure
from harness.forges.verbs.current_run import CurrentRun
from harness.forges.verbs.duplicates import earlier_source
from harness.forges.verbs.issue_requests import labellings_in
from harness.forges.verbs.registry import verb
from harness.forges.verbs.requests import posts_in_review
from harness.model.records import Outcome

NOT_AUTHORIZED = "said nothing, as the run was not authorized"
_ANY_UPDATE = click.Option(
    ["--any-update"], is_flag=True, help="Pass GitLab's updates that bring no commit, too."
)
_ANYONE = click.Option(["--anyone"], is_flag=True, help="Pass a new issue, whoever opened it.")


@verb(PullRequestTarget, IssueTarget, CommitTarget, ScheduledTarget, options=[_ANY_UPDATE, _ANYONE])
def authorize(
    run: CurrentRun, event: ForgeEvent[Target], *, any_update: bool = False, anyone: bool = False
) -> str:
    """Exit 78 unless the event's sender has write access.

    It goes first in `before`, where that status skips the run.

    $ harness forge authorize checkout
    """
    # Saved first, so that later verbs post nothing even if the forge cannot be asked.
    run.save(authorized=False)
    repo, sender = event.target.repo, event.sender
    if isinstance(event.target, ScheduledTarget):
        run.save(authorized=True)
        return f"the harness's own schedule is for {repo}"
    if isinstance(event.target, CommitTarget) and event.is_failed_check:
        reason = authorize_failure(run, event.target)
        run.save(authorized=True)
        return reason
    if own := _own_doing(run, event):
        raise NothingToDo(f"the {own} is one of Harness's own")
    if event.is_empty_update and not any_update:
        raise NothingToDo("the update brought no commit")
    if sender == NOBODY:
        raise NothingToDo("the forge does not tell who is behind the event")
    is_open_to_all = anyone and event.is_new_issue
    if not (is_open_to_all or _sender_may_write(run, event)):
        run.forge.access.repository(repo)  # raises if the token cannot see the repository
        raise NothingToDo(f"{sender.login} has no write access to {repo}")
    if source := earlier_source(run, event):
        raise NothingToDo(f"the same event came from {source} before")
    run.save(authorized=True)
    if is_open_to_all:
        return f"anyone's new issue passes, and {sender.login} opened this one"
    return f"{sender.login} has write access to {repo}"


def _sender_may_write(run: CurrentRun, event: ForgeEvent[Target]) -> bool:
    if isinstance(event.target, PullRequestTarget):  # `refresh` may have asked already
        return run.recent_conversation(event.target).may_write(event.sender)
    return run.forge.access.may_write(event.target.repo, event.sender)


def _own_doing(run: CurrentRun, event: ForgeEvent[Target]) -> str | None:
    """What Harness did to cause the event, if it did. Its token may be a person's own."""
    if event.comment is not None:
        return "comment" if has_marker(event.comment) else None
    if not event.updated_at and not event.is_new_issue:
        return None
    if event.sender.id != run.forge.access.token_owner().id:
        return None
    if event.is_new_issue:
        return "issue" if has_marker(event.description or "") else None
    if event.may_add_labels:
        return None if labellings_in(run, event) else "change of labels"
    texts = [post.comment.text for post in posts_in_review(run.posts, event)]
    return "review" if texts and all(map(has_marker, texts)) else None


def may_post(run: CurrentRun) -> bool:
    """Checks the sender now, if the run failed or was stopped before any verb ran."""
    no_verb_ran = run.state.authorized is None and not run.state.commit
    if no_verb_ran and run.outcome not in (None, Outcome.SUCCESS):
        with suppress(NothingToDo):
            authorize(run)
    return run.state.authorized is not False
