"""Whatever dies or fills up once the work is done, the agent does not run again."""

import os
import resource
import signal

import psutil
import pytest

from tests.queue.pulls import KEY
from tests.support.daemon_process import daemon_process
from tests.support.home import until
from tests.support.processes import is_alive
from tests.support.publishing import agent_runs, blocked, reaches, step, told
from tests.support.tables import LISTEN, job, webhook

STEPS = [step("a"), step("b"), step("c")]


def configure(home, **keys):
    home.configure(LISTEN, webhook(), job(restart="on-failure", **keys))


@pytest.mark.parametrize("durable", [False, True])
@pytest.mark.parametrize("killed", ["shim", "daemon", "daemon shim", "daemon shim step", "reboot"])
async def test_a_death_during_after_repeats_at_most_that_step(home, durable, killed):
    configure(home, durable=durable, after=STEPS)
    block = home.write("~/block.b", "")
    async with daemon_process(home) as daemon:
        await daemon.fire()
        shim, step_pid = await blocked(home, 2)
        pids = {"daemon": daemon.process.pid, "shim": shim, "step": step_pid}
        if killed == "reboot":  # which first asks every process to end
            for pid in (shim, step_pid):
                os.kill(pid, signal.SIGTERM)
        for name, pid in pids.items():  # in this order, or the shim would see its step fail
            if name in killed:
                os.kill(pid, signal.SIGKILL)
        if "daemon" not in killed:
            await reaches(daemon.client, "unpublished")
    async with daemon_process(home) as daemon:
        if killed != "daemon":
            await reaches(daemon.client, "unpublished")
            await until(lambda: not is_alive(step_pid))
            await daemon.client.call("publish", name="review", run_id=1)
        block.unlink()
        await reaches(daemon.client, "success")
        assert not await daemon.client.call("queue")
    assert "".join(line[0] for line in told(home)) == ("abc" if killed == "daemon" else "abbc")
    assert agent_runs(home) == ["review.1"]


@pytest.mark.parametrize("finishes", [True, False])
async def test_a_run_that_outlasts_a_crash_is_a_success_only_if_it_finished(home, finishes):
    script = "trap 'exit 0' TERM; echo $PPID > ~/shim; until test -e ~/go; do sleep 0.05; done"
    checks = {
        "success_check": [["true"]],
        "after": [["sh", "-c", "echo $HARNESS_RUN_OUTCOME >~/told"]],
    }
    configure(home, argv=["sh", "-c", script], **checks)
    file = home.write("~/shim", "")
    async with daemon_process(home) as daemon:
        await daemon.fire()
        shim = int(await until(file.read_text))
        daemon.process.kill()
        await daemon.process.wait()
    if finishes:
        home.write("~/go", "")
        await until(lambda: not is_alive(shim))
    outcome = "success" if finishes else "interrupted"
    async with daemon_process(home) as daemon:
        await reaches(daemon.client, outcome)
        await until(lambda: not is_alive(shim))
    assert (home.path / "told").read_text() == f"{outcome}\n"


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
async def test_steps_that_were_held_go_on_through_a_restart(home, stop):
    configure(home, approval="result", after=STEPS)
    block = home.write("~/block.b", "")
    async with daemon_process(home) as daemon:
        await daemon.fire()
        await reaches(daemon.client, "unpublished")
        await daemon.client.call("approve", firing_id=1)
        await blocked(home, 2)
        daemon.process.send_signal(stop)
        await daemon.process.wait()
    async with daemon_process(home) as daemon:
        block.unlink()
        await reaches(daemon.client, "success")
    assert [line[0] for line in told(home)] == ["a", "b", "c"]


async def test_steps_that_ended_with_no_daemon_start_nothing_while_the_next_recovers(home):
    keys = {"durable": True, "queue_key": KEY, "after": [step("a")]}
    script = "trap '' HUP; trap 'sleep 0.5' TERM; echo $PPID > ~/shim; sleep 60 & wait"
    others = (
        job("orphan", schedule="@yearly", argv=["sh", "-c", script]),
        job("next", triggers=["harness.review"]),
    )
    home.configure(LISTEN, webhook(), job(approval="result", **keys), *others)
    block, orphan = home.write("~/block.a", ""), home.write("~/shim", "")
    async with daemon_process(home) as daemon:
        await daemon.fire()
        await reaches(daemon.client, "unpublished")
        await daemon.fire()
        await daemon.client.call("approve", firing_id=1)
        await daemon.client.call("trigger", name="orphan")
        shim, _ = await blocked(home, 1)
        orphans_shim = int(await until(orphan.read_text))
        daemon.process.kill()
        await daemon.process.wait()
    os.kill(orphans_shim, signal.SIGKILL)  # so that the next daemon has something to wait for
    block.unlink()
    await until(lambda: not is_alive(shim))

    home.configure(LISTEN, webhook(), job(approval=True, **keys), *others)
    async with daemon_process(home) as daemon:
        await reaches(daemon.client, "success")
        await home.seen("next", 1)
        queue = await daemon.client.call("queue")
        assert [firing["waiting_for"] for firing in queue] == ["approval"]
        assert agent_runs(home) == ["next.1", "review.1"]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("durable", [False, True])
async def test_a_success_on_a_full_disk_does_not_run_again(home, stop, durable):
    configure(home, durable=durable)
    home.hold()
    async with daemon_process(home) as daemon:
        await daemon.fire()
        shim = psutil.Process((await home.seen("review", 1))["pid"]).ppid()
        room = home.job_file("review", "1.shim") / "ending.json"
        await until(lambda: room.exists() and room.stat().st_size)
        # This refuses even the space that the shim has set aside, as btrfs or ZFS can.
        for pid in (shim, daemon.process.pid):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, 0))
        home.release()

        async def has_ended():
            return not (await daemon.client.call("describe", name="review"))["running"]

        await until(has_ended)
        daemon.process.send_signal(stop)
        await daemon.process.wait()
    async with daemon_process(home) as daemon:
        await reaches(daemon.client, "success")
        assert not await daemon.client.call("kept")
        assert not await daemon.client.call("queue")
    await until(lambda: not is_alive(shim))
    assert agent_runs(home) == ["review.1"]


async def test_a_success_that_a_crashed_daemon_never_recorded_does_not_run_again(home):
    configure(home)
    home.hold()
    async with daemon_process(home) as daemon:
        await daemon.fire()
        shim = psutil.Process((await home.seen("review", 1))["pid"]).ppid()
        daemon.process.send_signal(signal.SIGSTOP)
        home.release()
        await until(lambda: not is_alive(shim))
        daemon.process.kill()
        await daemon.process.wait()
    async with daemon_process(home) as daemon:
        await reaches(daemon.client, "success")
        assert not await daemon.client.call("kept")
