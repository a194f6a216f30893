"""What takes the place of each verb under `HARNESS_TRIAL=1`.

A trial of a past run is given that run's checkout, and the daemon gives it that run's context. So
nothing that the forge has gained since can reach the agent.
"""

from collections.abc import Callable

from harness.forges.errors import ForgeError, NothingToDo, WriteRefused
from harness.forges.git.archive import restore_checkout
from harness.forges.git.command import GitError
from harness.forges.review.conversation import current_findings
from harness.forges.targets import PullRequestTarget
from harness.forges.verbs.current_run import CurrentRun

_PREPARING = ("authorize", "reply", "checkout", "context", "label")
"""The verbs that an agent needs, for an event that never ran. No other runs in any trial."""


def in_trial(run: CurrentRun, name: str, action: Callable[[], str]) -> str:
    run.forge.api.is_read_only = True
    if run.original and name == "authorize" and run.original.state.authorized is False:
        raise NothingToDo(f"run {run.original.id} was not authorized")
    if run.original and name == "checkout":
        return "; ".join([_check_out(run, run.original), *_note_findings(run, run.original)])
    if run.original or run.outcome or name not in _PREPARING:
        return "does nothing in a trial"
    try:
        return action()
    except WriteRefused:
        return "stopped before its first write, as this is a trial"


def _check_out(run: CurrentRun, original: CurrentRun) -> str:
    commit = original.state.commit
    if not (commit and original.checkout_file.exists()):
        raise ForgeError(f"run {original.id} kept no checkout, so it cannot be tried")
    run.require_empty_workspace()
    try:
        for objects in restore_checkout(original.checkout_file, run.workspace):
            run.show_in_sandbox(objects)
    except GitError as error:
        raise ForgeError(f"the mirror has lost what run {original.id} saw: {error}") from None
    return f"checked out {commit[:10]}, as run {original.id} saw it"


def _note_findings(run: CurrentRun, original: CurrentRun) -> list[str]:
    """Leave those that the original posted or knew of, as they stand now, for the report."""
    facts, target = original.facts, run.event and run.event.target
    run.leave_facts(link=facts.get("link"))
    if not (isinstance(target, PullRequestTarget) and "findings" in facts):
        return []
    states, notes = {}, []
    try:
        states = {finding.id: finding.state for finding in current_findings(run.forge, target)}
    except ForgeError as error:
        notes.append(f"the findings' states could not be brought up to date: {error}")
    known = [
        finding | {"state": states.get(finding["id"], finding["state"])}
        for finding in facts["findings"]
        if finding["is_new"] or finding["state"] in ("open", "dismissed")
    ]
    # A state that was not read again is old, and must not replace a later one in the statistics.
    current = [{"id": f["id"], "state": f["state"]} for f in known if f["id"] in states]
    run.leave_facts(findings=current, original_findings=known, is_out_of_date=bool(notes))
    return notes
