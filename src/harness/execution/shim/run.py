"""Runs a script: the work phase, which decides the outcome, and then the publish phase."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from harness.agents import AGENTS
from harness.agents.base import OVER_BUDGET, Report
from harness.agents.stream import ReportReader
from harness.execution.ending import Ending
from harness.execution.logfile import LogFile
from harness.execution.loop import Loop, Timer
from harness.execution.plan import RenderPrompt, SeedFiles
from harness.execution.script import CommandStep, Script, ScriptStep
from harness.execution.shim import files
from harness.execution.shim.supervisor import ExitStatus, Supervisor
from harness.execution.spend import Spend
from harness.model.errors import CannotStart
from harness.model.records import Outcome, Reason

NOTHING_TO_DO = 78


class NothingToDo(Exception):
    pass


class ScriptRunner:
    def __init__(self, script: Script, supervisor: Supervisor, loop: Loop, log: LogFile) -> None:
        self._script = script
        self._supervisor = supervisor
        self._loop = loop
        self._log = log
        self._main_status: ExitStatus | None = None
        self._report: Report | None = None
        self._silence_timer: Timer | None = None
        self._agent_hung = False

    def run(self) -> Ending:
        script, plan = self._script, self._script.plan
        ending = Ending.from_json(plan.work_ending) if plan.work_ending else self._work()
        self._supervisor.stoppable = False
        if plan.resident or ending.outcome is Outcome.SKIPPED:
            return ending
        if script.error:
            ending = _mark_failed(ending, script.error)

        hit_limit = ending.outcome is Outcome.FAILED and self._report and self._report.limited
        steps = [] if hit_limit and plan.requeued_on_limit else script.publish
        if steps:
            self._supervisor.wait_for_leftovers()  # they could replace the result with a symlink
        try:
            answer = self._report.answer if self._report else None
            files.write_result(script.paths, answer, self._log, required=bool(steps))
        except CannotStart as error:
            self._log.note(str(error))
            return _mark_failed(ending, str(error)) if steps else ending
        ending = self._publish(steps, ending)
        retryable = ending.retryable and not self._supervisor.withdrawn
        return replace(ending, at=datetime.now(UTC), retryable=retryable)

    def _work(self) -> Ending:
        script, supervisor = self._script, self._supervisor
        if script.error:
            return self._ending(script.error)
        if script.plan.timeout:
            self._loop.call_later(script.plan.timeout, lambda: supervisor.stop(Outcome.TIMED_OUT))
        try:
            files.prepare(script.paths, script.mount_sources)
            for step in script.work:
                if self._main_failed() or not supervisor.may_continue():
                    break
                self._run_step(step)
        except NothingToDo:
            self._log.note(f"exit {NOTHING_TO_DO}: there is nothing to do")
            now, reason = datetime.now(UTC), Reason.NOTHING_TO_DO
            return Ending(Outcome.SKIPPED, now, reason=reason, agent_started=False)
        except CannotStart as error:
            # A step that fails because it was stopped has no error to report.
            return self._ending(None if supervisor.cut_short else str(error))
        return self._ending(None)

    def _run_step(self, step: ScriptStep) -> None:
        if isinstance(step, RenderPrompt):
            files.render_prompt(self._script.paths, step, self._log)
        elif isinstance(step, SeedFiles):
            files.seed_workspace(self._script.paths, self._log)
        elif step.step.is_main:
            self._run_main(step)
        else:
            self._run_command(step)

    def _run_command(self, step: CommandStep) -> None:
        label = step.step.label
        self._log.note(f"{label}: {' '.join(step.argv)}")
        try:
            status = self._supervisor.run(step, self._log, self._log.write)
        except CannotStart as error:
            raise CannotStart(f"{label}: {error}") from None
        if status.code == NOTHING_TO_DO and step.step.may_skip and not self._supervisor.cut_short:
            raise NothingToDo
        if status.code != 0:
            raise CannotStart(f"{label} failed ({status})")

    def _run_main(self, step: CommandStep) -> None:
        # Only this step's output is parsed, so that no other step can forge the agent's report.
        plan = self._script.plan
        agent = None if plan.resident else AGENTS.get(plan.kind)
        reader = ReportReader(agent) if agent else None

        def on_output(data: bytes) -> None:
            self._log.write(data)
            if reader:
                reader.feed(data)
                self._reset_silence_timer(reader.report)

        self._main_status = self._supervisor.run(step, self._log, on_output)
        self._report = reader.finish() if reader else None
        self._reset_silence_timer(None)
        if step.without_session and self._report and self._report.session_lost:
            self._log.note("the session to resume is gone, so the agent starts afresh")
            if self._supervisor.may_continue():
                self._run_main(step.without_session)

    def _reset_silence_timer(self, report: Report | None) -> None:
        if self._silence_timer:
            self._silence_timer.cancel()
        if report and report.concluded and not report.open_tasks:
            seconds = self._script.limits.silence
            self._silence_timer = self._loop.call_later(seconds, self._stop_hung_agent)

    def _stop_hung_agent(self) -> None:
        if self._supervisor.is_busy() and not self._supervisor.cut_short:
            self._agent_hung = True
            seconds = self._script.limits.silence
            self._log.note(f"the agent has been silent for {seconds} s since its result")
            self._supervisor.stop_step()

    def _main_failed(self) -> bool:
        if self._main_status is None:
            return False
        exited_well = self._main_status.code == 0 or self._agent_hung
        return not exited_well or bool(self._report and self._report.failure)

    def _finish_relay(self) -> Spend | None:
        if not (relay := self._supervisor.relay):
            return None
        relay.finish(is_stopped=lambda: self._supervisor.stopped_as)
        if relay.over_budget and self._report and self._main_failed():
            self._report.conclude(OVER_BUDGET)
        return relay.spend

    def _ending(self, error: str | None) -> Ending:
        spend = self._finish_relay()
        outcome = Outcome.FAILED if error or self._main_failed() else Outcome.SUCCESS
        if self._supervisor.cut_short and self._supervisor.stopped_as:
            outcome = self._supervisor.stopped_as
        status = self._main_status or ExitStatus()
        return Ending(
            outcome,
            datetime.now(UTC),
            code=status.code,
            signal=status.signal,
            error=error or (self._report.failure if self._report else None),
            report=self._report,
            spend=spend,
            agent_started=self._main_status is not None,
        )

    def _publish(self, steps: Sequence[CommandStep], ending: Ending) -> Ending:
        """Run every step, even after one has failed. Only their time limit can stop them."""
        seconds = self._script.limits.publish
        deadline = self._loop.call_later(seconds, self._supervisor.stop_step)
        for step in steps:
            self._supervisor.wait_for_leftovers()
            env = {**step.command.env, "HARNESS_RUN_OUTCOME": ending.outcome}
            problem = None
            try:
                if deadline.is_pending:
                    self._run_command(step._replace(command=step.command._replace(env=env)))
            except CannotStart as error:
                problem = str(error)
            if not deadline.is_pending:
                problem = f"{step.step.label} did not end in the {seconds} s that after steps have"
            if problem:
                self._log.note(problem)
                ending = _mark_failed(ending, problem)
        deadline.cancel()
        return ending


def _mark_failed(ending: Ending, error: str) -> Ending:
    """A success that cannot be published is a failure. Its work is done, so it is not retried."""
    if ending.outcome is not Outcome.SUCCESS:
        return ending
    return replace(ending, outcome=Outcome.FAILED, error=error, retryable=False)
