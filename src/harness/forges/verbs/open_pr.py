"""`harness forge open-pr`."""

from collections.abc import Collection

from harness.forges.api.events import ForgeEvent
from harness.forges.api.pull_requests import PullRequest
from harness.forges.errors import NothingToDo
from harness.forges.git.guards import PushRefused, Work
from harness.forges.targets import CommitTarget, IssueTarget, ScheduledTarget, Target
from harness.forges.verbs.current_run import CurrentRun
from harness.forges.verbs.proposing import Subject, read_text, trying
from harness.forges.verbs.push import ALLOW_PATH, NOT_PUSHED, checked_work, push_or_set_aside
from harness.forges.verbs.registry import verb


@verb(IssueTarget, CommitTarget, ScheduledTarget, options=[ALLOW_PATH])
def open_pr(run: CurrentRun, event: ForgeEvent[Target], allowed_paths: Collection[str] = ()) -> str:
    """Open a draft pull request with the agent's commits, or add them to the one that is open.

    It goes in `after`.

    $ harness forge open-pr reply
    """
    if run.state.opened:
        raise NothingToDo(f"the result is in {run.state.opened}")
    run.save(may_push=True)
    target, subject = event.target, Subject(run, event.target)
    with trying(run, "Its pull request could not be written", NOT_PUSHED):
        link = f"Closes #{target.number}." if isinstance(target, IssueTarget) else ""
        text = read_text(run, event, link)
        with checked_work(run, target.repo, allowed_paths) as work:
            if work is None or work.git.tree(work.head) == run.state.tree:
                raise NothingToDo("the agent changed nothing")
            earlier = subject.pull_request()
            branch = _push(run, subject, work, earlier)
        is_set_aside = earlier and branch != earlier.head_branch
        run.save(pushed=work.head, pushed_branch=branch if is_set_aside else None)
        if not earlier:
            base, description = str(run.state.base_branch), subject.description(text)
            url = run.forge.proposals.open_draft(target.repo, branch, base, text.title, description)
        elif is_set_aside:
            where = f"Someone pushed meanwhile, so this work is on the branch `{branch}`."
            subject.comment(earlier, text._replace(body=f"{where}\n\n{text.body}"))
            url = earlier.url
        else:
            subject.update(earlier, text)
            url = earlier.url
    run.save(opened=url)
    run.leave_facts(link=url)
    done = f"{'updated' if earlier else 'opened'} {url}{text.note}"
    return f"pushed {work.head[:10]} to {branch}, and {done}"


def _push(run: CurrentRun, subject: Subject, work: Work, earlier: PullRequest | None) -> str:
    """Returns the branch that has the work."""
    branch = subject.branch_for(work.head)
    if earlier:
        return push_or_set_aside(run, work, subject.repo, earlier.head_branch, branch)
    if subject.owns(run.state.branch or ""):
        raise PushRefused("their pull request was closed meanwhile")
    # A fork's commit on a branch of this repository would get the repository's CI secrets.
    if not work.git.is_ancestor(work.start, work.base):
        raise PushRefused("they follow a commit that is not on the default branch")
    return push_or_set_aside(run, work, subject.repo, None, branch)
