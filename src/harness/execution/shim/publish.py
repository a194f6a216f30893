"""The publish phase. Its progress is saved before each step, so a crash never repeats the work."""

import signal
from collections.abc import Sequence
from dataclasses import replace

from harness.execution.ending import Ending, Publishing
from harness.execution.logfile import LogFile
from harness.execution.loop import Loop
from harness.execution.script import CommandStep, Script
from harness.execution.shim.commands import StepFailed, TryLater, run_command
from harness.execution.shim.supervisor import ExitStatus, Supervisor
from harness.model.errors import CannotStart

_TERMINATED = (ExitStatus(signal="SIGTERM"), ExitStatus(code=128 + signal.SIGTERM))


def publish(
    steps: Sequence[CommandStep],
    ending: Ending,
    script: Script,
    supervisor: Supervisor,
    loop: Loop,
    log: LogFile,
) -> Ending:
    """Run every step, even after one has failed, unless one is deferred or time runs out."""
    seconds, result = script.limits.publish, Publishing.PASSED
    deadline = loop.call_later(seconds, supervisor.stop_step)
    ending = replace(ending, retry_after=None)
    for number, step in enumerate(steps, ending.next_step):
        supervisor.wait_for_leftovers()
        ending = replace(ending, publishing=Publishing.CUT_OFF, next_step=number)
        supervisor.checkpoint(ending)
        problem = None
        try:
            if deadline.is_pending:
                run_command(_told_outcome(step, ending), script, supervisor, log)
        except TryLater as later:
            deadline.cancel()
            return replace(ending, publishing=Publishing.DEFERRED, retry_after=later.seconds)
        except CannotStart as error:
            problem = str(error)
            terminated = isinstance(error, StepFailed) and error.status in _TERMINATED
            if terminated and supervisor.interrupted and deadline.is_pending:  # as at a reboot
                deadline.cancel()
                return ending
        if not deadline.is_pending:
            problem = f"{step.step.label} did not end in the {seconds} s that after steps have"
        if problem:
            log.note(problem)
            ending, result = ending.failed_to_publish(problem), Publishing.FAILED
    deadline.cancel()
    return replace(ending, publishing=result)


def _told_outcome(step: CommandStep, ending: Ending) -> CommandStep:
    env = {**step.command.env, "HARNESS_RUN_OUTCOME": ending.outcome}
    if cause := ending.failure_cause:
        env["HARNESS_RUN_CAUSE"] = cause
    return step._replace(command=step.command._replace(env=env))
