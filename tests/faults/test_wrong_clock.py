"""A wall clock that is wrong by a month for a few seconds, and is then corrected."""

from datetime import timedelta

import pytest

from harness.engine.retention import EXPIRE_EVERY
from tests.queue.test_usage_limit import RATE_LIMIT
from tests.support.clock import MONDAY_NOON
from tests.support.publishing import exits, reaches, step
from tests.support.tables import LISTEN, agent, job, webhook

MONTH = timedelta(days=30, minutes=10)


@pytest.fixture(params=["while it runs", "while it is stopped"])
def correct(request, rig):
    async def correct():
        if request.param == "while it runs":
            await rig.clock.jump_to(MONDAY_NOON + timedelta(seconds=3))
        else:
            await rig.stop()
            rig.clock.wall = MONDAY_NOON + timedelta(seconds=3)
            await rig.start()

    return correct


@pytest.mark.parametrize(
    ("schedule", "window"),
    [
        ("@hourly", "2030-01-07T13:00:00.000Z"),
        ("@every 7h", "2030-01-07T19:00:00.000Z"),
        ("@monthly", "2030-02-01T00:00:00.000Z"),
    ],
)
async def test_a_schedule_fires_its_next_window(rig, daemon_log, correct, schedule, window):
    await rig.start(job(schedule=schedule))
    await rig.clock.jump_to(MONDAY_NOON + MONTH)
    await correct()

    assert (await rig.describe())["next_run_at"] == window
    assert 'msg="the clock has been set back" was=2030-02-06T12:10:00.000Z' in daemon_log.text
    await rig.clock.jump_to(MONDAY_NOON.fromisoformat(window))
    await rig.ended(2)
    assert await rig.outcomes() == ["missed", "success"]


async def test_a_clock_that_was_behind_repeats_no_window_when_it_is_corrected(rig):
    await rig.start(job(schedule="@hourly", catch_up=True))
    await rig.clock.jump_to(one := MONDAY_NOON + timedelta(hours=1))
    await rig.ended()
    await rig.clock.jump_to(one - MONTH)
    await rig.clock.jump_to(one + timedelta(seconds=3))

    assert await rig.outcomes() == ["success"]
    assert (await rig.describe())["next_run_at"] == "2030-01-07T14:00:00.000Z"


async def test_a_budget_is_free_at_once_and_is_not_spent_a_month_later(rig, correct):
    await rig.serve(max_runs_per_day=1)
    await rig.clock.jump_to(MONDAY_NOON + MONTH)
    await rig.ended((await rig.fire())["run_id"])
    await correct()
    await rig.ended((await rig.fire())["run_id"])
    assert await rig.outcomes() == ["success", "success"]

    await rig.clock.advance(EXPIRE_EVERY)
    await rig.clock.advance(MONTH.total_seconds())
    assert (await rig.fire())["decision"] == "started"


async def test_what_was_spent_and_seen_is_not_forgotten(rig):
    await rig.serve(max_runs_per_day=1)
    await rig.ended((await rig.fire(id="first"))["run_id"])
    await rig.clock.advance(EXPIRE_EVERY - 0.5)
    await rig.clock.jump_to(MONDAY_NOON + MONTH)
    await rig.clock.jump_to(MONDAY_NOON + timedelta(seconds=EXPIRE_EVERY + 3))

    assert (await rig.deliver(id="first")).json()["decision"] == "duplicate"
    assert (await rig.fire())["decision"] == "skipped"


async def test_a_debounce_and_a_retry_wait_no_longer_than_they_were_meant_to(rig, home, correct):
    home.write("~/exit", "1")
    retried = job("retried", durable=True, restart="on-failure", restart_delay="90s")
    await rig.start(LISTEN, webhook(), job(durable=True, debounce="30s"), retried)
    await rig.clock.jump_to(MONDAY_NOON + MONTH)
    await rig.fire()
    await rig.ended(1, "retried")
    await correct()

    waits = [(firing["waiting_for"], firing["not_before"]) for firing in await rig.call("queue")]
    assert waits == [
        ("debounce", "2030-01-07T12:00:33.000Z"),
        ("retry", "2030-01-07T12:01:33.000Z"),
    ]
    await rig.clock.advance(90)
    assert (await rig.ended(2, "retried"))["attempt"] == 2
    await rig.ended(1)


async def test_a_usage_limit_is_tried_again(rig, home, correct):
    home.write("~/stdout", RATE_LIMIT)
    home.write("~/exit", "1")
    await rig.start(LISTEN, webhook(), agent(durable=True))
    await rig.clock.jump_to(MONDAY_NOON + timedelta(days=5))
    await rig.fire()
    await rig.ended(1)
    await correct()

    await rig.ended(2)
    assert (await rig.call("queue"))[0]["not_before"] == "2030-01-07T12:01:03.000Z"


async def test_an_unpublished_run_is_tried_again(rig, home, correct):
    exits(home, "a", 75)
    await rig.serve(after=[step("a")])
    await rig.clock.jump_to(MONDAY_NOON + MONTH)
    await rig.fire()
    await reaches(rig, "unpublished")
    exits(home, "a", 0)
    await correct()

    await rig.clock.advance(10)
    await reaches(rig, "success")
