"""A firing goes back if the machine, and not its event, kept the agent from starting."""

import os
import signal
import socket

import psutil
import pytest

from harness.display.phrases import detail
from harness.execution.fork_server import FORK_SERVER
from tests.execution.bench import pid_in, shell
from tests.queue.pulls import held, history, records, send
from tests.support.home import until
from tests.support.notices import NOTIFY, notices
from tests.support.processes import is_alive
from tests.support.tables import LISTEN, job, webhook


def no_shim():
    """What the daemon gets when the fork server cannot fork."""
    ours, theirs = socket.socketpair()
    theirs.close()
    return ours


@pytest.mark.parametrize(
    ("fault", "why"),
    [("bin/worker", "worker was not found"), ("run.env", "run.env"), ("fork", "no shim")],
)
async def test_a_backlog_waits_until_its_runs_can_start(rig, home, monkeypatch, fault, why):
    home.write("~/run.env", "A=1\n")
    after = [shell('echo "$HARNESS_RUN_OUTCOME" >> ~/published')]
    keys = {"durable": True, "env_file": "~/run.env", "after": after, "max_runs_per_day": 3}
    await rig.start(NOTIFY, LISTEN, webhook(), job(**keys))
    with monkeypatch.context() as patch:
        if fault == "fork":
            patch.setattr(FORK_SERVER, "take_shim", no_shim)
        else:
            (home.path / fault).rename(home.path / "moved")
        await send(rig, "a", "b", "c")
        record = await rig.ended(1)
        assert (record["reason"], record["cause"]) == ("not_started", "cannot_start")
        assert why in detail(record)
        assert await held(rig) == [("a", "start"), ("b", "start"), ("c", "start")]
        assert why in (await notices(home, 1))[0]["message"]
        [finding] = (f for f in await rig.call("doctor") if f["check"] == "cannot_start")
        assert why in finding["message"]

        await rig.clock.advance(5)
        await rig.ended(2)
        await rig.clock.advance(9)
        assert len(await rig.runs()) == 2
    if fault != "fork":
        (home.path / "moved").rename(home.path / fault)
    await rig.clock.advance(1)
    assert (await history(rig, home, 5))[2:] == [(id, "success") for id in "abc"]
    assert (home.path / "published").read_text().split() == ["success"] * 3
    assert "cannot_start" not in [finding["check"] for finding in await rig.call("doctor")]


async def test_resume_tries_at_once(rig, home):
    await rig.serve(durable=True, argv=["later"])
    await send(rig, "a")
    await rig.ended(1)
    home.write("~/bin/later", "#!/bin/sh\n", 0o755)
    await rig.call("resume", name="review")
    assert (await rig.ended(2))["outcome"] == "success"


@pytest.mark.parametrize(
    "keys",
    [
        {"argv": ["absent"]},
        {"durable": True, "workspace": True, "argv": ["./from-the-event.sh"]},
        {"durable": True, "before": [["false"]]},
        {"durable": True, "argv": ["true"], "success_check": [["absent"]]},
    ],
    ids=["not durable", "in the workspace", "a step fails", "after the agent"],
)
async def test_any_other_failure_ends_the_firing(rig, keys):
    await rig.serve(**keys)
    await send(rig, "a")
    await rig.ended()
    assert (await records(rig), await held(rig)) == ([("a", "failed")], [])


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize(
    ("step", "expected"),
    [("before", [("a", "not_started"), ("a", "success")]), ("argv", [("a", "interrupted")])],
)
async def test_a_reboot_puts_back_only_a_run_whose_agent_had_not_started(
    rig, home, step, expected, number
):
    hangs_once = shell("test -e ~/pid && exit; echo $$ > ~/pid; exec sleep 600")
    await rig.serve(durable=True, **{step: [hangs_once] if step == "before" else hangs_once})
    await send(rig, "a")
    shim = psutil.Process(await pid_in(home, "pid")).ppid()
    await rig.stop()
    os.kill(shim, number)
    await until(lambda: not is_alive(shim))
    await rig.start()
    assert await history(rig, home, len(expected)) == expected


async def test_a_retry_needs_the_approval_that_was_turned_on_during_its_run(rig, home):
    await rig.serve(restart="on-failure")
    await send(rig, "a")
    await rig.reload(LISTEN, webhook(), job(restart="on-failure", approval=True))
    home.release("review", 1, code=1)
    await rig.ended()
    assert await held(rig) == [("a", "approval")]
