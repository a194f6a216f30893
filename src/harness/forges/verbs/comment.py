"""`harness forge comment`."""

from harness.forges.api.events import PullRequestEvent
from harness.forges.errors import ForgeError
from harness.forges.markdown import marker, to_comment
from harness.forges.targets import PullRequestTarget
from harness.forges.verbs.authorize import NOT_AUTHORIZED, may_post
from harness.forges.verbs.current_run import CurrentRun
from harness.forges.verbs.registry import verb
from harness.model.records import Outcome


@verb(PullRequestTarget)
def comment(run: CurrentRun, event: PullRequestEvent) -> str:
    """Post the run's result, as one comment edited in place.

    It goes in `after`.

    $ harness forge comment
    """
    outcome = run.require_outcome()
    if outcome not in (Outcome.SUCCESS, Outcome.FAILED, Outcome.TIMED_OUT):
        return f"said nothing, as the run was {outcome}"
    if not may_post(run):
        return NOT_AUTHORIZED
    if event.is_internal:
        return "said nothing in public, as the note is internal"
    try:
        result = run.result()
    except ForgeError as error:
        run.save(problem=f"Its answer was withheld: {error}.")
        _post(run, event.target, _text(run, event, ""))
        raise
    return _post(run, event.target, _text(run, event, result.strip()))


def _post(run: CurrentRun, target: PullRequestTarget, text: str) -> str:
    forge, first_line = run.forge, marker(run.harness)
    text = to_comment(first_line, text, forge.kind.comment_limit, forge.url)
    if not (earlier := forge.own_comment(target, first_line)):
        forge.comments.add(target, text)
        return f"commented on {target}"
    if earlier.text.strip() == text.strip():
        return f"the comment on {target} is up to date"
    forge.comments.edit(target, earlier.id, text)
    return f"edited the comment on {target}"


def _text(run: CurrentRun, event: PullRequestEvent, result: str) -> str:
    heading = f"**{run.harness}**, run {run.id}, on {run.commit(event)}"
    if run.state.pushed:
        heading += f", pushed {run.state.pushed}"
    if run.outcome == Outcome.SUCCESS:
        return f"{heading}\n\n{result or 'The run succeeded, and gave no answer.'}"
    cause = ": it ran out of time" if run.outcome == Outcome.TIMED_OUT else ""
    problem = f" {run.state.problem}" if run.state.problem else ""
    return f"{heading}\n\n**The run failed{cause}.**{problem} {run.log_hint}\n\n{result}".strip()
