"""While work is being refused or held back, `doctor` says so, and stops when it is over."""

import pytest

from tests.faults.test_disk import full_disk
from tests.faults.test_state_folder import checks
from tests.support.notices import NOTIFY, notices
from tests.support.tables import LISTEN, job, webhook

ONE_SLOT = "[daemon]\nmax_concurrent_runs = 1"
CASES = {
    "queue_full": [job(on_overlap="skip")],
    "slots_full": [ONE_SLOT, job(concurrency=2)],
    "over_budget": [job(max_runs_per_day=1)],
    "outside_hours": [job(operating_hours="13:00-14:00")],
}


@pytest.mark.parametrize("check", CASES)
async def test_a_firing_that_cannot_start_is_a_finding(rig, home, check):
    home.hold()
    await rig.start(LISTEN, webhook(), *CASES[check])
    assert await checks(rig) == []
    await rig.fire()
    assert (await rig.fire())["decision"] != "started"
    skipped = [] if check == "slots_full" else ["kept_events"]
    assert await checks(rig) == [*skipped, check]

    home.release()
    await rig.ended(1)
    await rig.clock.advance(25 * 3600)
    assert await checks(rig) == skipped


@pytest.mark.parametrize("which", [{}, {"name": "review"}])
async def test_a_pause_is_a_finding(rig, which):
    await rig.serve()
    await rig.call("pause", **which)
    [finding] = await rig.call("doctor")
    command = " ".join(["harness resume", *which.values()])
    assert (finding["check"], finding["fix"]) == ("paused", f"run `{command}`")
    await rig.call("resume", **which)
    assert await checks(rig) == []


async def test_a_full_disk_is_a_finding_before_anything_has_been_refused(rig):
    await rig.serve()
    with full_disk():
        found = await checks(rig)
    assert (found, await checks(rig)) == (["cannot_record"], [])


async def test_a_schedule_that_cannot_be_recorded_is_a_finding_and_a_notice(rig, home):
    await rig.start(NOTIFY, job(schedule="@hourly"))
    (in_the_way := home.paths.state / "jobs").touch()
    await rig.clock.advance(3600)
    assert await checks(rig) == ["cannot_record"]
    assert "the schedule of review is due" in (await notices(home, 1))[0]["message"]

    in_the_way.unlink()
    await rig.clock.advance()
    assert (await notices(home, 2))[1]["type"] == "recording_recovered"
    assert await checks(rig) == []
