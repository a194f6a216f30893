"""`harness forge context`."""

import click

from harness.forges.api.events import ForgeEvent
from harness.forges.review.context import describe
from harness.forges.targets import (
    CommitTarget,
    IssueTarget,
    PullRequestTarget,
    ScheduledTarget,
    Target,
)
from harness.forges.verbs.checked_out import describe_checkout
from harness.forges.verbs.commits import pull_request_of
from harness.forges.verbs.current_run import CurrentRun
from harness.forges.verbs.failed_checks import describe_failures
from harness.forges.verbs.issue_requests import describe_issue
from harness.forges.verbs.registry import verb
from harness.forges.verbs.requests import as_asked, describe_requests
from harness.model.text import plural

_DIFF = click.Option(["--diff", "with_diff"], is_flag=True, help="Include the diff itself.")


@verb(PullRequestTarget, IssueTarget, CommitTarget, ScheduledTarget, options=[_DIFF])
def context(run: CurrentRun, event: ForgeEvent[Target], *, with_diff: bool = False) -> str:
    """Tell the agent what the run is about, and of any request, as {{context}}.

    It goes in `before`, after any `checkout`.

    $ harness forge checkout context --diff
    """
    if isinstance(event.target, CommitTarget):
        return _commit(run, event.target, with_diff=with_diff)
    if isinstance(event.target, IssueTarget):
        if run.state.commit:
            run.add_context(describe_checkout(run, event.target))
        run.add_context(describe_issue(run, event, run.issue(event.target)))
        return f"described {event.target}"
    if not isinstance(event.target, PullRequestTarget):
        run.add_context(describe_checkout(run, event.target))
        return f"described {event.target.repo}"
    pull_request = run.recent_pull_request(event.target)
    conversation, diff = run.recent_conversation(event.target), run.diff
    if run.state.request_ids and not conversation.may_write(pull_request.author):
        pull_request = as_asked(pull_request, event)
    run.add_context(describe(pull_request, conversation, diff, run.harness, with_diff=with_diff))
    run.add_context(describe_requests(run, event, conversation))
    return f"described {event.target}, which changes {plural(len(diff.files), 'file')}"


def _commit(run: CurrentRun, target: CommitTarget, *, with_diff: bool) -> str:
    if owner := pull_request_of(run, target):
        about = run.recent_pull_request(owner), run.recent_conversation(owner), run.diff
        run.add_context(describe(*about, run.harness, with_diff=with_diff))
    else:
        run.add_context(describe_checkout(run, target))
    text, problems = describe_failures(run.forge.checks, target)
    run.add_context(text)
    return "; ".join([f"described {target}", *problems])
