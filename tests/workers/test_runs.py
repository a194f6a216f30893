"""A run on a worker behaves as a local one does."""

import hashlib
import json
import random
import re
import shutil

import pytest

from harness.execution import output
from harness.model.units import MIB
from harness.workers import runs as worker_runs
from tests.support.home import until
from tests.support.notices import NOTIFY, notices, notifiers_finished
from tests.support.processes import is_alive
from tests.support.tables import LISTEN, agent, job, webhook

pytestmark = pytest.mark.xdist_group("temporal")

KEY = "{{trigger_event.payload.number}}"


async def waits(rig):
    return [firing["waiting_for"] for firing in await rig.call("queue")]


async def test_the_daemons_copies_are_masked_with_the_workers_secrets(site, rig):
    site.a.write("review.env", "API_KEY=sk-9fK2mQ7xT4bW1zR8\n")
    script = 'echo $API_KEY; echo $API_KEY > "$HARNESS_RESULT_FILE"; echo $API_KEY > file'
    await site.start(workers="a", argv=["sh", "-c", script], env_file="review.env", workspace=True)
    await rig.fire()
    await rig.ended()
    for name in ("1.log", "1.result.txt", "1.changes.diff"):
        assert "[masked API_KEY]\n" in rig.home.job_file("review", name).read_text()


async def test_a_run_takes_the_workers_own_files_and_the_daemon_keeps_its_record(site, rig):
    rig.home.write("review.env", "TOKEN=the-daemons\n")
    rig.home.write("prompt.txt", "Look at {{trigger_event.payload.title}}")
    site.a.write("review.env", "TOKEN=the-workers-own\n")
    site.a.write("~/repo/README", "")
    site.a.write("~/exit", "7")
    site.a.hold()
    report = ["sh", "-c", 'echo "$HARNESS_RUN_OUTCOME in $PWD" > "$HARNESS_RESULT_FILE"']
    keys = {"workdir": "~/repo", "env_file": "review.env", "after": [report]}
    await site.start(workers="", argv=["~/bin/worker"], prompt_template_file="prompt.txt", **keys)
    await site.a.work_apart()
    await site.reach(a="ready")

    assert (await rig.fire({"title": "a private title"}))["decision"] == "started"
    seen = await site.a.seen("review", 1)
    assert (seen["cwd"], seen["env"]["TOKEN"]) == (str(site.a.path / "repo"), "the-workers-own")
    assert seen["stdin"] == "Look at a private title"
    await rig.reaches("running")
    follower = await rig.home.spawn("logs", "review", "--follow")
    while b"working on review.1" not in (line := await follower.stdout.readline()):
        assert line
    [listed] = await rig.home.json("workers")
    assert (listed["pool"], listed["slots"]) == ("builders", 1)
    assert listed["runs"] == [{"name": "review", "run_id": 1}]

    site.release()
    assert b"exit 7" in (await follower.communicate())[0]
    record = await rig.ended()
    assert (record["outcome"], record["exit_code"], record["worker"]) == ("failed", 7, "a")
    assert rig.home.log("review", 1) == site.a.log("review", 1)
    result, prompt = (rig.home.job_file("review", f"1.{name}.txt") for name in ("result", "prompt"))
    assert result.read_text() == f"failed in {site.a.config.parent}\n"
    assert prompt.read_text() == seen["stdin"]
    stored = site.temporal.stored()
    assert b"harness-worker-" in stored
    for private in (b"a private title", b"working on review", b"the-workers-own", b"review.env"):
        assert private not in stored


async def test_firings_wait_for_a_slot_and_workers_join_and_leave(site, rig):
    site.hold()
    await rig.start(LISTEN, webhook(), job())
    await rig.reload(*site.config(concurrency=5, durable=True))
    events = await rig.subscribe(progress=True)
    assert [(await rig.fire())["decision"] for _ in range(4)] == ["queued"] * 4
    assert await waits(rig) == ["worker"] * 4
    assert "pool_empty" in [finding["check"] for finding in await rig.call("doctor")]

    await site.a.work(slots=2)
    await site.b.work(pool="others")
    await site.reach(a="ready", b="ready")
    assert [await site.machine_of(run_id) for run_id in (1, 2)] == [site.a, site.a]
    assert await waits(rig) == ["worker"] * 2
    await until(
        lambda: any(len(w["runs"]) == 2 for event in events for w in event.get("workers", ()))
    )

    await site.b.worker.drain()
    await site.b.stop()
    assert await site.states() == {"a": "ready"}
    await site.b.work()
    await site.b.seen("review", 3)
    site.release()
    assert [(await rig.ended(n))["outcome"] for n in (1, 2, 3, 4)] == ["success"] * 4


async def test_stop_supersede_and_timeout(site, rig):
    site.hold()
    await site.start(workers="a", queue_key=KEY, supersede_on_update=True)
    await rig.fire()
    first = await site.a.seen("review", 1)
    await rig.fire()  # though the pool is full
    assert (await rig.ended(1))["outcome"] == "replaced"
    assert not is_alive(first["pid"])
    await site.a.seen("review", 2)
    await rig.call("stop", name="review")
    assert (await rig.ended(2))["outcome"] == "cancelled"

    await rig.reload(*site.config(timeout="200ms"))
    waited = await rig.home.json("trigger", "review", "--wait")
    assert "timed_out" in json.dumps(waited)

    site.release()
    await rig.reload(*site.config(argv=["absent"]))
    await rig.fire()
    assert "absent" in (await rig.ended(4))["error"]


async def test_a_key_returns_to_the_worker_that_has_its_session(site, rig):
    result = {"type": "result", "subtype": "success", "session_id": "s-1", "total_cost_usd": 0.25}
    for machine in (site.a, site.b):
        machine.write("~/stdout", json.dumps(result | {"result": "Looks good."}) + "\n")
    await site.start(workers="b", harness=agent, resume=True, queue_key=KEY, concurrency=3)
    await rig.fire({"number": 1})
    assert (await rig.ended(1))["agent"]["cost_usd"] == 0.25
    assert rig.home.job_file("review", "1.result.txt").read_text() == "Looks good."

    site.hold()
    await rig.fire({"number": 2})
    await site.a.work(slots=2)
    await site.reach(a="ready")
    assert (await rig.fire({"number": 1}))["decision"] == "queued"
    assert await waits(rig) == ["worker"]
    assert (await rig.fire({"number": 3}))["decision"] == "started"
    site.release()
    assert (await rig.ended(4))["worker"] == "b"
    assert "s-1" in (await site.b.seen("review", 4))["argv"]

    await site.b.worker.drain()
    await rig.fire({"number": 1})
    assert "s-1" not in (await site.a.seen("review", 5))["argv"]


async def test_the_largest_event_arrives_whole_and_what_comes_back_is_capped(
    site, rig, monkeypatch
):
    monkeypatch.setattr(output, "MAX_RUN_LOG", 2 * MIB)
    flood = 'head -c 3000000 "$HARNESS_EVENT_FILE"'
    await site.start(workers="a", argv=["sh", "-c", f'{flood}; {flood} > "$HARNESS_RESULT_FILE"'])
    noise = random.Random(0).randbytes(25 * MIB // 2).hex()
    await rig.fire(f'{{"noise":"{noise[:-12]}"}}'.encode())
    assert (await rig.ended())["outcome"] == "success"

    def digest(home, name):
        return hashlib.sha256(home.job_file("review", name).read_bytes()).hexdigest()

    assert site.a.job_file("review", "1.event.json").stat().st_size > 25 * MIB
    for name in ("1.event.json", "1.log"):
        assert digest(site.a, name) == digest(rig.home, name)
    assert "bytes of output were left out" in rig.home.log("review", 1)[2 * MIB :]
    assert rig.home.job_file("review", "1.result.txt").stat().st_size == 2 * MIB


async def test_a_worker_prunes_the_runs_that_the_daemon_has_recorded(site, rig, monkeypatch):
    monkeypatch.setattr(worker_runs, "KEPT_RUNS", 1)
    await site.start(workers="a", workspace=True, durable=True)
    for _ in range(3):
        await rig.fire()
    await rig.ended(3)
    folder = site.a.job_file("review", "")
    await until(lambda: {file.name[0] for file in folder.iterdir()} == {"3"})
    assert (folder / "3.workspace").is_dir()


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
async def test_a_sandbox_on_a_worker_never_shows_its_key(site, rig):
    (site.a.path / "bin/bwrap").symlink_to(shutil.which("bwrap"))
    key_file = site.a.write(
        "~/keys/workers.key", site.a.config.with_name("workers.key").read_text()
    )
    keys = {"sandbox": True, "workspace": True, "argv": ["/bin/sh", "-c", "echo in $PWD"]}
    await site.start(workers="", **keys)
    await site.a.work(key_file=str(key_file))
    await rig.fire()
    assert (await rig.ended(1))["outcome"] == "success"
    assert "in /workspace" in rig.home.log("review", 1)
    await rig.reload(*site.config(sandbox_read=str(key_file.parent), **keys))
    await rig.fire()
    assert f"would show {key_file}" in (await rig.ended(2))["error"]


async def test_the_metrics_and_a_notice_tell_of_a_pool_that_has_emptied(site, rig):
    async def figures():
        text = (await rig.http.get(rig.daemon.status()["metrics_url"])).text
        return dict(re.findall(r'harness_worker_(\w+){pool="builders",worker="a"} (\S+)', text))

    site.hold()
    site.table = f'metrics_listen = "127.0.0.1:0"\n{site.table}'
    await site.start(NOTIFY, workers="a", timeout="1m")
    await rig.fire()
    await rig.reaches("running")
    shown = await figures()
    assert float(shown.pop("last_heard_timestamp")) == rig.clock.now().timestamp()
    assert shown == {"up": "1.0", "slots": "1.0", "runs": "1.0"}

    await site.a.stop()

    async def is_silent():  # a last hello may be on its way
        await rig.clock.advance(20)
        return (await figures())["up"] == "0.0"

    await until(is_silent)
    for _ in range(3):
        await rig.clock.advance(300)
        await notifiers_finished()
    await notices(rig.home, 2)
    await site.b.work()
    await site.reach(b="ready")
    await rig.clock.advance()
    told = {notice["type"]: notice for notice in await notices(rig.home, 3)}
    assert told["pool_empty"]["pool"] == told["pool_recovered"]["pool"] == "builders"
    assert "nothing has been heard from worker a" in told["run_failed"]["message"]
