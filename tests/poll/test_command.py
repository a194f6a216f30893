"""When a poll's command runs, what it is given, and what its failures cost."""

import signal

import pytest

from harness import ConfigError
from harness.model.errors import Unavailable
from harness.sources.poll import source
from tests.channels.line import footprint
from tests.faults.test_disk import database_read_only
from tests.support.clock import FakeClock
from tests.support.daemon_process import daemon_process
from tests.support.home import until
from tests.support.processes import is_alive
from tests.support.tables import job, table

COUNT = """
n=$(($(cat "$HARNESS_POLL_STATE" 2>/dev/null || echo 0) + 1))
echo $n > "$HARNESS_POLL_STATE"; echo $n >> asked
echo "{\\"id\\": \\"$n\\"}"
"""


def asked(feed):
    return (feed.folder / "asked").read_text().split()


async def test_the_cursor_advances_only_on_success_and_survives_a_restart(feed, rig):
    await feed.start(COUNT, backfill=True)
    feed.runs(COUNT + "exit 1")
    await feed.again()
    feed.runs(COUNT)
    await feed.again()
    assert await feed.decided() == ["1", "2"]
    await rig.restart()
    await feed.resting()
    assert asked(feed) == ["1", "2", "2", "3"]


@pytest.mark.parametrize("step", ["accept", "synced", "remember"])
async def test_the_cursor_waits_for_the_disk(feed, rig, monkeypatch, step):
    def fail(*_, **__):
        raise Unavailable("the disk is full")

    await feed.start(COUNT)
    with monkeypatch.context() as patch:
        patch.setattr(source.PollSource, step, fail)
        await feed.again()
    assert "disk" in (await feed.reaches("backoff"))["last_error"]
    await feed.again()
    await rig.ended()

    assert asked(feed) == ["1", "2", "2"]
    assert [run["event_id"] for run in await rig.runs()] == ["2"]


@pytest.mark.parametrize("trouble", ["is full", "cannot write"])
async def test_the_cursor_waits_until_every_harness_has_the_event(feed, rig, home, trouble):
    async def events(name):
        return [run["event_id"] for run in await rig.runs(name) if run["outcome"] == "success"]

    async def all_have_run(name):
        return await events(name) == ["a", "b", "c"]

    keys = {"triggers": ["poll.feed"], "durable": True}
    feed.runs('test -s "$HARNESS_POLL_STATE" || cat feed; echo done > "$HARNESS_POLL_STATE"')
    source, _ = feed.config(backfill=True)
    await rig.start(job("slow", schedule="0 0 1 1 *"))
    if trouble == "is full":
        await rig.call("pause", name="slow")
    else:
        home.write("~/.local/state/harness/jobs/slow", "a file, where a folder is needed")
    feed.holds("a", "b", "c")
    limit = 1 if trouble == "is full" else None
    await rig.reload(source, job("quick", **keys), job("slow", queue_limit=limit, **keys))
    assert "slow could not take an event" in (await feed.reaches("backoff"))["last_error"]
    await until(lambda: all_have_run("quick"))

    if trouble == "is full":
        await rig.call("resume")
    else:
        (home.paths.state / "jobs/slow").unlink()
    while (await rig.source("poll.feed"))["state"] != "connected":
        await feed.again()
    await until(lambda: all_have_run("slow"))
    assert len(await rig.runs("quick")) == len(await rig.runs("slow")) == 3


async def test_a_database_that_takes_no_writes_loses_no_event(feed, rig):
    await feed.start(COUNT)
    with database_read_only(rig):
        await feed.again()
    await feed.again()
    assert (await feed.decided("unavailable"), await feed.decided()) == (["2"], ["2"])


async def test_a_daemon_killed_in_mid_poll_keeps_the_old_cursor_and_fires_once(feed, rig, home):
    feed.runs("echo $$ > pid" + COUNT + "sleep 600")
    home.configure(*feed.config({"durable": True}, backfill=True))
    async with daemon_process(home) as daemon:
        await home.seen("review", 1)
        pid = int((feed.folder / "pid").read_text())
        daemon.process.kill()
        await until(lambda: not is_alive(pid))
    rig.clock = FakeClock.at_real_time()
    await feed.start(COUNT, {"durable": True}, backfill=True)
    await feed.again()
    await rig.ended(2)
    assert asked(feed) == ["1", "1", "2"]
    assert [run["event_id"] for run in await rig.runs()] == ["1", "2"]


async def test_a_failed_first_poll_does_not_make_the_second_fire_the_past(feed):
    await feed.start("exit 1")
    feed.holds("old")
    feed.runs("cat feed")
    await feed.again()
    assert (await feed.decided("ignored"), await feed.decided()) == (["old"], [])


@pytest.mark.parametrize(
    ("every", "waits"), [("20s", [20, 40, 80, 160, 300, 300]), ("10m", [60, 120, 240, 480, 600])]
)
async def test_a_failing_command_backs_off_shows_and_recovers(feed, rig, daemon_log, every, waits):
    view = await feed.start('echo "$SECRET" >&2; exit 4', env_file="hooks.env", every=every)
    before = footprint()
    assert [await feed.again() for _ in waits] == waits
    assert footprint() == before
    errors = rig.home.paths.state / "sources/poll.feed.stderr"
    assert view["last_error"] == f"the command exited with code 4; its stderr is in {errors}"
    assert errors.read_text().strip() not in daemon_log.text
    assert "source_down" in [finding["check"] for finding in await rig.call("doctor")]

    feed.runs("true")
    await feed.again()
    assert "down_since" not in await feed.reaches("connected")
    assert await feed.again() == {"20s": 20, "10m": 600}[every]


async def test_a_hanging_command_is_stopped_and_what_it_printed_stands(feed, rig):
    feed.runs("sleep 600 & echo $! > child" + COUNT + "wait")
    await rig.start(*feed.config(backfill=True, timeout="10s"))
    await rig.ended()
    await rig.clock.advance(10)
    view = await feed.reaches("backoff")
    assert view["last_error"] == "the command did not end within its timeout of 10s"
    await until(lambda: not is_alive(int((feed.folder / "child").read_text())))
    feed.runs(COUNT)
    await feed.again()
    assert (asked(feed), await feed.decided()) == (["1", "1"], ["1"])


async def test_a_child_left_behind_does_not_hold_up_the_poll(feed):
    assert (await feed.start("sleep 600 &"))["state"] == "connected"


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("while echo; do :; done", "the command printed over 50 lines"),
        ('head -c 2000000 /dev/zero > "$HARNESS_POLL_STATE"', "a file of at most 1 MiB"),
        ('mkdir "$HARNESS_POLL_STATE"', "a file of at most 1 MiB"),
    ],
)
async def test_past_a_limit_the_poll_fails(feed, monkeypatch, script, reason):
    monkeypatch.setattr(source, "MAX_LINES", 50)
    assert reason in (await feed.start(script))["last_error"]


async def test_a_program_that_cannot_start_is_an_error_with_its_cause(feed, rig, home):
    path = home.write("poll.env", "PATH=$PATH:/opt/bin")
    view = await feed.start(env_file="poll.env")
    assert view["state"] == "error"
    assert f"cannot start sh: {path}:1 sets PATH" in view["last_error"]
    [found] = [f for f in await rig.call("doctor") if f["check"] == "missing_program"]
    assert f"{path}:1 sets PATH" in found["message"]


async def test_harness_is_this_installation_though_it_is_not_on_the_path(feed):
    view = await feed.start(argv=["harness", "--version"], backfill=True)
    assert (view["state"], view["counters"]["invalid"]) == ("connected", 1)


async def test_a_reload_polls_at_once_only_if_the_command_has_changed(feed, rig, home):
    await feed.start(env_file="hooks.env")
    await rig.reload(*feed.config(env_file="hooks.env", description="Mine"))
    assert ((await feed.resting())["state"], feed.polls) == ("connected", 1)
    home.write("hooks.env", "SECRET=rotated")
    await rig.call("reload")
    await feed.reaches("connected")
    assert feed.polls == 2
    await rig.reload(*feed.config(enabled=False))
    await rig.clock.advance(600)
    assert ((await rig.source("poll.feed"))["state"], feed.polls) == ("disabled", 2)


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ({"argv": None}, "argv: is required"),
        ({"every": "0"}, "every: must be at least 100ms"),
        ({"timeout": 30}, "timeout: expected a duration"),
        ({"backfil": True}, 'did you mean "backfill"'),
    ],
)
def test_a_bad_table(home, keys, error):
    with pytest.raises(ConfigError, match=error):
        home.load(table("poll", "feed", **{"argv": ["x"]} | keys))


async def test_a_command_does_not_inherit_an_ignored_signal(feed):
    before = signal.signal(signal.SIGQUIT, signal.SIG_IGN)
    try:
        view = await feed.start("ulimit -c 0; kill -QUIT $$")
    finally:
        signal.signal(signal.SIGQUIT, before)
    assert f"ended by signal {signal.SIGQUIT:d}" in view["last_error"]
