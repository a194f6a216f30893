"""`harness forge open-issue`."""

from harness.forges.api.events import ForgeEvent
from harness.forges.errors import NothingToDo
from harness.forges.targets import CommitTarget, IssueTarget, ScheduledTarget, Target
from harness.forges.verbs.current_run import CurrentRun
from harness.forges.verbs.proposing import Subject, read_text, trying
from harness.forges.verbs.registry import verb


@verb(IssueTarget, CommitTarget, ScheduledTarget)
def open_issue(run: CurrentRun, event: ForgeEvent[Target]) -> str:
    """Open an issue from the result, or update the one that is open.

    It goes in `after`.

    $ harness forge open-issue
    """
    if run.state.opened:
        raise NothingToDo(f"the result is in {run.state.opened}")
    target = event.target
    with trying(run, "Its issue could not be written"):
        origin = f"This follows from #{target.number}." if isinstance(target, IssueTarget) else ""
        text = read_text(run, event, origin)
        subject = Subject(run, target)
        if issue := subject.issue():
            subject.update(issue, text)
            url = issue.url
        else:
            url = run.forge.proposals.open_issue(target.repo, text.title, subject.description(text))
    run.save(opened=url)
    run.leave_facts(link=url)
    return f"{'updated' if issue else 'opened'} {url}{text.note}"
