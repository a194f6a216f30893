"""What the lists and the header show when there is little room, and what a filter finds."""

import pytest

from harness.model.firing import Wait
from harness_tui.views.describe import why_waiting
from tests.channels.scripted import response
from tests.cockpit.busy_day import deliver
from tests.cockpit.driver import open_cockpit
from tests.support.tables import LISTEN, job, table, webhook


@pytest.mark.parametrize("size", [(60, 24), (100, 40), (120, 40)])
async def test_trouble_is_the_last_thing_to_leave_the_header(rig, channel, size):
    channel.answers["initialize"] = response(503)
    await rig.start(
        "[daemon]\nmax_concurrent_runs = 1000\nmax_cost_per_day = 1000.0",
        table("channel", "todos", url=channel.url),
        job(triggers=["channel.todos"]),
    )
    async with open_cockpit(rig, size) as cockpit:
        row = await cockpit.wait_for("1 of 1 down")
        assert size[0] == 60 or "$0.00 of $1,000" in row


async def test_a_narrow_list_of_runs_counts_the_skips(rig, home):
    home.hold()
    await rig.serve({"subject": "auto"})
    for _ in range(14):
        await rig.deliver({"title": "A long title " * 9})
    async with open_cockpit(rig, (80, 24)) as cockpit:
        await cockpit.wait_for("review")
        await cockpit.press("3")
        await cockpit.wait_for("▌", "skipped x12")


async def test_a_filter_finds_what_the_rows_and_the_header_show(rig, home):
    home.write("~/exit", "3")
    await rig.serve(timeout="1s")
    await deliver(rig)
    await rig.ended()
    await rig.clock.advance(7200)
    home.hold()
    await deliver(rig, event="push", id="f00d")
    await home.seen("review", 2)
    assert (await rig.ended(2))["outcome"] == "timed_out"
    async with open_cockpit(rig, (80, 24)) as cockpit:
        await cockpit.wait_for("review")
        await cockpit.press("4", "/", *"pull_request", "enter")
        await cockpit.wait_for("▌", "pull_request")
        await cockpit.wait_for("1 of 1")
        await cockpit.press("3", "/", *"failed", "enter")
        await cockpit.wait_for("1 of 2")
        await cockpit.choose("F", "last hour")
        await cockpit.wait_for("1 of 1")
        assert "timed_out" in cockpit.selected
        await cockpit.press("escape")
        await cockpit.choose("F", "exit_status")
        await cockpit.wait_for("▌", "failed")
        await cockpit.wait_for("1 of 1")
        await cockpit.press("escape", "/", *"f00d", "enter")
        await cockpit.wait_for("▌", "timed_out")
        await cockpit.press("/", *" since:soon")
        await cockpit.wait_for("since needs a duration")


@pytest.mark.parametrize(("durable", "fate"), [(True, "wait 7 days"), (False, "be cancelled")])
async def test_deleting_a_harness_says_what_becomes_of_its_held_firings(rig, durable, fate):
    await rig.start(LISTEN, webhook(), job(approval=True, durable=durable))
    await rig.deliver()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("review")
        await cockpit.press("D")
        await cockpit.wait_for("Its 1 held firing will", fate)
        await cockpit.press("y")
        await cockpit.wait_for_toast("Deleted review")
    assert len(await rig.call("queue")) == durable


@pytest.mark.parametrize("wait", Wait)
def test_each_wait_of_a_held_firing_is_explained(wait):
    assert why_waiting({"waiting_for": wait}).endswith(".")
