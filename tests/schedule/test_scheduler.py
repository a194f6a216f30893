"""Windows that are met, missed and caught up on."""

from datetime import timedelta
from zoneinfo import ZoneInfo

from tests.support.clock import MONDAY_NOON
from tests.support.tables import job


def at(hours, seconds=0):
    return MONDAY_NOON + timedelta(hours=hours, seconds=seconds)


async def triggers(rig):
    return [(run["trigger"], run["outcome"] == "missed") for run in await rig.runs()]


async def test_a_window_fires_once_and_the_next_is_announced(rig):
    await rig.start(job(schedule="@hourly"))
    events = await rig.subscribe()
    await rig.clock.jump_to(at(1, -1))
    assert await rig.runs() == []
    await rig.clock.advance(1)
    await rig.clock.advance(1)

    assert (await rig.ended())["trigger"] == "schedule"
    assert len(await rig.runs()) == 1
    announced = {"name": "review", "next_run_at": "2030-01-07T14:00:00.000Z"}
    assert {"type": "job_schedule_changed", **announced} in events


async def test_a_schedule_is_read_in_the_daemons_zone(rig):
    await rig.start(job(schedule="0 9 * * *"), zone=ZoneInfo("America/New_York"))
    assert (await rig.describe())["next_run_at"] == "2030-01-07T14:00:00.000Z"


async def test_a_window_seen_within_a_minute_is_on_time(rig):
    await rig.start(job(schedule="@hourly"))
    await rig.clock.jump_to(at(1, 60))
    assert await triggers(rig) == [("schedule", False)]


async def test_windows_slept_through_make_one_missed_record(rig):
    await rig.start(job(schedule="@hourly"))
    await rig.clock.jump_to(at(3, 61))

    [missed] = await rig.runs()
    assert (missed["outcome"], missed["windows"]) == ("missed", 3)
    assert (missed["first_window"], missed["last_window"]) == (
        "2030-01-07T13:00:00.000Z",
        "2030-01-07T15:00:00.000Z",
    )


async def test_with_catch_up_they_make_one_run(rig):
    await rig.start(job(schedule="@every 1h", catch_up=True))
    await rig.clock.jump_to(at(30, 600))
    await rig.clock.advance()
    assert await triggers(rig) == [("catch_up", False)]
    assert (await rig.describe())["next_run_at"] == "2030-01-08T19:00:00.000Z"


async def test_a_latest_window_that_is_on_time_fires_as_usual(rig):
    await rig.start(job(schedule="@hourly"), job("eager", schedule="@hourly", catch_up=True))
    await rig.clock.jump_to(at(3, 5))

    assert await triggers(rig) == [("schedule", True), ("schedule", False)]
    assert (await rig.runs())[0]["windows"] == 2
    assert [run["trigger"] for run in await rig.runs("eager")] == ["schedule"]


async def test_windows_that_passed_while_the_daemon_was_down_are_missed(rig):
    await rig.start(job(schedule="@hourly"))
    await rig.stop()
    rig.clock.wall = at(2, 600)
    await rig.start()
    assert [run["windows"] for run in await rig.runs()] == [2]


async def test_no_window_is_decided_twice_after_a_restart_or_a_step_back(rig):
    await rig.start(job(schedule="@hourly"))
    await rig.clock.jump_to(at(1))
    await rig.ended()
    await rig.restart()
    await rig.clock.jump_to(at(0, 600))
    await rig.restart()
    await rig.clock.jump_to(at(1))
    assert len(await rig.runs()) == 1


async def test_a_changed_expression_starts_afresh(rig):
    await rig.start(job(schedule="@hourly", catch_up=True))
    await rig.stop()
    rig.clock.wall = at(5, 600)
    await rig.start(job(schedule="@every 1h", catch_up=True))
    assert await rig.runs() == []
    assert (await rig.describe())["next_run_at"] == "2030-01-07T18:10:00.000Z"


async def test_a_reload_or_restart_that_leaves_the_expression_leaves_its_next_firing(rig):
    await rig.start(job(schedule="@every 1h"))
    await rig.clock.advance(1800)
    await rig.reload(job(schedule="@every 1h", description="changed"))
    assert (await rig.describe())["next_run_at"] == "2030-01-07T13:00:00.000Z"
    await rig.restart()
    assert (await rig.describe())["next_run_at"] == "2030-01-07T13:00:00.000Z"


async def test_zones_work_on_a_host_with_no_zone_database(home):
    home.configure(job(schedule="TZ=Europe/Oslo @daily"))
    assert (await home.cli("check", env={"PYTHONTZPATH": ""})).returncode == 0
