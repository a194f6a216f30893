"""What a release stored opens, whole, in this version."""

import json
import os
import re
import shutil
import sqlite3
from datetime import datetime

import pytest

from harness.engine.recovery import Recovery
from tests.support.home import until
from tests.support.record_release import RELEASED

RELEASES = sorted(RELEASED.iterdir())
WITH_A_QUEUE = [release for release in RELEASES if release.name != "0.1.0"]


async def start_on(release, rig, home):
    expected = json.loads((release / "expected.json").read_text())
    shutil.copytree(release / "state", home.paths.state)
    shutil.copytree(release / "config", home.config.parent, dirs_exist_ok=True)
    rig.clock.wall = datetime.fromisoformat(expected["now"]).replace(hour=13)
    await rig.start()
    return expected


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
async def test_a_released_state_folder_and_config_open_whole(rig, home, release):
    expected = await start_on(release, rig, home)

    assert {name: await rig.runs(name) for name in expected["runs"]} == expected["runs"]
    view = await rig.describe()
    assert (view["total_cost_usd"], view["over_budget"], view["consecutive_failures"]) == (
        0.5,
        True,
        1,
    )
    assert not (await rig.describe("resident"))["enabled"]
    assert (await rig.call("profiles"))[0]["active"]
    assert "● AGENT TEXT" in (await home.cli("logs", "review", "--run", 1)).stdout

    assert (await rig.call("replay", name="review", run_id=1))["run_id"] == 4
    assert (await home.seen("review", 4))["stdin"] == "Review 1"
    await rig.clock.advance(11.5 * 3600)
    assert [run["first_window"][:10] for run in await rig.runs("nightly")] == [
        "2030-01-08",
        "2030-01-10",
    ]


@pytest.mark.parametrize("release", WITH_A_QUEUE, ids=lambda path: path.name)
async def test_the_work_that_a_release_left_goes_on(rig, home, release):
    await start_on(release, rig, home)

    await rig.ended(2, "fix")
    runs = [(run["subject"], run["outcome"], run["exit_code"]) for run in await rig.runs("fix")]
    assert runs == [("#1", "failed", 7), ("#2", "success", 0)]
    assert home.event("fix", 2)["webhook"]["body"] == {"number": 2}
    [held] = await rig.call("queue")
    assert (held["subject"], held["waiting_for"]) == ("#3", "approval")
    again = await rig.deliver({"number": 1}, name="team", id="team-1")
    assert again.json()["decision"] == "duplicate"


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
async def test_doctors_commands_deal_with_a_releases_failures(rig, home, release):
    await start_on(release, rig, home)
    fixes = " ".join(finding["fix"] for finding in await rig.call("doctor"))
    commands = re.findall("`harness (set-aside review .+?)`", fixes)
    assert "set-aside review --cause failed" in commands
    for command in commands:
        assert (await home.json(*command.split()))["set_aside"] == 1


def record_each_change(patch, folder):
    """A list of every state that `folder` passes through, each as a kill would leave it."""
    states, connect, recover = [], sqlite3.connect, Recovery.run

    def record(*_):
        files = (file for file in folder.rglob("*") if file.is_file())
        state = {file: file.read_bytes() for file in files if file.name != "state.db-shm"}
        if is_migrating and state not in states:
            states.append(state)

    def recording(function):
        def call(*args, **keywords):
            result = function(*args, **keywords)
            record()
            return result

        return call

    def connect_and_trace(*args, **keywords):
        connection = connect(*args, **keywords)
        connection.set_trace_callback(record)
        return connection

    def recover_and_stop(self):
        nonlocal is_migrating
        recording(recover)(self)
        is_migrating = False

    is_migrating = True
    patch.setattr(sqlite3, "connect", connect_and_trace)
    patch.setattr(Recovery, "run", recover_and_stop)
    for name in ("open", "link", "rename", "replace", "unlink"):
        patch.setattr(os, name, recording(getattr(os, name)))
    return states


async def all_work(rig, home):
    """What became of every event, once the held firings have run."""

    async def runs_if_idle():
        runs = await rig.call("runs", limit=100)
        return runs if all(run["outcome"] != "running" for run in runs) else None

    runs = await until(runs_if_idle)
    queues = (home.paths.state / name for name in ("queue", "kept"))
    return {
        "runs": [(run["name"], run["run_id"], run["outcome"], run.get("event_id")) for run in runs],
        "held": await rig.call("queue"),
        "kept": await rig.call("kept"),
        "events": sorted(file.read_bytes() for folder in queues for file in folder.glob("*")),
    }


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
async def test_a_kill_at_any_point_of_the_migration_loses_nothing(rig, home, release):
    with pytest.MonkeyPatch.context() as patch:
        states = record_each_change(patch, home.paths.state)
        await start_on(release, rig, home)
    uninterrupted = await all_work(rig, home)
    assert uninterrupted["kept"]
    assert len(states) > 3

    for state in states:
        await rig.stop()
        shutil.rmtree(home.paths.state)
        for file, content in state.items():
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            file.write_bytes(content)
        await rig.start()
        assert await all_work(rig, home) == uninterrupted
