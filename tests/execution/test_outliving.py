"""A durable run goes on with no daemon, and the next one takes it up."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from harness import installation
from harness.execution import fork_server, local
from harness.execution.ending import Ending
from harness.execution.executor import HandleState
from harness.execution.plan import Plan
from harness.execution.shim.folder import ShimFolder
from harness.model.records import Outcome
from tests.execution.bench import REF, WAIT_FOR_GO, pid_in, shell, shim_of
from tests.support.home import until
from tests.support.processes import is_alive
from tests.support.record_release import RELEASED
from tests.support.tables import agent, job

HELD = shell(f"echo $$ > pid; echo first; {WAIT_FOR_GO}; echo second; exit 7")


@pytest.mark.parametrize("folder", ["jobs", "deep" * 40], ids=["short path", "long path"])
async def test_a_run_is_adopted_with_its_output_and_its_ending(bench, home, folder):
    bench.jobs = home.paths.state / folder
    bench.restart()
    await bench.leave(bench.start(job(argv=HELD, durable=True)))

    handle = bench.reattach()
    await until(lambda: b"first" in handle.output.scrollback)
    assert (handle.state, handle.pid) == (HandleState.RUNNING, await pid_in(home, "pid"))
    home.write("~/go", "")
    assert ((await handle.wait()).code, bench.lines()) == (7, ["first", "second"])

    handle.forget()
    await bench.executor.close()
    assert [file.name for file in (bench.jobs / "review").iterdir()] == ["1.log"]


async def test_an_adopted_run_can_be_stopped(bench, home):
    await bench.leave(bench.start(job(argv=HELD, durable=True)))
    (handle := bench.reattach()).stop(Outcome.CANCELLED)
    assert (await handle.wait()).outcome == "cancelled"


async def test_every_step_runs_with_no_daemon_and_the_report_is_kept(bench, home):
    result = {"type": "result", "subtype": "success", "total_cost_usd": 1.25, "result": "LGTM"}
    home.write("~/stdout", json.dumps(result))
    keys = {"before": [shell(WAIT_FOR_GO)], "after": [shell("cat $HARNESS_RESULT_FILE")]}
    await bench.leave(bench.start(agent(workspace_setup=[["true"]], durable=True, **keys)))
    home.write("go", "")
    await until(lambda: home.job_file("review", "1.shim/ending.json").read_text().strip())

    ending = await bench.reattach().wait()
    assert (ending.outcome, ending.report.cost_usd, bench.lines()[-1]) == ("success", 1.25, "LGTM")


async def test_the_timeout_holds_with_no_daemon(bench, home):
    await bench.leave(bench.start(job(argv=["sleep", "600"], timeout="300ms", durable=True)))
    await until(lambda: "ended: timed_out" in home.log("review", 1))
    assert (await bench.reattach().wait()).outcome == "timed_out"


async def test_an_ending_that_this_version_left_is_read_with_its_true_time(bench, home):
    home.write("~/.local/state/harness/jobs/review/1.shim/version", "1")
    home.write(
        "~/.local/state/harness/jobs/review/1.shim/ending.json",
        """{"outcome": "failed", "at": "2026-01-02T03:04:05.500000+00:00", "code": 3,
        "signal": null, "error": null, "reason": null, "agent_started": true, "retryable": true,
        "report": {"concluded": true, "cost_usd": 0.25, "not_known": 1}, "not_known": 1}""",
    )
    ending = await bench.reattach().wait()
    assert (ending.outcome, ending.code, ending.report.cost_usd) == ("failed", 3, 0.25)
    assert ending.at == datetime(2026, 1, 2, 3, 4, 5, 500_000, UTC)

    home.job_file("review", "1.shim/version").write_text("2")
    assert bench.reattach() is None


async def test_a_run_whose_shim_died_meanwhile_is_an_orphan(bench, home):
    handle = bench.start(job(argv=HELD, durable=True))
    pid, shim = await pid_in(home, "pid"), await shim_of(handle)
    await bench.leave(handle)
    shim.kill()
    await until(lambda: not is_alive(shim.pid))

    assert bench.reattach() is None
    await bench.executor.stop_orphans([handle.ref])
    assert not is_alive(pid)


async def test_a_run_that_no_shim_answers_for_is_withdrawn_at_once_and_for_good(bench, home):
    home.job_file("review", "").mkdir(parents=True)
    bench.executor.mark_pending(REF)

    assert bench.reattach() is None
    assert not ShimFolder(home.job_file("review", "1.shim")).claim()  # as a slow shim would try
    assert bench.executor.take_back(REF).reason == "not_started"
    bench.restart()  # before the ending was recorded
    assert bench.executor.take_back(REF).reason == "not_started"


async def test_only_a_durable_run_can_be_reattached(bench, home):
    handle = bench.start(job(argv=HELD))
    await pid_in(home, "pid")
    assert (handle.outlives_daemon, bench.reattach()) == (False, None)


async def test_a_shim_needs_none_of_our_files_once_it_has_begun(bench, home, monkeypatch):
    package = Path(installation.ROOT, "harness")
    shutil.copytree(package, home.path / "site/harness")
    monkeypatch.setattr(installation, "ROOT", str(home.path / "site"))
    monkeypatch.setattr(local, "FORK_SERVER", shims := fork_server.ForkServer())
    try:
        keys = {"before": [shell(WAIT_FOR_GO)], "after": [["true"]], "workspace": True}
        handle = bench.start(agent(durable=True, **keys))
        await until(lambda: handle.pid)
        shutil.rmtree(home.path / "site")
        home.write("go", "")
        assert (await handle.wait()).outcome == "success"
        await bench.executor.close()
    finally:
        monkeypatch.undo()
        shims.close()


async def test_a_plan_and_its_ending_are_sent_as_json_with_no_secret(bench, home):
    home.write("run.env", "KEY=a-secret-value\n")
    keys = {"prompt": None, "prompt_template": "See {{trigger_event.payload.n|truncate(9)}}."}
    plan = bench.plan(agent(env_file="run.env", after=[["true"]], workspace=True, **keys))
    sent = TypeAdapter(Plan).dump_json(plan)
    received = TypeAdapter(Plan).validate_json(sent)
    assert (b"a-secret-value" in sent, received) == (False, plan)

    ending = await bench.start_plan(received).wait()
    assert (await home.seen("review", 1))["env"]["KEY"] == "a-secret-value"
    assert Ending.from_json(json.loads(json.dumps(ending.to_json()))) == ending


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("before[0] failed (exit 1)", "setup"),
        ("workspace_setup[1] failed (exit 2)", "setup"),
        ("success_check[0] failed (exit 1)", "check"),
        ("after[0] failed (exit 1)", "publish"),
        (None, "exit_status"),
    ],
)
def test_a_run_that_0_2_0_started_gets_the_cause_of_the_step_that_failed(error, cause):
    stored = json.loads((RELEASED / "0.2.0/state/jobs/fix/1.shim/ending.json").read_text())
    assert Ending.from_json(stored | {"error": error}).failure_cause == cause
