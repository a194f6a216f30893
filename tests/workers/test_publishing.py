"""Results and publishing, for a run on a worker."""

import os
import signal

import pytest

from harness.workers import runs as worker_runs
from tests.support.home import until
from tests.support.publishing import agent_runs, blocked, exits, reaches, step, told
from tests.support.tables import job

pytestmark = pytest.mark.xdist_group("temporal")


async def test_the_schema_travels_and_the_context_comes_back(site, rig):
    rig.home.write("schema.json", '{"type": "array"}')
    before = [["sh", "-c", "echo [1] >> $HARNESS_CONTEXT_FILE"]]
    argv = ["sh", "-c", "cat > $HARNESS_RESULT_FILE"]
    keys = {"prompt_template": "Here:\n{{context}}", "result_schema": "schema.json"}
    await site.start(workers="a", before=before, argv=argv, **keys)
    await rig.fire()
    assert (await rig.ended())["outcome"] == "success"
    assert rig.home.job_file("review", "1.context.txt").read_text() == "[1]\n"
    assert rig.home.job_file("review", "1.result.txt").read_text() == "[1]"


async def test_it_returns_to_its_worker_which_keeps_its_files(site, rig, monkeypatch):
    monkeypatch.setattr(worker_runs, "KEPT_RUNS", 0)
    exits(site.a, "b", 75)
    await site.start(workers="a", after=[step("a"), step("b")])
    await rig.fire()
    await reaches(rig, "unpublished")
    await until(lambda: all(run.recorded for run in site.a.worker._runs.by_token.values()))
    await site.a.stop()
    await site.b.work()
    await rig.restart()
    await site.reach(b="ready")
    await rig.clock.advance(10)
    assert [firing["waiting_for"] for firing in await rig.call("queue")] == ["publish"]

    exits(site.a, "b", 0)
    await site.a.work()
    await site.reach(a="ready")
    await rig.clock.advance(10)
    await reaches(rig, "success")
    assert ([line[0] for line in told(site.a)], told(site.b)) == (["a", "b", "b"], [])
    assert agent_runs(site.a) == ["review.1"]
    log = rig.home.log("review", 1)
    assert (log.count("after[0]:"), log.count("after[1]:")) == (1, 2)
    assert log.endswith("run 1 ended: success (exit 0)\n")

    await until(lambda: not site.a.job_file("review", "1.log").exists())
    await rig.call("publish", name="review", run_id=1)
    await rig.clock.advance()
    assert "no longer has the run's files" in (await reaches(rig, "success"))["error"]


async def test_approved_steps_go_on_while_the_daemon_restarts(site, rig):
    block = site.a.write("~/block.a", "")
    await site.start(workers="a", approval="result", after=[step("a")])
    await rig.fire()
    await reaches(rig, "unpublished")
    await rig.call("approve", firing_id=1)
    await rig.clock.advance()
    await blocked(site.a, 1)
    await rig.restart()
    block.unlink()
    await reaches(rig, "success")
    assert told(site.a) == ["a 1 success"]


async def test_a_steps_facts_come_back(site, rig):
    before = [["sh", "-c", """echo '{"link": "https://x.example/1"}' > $HARNESS_FACTS_FILE"""]]
    await site.start(workers="a", before=before)
    await rig.fire()
    assert (await rig.ended())["link"] == "https://x.example/1"


async def test_a_shim_that_is_killed_during_after_repeats_only_that_step(site, rig):
    block = site.a.write("~/block.b", "")
    await site.start(workers="a", restart="on-failure", after=[step("a"), step("b")])
    await rig.fire()
    shim, _ = await blocked(site.a, 2)
    os.kill(shim, signal.SIGKILL)
    await reaches(rig, "unpublished")
    block.unlink()
    await rig.clock.advance(10)
    await reaches(rig, "success")
    assert [line[0] for line in told(site.a)] == ["a", "b", "b"]
    assert agent_runs(site.a) == ["review.1"]


async def test_exit_75_before_puts_the_firing_back(site, rig):
    exits(site.a, "a", 75, 40)
    await site.start(workers="a", before=[step("a")])
    await rig.fire()
    assert (await reaches(rig, "skipped"))["reason"] == "try_later"
    exits(site.a, "a", 0)
    await rig.clock.advance(39)
    assert [firing["waiting_for"] for firing in await rig.call("queue")] == ["retry"]
    await site.reach(a="ready")
    await rig.clock.advance(1)
    await reaches(rig, "success", 2)
    assert agent_runs(site.a) == ["review.2"]


async def test_a_worker_prunes_an_unpublished_run_once_it_is_cancelled(site, rig, monkeypatch):
    monkeypatch.setattr(worker_runs, "KEPT_RUNS", 0)
    exits(site.a, "a", 75)
    await site.start(workers="a", after=[step("a")])
    for run_id in (1, 2):
        await rig.fire()
        await reaches(rig, "unpublished", run_id)
    await until(lambda: not site.a.worker._runs.unrecorded())
    await rig.call("cancel", firing_id=1)
    await until(lambda: not site.a.job_file("review", "1.log").exists(), 5)
    assert site.a.job_file("review", "2.log").exists()


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_run_is_no_success_until_its_result_is_copied(site, rig, daemon_log, restarts):
    argv = ["sh", "-c", "until [ -e ~/go ]; do sleep 0.01; done; echo Fine > $HARNESS_RESULT_FILE"]
    await site.start(job("next", triggers=["harness.review"]), workers="a", argv=argv)
    await rig.fire()
    (result := rig.home.job_file("review", "1.result.txt")).symlink_to("/dev/full")
    site.a.write("~/go", "")
    await until(lambda: "cannot copy a run's file" in daemon_log.text)
    if restarts:
        await rig.restart()
    assert await rig.outcomes() == ["interrupted" if restarts else "running"]

    result.unlink()
    await reaches(rig, "success")
    assert result.read_text() == "Fine\n"
    if not restarts:
        await rig.ended(1, "next")
        assert rig.home.event("next", 1)["harness"]["body"]["result"] == "Fine\n"
