"""Asking an agent once more, after an answer that does not fit `result_schema`."""

from dataclasses import replace
from pathlib import Path

from harness.agents.base import Agent, Report
from harness.execution.script import SESSION_ID, CheckStep, CommandStep, RunFilePaths
from harness.execution.shim import files

_FIGURES = ("cost_usd", "turns", "input_tokens", "output_tokens", "denials")


def prepare_ask(
    check: CheckStep, paths: RunFilePaths, report: Report, problems: str
) -> CommandStep:
    """Write what the agent is to read on stdin, and return the step. Raises CannotStart."""
    assert check.ask_afresh
    request = (
        f"Your answer could not be used:\n{problems}\n\nGive it again, without repeating the work."
        f" Reply with nothing but JSON that fits this schema:\n{check.schema}\n"
    )
    task = files.read_text(paths.prompt) if paths.prompt else check.prompt
    recap = f"{task}\n\nYou have already done that, and answered:\n{report.answer or ''}\n\n"
    afresh = _reading(check.ask_afresh, Path(paths.shim, "ask-afresh.txt"), recap + request)
    if not (check.ask_in_session and report.session_id):
        return afresh
    step = _reading(check.ask_in_session, Path(paths.shim, "ask.txt"), request)
    argv = [report.session_id if word == SESSION_ID else word for word in step.command.argv]
    return step._replace(command=step.command._replace(argv=argv), without_session=afresh)


def combine(first: Report, second: Report, agent: Agent) -> Report:
    """The second report, with the figures of both."""
    resumed = second.session_id in (first.session_id, None)
    combined = replace(second, session_id=second.session_id or first.session_id)
    for name in _FIGURES:
        if values := [v for v in (getattr(first, name), getattr(second, name)) if v is not None]:
            is_total = resumed and name in agent.cumulative_fields
            setattr(combined, name, max(values) if is_total else round(sum(values), 10))
    return combined


def _reading(step: CommandStep, path: Path, text: str) -> CommandStep:
    files.write_text(path, text)
    return step._replace(command=step.command._replace(stdin=str(path)))
