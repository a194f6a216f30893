"""What an agent is told about a checkout that is not a pull request's."""

from harness.forges.api.proposals import Proposal
from harness.forges.review.context import MAX_DESCRIPTION, instructions
from harness.forges.review.text import code_block
from harness.forges.targets import Target
from harness.forges.verbs.current_run import CurrentRun
from harness.forges.verbs.proposing import Subject


def describe_checkout(run: CurrentRun, target: Target) -> str:
    """Markdown: the project's instructions, and what this job has proposed for the target."""
    parts, subject, state = [], Subject(run, target), run.state
    if files := list(instructions(run.diff)):
        parts += [f"## The project's instructions, from {state.base_branch}", *files]
    parts += ["## The checkout", f"It is {target.repo}, at commit {state.commit}."]
    if state.branch and (pull_request := subject.pull_request()):
        parts += [
            "An earlier run opened the pull request below, and its branch is checked out. "
            "`git diff base...HEAD` shows what it holds, and your changes are added to that. "
            "`base` has been merged in, unless it conflicts: then merge it, and commit that. "
            "Your title and summary replace these, so let them cover the whole pull request.",
            _quoted(pull_request),
        ]
    if closed := subject.turned_down():
        parts += [
            "Earlier runs opened these pull requests, and people closed them without merging. "
            "Do not propose the same again, unless you are asked to.",
            *map(_quoted, closed),
        ]
    if issue := subject.issue():
        parts += ["An earlier run opened this issue. A new report replaces it.", _quoted(issue)]
    return "".join(f"{part}\n\n" for part in parts)


def _quoted(proposal: Proposal) -> str:
    return code_block(f"{proposal.title}\n\n{proposal.description[:MAX_DESCRIPTION]}")
