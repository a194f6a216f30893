"""`debounce`: waiting for quiet."""

from tests.queue.pulls import KEY, held, history, records, running, send


async def test_only_the_latest_runs_once_there_has_been_quiet(rig):
    await rig.serve(debounce="30s")
    for id in "abc":
        assert await send(rig, id) == ["queued"]
        await rig.clock.advance(29)
    assert await held(rig) == [("c", "debounce")]
    await rig.clock.advance(1)
    assert await records(rig) == [("a", "superseded"), ("c", "running")]
    assert (await rig.runs())[0]["coalesced"] == 2


async def test_each_key_has_its_own_quiet(rig):
    await rig.serve(debounce="30s", queue_key=KEY, concurrency=2)
    await send(rig, "1a", "2a")
    await rig.clock.advance(20)
    await send(rig, "1b")
    await rig.clock.advance(10)
    assert (await running(rig), await held(rig)) == (["2a"], [("1b", "debounce")])


async def test_a_burst_that_never_ends_waits_ten_times_as_long_at_most(rig):
    await rig.serve(debounce="10s")
    for number in range(20):
        assert await running(rig) == []
        await send(rig, f"event-{number}")
        await rig.clock.advance(5)
    assert await running(rig) == ["event-19"]


async def test_debounce_max_sets_that_bound(rig):
    await rig.serve(debounce="10s", debounce_max="15s")
    await send(rig, "a")
    await rig.clock.advance(9)
    await send(rig, "b")
    assert (await rig.call("queue"))[0]["not_before"] == "2030-01-07T12:00:15.000Z"


async def test_an_operators_firing_does_not_wait_and_displaces_nothing(rig):
    await rig.serve(debounce="30s")
    await send(rig, "a")
    assert (await rig.call("trigger", name="review"))["decision"] == "started"
    assert await held(rig) == [("a", "debounce")]


async def test_a_durable_wait_goes_on_through_a_restart(rig):
    await rig.serve(debounce="30s", durable=True)
    await send(rig, "a", "b")
    await rig.restart()
    await rig.clock.advance(29)
    assert await held(rig) == [("b", "debounce")]
    await rig.clock.advance(1)
    assert await running(rig) == ["b"]


async def test_a_firing_that_has_had_its_quiet_is_kept_while_it_waits_for_approval(rig):
    await rig.serve(debounce="30s", approval=True, durable=True)
    await send(rig, "a", "b")
    await rig.clock.advance(3600)
    await send(rig, "c")
    await rig.call("approve", firing_id=3)
    assert await held(rig) == [("b", "approval"), ("c", "debounce")]


async def test_with_queue_keep_all_each_event_waits_and_then_runs(rig, home):
    await rig.serve(debounce="30s", queue_key=KEY, queue_keep="all")
    await send(rig, "1a", "1b", "1c")
    assert await held(rig) == [("1a", "debounce"), ("1b", "debounce"), ("1c", "debounce")]
    await rig.clock.advance(30)
    assert await history(rig, home, 3) == [(id, "success") for id in ("1a", "1b", "1c")]
