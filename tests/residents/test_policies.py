"""Starting, restarting and stopping a resident."""

import pytest

from harness.model.errors import Unavailable
from tests.residents.tables import output, resident, starts
from tests.support.home import until
from tests.support.processes import is_alive
from tests.support.tables import agent, job


async def waiting(rig, home, tries):
    """The state after that many tries have ended."""
    await until(lambda: output(home).count("] ended") == tries)

    async def learned():
        return (await rig.describe("bot"))["state"] not in ("starting", "running")

    await until(learned)
    return (await rig.describe("bot"))["state"]


async def test_an_enabled_resident_starts_with_a_controlling_terminal(rig, home):
    script = "echo $TERM >/dev/tty; stty size; exec cat"
    await rig.start(resident(script=script), resident("idle", enabled=None))
    await until(lambda: "40 120" in output(home))

    assert output(home).splitlines()[1:] == ["xterm-256color", "40 120"]
    assert (await rig.describe("idle"))["state"] == "stopped"


@pytest.mark.parametrize(
    ("policy", "code", "state"),
    [
        (None, 0, "restarting"),
        ("always", 1, "restarting"),
        ("unless-stopped", 0, "restarting"),
        ("on-failure", 1, "restarting"),
        ("on-failure", 0, "stopped"),
        ("no", 0, "stopped"),
        ("no", 1, "failed"),
    ],
)
async def test_the_policy_decides_what_follows_an_exit(rig, home, policy, code, state):
    await rig.start(resident(script=f"exit {code}", restart=policy, restart_delay=7))
    assert await waiting(rig, home, 1) == state
    await rig.clock.advance(6.5)
    assert starts(home) == 1
    await rig.clock.advance(0.5)
    assert starts(home) == (2 if state == "restarting" else 1)


async def test_five_quick_failures_are_given_up_on_until_an_operator_starts_it(rig, home):
    await rig.start(resident(script="exit 3"))
    seen = []
    for tries, delay in enumerate([1, 1, 1, 2, 600], 1):
        seen.append(await waiting(rig, home, tries))
        await rig.clock.advance(delay)

    assert seen == ["restarting", "restarting", "degraded", "degraded", "failed"]
    assert (starts(home), (await rig.describe("bot"))["error"]) == (5, "exit 3")
    await rig.call("start", name="bot")
    assert await waiting(rig, home, 6) == "restarting"


async def test_clean_exits_in_a_loop_slow_down_to_thirty_seconds(rig, home):
    await rig.start(resident(script="exit 0"))
    for tries, delay in enumerate([1, 1, 1, 2, 4, 8, 16, 30, 30], 1):
        assert await waiting(rig, home, tries) == ("degraded" if tries > 2 else "restarting")
        await rig.clock.advance(delay - 0.5)
        assert starts(home) == tries
        await rig.clock.advance(0.5)


async def test_ten_seconds_of_running_clear_the_count(rig, home):
    home.write("~/exit", "1")
    await rig.start(resident(argv=["worker"]))
    for tries in (1, 2, 3, 4):
        await waiting(rig, home, tries)
        if tries == 4:
            home.hold()
        await rig.clock.advance(2)
    await rig.reaches("running", "bot")
    await rig.clock.advance(10)
    home.release()
    assert await waiting(rig, home, 5) == "restarting"


async def test_a_missing_program_is_a_failed_try_with_a_reason(rig):
    await rig.start(resident(argv=["absent"], restart="no"))
    view = await rig.reaches("failed", "bot")
    assert view["error"] == "absent was not found on the daemon's PATH"


async def test_a_stop_is_sigterm_and_sigkill_after_the_grace(rig, home, monkeypatch):
    monkeypatch.setattr("harness.execution.resolve.STOP_GRACE", 1.5)
    await rig.start(resident(script="trap '' TERM; echo ready; exec cat"))
    await until(lambda: "ready" in output(home))
    rig.daemon.engine.resident("bot").stop()
    assert is_alive((await rig.reaches("stopping", "bot"))["pid"])

    await rig.reaches("stopped", "bot")
    assert output(home).endswith("ended (killed by SIGKILL)\n")


async def test_starts_and_stops_are_remembered_until_the_config_changes_its_mind(rig):
    async def enabled():
        return [harness["enabled"] for harness in await rig.call("list")]

    await rig.start(resident("on"), resident("off", enabled=False))
    await rig.call("stop", name="on")
    await rig.call("start", name="off")
    await rig.call("reload")
    await rig.restart()
    assert await enabled() == [False, True]
    await rig.reaches("running", "off")

    await rig.reload(resident("on", enabled=False), resident("off", enabled=False))
    await rig.reload(resident("on"), resident("off", enabled=False))
    assert await enabled() == [True, True]


async def test_a_stop_works_though_it_cannot_be_recorded(rig, monkeypatch, daemon_log):
    def full(*_):
        raise Unavailable("the disk is full")

    await rig.start(resident())
    await rig.reaches("running", "bot")
    monkeypatch.setattr(rig.daemon.engine.store.notes, "set_note", full)
    await rig.call("stop", name="bot")

    await rig.reaches("stopped", "bot")
    assert "cannot record a start or stop" in daemon_log.text


async def test_a_changed_definition_waits_for_the_next_start(rig, home):
    await rig.start(resident())
    pid = (await rig.reaches("running", "bot"))["pid"]
    await rig.reload(resident(script="echo second; exec cat"))
    await rig.call("start", name="bot")
    assert (await rig.describe("bot"))["pid"] == pid

    await rig.call("restart", name="bot")
    await until(lambda: "second" in output(home))
    assert (is_alive(pid), starts(home)) == (False, 2)


async def test_disabling_a_resident_between_tries_ends_them(rig, home):
    await rig.start(resident(script="exit 1", restart_delay=5))
    await waiting(rig, home, 1)
    await rig.reload(resident(script="exit 1", enabled=False))
    await rig.clock.advance(5)
    assert (starts(home), (await rig.describe("bot"))["state"]) == (1, "stopped")


@pytest.mark.parametrize("after", ["", job("bot", schedule="@daily")], ids=["removed", "scheduled"])
async def test_a_resident_that_leaves_the_config_is_stopped(rig, after):
    await rig.start(resident())
    pid = (await rig.reaches("running", "bot"))["pid"]
    await rig.reload(after)
    await until(lambda: not is_alive(pid))


async def test_a_prompt_started_by_hand_runs_once_and_not_with_each_daemon(rig, home):
    await rig.start(agent("bot", triggers=None))
    await rig.call("start", name="bot")
    assert await waiting(rig, home, 1) == "stopped"
    assert (await rig.describe("bot"))["enabled"] is False

    await rig.restart()
    assert starts(home) == 1
    assert (await home.seen("bot"))["argv"][-1] == "Review it."
