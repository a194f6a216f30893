"""Whatever fails, a run starts once, and its true ending arrives."""

import asyncio
import json
import os
import signal

import psutil
import pytest

from harness.workers import link, reporter
from tests.support.daemon_process import daemon_process
from tests.support.home import until
from tests.support.processes import is_alive
from tests.support.tables import LISTEN, agent, job, webhook
from tests.support.temporal import Temporal
from tests.workers.site import Relay

pytestmark = pytest.mark.xdist_group("temporal")

COUNTS = (
    'echo start >> "$HOME/starts"; echo before; worker; echo during; touch "$HOME/over"; exit 7'
)
KEY = "{{trigger_event.payload.number}}"


@pytest.fixture
def impatient(monkeypatch):
    """Calls time out within a short outage, as they would in a long one."""
    monkeypatch.setattr(reporter, "MAX_WAIT", 0.3)
    monkeypatch.setattr(link, "ANSWER_SECONDS", 2)
    monkeypatch.setattr(link, "PICKUP_SECONDS", 2)


@pytest.fixture
async def relay(temporal, site):
    """Worker a's link."""
    await (relay := Relay(temporal)).open()
    site.a.flags["temporal"] = relay.address
    yield relay
    relay.mend()
    await site.close()
    await relay.close()


def assert_whole(home, machine, record):
    assert (record["outcome"], record["exit_code"]) == ("failed", 7)
    assert (machine.path / "starts").read_text() == "start\n"
    assert home.log("review", 1) == machine.log("review", 1)
    assert {"before", "during"} <= set(home.log("review", 1).split())


async def over(machine):
    machine.release()
    await until((machine.path / "over").exists)


async def test_a_durable_run_outlives_a_killed_daemon_and_another_does_not(site, rig, impatient):
    site.hold()
    brief = job("brief", runs_on="others")
    rig.home.configure(*site.config(brief, durable=True, argv=["sh", "-c", COUNTS]))
    async with daemon_process(rig.home) as daemon:
        await site.a.work()
        await site.b.work(pool="others")
        await site.reach(daemon.client, a="ready", b="ready")
        for name in ("review", "brief"):
            await daemon.client.call("trigger", name=name)
        await site.a.seen("review", 1)
        pid = (await site.b.seen("brief", 1))["pid"]
        daemon.process.kill()
    await over(site.a)

    await rig.start()
    assert_whole(rig.home, site.a, await rig.ended())
    assert (await rig.ended(1, "brief"))["outcome"] == "interrupted"
    assert not is_alive(pid)


async def test_a_shutdown_ends_a_run_unless_it_is_durable(site, rig):
    site.hold()
    await site.start(job("brief", runs_on="builders"), durable=True)
    await rig.fire()
    machine = await site.machine_of(1)
    await rig.reaches("running", "brief")
    await rig.restart()
    assert await rig.outcomes("brief") == ["interrupted"]
    assert await rig.outcomes() == ["running"]
    machine.release()
    assert (await rig.ended())["outcome"] == "success"


async def test_a_killed_worker_adopts_its_runs_and_a_signal_drains_it(site, rig):
    site.hold()
    await site.start(workers="", argv=["sh", "-c", COUNTS], concurrency=2)
    await site.a.work_apart()
    await rig.fire()
    await site.a.seen("review", 1)
    await site.a.stop()
    await rig.clock.advance(3600)
    assert await site.states() == {"a": "silent"}
    assert await rig.outcomes() == ["running"]

    await site.a.work_apart()
    await site.reach(a="ready")
    site.a.process.terminate()
    await site.reach(a="draining")
    await site.b.work()
    await site.reach(b="ready")
    await rig.fire()
    assert await site.machine_of(2) is site.b
    site.a.release()
    assert await site.a.process.wait() == 0
    assert_whole(rig.home, site.a, (await rig.runs())[0])
    assert await site.states() == {"b": "ready"}


async def test_a_run_that_its_workers_machine_lost_is_interrupted(site, rig):
    site.hold()
    await site.start(workers="a")
    await rig.fire()
    pid = (await site.a.seen("review", 1))["pid"]
    await site.a.stop()
    os.kill(shim := psutil.Process(pid).ppid(), signal.SIGKILL)
    await until(lambda: not is_alive(shim))
    await site.a.work()
    record = await rig.ended()
    assert record["outcome"] == "interrupted"
    assert "machine restarted" in record["error"]
    assert not is_alive(pid)


async def test_a_firing_that_a_dead_worker_never_took_goes_to_another(site, rig, monkeypatch):
    await site.start(workers="a", max_runs_per_day=1)
    await site.a.stop()
    with monkeypatch.context() as briefly:
        briefly.setattr(link, "PICKUP_SECONDS", 1)
        await rig.fire()
        assert (await rig.ended(1))["reason"] == "not_taken"
    assert [firing["waiting_for"] for firing in await rig.call("queue")] == ["worker"]
    await site.b.work()
    record = await rig.ended(2)
    assert (record["outcome"], record["worker"]) == ("success", "b")


@pytest.mark.parametrize(("timeout", "patience"), [("1h", 3600 + 600), ("0", 86400)])
async def test_a_run_behind_a_cut_link_holds_its_key_and_is_corrected_later(
    site, rig, relay, impatient, timeout, patience
):
    result = {"type": "result", "subtype": "success", "total_cost_usd": 0.25}
    site.a.write("~/stdout", json.dumps(result) + "\n")
    site.a.hold()
    keys = {"queue_key": KEY, "concurrency": 2, "timeout": timeout, "max_cost_per_run": 2}
    await site.start(workers="a", harness=agent, **keys)
    await rig.fire()
    await rig.reaches("running")
    relay.cut()
    await site.b.work()
    await site.reach(b="ready")
    site.a.release()
    await rig.fire()

    await rig.clock.advance(patience - 1)
    assert await rig.outcomes() == ["running"]
    assert [firing["waiting_for"] for firing in await rig.call("queue")] == ["key"]
    await rig.clock.advance(1)
    presumed = await rig.ended(1)
    assert (presumed["outcome"], presumed["agent"]["cost_usd"]) == ("interrupted", 2)
    assert "nothing has been heard from worker a" in rig.home.log("review", 1)
    assert (await rig.ended(2))["worker"] == "b"
    spent = (await rig.describe())["total_cost_usd"]

    await rig.restart()
    relay.mend()

    async def corrected():
        return (await rig.outcomes())[0] == "success"

    await until(corrected)
    assert rig.home.log("review", 1) == site.a.log("review", 1)
    assert (await rig.describe())["total_cost_usd"] == spent - 2 + 0.25


async def test_an_ending_during_an_outage_of_temporal_arrives_later(
    site, rig, impatient, daemon_log
):
    site.hold()
    await site.start(job("local"), argv=["sh", "-c", COUNTS])
    await rig.call("trigger", name="review")
    machine = await site.machine_of(1)
    site.temporal.kill()
    try:
        await over(machine)
        assert (await rig.deliver()).status_code == 202
        assert (await rig.ended(1, "local"))["outcome"] == "success"
        await rig.call("cancel", firing_id=(await rig.call("queue"))[0]["firing_id"])
        assert "temporal_unreachable" in [finding["check"] for finding in await rig.call("doctor")]
        await until(lambda: "not joined to a daemon" in daemon_log.text)
    finally:
        await asyncio.to_thread(site.temporal.start)
    assert_whole(rig.home, machine, await rig.ended())


async def test_a_run_is_followed_to_its_end_after_workers_is_removed(site, rig):
    keys = {"durable": True, "restart": "on-failure"}
    site.hold()
    await site.start(workers="a", **keys)
    await rig.fire()
    await site.machine_of(1)
    await rig.reload(LISTEN, webhook(), job(**keys))
    site.release()
    assert (await rig.ended())["outcome"] == "success"

    async def disconnected():
        await rig.clock.advance()
        return await site.states() == {"a": "silent"}

    await until(disconnected)
    assert await rig.outcomes() == ["success"]


async def test_a_daemon_that_starts_without_workers_does_not_run_their_event_again(site, rig):
    keys = {"durable": True, "restart": "on-failure"}
    site.hold()
    await site.start(workers="a", **keys)
    await rig.fire()
    await site.machine_of(1)
    await rig.stop()
    await rig.start(LISTEN, webhook(), job(**keys))
    await rig.clock.advance(60)
    assert (await rig.outcomes(), await rig.call("queue")) == (["running"], [])

    await rig.reload(*site.config(**keys))
    site.release()
    assert (await rig.ended())["outcome"] == "success"


async def test_a_run_ends_when_its_worker_comes_back_without_its_folder(site, rig):
    site.hold()
    await site.start(workers="a")
    await rig.fire()
    await site.machine_of(1)
    await site.a.stop()
    await rig.clock.advance(60)
    await site.b.work(name="a")
    record = await rig.ended()
    assert record["outcome"] == "interrupted"
    assert "without its state folder" in record["error"]


async def test_a_run_on_a_worker_that_is_gone_can_be_stopped(site, rig):
    site.hold()
    await site.start(workers="a")
    await rig.fire()
    await site.machine_of(1)
    await site.a.stop()
    await rig.call("stop", name="review")
    await rig.clock.advance(20)
    assert (await rig.ended())["outcome"] == "cancelled"


async def test_a_worker_that_lacks_the_program_leaves_the_firings_to_another(site, rig):
    (site.a.path / "bin/worker").unlink()
    await site.start(durable=True, concurrency=2)
    for number in range(6):
        await rig.fire(id=str(number))

    async def all_have_run():
        return (await rig.outcomes()).count("success") == 6

    await until(all_have_run)
    assert [run["worker"] for run in await rig.runs() if run["outcome"] == "failed"] == ["a"]
    errors = {worker["name"]: worker.get("error") for worker in await rig.call("workers")}
    assert errors["a"].startswith("cannot start review: worker was not found")
    assert errors["b"] is None
    [finding] = (f for f in await rig.call("doctor") if f["check"] == "cannot_start")
    assert "on worker a" in finding["message"]


async def test_doctor_names_the_setting_if_standalone_activities_are_off(rig, site, tmp_path):
    async def errors():
        return [found for found in await rig.call("doctor") if found["severity"] == "error"]

    await site.start(workers="")
    assert await errors() == []

    server = Temporal(tmp_path)
    await asyncio.to_thread(
        server.start, "--dynamic-config-value", "activity.enableStandalone=false"
    )
    try:
        site.table = site.table.replace(site.temporal.address, server.address)
        rig.home.configure(*site.config())
        await rig.call("reload")
        (found,) = await errors()
    finally:
        server.kill()
    assert found["check"] == "standalone_activities_off"
    assert "activity.enableStandalone to true" in found["fix"]
