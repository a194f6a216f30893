"""Which harnesses an event reaches: their own filters, and one harness following another."""

import os

import pytest

from harness.config.problems import ConfigError
from tests.agents.streams import claude
from tests.queue.pulls import finish, records, send
from tests.support.home import until
from tests.support.notices import NOTIFY, notices
from tests.support.tables import LISTEN, agent, job, webhook

FOLLOWER = job("publish", triggers=["harness.review"])


async def test_one_hook_serves_several_harnesses_and_the_delivery_says_who_refused(rig):
    fix = job("fix", events=["issue_comment"], match={"body": {"prefix": "/agent"}})
    await rig.start(LISTEN, webhook(), job(events=["pull_request"]), fix)
    await rig.deliver({"body": "/agent fix it"}, event="issue_comment", id="asked")
    answer = await rig.deliver({"body": "thanks"}, event="issue_comment", id="chat")

    assert answer.json()["decision"] == "ignored"
    assert (await records(rig), await records(rig, "fix")) == ([], [("asked", "running")])
    [chat] = [d for d in await rig.call("deliveries") if d["event_id"] == "chat"]
    assert [(firing["harness"], firing["decision"]) for firing in chat["firings"]] == [
        ("review", "ignored"),
        ("fix", "ignored"),
    ]
    assert '"thanks"' in chat["firings"][1]["reason"]


async def test_a_success_fires_the_follower_with_the_record_and_the_result(rig, home):
    home.write("~/stdout", claude())
    await rig.start(
        LISTEN, webhook(subject="pull {{trigger_event.payload.number}}"), agent(), FOLLOWER
    )
    await send(rig, "1a")
    record = await finish(rig, home, 1)

    [run] = await rig.runs("publish")
    assert (run["trigger"], run["source"], run["subject"]) == (
        "harness",
        "harness.review",
        "pull 1",
    )
    event = home.event("publish", 1)
    assert event["kind"] == "harness"
    assert event["harness"]["body"] == {
        "record": {"name": "review", **record},
        "result": "AGENT RESULT",
    }
    await finish(rig, home, 1, name="publish")
    assert (await rig.call("replay", name="publish", run_id=1))["decision"] == "started"


async def test_a_failure_fires_nothing(rig, home):
    await rig.start(LISTEN, webhook(), job(), FOLLOWER)
    await send(rig, "a")
    await finish(rig, home, 1, code=1)
    assert await rig.runs("publish") == []


async def test_a_result_that_is_a_link_is_not_followed(rig, home):
    await rig.start(LISTEN, webhook(), job(), FOLLOWER)
    await send(rig, "a")
    result = (await home.seen("review", 1))["env"]["HARNESS_RESULT_FILE"]
    home.path.joinpath(result).symlink_to(home.config.with_name("hooks.env"))
    await finish(rig, home, 1)
    assert "result" not in home.event("publish", 1)["harness"]["body"]


def test_a_cycle_is_a_config_error(home):
    with pytest.raises(ConfigError, match=r"review.*publish|publish.*review"):
        home.load(job(triggers=["harness.publish"]), FOLLOWER)


async def test_a_success_waits_until_its_followers_firing_can_be_recorded(rig, home):
    await rig.start(LISTEN, NOTIFY, webhook(), job(), FOLLOWER)
    await send(rig, "a")
    (in_the_way := home.paths.state / "jobs/publish").touch()
    home.release("review", 1)
    await rig.reaches("stopped")
    await rig.clock.advance()
    assert await rig.outcomes() == ["running"]
    assert (await notices(home, 1))[0]["type"] == "recording_failed"

    in_the_way.unlink()
    await rig.clock.advance()
    assert (await rig.outcomes(), await rig.outcomes("publish")) == (["success"], ["running"])
    assert (await notices(home, 2))[1]["type"] == "recording_recovered"


async def test_a_durable_followers_event_is_synced_though_it_is_held(rig, home, monkeypatch):
    synced = []
    monkeypatch.setattr("os.fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    await rig.start(LISTEN, webhook(), job(), FOLLOWER + "durable = true")
    await rig.call("pause", name="publish")
    await send(rig, "a")
    await finish(rig, home, 1)
    await until(lambda: (home.paths.state / "queue/2.publish.json").stat().st_ino in synced, 5)
