"""Exit 75, unpublished runs, approval of a result, and `harness publish`."""

from datetime import datetime, timedelta

import pytest

from harness.protocol.client import Refused
from tests.queue.pulls import KEY, held, records, send
from tests.support.home import until
from tests.support.notices import NOTIFY, notices, notifiers_finished
from tests.support.publishing import agent_runs, exits, reaches, step, told, tried
from tests.support.tables import LISTEN, agent, job, webhook

DAY = 86400


@pytest.fixture(autouse=True)
def runs_stay_in_flight():
    """Unlike the other tests of the queue, these let their runs end."""


async def wait_of(rig):
    """The seconds until the first held firing's next try, once the last one is over."""

    async def seconds():
        due = next((firing.get("not_before") for firing in await rig.call("queue")), None)
        return due and max(0, (datetime.fromisoformat(due) - rig.clock.now()).total_seconds())

    return round(await until(seconds))


@pytest.mark.parametrize("key", ["before", "after"])
async def test_waits_double_to_15_minutes_or_last_as_long_as_the_step_asks(rig, home, key):
    exits(home, "a", 75)
    await rig.serve(**{key: [step("a")]})
    await rig.fire()
    waits = []
    for _ in range(9):
        waits.append(await wait_of(rig))
        await rig.clock.advance(waits[-1])
    assert waits == [10, 20, 40, 80, 160, 320, 640, 900, 900]

    await wait_of(rig)
    exits(home, "a", 75, wait=4000)
    await rig.clock.advance(900)
    assert await wait_of(rig) == 4000


async def test_exit_75_before_puts_the_firing_back_at_no_cost(rig, home):
    exits(home, "a", 75)
    await rig.serve(before=[step("a")], after=[step("b")], max_runs_per_day=1)
    await send(rig, "1a")
    await rig.ended()
    assert await held(rig) == [("1a", "retry")]

    exits(home, "a", 0)
    await rig.clock.advance(10)
    assert "attempt" not in await rig.ended(2)
    assert await records(rig) == [("1a", "try_later"), ("1a", "success")]
    assert told(home) == ["a 1", "a 2", "b 2 success"]


@pytest.mark.parametrize(("key", "cause"), [("before", "setup"), ("after", "publish")])
async def test_after_three_days_it_fails_and_later_steps_say_so(rig, home, key, cause):
    exits(home, "a", 75, wait=10 * DAY)
    keys = {"before": [], "after": [step("b")]}
    keys[key].insert(0, step("a"))
    await rig.serve(**keys)
    await rig.fire()
    assert await wait_of(rig) == 3 * DAY
    await rig.clock.advance(3 * DAY)
    run_id = 2 if key == "before" else 1
    assert (await reaches(rig, "failed", run_id))["cause"] == cause
    assert told(home)[-1] == f"b {run_id} failed {cause}"
    assert not await held(rig)


async def test_an_unpublished_run_holds_its_key_and_files_but_no_slot(rig, home):
    exits(home, "b", 75)
    steps = [step("a"), step("b"), step("c")]
    await rig.serve(queue_key=KEY, queue_keep="all", after=steps, keep_runs=1, workspace=True)
    await send(rig, "1a")
    await reaches(rig, "unpublished")
    exits(home, "b", 0)
    await send(rig, "1b", "2a")
    await reaches(rig, "success", 2)
    await send(rig, "3a")
    await reaches(rig, "success", 3)
    await rig.call("replay", name="review", run_id=1)
    assert [wait for _, wait in await held(rig)] == ["publish", "key", "key"]
    assert home.job_file("review", "1.workspace").is_dir()

    await rig.clock.advance(10)
    await until(lambda: "c 4 success" in told(home))
    assert [line[0] for line in told(home) if " 1 " in line] == ["a", "b", "b", "c"]


@pytest.mark.parametrize("durable", [False, True])
async def test_it_lasts_through_a_restart_is_charged_once_and_only_then_is_followed(
    rig, home, durable
):
    home.write("~/stdout", '{"type": "result", "result": "Fine.", "total_cost_usd": 0.5}\n')
    exits(home, "a", 75)
    follower = job("next", triggers=["harness.review"])
    await rig.start(LISTEN, webhook(), agent(after=[step("a")], durable=durable), follower)
    await rig.fire()
    await reaches(rig, "unpublished")
    await rig.restart()
    assert ((await rig.describe())["cost_24h_usd"], await rig.runs("next")) == (0.5, [])

    exits(home, "a", 0)
    await rig.clock.advance(10)
    assert (await reaches(rig, "success"))["agent"]["cost_usd"] == 0.5
    assert (await rig.describe())["total_cost_usd"] == 0.5
    await rig.ended(1, "next")
    assert home.event("next", 1)["harness"]["body"]["result"] == "Fine."
    assert agent_runs(home) == ["next.1", "review.1"]


async def test_a_failed_run_is_retried_once_its_failure_is_published(rig, home):
    home.write("~/exit", "1")
    exits(home, "a", 75)
    await rig.serve(after=[step("a")], restart="on-failure")
    await rig.fire(id="e")
    await reaches(rig, "unpublished")
    exits(home, "a", 0)
    await rig.clock.advance(10)
    await reaches(rig, "failed")
    assert told(home) == ["a 1 failed exit_status"] * 2
    assert await held(rig) == [("e", "retry")]


async def test_changed_steps_start_from_the_first_and_a_removed_harness_is_waited_for(rig, home):
    exits(home, "b", 75)
    await rig.serve(after=[step("a"), step("b")])
    await rig.fire(id="e")
    await reaches(rig, "unpublished")
    await rig.reload(LISTEN, webhook())
    await rig.clock.advance(10)
    assert await held(rig) == [("e", "publish")]

    await rig.reload(LISTEN, webhook(), job(after=[step("c")]))
    await rig.clock.advance(10)
    await reaches(rig, "success")
    assert told(home)[-1] == "c 1 success"


async def test_steps_that_changed_during_the_run_start_from_the_first(rig, home):
    exits(home, "b", 75)
    block = home.write("~/block.a", "")
    await rig.serve(after=[step("a"), step("b")])
    await rig.fire()
    await tried(home, 1)
    await rig.reload(LISTEN, webhook(), job(after=[step("c")]))
    block.unlink()
    await reaches(rig, "unpublished")
    await rig.clock.advance(10)
    await reaches(rig, "success")
    assert [line[0] for line in told(home)] == ["a", "b", "c"]


@pytest.mark.parametrize(("names", "steps_run"), [("ab", "abb"), ("cd", "abcd")])
async def test_an_adopted_run_knows_whether_its_steps_have_changed(rig, home, names, steps_run):
    exits(home, "b", 75)
    block = home.write("~/block.a", "")
    await rig.serve(durable=True, after=[step("a"), step("b")])
    await rig.fire()
    await tried(home, 1)
    await rig.stop()
    await rig.serve(durable=True, after=[step(name) for name in names])
    block.unlink()
    await reaches(rig, "unpublished")
    exits(home, "b", 0)
    await rig.clock.advance(10)
    await reaches(rig, "success")
    assert "".join(line[0] for line in told(home)) == steps_run


@pytest.mark.parametrize(("verb", "outcome"), [("approve", "success"), ("cancel", "cancelled")])
async def test_a_result_waits_for_a_person_however_long(rig, home, verb, outcome):
    await rig.start(NOTIFY, LISTEN, webhook(), job(approval="result", after=[step("a")]))
    await rig.fire(id="e")
    await reaches(rig, "unpublished")
    assert (await notices(home, 1))[0]["message"] == "review waits for `harness approve 1`"
    await notifiers_finished()
    await rig.clock.advance(30 * DAY)
    await rig.restart()
    with pytest.raises(Refused, match="harness approve 1"):
        await rig.call("publish", name="review", run_id=1)
    assert (await held(rig), told(home)) == ([("e", "approval")], [])

    assert (await home.cli(verb, 1)).returncode == 0
    await rig.clock.advance()
    assert ("approved_by" in await reaches(rig, outcome)) == (verb == "approve")
    assert told(home) == [f"a 1 {outcome}"]


async def test_a_failure_needs_no_approval(rig, home):
    await rig.serve(approval="result", argv=["false"], after=[step("a")])
    await rig.fire()
    assert (await rig.ended())["outcome"] == "failed"
    assert told(home) == ["a 1 failed exit_status"]


async def test_cancel_drops_steps_that_are_held_and_frees_the_key(rig, home):
    exits(home, "a", 75)
    await rig.serve(queue_key=KEY, after=[step("a")])
    await send(rig, "1a")
    await reaches(rig, "unpublished")
    await send(rig, "1b")
    assert (await rig.call("cancel", firing_id=1))["outcome"] == "cancelled"
    await reaches(rig, "unpublished", 2)
    assert told(home) == ["a 1 success", "a 2 success"]


async def test_publish_turns_a_failure_in_after_into_a_success_once(rig, home):
    exits(home, "a", 1)
    await rig.start(
        LISTEN, webhook(), job(after=[step("a")]), job("next", triggers=["harness.review"])
    )
    await rig.fire()
    await reaches(rig, "failed")
    exits(home, "a", 0)
    for _ in range(2):
        await rig.call("publish", name="review", run_id=1)
        await rig.clock.advance()
        assert not {"error", "cause"} & (await reaches(rig, "success")).keys()
    await rig.ended(1, "next")
    assert (told(home), agent_runs(home)) == (["a 1 success"] * 3, ["next.1", "review.1"])
    assert (await rig.describe())["state"] == "stopped"
    assert not await rig.call("queue")


@pytest.mark.parametrize(("code", "step_code", "outcome"), [(1, 0, "failed"), (0, 1, "success")])
async def test_publish_changes_no_other_outcome(rig, home, code, step_code, outcome):
    home.write("~/exit", str(code))
    await rig.serve(after=[step("a")])
    await rig.fire()
    await rig.ended()
    exits(home, "a", step_code)
    waiting = await home.spawn("publish", "review", 1, "--wait")
    await reaches(rig, "unpublished")
    await rig.clock.advance()
    await waiting.communicate()
    assert (waiting.returncode, await rig.outcomes()) == (1, [outcome])


async def test_publish_is_refused_after_a_later_run_with_its_key_even_a_pruned_one(rig, home):
    exits(home, "a", 1)
    await rig.serve(queue_key=KEY, queue_keep="all", after=[step("a")], keep_runs=1)
    for run_id, id in enumerate(("1a", "1b", "2a"), 1):
        await send(rig, id)
        await rig.ended(run_id)
        exits(home, "a", 0)
    assert await records(rig) == [("1a", "failed"), ("2a", "success")]
    with pytest.raises(Refused, match="run 2, with its key, has published"):
        await rig.call("publish", name="review", run_id=1)


@pytest.mark.parametrize("defers", [False, True])
async def test_a_later_run_with_a_step_that_failed_has_not_published(rig, home, defers):
    exits(home, "a", 1)
    await rig.serve(queue_key=KEY, queue_keep="all", after=[step("a"), step("b")])
    await send(rig, "1a")
    await reaches(rig, "failed")
    exits(home, "b", 75 if defers else 0)
    await send(rig, "1b")
    await rig.ended(2)
    exits(home, "b", 0)
    await rig.clock.advance(10)
    await reaches(rig, "failed", 2)

    exits(home, "a", 0)
    await rig.call("publish", name="review", run_id=1)
    await rig.clock.advance()
    await reaches(rig, "success")


async def test_trigger_waits_until_the_run_is_published(rig, home):
    exits(home, "a", 75)
    await rig.serve(after=[step("a")])
    waiting = await home.spawn("trigger", "review", "--wait")
    assert b"run 1 of review is unpublished" in await waiting.stderr.readline()
    assert "unpublished" in (await home.cli("runs")).stdout
    assert "publish" in (await home.cli("queue")).stdout
    exits(home, "a", 0)
    await rig.clock.advance(10)
    await waiting.communicate()
    assert waiting.returncode == 0


async def test_a_long_wait_brings_a_notice_and_so_does_its_end(rig, home):
    exits(home, "a", 75)
    await rig.start(NOTIFY, LISTEN, webhook(), job(after=[step("a")]))
    await rig.fire()
    await reaches(rig, "unpublished")
    await rig.clock.advance(timedelta(minutes=15).total_seconds())
    assert (await notices(home, 1))[0]["message"].startswith("review cannot publish 1 run;")
    await tried(home, 2)
    await wait_of(rig)
    await notifiers_finished()
    exits(home, "a", 0)
    await rig.clock.advance(900)
    await reaches(rig, "success")
    await rig.clock.advance()
    assert (await notices(home, 2))[1]["message"] == "review no longer waits to publish"
