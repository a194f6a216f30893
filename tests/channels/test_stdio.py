"""Channel servers that the daemon starts."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest

from harness import ConfigError
from tests.channels.line import TOKEN, footprint, listener
from tests.channels.scripted import doorbell, welcome
from tests.support.daemon_process import daemon_process
from tests.support.home import until
from tests.support.processes import is_alive
from tests.support.tables import table

HANDSHAKE = f"read _; echo '{json.dumps(welcome())}'; read _"
RING = f"echo '{json.dumps(doorbell())}'"
STUBBORN = f"trap '' TERM; sleep 600 & echo $$ $! > pids; {HANDSHAKE}; wait"


def stdio(script, **keys):
    return table("channel", "sb", argv=["sh", "-c", script], **keys)


async def pids(home):
    path = home.config.parent / "pids"
    return [int(pid) for pid in await until(lambda: path.exists() and path.read_text().split())]


async def test_the_sdks_server_fires_a_run_and_comes_back_after_kill_9(line, rig, home):
    argv = [sys.executable, str(Path(__file__).with_name("stdio_server.py"))]
    await rig.start(table("channel", "sb", argv=argv, env_file="sb.env"), listener())
    assert (await rig.ended())["trigger"] == "channel"
    first = home.event("review", 1)["channel"]["meta"]
    assert first["token"] == TOKEN

    os.kill(int(first["pid"]), signal.SIGKILL)
    view = await line.reaches("backoff")
    assert (view["last_error"], view["program"]) == ("the server was ended by signal 9", argv[0])
    await line.retry()
    await rig.ended(2)
    second = int(home.event("review", 2)["channel"]["meta"]["pid"])
    assert is_alive(second)
    await rig.stop()
    assert not is_alive(second)


async def test_a_banner_junk_and_an_early_notification_lose_nothing(line, rig):
    too_long = "head -c 3000000 /dev/zero; echo"
    await rig.start(
        stdio(f"echo Ready; {RING}; {HANDSHAKE}; echo; echo junk; {too_long}; {RING}; cat"),
        listener(),
    )
    assert (await line.counted(fired=2, invalid=2))["state"] == "connected"


async def test_a_server_that_keeps_failing_backs_off_and_its_stderr_is_saved(line, rig, daemon_log):
    await rig.start(stdio("echo bad token $SB_TOKEN >&2; exit 3", env_file="sb.env"), listener())
    await line.delay()
    before = footprint()
    delays = [await line.retry() for _ in range(3)]
    await line.delay()
    view = await line.reaches("backoff")

    assert delays == pytest.approx([1, 2, 4], rel=0.21)
    assert footprint() == before
    reason, _, path = view["last_error"].partition("; its stderr is in ")
    assert reason == "the server exited with code 3"
    assert (Path(path).read_text(), os.stat(path).st_mode & 0o77) == (
        "bad token [masked SB_TOKEN]\n",
        0,
    )
    assert TOKEN not in str(view) + daemon_log.text


async def test_a_missing_program_is_an_error_that_doctor_finds(line, rig):
    await rig.start(table("channel", "sb", argv=["no-such-server"]), listener())
    assert "cannot start no-such-server" in (await line.reaches("error"))["last_error"]
    found = {(finding["subject"], finding["check"]) for finding in await rig.call("doctor")}
    assert ("channel.sb", "missing_program") in found


async def test_only_a_change_to_what_it_runs_with_restarts_the_server(line, rig, home):
    script = f"echo $$ >> pids; {HANDSHAKE}; cat"
    await rig.start(stdio(script, env_file="sb.env"), listener())
    await line.reaches("connected")
    await rig.reload(stdio(script, env_file="sb.env", description="Mine"), listener("other"))
    await rig.clock.jump_to(rig.clock.now().replace(hour=20))
    await line.reaches("connected", reconnects=1)
    [first] = await pids(home)

    home.write("sb.env", "SB_TOKEN=rotated\n")
    await rig.call("reload")
    await line.reaches("connected")
    assert [is_alive(pid) for pid in await pids(home)] == [False, True]
    assert (await pids(home))[0] == first


async def test_a_server_that_will_not_stop_is_killed_with_its_children(line, rig, home):
    await rig.start(stdio(STUBBORN), listener())
    await line.reaches("connected")
    await rig.reload(stdio(STUBBORN, enabled=False), listener())
    family = await pids(home)

    async def is_gone():
        await rig.clock.advance(1)
        return not any(map(is_alive, family))

    await until(is_gone)


async def test_a_server_does_not_outlive_a_killed_daemon(home):
    home.configure(stdio(STUBBORN), listener())
    async with daemon_process(home) as daemon:
        family = await pids(home)
        await until(lambda: "channel connected" in daemon.log())
        daemon.process.kill()
        await until(lambda: not any(map(is_alive, family)))


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ({"argv": ["x"], "url": "https://x.example"}, "url: cannot be combined with argv"),
        ({"argv": ["x"], "headers": {"A": "b"}}, "headers: cannot be combined with argv"),
        ({"argv": ["x"], "env_file": "gone.env"}, "env_file: cannot read"),
        ({}, "url: is required, or else argv"),
    ],
)
def test_a_bad_table(home, keys, error):
    with pytest.raises(ConfigError) as refusal:
        home.load(table("channel", "sb", **keys))
    [found] = refusal.value.errors
    assert error in found
