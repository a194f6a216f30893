"""Runs a script: the work phase, which decides the outcome, and then the publish phase."""

from dataclasses import replace
from datetime import UTC, datetime

from harness.agents import AGENTS
from harness.agents.base import OVER_BUDGET, Report
from harness.agents.stream import ReportReader
from harness.execution.ending import Ending, Publishing
from harness.execution.logfile import LogFile
from harness.execution.loop import Loop, Timer
from harness.execution.plan import RenderPrompt, RestoreContext, SeedFiles
from harness.execution.script import CheckStep, CommandStep, Script, ScriptStep
from harness.execution.shim import files
from harness.execution.shim.changes import save_changes
from harness.execution.shim.commands import NothingToDo, TryLater, run_command
from harness.execution.shim.folder import may_go_back
from harness.execution.shim.publish import publish
from harness.execution.shim.second_ask import combine, prepare_ask
from harness.execution.shim.supervisor import ExitStatus, Supervisor
from harness.execution.spend import Spend
from harness.model.deferral import NOTHING_TO_DO
from harness.model.errors import CannotStart
from harness.model.records import Cause, Outcome, Reason
from harness.payloads.strict_json import utf8
from harness.results import MISFIT


class ScriptRunner:
    def __init__(self, script: Script, supervisor: Supervisor, loop: Loop, log: LogFile) -> None:
        self._script = script
        self._supervisor = supervisor
        self._loop = loop
        self._log = log
        self._main_status: ExitStatus | None = None
        self._report: Report | None = None
        self._answer: str | None = None
        self._silence_timer: Timer | None = None
        self._agent_hung = False
        self._is_prepared = False
        self._tracks_changes = False

    def run(self) -> Ending:
        ending = self._run_phases()
        return replace(ending, facts=files.read_facts(self._script.paths, self._log))

    def _run_phases(self) -> Ending:
        script, plan, supervisor = self._script, self._script.plan, self._supervisor
        ending = Ending.from_json(plan.work_ending) if plan.work_ending else self._work()
        supervisor.stoppable = False
        if plan.resident or ending.reason:  # it did no work, so there is nothing to publish
            return ending
        if script.error and plan.work_ending:
            return ending.failed_to_publish(script.error)
        if script.changes and self._tracks_changes and not supervisor.interrupted:
            save_changes(script.changes, supervisor, self._log)

        hit_limit = ending.outcome is Outcome.FAILED and self._report and self._report.limited
        steps = [] if hit_limit and plan.requeued_on_limit else script.publish
        if steps:
            supervisor.wait_for_leftovers()  # they could replace the result with a symlink
        try:
            files.write_result(script.paths, self._answer, self._log, required=bool(steps))
        except CannotStart as error:
            self._log.note(str(error))
            return ending.failed_to_publish(str(error))
        if plan.needs_approval and ending.outcome is Outcome.SUCCESS and not plan.work_ending:
            return replace(ending, publishing=Publishing.UNAPPROVED)
        if steps or plan.work_ending:
            ending = publish(steps, ending, script, supervisor, self._loop, self._log)
        retryable = ending.retryable and not supervisor.withdrawn
        return replace(ending, at=datetime.now(UTC), retryable=retryable)

    def _work(self) -> Ending:
        script, supervisor = self._script, self._supervisor
        if script.error:
            return self._ending(script.error)
        if script.plan.timeout:
            self._loop.call_later(script.plan.timeout, lambda: supervisor.stop(Outcome.TIMED_OUT))
        schema = next((step.schema for step in script.work if isinstance(step, CheckStep)), None)
        cause = None
        try:
            files.prepare(script.paths, script.mount_sources, schema)
            self._is_prepared = True
            for planned, step in zip(script.plan.steps, script.work, strict=False):
                if self._main_failed() or not supervisor.may_continue():
                    break
                cause = planned.cause
                self._run_step(step)
        except NothingToDo:
            self._log.note(f"exit {NOTHING_TO_DO}: there is nothing to do")
            return _skipped(Reason.NOTHING_TO_DO)
        except TryLater as later:
            return replace(_skipped(Reason.TRY_LATER), retry_after=later.seconds)
        except CannotStart as error:
            # A step that fails because it was stopped has no error to report.
            return self._ending(None) if supervisor.cut_short else self._ending(str(error), cause)
        return self._ending(None)

    def _run_step(self, step: ScriptStep) -> None:
        if isinstance(step, RenderPrompt):
            files.render_prompt(self._script.paths, step, self._log)
        elif isinstance(step, RestoreContext):
            files.restore_context(self._script.paths, step.file)
        elif isinstance(step, SeedFiles):
            files.seed_workspace(self._script.paths, self._log)
        elif isinstance(step, CheckStep):
            self._check_answer(step)
        elif step.step.is_main:
            if changes := self._script.changes:
                status = self._supervisor.run(changes.before, self._log, self._log.write)
                self._tracks_changes = status.code == 0
            if self._supervisor.may_continue():
                self._run_main(step)
        elif step.step.may_skip:
            self._run_before(step)
        else:
            run_command(step, self._script, self._supervisor, self._log)
            if step.step.action.type == "clone":
                files.note_cloned_commit(self._script.paths)

    def _run_before(self, step: CommandStep) -> None:
        try:
            run_command(step, self._script, self._supervisor, self._log)
        finally:
            # The step holds tokens that the agent must not find in its prompt.
            files.mask_file(self._script.paths.context, self._log)
        files.read_context(self._script.paths)  # the step may have passed its limit

    def _check_answer(self, check: CheckStep) -> None:
        problems = self._misfits(check)
        if problems and (first := self._report) and self._supervisor.may_continue():
            self._log.note("result_schema: the agent is asked once more")
            self._run_main(prepare_ask(check, self._script.paths, first, problems))
            self._report = combine(first, self._report or first, AGENTS[self._script.plan.kind])
            if self._main_failed() or not self._supervisor.may_continue():
                return
            problems = self._misfits(check)
        if problems:
            raise CannotStart("the answer does not fit result_schema")
        # Kept here, so that what `success_check` does to the file is undone.
        self._answer = files.read_text(self._script.paths.result)

    def _misfits(self, check: CheckStep) -> str:
        """The ways in which the answer does not fit. They may quote it."""
        output = bytearray()
        answer = self._answer or ("\n" if self._report else None)  # replaces an earlier answer
        files.write_result(self._script.paths, answer, self._log, required=True)
        status = self._supervisor.run(check.validate, self._log, output.extend)
        lines = output.decode(errors="replace").splitlines()
        for line in lines:
            self._log.note(f"result_schema: {line}")
        if status.code not in (0, MISFIT):
            raise CannotStart(f"the answer could not be checked against result_schema ({status})")
        return "\n".join(lines) if status.code else ""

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

        self._agent_hung = False
        self._main_status = self._supervisor.run(step, self._log, on_output)
        self._report = reader.finish() if reader else None
        if self._report and self._report.answer:
            self._report.answer = self._log.mask(utf8(self._report.answer)).decode()
        self._answer = self._report.answer if self._report else None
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

    def _goes_back(self, outcome: Outcome) -> bool:
        """Whether the machine, and not the event, kept the agent from starting."""
        if self._main_status or not may_go_back(self._script.plan):
            return False
        cannot_start = self._supervisor.spawn_failed or not self._is_prepared
        return outcome is Outcome.INTERRUPTED or (outcome is Outcome.FAILED and cannot_start)

    def _ending(self, error: str | None, cause: Cause | None = None) -> Ending:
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
            error=error or status.why_killed or (self._report.failure if self._report else None),
            cause=None if self._supervisor.spawn_failed and not self._main_status else cause,
            reason=Reason.NOT_STARTED if self._goes_back(outcome) else None,
            report=self._report,
            spend=spend,
            agent_started=self._main_status is not None,
        )


def _skipped(reason: Reason) -> Ending:
    return Ending(Outcome.SKIPPED, datetime.now(UTC), reason=reason, agent_started=False)
