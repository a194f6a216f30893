"""A trial in the daemon: what it sees, what it leaves alone, and how it shares the queue."""

import shutil
import signal
import subprocess

import pytest

from harness.display import phrases
from harness.engine import trials as engine_trials
from harness.protocol.client import Refused
from tests.support.daemon_process import daemon_process
from tests.support.notices import NOTIFY, notifiers_finished
from tests.support.programs import require
from tests.support.publishing import exits, reaches, step, told
from tests.support.tables import LISTEN, agent, job, webhook
from tests.trials.trying import costs, ended, history, outcomes, refusal, start, tried

KEY = "{{trigger_event.payload.number}}"


async def test_it_sees_the_original_event_and_context_under_the_changed_keys(rig, home):
    home.write("~/discussion", "then")
    before = [["sh", "-c", "cat ~/discussion >> $HARNESS_CONTEXT_FILE; env > ~/env"]]
    await rig.serve(before=before, prompt_template="{{context}}")
    await history(rig, 2)
    assert "HARNESS_TRIAL" not in (home.path / "env").read_text()
    home.write("~/discussion", "later")
    config = home.config.read_bytes()

    trial = await tried(rig, run_ids=[2], changes={"argv": ["worker", "-n"]}, prompt="{{context}}!")
    seen = await home.seen("review@1", 1)
    assert (seen["argv"], seen["stdin"]) == (["worker", "-n"], "then!")
    assert (seen["env"]["HARNESS_NAME"], seen["env"]["HARNESS_RUN_TRIGGER"]) == (
        "review",
        "webhook",
    )
    assert set((home.path / "env").read_text().splitlines()) >= {
        "HARNESS_TRIAL=1",
        "HARNESS_ORIGINAL_RUN_ID=2",
        f"HARNESS_ORIGINAL_JOB_DIR={home.job_file('review', '')}",
    }
    assert home.event("review@1", 1) == home.event("review", 2)
    assert (trial["state"], trial["changed"][0]["original"]) == ("finished", 2)
    assert trial["changes"] == {"argv": ["worker", "-n"], "prompt_template": "(12 characters)"}
    assert home.config.read_bytes() == config


@pytest.mark.parametrize("forced", [False, True])
async def test_a_clone_has_the_original_commit_and_no_later_one(rig, home, forced):
    def git(*args, cwd=home.path / "origin"):
        argv = [require("git"), "-c", "user.name=A", "-c", "user.email=a@localhost", *args]
        return subprocess.check_output(argv, cwd=cwd, env=home.environ, text=True).split()

    (home.path / "bin/rm").symlink_to(shutil.which("rm"))
    home.write("~/origin/file", "then")
    for args in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "then"]):
        git(*args)
    await rig.serve(workspace_clone=f"file://{home.path}/origin")
    await history(rig, 1)
    home.write("~/origin/file", "later")
    git("commit", "-qam", "later", *(["--amend"] if forced else []))
    git("tag", "-am", "two", "v2")
    git("branch", "feature")

    assert outcomes(await tried(rig)) == ["success"]
    workspace = home.job_file("review@1", "1.workspace")
    assert (workspace / "file").read_text() == "then"
    assert git("log", "--all", "--reflog", "--format=%s", cwd=workspace) == ["then"]
    assert git("cat-file", "--batch-all-objects", "--batch-check", cwd=workspace).count("blob") == 1
    assert git("rev-parse", "origin/main", cwd=workspace) == git("rev-parse", "@", cwd=workspace)


@pytest.mark.parametrize("code", [0, 1])
async def test_it_touches_nothing_that_is_live(rig, home, code):
    costs(home, 0.1)
    keys = {"durable": True, "restart": "on-failure", "queue_key": KEY, "keep_runs": 2}
    review = agent(after=[step("a")], **keys)
    await rig.start(LISTEN, NOTIFY, webhook(), review, job("next", triggers=["harness.review"]))
    await history(rig, 2)
    await rig.ended(2, "next")
    runs, events = await rig.call("runs"), await rig.subscribe()
    home.write("~/exit", str(code))

    trial = await tried(rig, changes={"approval": "result"}, repeat=2)
    assert {*outcomes(trial)} == {"failed" if code else "success"}
    assert (trial["completed"], len(trial["unchanged"])) == (8, 4)
    assert await rig.call("runs") == runs
    assert (await rig.call("run_page"))["total"] == 4
    assert (len(told(home)), await rig.call("kept"), await rig.call("queue")) == (2, [], [])
    assert [event["type"] for event in events] == ["snapshot"]
    assert (await rig.subscribe())[0]["overview"]["outcomes_24h"] == {"success": 4}
    view = await rig.describe()
    assert (view["state"], view["consecutive_failures"]) == ("stopped", 0)
    assert not [found for found in await rig.call("doctor") if "@" in str(found)]
    await notifiers_finished()
    assert not (home.path / "notices").exists()


async def test_it_neither_continues_nor_takes_over_a_session(rig, home):
    def session(name):
        home.write("~/stdout", f'{{"type": "result", "result": "", "session_id": "{name}"}}\n')

    session("live")
    await rig.start(LISTEN, webhook(), agent(queue_key=KEY, resume=True))
    await history(rig, 1)
    session("trial")
    await tried(rig)
    assert "live" not in str((await home.seen("review@1", 1))["argv"])
    await rig.fire({"number": 1})
    assert "live" in str((await home.seen("review", 2))["argv"])


@pytest.mark.parametrize(("daemon", "slots"), [("", 1), ("[daemon]\nmax_concurrent_runs = 1\n", 2)])
async def test_live_work_takes_the_slot_of_a_run_which_starts_again(rig, home, daemon, slots):
    await rig.start(LISTEN, daemon, webhook(), job(concurrency=slots))
    await history(rig, 2)
    home.hold()
    await start(rig)
    await home.seen("review@1", 1)
    assert phrases.state(await rig.describe()) == "trial"
    assert (await rig.fire())["decision"] == "queued"
    await home.seen("review", 3)
    assert (await rig.call("trial", trial_id=1))["waiting_for"] == "slot"
    home.release()
    assert outcomes(await ended(rig)) == ["success", "success"]


async def test_it_leaves_a_slot_free(rig, home):
    await rig.serve(concurrency=3)
    await history(rig, 3)
    home.hold()
    await start(rig, changes={"concurrency": 9})
    assert len(await rig.runs("review@1")) == 2
    assert (await rig.fire())["decision"] == "started"


async def test_only_a_pause_of_everything_holds_it(rig, home):
    await rig.serve()
    await history(rig, 1)
    await rig.reload(LISTEN, webhook(), job(approval=True, operating_hours="Sun 03:00-03:01"))
    await rig.call("pause", name="review")
    assert outcomes(await tried(rig)) == ["success"]
    await rig.call("pause")
    assert (await rig.call("trial", trial_id=await start(rig)))["waiting_for"] == "pause"


@pytest.mark.parametrize(
    ("operation", "args"),
    [("stop_trial", {"trial_id": 1}), ("stop", {"name": "review@1"}), ("stop", {"name": "review"})],
)
async def test_it_can_be_stopped(rig, home, operation, args):
    await rig.serve()
    await history(rig, 1)
    home.hold()
    await start(rig, changes={"timeout": "1m"}, repeat=2)
    await home.seen("review@1", 1)
    assert len(await rig.call("queue", name="review@1.unchanged")) == 2
    await rig.call(operation, **args)
    trial = await ended(rig)
    assert (trial["state"], outcomes(trial)) == ("stopped", ["cancelled", "cancelled"])
    assert await rig.call("queue") == []


async def test_it_cannot_be_fired_and_outlasts_a_reload(rig, home):
    await rig.serve()
    await history(rig, 2)
    home.hold()
    await start(rig)
    with pytest.raises(Refused, match="no harness is named"):
        await rig.call("trigger", name="review@1")
    await rig.reload(LISTEN, webhook(), job("other"))
    home.release()
    assert outcomes(await ended(rig)) == ["success", "success"]


@pytest.mark.parametrize("how", ["stop", "kill", "lose the database"])
async def test_it_ends_with_the_daemon_and_leaves_nothing_to_retry(home, how):
    home.configure(LISTEN, webhook(), job(durable=True))
    async with daemon_process(home) as daemon:
        await daemon.fire()
        await reaches(daemon.client, "success")
        home.hold()
        await daemon.client.call("start_trial", name="review", repeat=2)
        await home.seen("review@1", 1)
        daemon.process.send_signal(signal.SIGTERM if how == "stop" else signal.SIGKILL)
        await daemon.process.wait()
    for file in home.paths.state.glob("state.db*") if how == "lose the database" else ():
        file.unlink()
    async with daemon_process(home) as daemon:
        assert await daemon.client.call("queue") == await daemon.client.call("kept") == []
        if how != "lose the database":
            assert outcomes(await ended(daemon.client)) == ["interrupted", "interrupted"]
    home.release()


async def test_originals_stay_for_as_long_as_their_trial(rig, home, monkeypatch):
    monkeypatch.setattr(engine_trials, "KEPT_TRIALS", 2)
    await rig.serve(keep_runs=1, workspace=True)
    await history(rig, 1)
    await tried(rig)
    for number in (2, 3):
        await rig.fire()
        await rig.ended(number)
    assert [run["run_id"] for run in await rig.runs()] == [1, 3]

    await tried(rig, last=1)
    assert not home.job_file("review@1", "1.workspace").exists()
    await tried(rig, last=1)
    assert [trial["trial_id"] for trial in await rig.call("trials")] == [3, 2]
    assert not home.job_file("review@1", "").exists()
    await rig.fire()
    await rig.ended(4)
    assert [run["run_id"] for run in await rig.runs()] == [3, 4]


async def test_a_failed_original_and_a_dropped_run_do_not_expire(rig, home):
    home.write("~/exit", "1")
    await rig.serve()
    await history(rig, 1)
    await rig.call("pause")
    await rig.call("stop_trial", trial_id=await start(rig))
    for _ in range(3):
        await rig.clock.advance(4 * 86400)
    trial = await ended(rig)
    assert (await rig.call("kept"), len(trial["originals"])) == ([], 1)
    assert outcomes(trial) == ["cancelled"]


async def test_the_last_events_are_those_whose_agent_ran_and_each_only_once(rig, home):
    await rig.serve(before=[step("a")])
    await history(rig, 2)
    await rig.call("replay", name="review", run_id=1)
    await rig.ended(3)
    for code in (1, 78):
        exits(home, "a", code)
        await history(rig, 1)
    assert (await rig.call("start_trial", name="review", dry_run=True))["run_ids"] == [3, 2]
    assert "did no work" in await refusal(rig, run_ids=[5])
    exits(home, "a", 75)
    assert outcomes(await tried(rig, last=1)) == ["failed"]


async def test_a_scheduled_run_needs_no_event_and_a_new_event_no_run(rig, home):
    await rig.start(LISTEN, webhook(), job(schedule="0 0 1 1 *"), job("other"))
    assert "no finished run" in await refusal(rig)
    await rig.call("trigger", name="review")
    await rig.ended()
    assert outcomes(await tried(rig)) == ["success"]

    await rig.fire()
    await rig.ended(1, "other")
    envelope = home.job_file("other", "1.event.json").read_bytes()
    assert "binds no source" in await refusal(rig, envelope=envelope)
    await rig.reload(LISTEN, webhook(), job())
    trial = await tried(rig, envelope=envelope)
    assert (trial["originals"], outcomes(trial)) == ([], ["success"])
    assert home.event("review@2", 1) == home.event("other", 1)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"changes": {"modle": "x"}}, 'modle: unknown key; did you mean "model"'),
        ({"changes": {"timeout": 3.5}}, "timeout: "),
        ({"changes": {"model": None}}, "has no key model to remove"),
        ({"changes": {"argv": [None]}}, "expected a string"),
        ({"changes": {"prompt_template": "a"}, "prompt": "b"}, "give the prompt once"),
        ({"prompt": "{{nope}}"}, "prompt_template: "),
        ({"run_ids": [9]}, "has no run 9"),
        ({"run_ids": [1], "last": 2}, "in one way"),
        ({"max_cost": 1.0}, "command reports no cost"),
        ({"repeat": 11}, "repeat: "),
    ],
)
async def test_a_bad_request_starts_nothing(rig, request_, message):
    await rig.serve()
    await history(rig, 1)
    assert message in await refusal(rig, **request_)
    assert await rig.call("trials") == await rig.call("queue") == []


async def test_an_original_whose_event_is_gone_is_refused(rig, home):
    await rig.serve()
    await history(rig, 1)
    shutil.rmtree(home.job_file("review", ""))
    assert "event file of run 1 of review is gone" in await refusal(rig, run_ids=[1])
