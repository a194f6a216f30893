"""A resident is stopped outside its hours, and starts again when they open."""

from datetime import timedelta

import pytest

from tests.hours.test_gating import CLOSING, OFFICE, OPENING
from tests.residents.tables import output, resident, starts
from tests.support.home import until


async def state(rig):
    return (await rig.describe("bot"))["state"]


async def chatter(rig, home):
    """Have the resident write something now."""
    said = output(home).count("word")
    rig.daemon.engine.resident("bot").handle.type(b"word\n")
    await until(lambda: output(home).count("word") == said + 2)  # the echo, and cat


async def open_for_business(rig, home, **keys):
    await rig.start(resident(operating_hours=OFFICE, **keys))
    await until(lambda: "is here" in output(home))
    await rig.reaches("running", "bot")


async def test_it_stops_at_closing_stays_enabled_and_starts_at_opening(rig, home):
    await open_for_business(rig, home, hours_shutdown="immediate")
    await rig.clock.jump_to(CLOSING)
    view = await rig.reaches("stopped", "bot")
    assert (view["enabled"], view["in_hours"]) == (True, False)

    await rig.restart()
    assert starts(home) == 1
    await rig.clock.jump_to(OPENING)
    await rig.reaches("running", "bot")


async def test_a_graceful_closing_waits_for_two_quiet_minutes(rig, home):
    await open_for_business(rig, home)
    await rig.clock.jump_to(CLOSING)
    await chatter(rig, home)
    await rig.clock.advance(119.5)
    assert await state(rig) == "running"
    await rig.clock.advance(0.5)
    await rig.reaches("stopped", "bot")


async def test_a_resident_that_is_never_quiet_is_stopped_at_the_timeout(rig, home):
    await open_for_business(rig, home, hours_shutdown_timeout="5m")
    await rig.clock.jump_to(CLOSING)
    for _ in range(3):
        assert await state(rig) == "running"
        await chatter(rig, home)
        await rig.clock.advance(100)
    await rig.reaches("stopped", "bot")


async def test_an_operators_stop_holds_through_the_opening(rig, home):
    await open_for_business(rig, home)
    await rig.call("stop", name="bot")
    await rig.clock.jump_to(CLOSING)
    await rig.clock.jump_to(OPENING)
    assert starts(home) == 1


@pytest.mark.parametrize(("flags", "hours"), [((), 1), (("--for", "3h"), 3)])
async def test_a_start_outside_hours_lasts_its_time_through_restarts(rig, home, flags, hours):
    rig.clock.wall = CLOSING
    await rig.start(resident(operating_hours=OFFICE, hours_shutdown="immediate"))
    assert (await home.cli("start", "bot", *flags)).returncode == 0
    await rig.clock.advance(600)
    await rig.call("restart", name="bot")
    await rig.restart()
    await rig.clock.jump_to(CLOSING + timedelta(hours=hours, seconds=-0.5))

    view = await rig.reaches("running", "bot")
    assert view["until"] == f"2030-01-07T{18 + hours}:00:00.000Z"
    await rig.clock.advance()
    await rig.reaches("stopped", "bot")


async def test_a_time_asked_for_before_closing_runs_past_it(rig, home):
    await open_for_business(rig, home, hours_shutdown="immediate")
    await rig.call("start", name="bot", seconds=7 * 3600)
    await rig.clock.jump_to(CLOSING)
    assert (await rig.describe("bot"))["until"] == "2030-01-07T19:00:00.000Z"
    assert await state(rig) == "running"


async def test_a_resident_that_failed_has_five_new_tries_at_the_next_opening(rig, home):
    await rig.start(resident(script="exit 1", operating_hours=OFFICE))
    for tries in range(1, 6):
        await until(lambda tries=tries: output(home).count("] ended") == tries)
        await rig.clock.advance(2)
    assert await state(rig) == "failed"

    await rig.clock.jump_to(CLOSING)
    await rig.clock.jump_to(OPENING)
    await rig.reaches("restarting", "bot")


async def test_followers_learn_that_a_stopped_residents_hours_have_closed(rig):
    await rig.start(resident(operating_hours=OFFICE, enabled=False))
    events = await rig.subscribe(progress=True)
    await rig.clock.jump_to(CLOSING)
    await until(lambda: any(event.get("in_hours") is False for event in events))
