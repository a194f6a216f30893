"""On a triggered harness, hours gate firings and not processes."""

from datetime import timedelta
from zoneinfo import ZoneInfo

from tests.channels.line import channel, listener, reaches
from tests.channels.scripted import ScriptedServer, doorbell
from tests.support.clock import MONDAY_NOON
from tests.support.home import until
from tests.support.tables import LISTEN, job, webhook

OFFICE = "Mon-Fri 09:00-18:00"
CLOSING = MONDAY_NOON + timedelta(hours=6)
OPENING = MONDAY_NOON + timedelta(hours=21)
SATURDAY = MONDAY_NOON + timedelta(days=5)
NEXT_MONDAY_OPENING = OPENING + timedelta(days=6)


async def history(rig):
    return [
        (run["trigger"], run.get("reason") or run["outcome"], run.get("coalesced"))
        for run in await rig.runs()
    ]


async def test_a_doorbell_on_saturday_is_skipped_and_monday_catches_up_once(rig):
    rig.clock.wall = SATURDAY
    async with ScriptedServer() as server:
        await rig.start(channel(server.url), listener(operating_hours=OFFICE))
        await reaches(rig, "connected")
        await rig.reload(channel(server.url), listener(operating_hours=OFFICE, catch_up=True))
        await server.send(doorbell())
        assert await until(lambda: history(rig)) == [("channel", "outside_hours", 1)]

        # Awake all weekend: a sleep would be an outage, with a catch-up of its own.
        await rig.clock.advance((NEXT_MONDAY_OPENING - SATURDAY).total_seconds() - 0.5)
        assert len(await history(rig)) == 1
        await rig.clock.advance()
        await rig.ended(2)
        await rig.clock.advance()
        assert (await history(rig))[1:] == [("catch_up", "success", None)]
        await rig.stop()


async def test_a_nights_skips_are_one_record_for_each_source(rig):
    both = job(triggers=["webhook.gh", "webhook.ci"], operating_hours=OFFICE)
    await rig.start(LISTEN, webhook(), webhook("ci"), both)
    await rig.clock.jump_to(CLOSING)
    for _ in range(3):
        assert await rig.fire() == {"harness": "review", "decision": "skipped", "run_id": 1}
        await rig.deliver(name="ci")
        await rig.clock.advance(3600)
        await rig.call("reload")
    await rig.clock.jump_to(OPENING)
    await rig.clock.jump_to(CLOSING + timedelta(days=1))
    await rig.deliver()

    assert [(run["source"], run["reason"], run["coalesced"]) for run in await rig.runs()] == [
        ("webhook.gh", "outside_hours", 3),
        ("webhook.ci", "outside_hours", 3),
        ("webhook.gh", "outside_hours", 1),
    ]


async def test_a_manual_run_is_not_gated_and_does_not_split_the_nights_record(rig):
    rig.clock.wall = CLOSING
    await rig.serve(operating_hours=OFFICE)
    await rig.deliver()
    assert (await rig.call("trigger", name="review"))["decision"] == "started"
    await rig.ended(2)
    await rig.deliver()
    assert await history(rig) == [("webhook", "outside_hours", 2), ("manual", "success", None)]


async def test_a_run_outlasts_the_closing_but_the_firing_held_behind_it_does_not_start(rig, home):
    home.hold()
    await rig.serve(operating_hours=OFFICE)
    await rig.deliver()
    await rig.deliver()
    await rig.clock.jump_to(CLOSING)
    view = await rig.reaches("running")
    home.release()
    await rig.ended()

    assert view["in_hours"] is False
    assert await history(rig) == [("webhook", "success", None), ("webhook", "outside_hours", 1)]


async def test_a_retry_that_falls_after_closing_is_skipped(rig, home):
    home.write("~/exit", "1")
    rig.clock.wall = CLOSING - timedelta(seconds=1)
    await rig.serve(operating_hours=OFFICE, restart="on-failure")
    await rig.deliver()
    await rig.reaches("restarting")
    await rig.clock.advance(1)
    assert await history(rig) == [("webhook", "failed", None), ("webhook", "outside_hours", 1)]


async def test_a_quiet_night_leaves_nothing_to_catch_up_on(rig):
    await rig.serve(operating_hours=OFFICE, catch_up=True)
    await rig.clock.jump_to(CLOSING)
    await rig.clock.jump_to(OPENING)
    assert await history(rig) == []


async def test_a_catch_up_is_still_owed_after_a_restart(rig):
    rig.clock.wall = CLOSING
    await rig.serve(operating_hours=OFFICE, catch_up=True)
    await rig.deliver()
    await rig.restart()
    await rig.clock.jump_to(OPENING)
    await rig.ended(2)
    await rig.restart()
    assert await history(rig) == [("webhook", "outside_hours", 1), ("catch_up", "success", None)]


async def test_a_channels_catch_up_at_night_waits_for_the_opening(rig):
    rig.clock.wall = CLOSING
    async with ScriptedServer() as server:
        await rig.start(channel(server.url), listener(operating_hours=OFFICE, catch_up=True))
        await reaches(rig, "connected")
        await rig.clock.advance((OPENING - CLOSING).total_seconds())
        await rig.ended(2)
        assert await history(rig) == [
            ("catch_up", "outside_hours", 1),
            ("catch_up", "success", None),
        ]
        await rig.stop()


async def test_hours_are_in_the_daemons_zone_unless_they_name_one(rig):
    local, named = job(operating_hours=OFFICE), job("named", operating_hours=f"TZ=UTC {OFFICE}")
    await rig.start(LISTEN, webhook(), local, named, zone=ZoneInfo("Asia/Tokyo"))
    firings = (await rig.deliver()).json()["firings"]
    assert [firing["decision"] for firing in firings] == ["skipped", "started"]
