"""`harness forge authorize`."""

from contextlib import suppress

import click

from harness.forges.api.access import NOBODY
from harness.forges.api.events import ForgeEvent
from harness.forges.errors import NothingToDo
from harness.forges.markdown import has_marker
from harness.forges.targets import CommitTarget, IssueTarget, PullRequestTarget, Target
from harness.forges.verbs.commits import authorize_failure
from harness.forges.verbs.current_run import CurrentRun, ScheduledTarget
from harness.forges.verbs.duplicates import earlier_source
from harness.forges.verbs.registry import verb
from harness.model.records import Outcome

NOT_AUTHORIZED = "said nothing, as the run was not authorized"
_ANY_UPDATE = click.Option(
    ["--any-update"], is_flag=True, help="Pass GitLab's updates that bring no commit, too."
)


@verb(PullRequestTarget, IssueTarget, CommitTarget, ScheduledTarget, options=[_ANY_UPDATE])
def authorize(run: CurrentRun, event: ForgeEvent[Target], *, any_update: bool = False) -> str:
    """Exit 78 unless the event's sender has write access."""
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
    if event.comment and has_marker(event.comment):
        raise NothingToDo("the comment is one of Harness's own")
    if event.is_empty_update and not any_update:
        raise NothingToDo("the update brought no commit")
    if sender == NOBODY:
        raise NothingToDo("the forge does not tell who is behind the event")
    if not run.forge.access.may_write(repo, sender):
        run.forge.access.repository(repo)  # raises if the token cannot see the repository
        raise NothingToDo(f"{sender.login} has no write access to {repo}")
    if source := earlier_source(run, event):
        raise NothingToDo(f"the same event came from {source} before")
    run.save(authorized=True)
    return f"{sender.login} has write access to {repo}"


def may_post(run: CurrentRun) -> bool:
    """Checks the sender now, if the run failed or was stopped before any verb ran."""
    no_verb_ran = run.state.authorized is None and not run.state.commit
    if no_verb_ran and run.outcome not in (None, Outcome.SUCCESS):
        with suppress(NothingToDo):
            authorize(run)
    return run.state.authorized is not False
