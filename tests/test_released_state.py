"""What a release stored opens, whole, in this version."""

import json
import os
import re
import shutil
import sqlite3
from datetime import datetime

import pytest

from harness.engine.recovery import Recovery
from harness.store.schema import MIGRATIONS
from tests.support.home import until
from tests.support.publishing import agent_runs, told
from tests.support.record_release import RELEASED
from tests.trials.trying import outcomes

RELEASES = sorted(RELEASED.iterdir())
WITH_A_QUEUE = [release for release in RELEASES if release.name != "0.1.0"]
WITH_RESULTS = [release for release in WITH_A_QUEUE if release.name != "0.2.0"]


def format_of(release):
    """SQLite's `user_version`. Opening the database would write beside it."""
    return int.from_bytes((release / "state/state.db").read_bytes()[60:64])


IN_AN_OLDER_FORMAT = [release for release in RELEASES if format_of(release) < len(MIGRATIONS)]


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
    [held] = await rig.call("queue", name="fix")
    assert (held["subject"], held["waiting_for"]) == ("#3", "approval")
    again = await rig.deliver({"number": 1}, name="team", id="team-1")
    assert again.json()["decision"] == "duplicate"


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
async def test_doctors_commands_deal_with_a_releases_failures(rig, home, release):
    await start_on(release, rig, home)
    fixes = " ".join(finding["fix"] for finding in await rig.call("doctor"))
    commands = re.findall("`harness (set-aside review .+?)`", fixes)
    cause = "exit_status" if release in WITH_RESULTS else "failed"
    assert f"set-aside review --cause {cause}" in commands
    counts = [(await home.json(*command.split()))["set_aside"] for command in commands]
    # Before 0.3.0, a coalesced skip kept only its first event.
    assert counts == {"0.1.0": [1], "0.2.0": [1, 1]}.get(release.name, [1, 2])


@pytest.mark.parametrize("release", WITH_RESULTS, ids=lambda path: path.name)
async def test_kept_events_stats_and_trials_are_as_a_release_left_them(rig, home, release):
    expected = await start_on(release, rig, home)

    for operation, args, answer in expected["answers"]:
        assert await rig.call(operation, **args) == answer
    findings = (await rig.call("stats", name="audit"))["total"]["findings"]
    assert (findings["posted"], findings["fixed"], findings["open"]) == (2, 1, 1)
    trial = await rig.call("trial", trial_id=1)
    assert (trial["state"], outcomes(trial)) == ("finished", ["success"])
    assert trial["originals"][0].items() >= expected["runs"]["audit"][0].items()
    assert "AGENT RESULT" in (await home.cli("trials", 1, "--results")).stdout

    retried = (await home.json("retry", "review"))["events"]
    assert sorted(event["event_id"] for event in retried) == [f"delivery-{n}" for n in (2, 3, 4)]
    await rig.clock.advance(24 * 3600)
    number = (await rig.ended(4))["event_id"].removeprefix("delivery-")
    assert (await home.seen("review", 4))["stdin"] == f"Review {number}"


@pytest.mark.parametrize("release", WITH_RESULTS, ids=lambda path: path.name)
async def test_a_releases_session_is_resumed(rig, home, release):
    await start_on(release, rig, home)
    await rig.fire(name="audit", id="audit-2")
    assert "--resume s-3" in " ".join((await home.seen("audit", 2))["argv"])


@pytest.mark.parametrize("release", WITH_RESULTS, ids=lambda path: path.name)
async def test_a_releases_unpublished_runs_publish_without_their_agents(rig, home, release):
    await start_on(release, rig, home)

    async def publishes(name):
        return await rig.outcomes(name) == ["success"]

    await rig.clock.advance(3600)
    await until(lambda: publishes("post"))
    assert told(home) == ["second 1 success"]

    [held] = await rig.call("queue", name="propose")
    assert "AGENT RESULT" in (await home.cli("queue", "--show", held["firing_id"])).stdout
    await rig.call("approve", firing_id=held["firing_id"])
    await rig.clock.advance(1)
    await until(lambda: publishes("propose"))
    assert told(home) == ["second 1 success", "proposal 1 success"]
    assert not {"post.1", "propose.1"} & set(agent_runs(home))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_release_names_no_folder_of_the_machine_that_recorded_it(release):
    files = [file for file in release.rglob("*") if file.is_file()]
    folders = re.compile(rb"/(tmp|home|root|Users|var|opt|usr)/")
    assert [file for file in files if folders.search(file.read_bytes())] == []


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
    await rig.daemon.engine.store.syncer.sync()  # the event file of a durable run goes only then
    queues = (home.paths.state / name for name in ("queue", "kept"))
    return {
        "runs": [(run["name"], run["run_id"], run["outcome"], run.get("event_id")) for run in runs],
        "held": await rig.call("queue"),
        "kept": await rig.call("kept"),
        "events": sorted(file.read_bytes() for folder in queues for file in folder.glob("*")),
    }


@pytest.mark.parametrize("release", IN_AN_OLDER_FORMAT, ids=lambda path: path.name)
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
