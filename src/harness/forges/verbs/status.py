"""`harness forge status`."""

from harness.forges.api.events import PullRequestEvent
from harness.forges.api.statuses import CommitStatus, StatusState
from harness.forges.targets import PullRequestTarget
from harness.forges.verbs.authorize import NOT_AUTHORIZED, may_post
from harness.forges.verbs.current_run import CurrentRun
from harness.forges.verbs.registry import verb
from harness.model.records import Outcome

_STATES: dict[str | None, tuple[StatusState, str]] = {
    None: ("pending", "is running"),
    Outcome.SUCCESS: ("success", "succeeded"),
    Outcome.FAILED: ("failure", "failed"),
    Outcome.TIMED_OUT: ("failure", "failed: it ran out of time"),
}


@verb(PullRequestTarget)
def status(run: CurrentRun, event: PullRequestEvent) -> str:
    """Set the commit's status: pending, or the run's outcome.

    It goes in both `before` and `after`.

    $ harness forge status
    """
    if not may_post(run):
        return NOT_AUTHORIZED
    commit = run.commit(event)
    state, phrase = _STATES.get(run.outcome, ("cancelled", f"was {run.outcome}"))
    name, description = f"harness/{run.harness}", f"Run {run.id} {phrase}"
    run.forge.statuses.set(event.target, CommitStatus(commit, name, state, description))
    return f"marked {commit[:10]} as {state}"
