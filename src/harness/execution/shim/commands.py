"""Runs a step other than the agent, and reads what its exit status asks for."""

import os
from contextlib import suppress

from harness.execution.logfile import LogFile
from harness.execution.script import CommandStep, Script
from harness.execution.shim.supervisor import ExitStatus, Supervisor
from harness.model.deferral import NOTHING_TO_DO, TRY_LATER
from harness.model.errors import CannotStart

_MAX_DIGITS = 9


class StepFailed(CannotStart):
    def __init__(self, label: str, status: ExitStatus) -> None:
        super().__init__(f"{label} failed ({status})")
        self.status = status


class NothingToDo(Exception):
    pass


class TryLater(Exception):
    def __init__(self, seconds: int | None) -> None:
        self.seconds = seconds


def run_command(step: CommandStep, script: Script, supervisor: Supervisor, log: LogFile) -> None:
    """Raises CannotStart, or for a `before` or `after` step, NothingToDo or TryLater."""
    label = step.step.label
    log.note(f"{label}: {' '.join(step.argv)}")
    try:
        status = supervisor.run(step, log, log.write)
    except CannotStart as error:
        raise CannotStart(f"{label}: {error}") from None
    was_stopped = supervisor.stoppable and supervisor.cut_short
    seconds = _take_wait(script.paths.retry_after) if step.step.may_defer else None
    if status.code == NOTHING_TO_DO and step.step.may_skip and not was_stopped:
        raise NothingToDo
    if status.code == TRY_LATER and step.step.may_defer and not was_stopped:
        if not script.plan.may_defer:
            raise CannotStart(f"{label} still exits {TRY_LATER}, and is not waited for any longer")
        log.note(f"exit {TRY_LATER}: {label} is to be tried again later")
        raise TryLater(seconds)
    if status.code != 0:
        raise StepFailed(label, status)


def _take_wait(path: str) -> int | None:
    """The seconds that a step asked for, if it wrote a whole number."""
    with suppress(OSError), open(path, "rb") as file:
        os.unlink(path)
        text = file.read(64).strip()
        return int(text) if text.isdigit() and len(text) <= _MAX_DIGITS else None
    return None
