"""The verbs that list, fire and follow."""

import asyncio
import json

import pytest

from tests.agents.streams import claude
from tests.support.home import until
from tests.support.tables import LISTEN, agent, job, webhook


async def test_a_triggered_harness_is_listed_as_armed_with_what_fires_it(rig, home):
    idle = job("idle", triggers=None, description="\x1b]0;title\x07[b]two\nlines")
    await rig.start(LISTEN, webhook(), job(), job("nightly", schedule="@daily"), idle)
    _, review, nightly, resident = (await home.cli("list")).stdout.splitlines()
    assert review.split() == ["review", "command", "armed", "webhook.gh"]
    assert nightly.split()[:4] == ["nightly", "command", "armed", "@daily"]
    assert resident.split(None, 3)[2:] == ["stopped", r"\x1b]0;title\x07[b]two\nlines"]

    review, nightly = await home.json("jobs")
    assert (review["state"], review["armed"], "next_run_at" in review) == ("stopped", True, False)
    assert review["triggers"] == [{"source": "webhook.gh", "state": "listening"}]
    assert nightly["next_run_at"] == "2030-01-08T00:00:00.000Z"
    assert json.loads((await home.cli("--json", "describe", "review")).stdout) == review


async def test_triggers_and_deliveries_explain_what_did_not_run(rig, home):
    await rig.serve({"events": ["push"]})
    await rig.deliver(id="abc")
    await rig.http.post(f"{rig.url}/hooks/gh", headers={"X-Gitlab-Token": "x"})

    shown = (await home.cli("triggers")).stdout
    assert "1 ignored, 1 unauthorized" in shown
    hint = 'webhook.gh: 1 request had another scheme\'s headers: set verify = "gitlab"'
    assert [line for line in shown.splitlines() if "another scheme" in line] == [hint]
    row = (await home.cli("deliveries", "webhook.gh")).stdout.splitlines()[1]
    assert "webhook.gh  pull_request  abc       ignored   refused by events" in row
    assert row.endswith('the event was "pull_request"; wants push')
    [source] = await home.json("triggers")
    assert (source["path"], source["verify"], source["events"]) == ("/hooks/gh", "github", ["push"])


async def test_a_mistyped_name_gets_a_suggestion(rig, home):
    await rig.serve()
    failed = await home.cli("runs", "reveiw")
    assert failed.stderr == 'harness: no harness is named "reveiw"; did you mean "review"?\n'


@pytest.mark.parametrize(
    ("harness", "files", "status"),
    [
        (job(), {}, 0),
        (job(), {"exit": "7"}, 7),
        (job(argv=["gone"]), {}, 1),
        (agent(), {"stdout": claude(is_error=True)}, 1),
    ],
    ids=["success", "its own code", "no code", "an agent's error on exit 0"],
)
async def test_wait_streams_the_log_and_exits_as_the_run_does(rig, home, harness, files, status):
    for name, content in files.items():
        home.write(f"~/{name}", content)
    await rig.start(webhook(), harness)
    waited = await home.cli("trigger", "review", "--wait")
    assert waited.returncode == status
    assert "run 1 ended" in waited.stdout.splitlines()[-1]


async def test_wait_goes_through_the_queue_and_tells_a_skip_and_a_timeout(rig, home):
    home.hold()
    await rig.serve()
    await rig.fire()
    waiting = asyncio.create_task(home.cli("trigger", "review", "--wait", "--json"))

    async def held():
        return (await rig.describe())["held"]

    await until(held)
    assert (await home.cli("trigger", "review", "--wait")).returncode == 75
    await rig.reload(LISTEN, webhook(), job(timeout="100ms"))
    home.release("review", 1)

    waited = await waiting
    assert (waited.returncode, json.loads(waited.stdout)) == (124, await rig.ended(3))


async def test_wait_is_told_when_the_daemon_shuts_down_under_it(rig, home):
    home.hold()
    await rig.serve()
    waiting = await home.spawn("trigger", "review", "--wait")
    await waiting.stdout.readuntil(b"working on")
    await rig.stop()
    out, err = await waiting.communicate()
    assert (waiting.returncode, b"ended: interrupted" in out) == (1, True)
    assert b"run 1 of review: interrupted" in err


async def test_replay_and_trigger_fire_a_past_event_again(rig, home):
    await rig.serve()
    await rig.fire(id="abc")
    await rig.ended()
    file = home.job_file("review", "1.event.json")
    resaved = home.write("copy.json", "\ufeff" + json.dumps(json.loads(file.read_text()), indent=2))
    for verb in (["replay", "review", 1], ["trigger", "review", "--event", resaved]):
        record = await home.json(*verb, "--wait")
        assert (record["trigger"], record["event_id"], record["outcome"]) == (
            "manual",
            "abc",
            "success",
        )
    assert (await home.json("trigger", "review", "--event", "gone"))["error"] == "invalid_event"
    assert await home.json("trigger", "review") == {"decision": "started", "run_id": 4}
    assert (await home.json("replay", "review", 4))["error"] == "invalid_event"
    assert [run["run_id"] for run in await home.json("runs", "review", "--limit", 2)] == [4, 3]


async def test_logs_show_a_transcript_and_raw_gives_the_bytes(rig, home):
    home.write("~/stdout", claude() + "\x1b[2Jcleared\n")
    await rig.start(LISTEN, webhook(), agent())
    await rig.fire()
    await rig.ended()

    shown = (await home.cli("logs", "review")).stdout.splitlines()
    assert (shown[2:4], shown[-2]) == (["● AGENT TEXT", "→ Bash ls"], "cleared")
    assert (await home.cli("logs", "review", "--raw")).stdout == home.log("review", 1)
    assert (
        await home.cli("logs", "review", "--run", 1, "--lines", 2)
    ).stdout.splitlines() == shown[-2:]


async def test_logs_follow_a_run_to_its_end_past_a_newer_skip_record(rig, home):
    home.hold()
    await rig.serve(on_overlap="skip")
    await rig.fire()
    await rig.fire()
    following = await home.spawn("logs", "review", "--follow")
    await following.stdout.readuntil(b"working on review.1\n")
    home.release()
    assert (await following.communicate())[0].endswith(b"ended: success (exit 0)\n")
    assert "was skipped, so it has no log" in (await home.cli("logs", "review", "--run", 2)).stderr


async def test_events_prints_one_json_object_a_line(rig, home):
    await rig.serve()
    watching = await home.spawn("events")
    assert json.loads(await watching.stdout.readline())["type"] == "snapshot"
    await rig.fire()
    assert json.loads(await watching.stdout.readline())["type"] == "job_run_started"
    await rig.stop()
    assert (await watching.communicate())[1] == b"harness: the daemon has stopped\n"


async def test_start_restart_and_stop_act_on_a_triggered_harness(rig, home):
    home.hold()
    await rig.serve()
    assert (await home.cli("start", "review")).stdout == "review started run 1\n"
    await home.cli("restart", "review")
    await home.seen("review", 2)
    await home.cli("stop", "review")
    await rig.ended(2)
    assert await rig.outcomes() == ["replaced", "cancelled"]


async def test_the_shell_completes_names_and_ids(rig, home):
    async def offered(line):
        env = {"COMP_WORDS": f"harness {line}", "COMP_CWORD": str(line.count(" ") + 1)}
        done = await home.cli(env=env | {"_HARNESS_COMPLETE": "bash_complete"})
        assert done.stderr == ""
        return done.stdout.replace("plain,", "").split()

    assert await offered("logs ") == []  # with no daemon
    await rig.serve()
    await rig.call("trigger", name="review")
    await rig.ended(1)
    assert "_HARNESS_COMPLETE" in (await home.cli("completion", "bash")).stdout
    expected = {
        "desc": ["describe"],
        "logs r": ["review"],
        "remove ": ["review"],
        "deliveries ": ["webhook.gh"],
        "webhook send ": ["gh"],
        "add rev": ["review"],
        "add ./my": ["dir,./my"],
        "diff review ": ["1"],
        "logs review --run ": ["1"],
        "retry --run ": [],
        "replay nobody ": [],
    }
    assert {line: await offered(line) for line in expected} == expected


async def test_a_run_is_named_after_the_harness_or_by_a_flag(rig, home):
    await rig.serve({}, argv=["sh", "-c", "echo this is run $HARNESS_RUN_ID"])
    for run_id in (1, 2):
        await rig.deliver(id=f"event-{run_id}")
        await rig.ended(run_id)
    assert "this is run 1" in (await home.cli("logs", "review", 1)).stdout
    assert (await home.json("replay", "review", "--run", 1, "--wait"))["event_id"] == "event-1"
    for mistake in (("logs", "review", 1, "--run", 2), ("replay", "review")):
        assert (await home.cli(*mistake)).returncode == 2


async def test_a_verb_that_only_talks_to_the_socket_loads_nothing_heavy(rig, home):
    await rig.serve()
    imports = (await home.cli("list", env={"PYTHONPROFILEIMPORTTIME": "1"})).stderr
    loaded = {line.rpartition("| ")[2].strip() for line in imports.splitlines()}
    assert "click" in loaded
    assert not loaded & {"pydantic", "textual", "rich", "httpx"}


async def test_naming_another_config_never_fires_this_daemons_harness(rig, home):
    await rig.serve()
    other = home.write("other.toml", webhook() + job())
    for verb in (["trigger", "review"], ["webhook", "send", "gh"]):
        refused = await home.cli(*verb, "--config", other)
        assert f"serves {home.config}, not {other}" in refused.stderr
    assert await rig.runs() == []
    (home.path / "link.toml").symlink_to(home.config)
    assert (await home.json("trigger", "review", "--config", "link.toml"))["run_id"] == 1
