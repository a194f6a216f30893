"""The control socket: frames, the hello, roles and subscriptions."""

import asyncio
import json
import socket
import struct
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import HarnessError, connect
from harness.daemon.control_server import MAX_CALLS_IN_FLIGHT
from harness.daemon.operations import COMMANDS
from harness.model.announcements import ConfigRejected, ConfigReloaded
from harness.protocol import frames
from harness.protocol.client import Client
from harness.protocol.frames import Frame, ProtocolError
from tests.support.home import until
from tests.support.tables import job, webhook
from tests.support.wire import wire

HELLO = frames.encode(Frame.HELLO, {"version": "1.10"})


async def next_message(client):
    return json.loads((await frames.read(client.reader, frames.MAX_FRAME))[1])


async def refusal(call):
    with pytest.raises(HarnessError) as caught:
        await call
    return caught.value.code


def test_a_frame_is_a_length_a_type_and_json():
    assert frames.encode(Frame.REQUEST, {"a": 1}) == b'\x00\x00\x00\x09\x02{"a": 1}'


@pytest.mark.parametrize(
    ("sent", "reason"),
    [
        (frames.encode(Frame.HELLO, {"version": "2.0"}), "protocol 2.0 cannot talk to 1.10"),
        (frames.encode(Frame.REQUEST, {"op": "list"}), "must open with a hello"),
        (b"GET / HTTP/1.1\r\n\r\n", "unknown frame type"),
        (HELLO + struct.pack(">IB", 2**31, Frame.REQUEST), "outside the limit"),
        (HELLO + struct.pack(">IB", 0, Frame.REQUEST), "outside the limit"),
        (HELLO + frames.encode(Frame.REQUEST, b"\xff{"), "does not hold a JSON object"),
        (HELLO + frames.encode(Frame.REQUEST, b"[" * 100_000), "does not hold a JSON object"),
        (HELLO + frames.encode(Frame.EVENT, {}), "cannot send"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_frame_gets_a_clear_error_and_the_daemon_serves_on(rig, home, sent, reason):
    await rig.serve()
    async with wire(home.paths.socket, sent) as client:
        assert (await next_message(client))["version"] == "1.10"
        assert reason in (await next_message(client))["error"]["message"]
        assert await client.hung_up() == b""
    assert (await rig.fire())["decision"] == "started"


async def test_another_minor_version_is_welcome(rig, home):
    await rig.serve()
    request = frames.encode(Frame.REQUEST, {"id": 1, "op": "runs", "args": {"name": "review"}})
    async with wire(
        home.paths.socket, frames.encode(Frame.HELLO, {"version": "1.99"}) + request
    ) as client:
        await next_message(client)
        assert await next_message(client) == {"id": 1, "result": []}


async def test_a_client_that_never_says_hello_is_let_go(rig, home):
    await rig.serve()
    async with wire(home.paths.socket) as client:
        await next_message(client)
        await rig.clock.advance(10)
        assert await client.hung_up() == b""


@given(
    st.binary(max_size=40)
    | st.binary(max_size=9).map(lambda data: frames.encode(Frame.REQUEST, data))
)
def test_any_bytes_are_a_frame_or_a_protocol_error(data):
    async def read():
        reader = asyncio.StreamReader()
        reader.feed_data(data)
        reader.feed_eof()
        with suppress(ProtocolError, EOFError):
            kind, content = await frames.read(reader, 100)
            assert data.startswith(frames.encode(kind, content))
            frames.decode(content)

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(read())


@pytest.mark.parametrize(
    ("operation", "args", "code"),
    [
        ("describe", {"name": "nope"}, "unknown_harness"),
        ("runs", {"name": "nope"}, "unknown_harness"),
        ("logs", {"name": "../../nope"}, "unknown_harness"),
        ("logs", {"name": "review"}, "unknown_run"),
        ("replay", {"name": "review", "run_id": 4}, "unknown_run"),
        ("trigger", {"name": "resident"}, "not_scheduled"),
        ("runs", {"name": "review", "limit": -1}, "usage"),
        ("runs", {"name": ["review"]}, "usage"),
        ("runs", {"name": "\ud800"}, "usage"),
        ("list", {"connection": 1}, "usage"),
        ("explode", {}, "usage"),
    ],
)
async def test_errors_carry_a_code(rig, operation, args, code):
    await rig.start(webhook(), job(), job("resident", triggers=None))
    assert await refusal(rig.call(operation, **args)) == code


async def test_a_read_only_connection_can_look_but_change_nothing(rig):
    await rig.serve()
    ours, theirs = socket.socketpair()
    rig.daemon.control.serve(theirs, "read_only")
    client = await Client.open(ours)
    assert (await client.call("describe", name="review"))["armed"]
    for operation in COMMANDS:
        assert await refusal(client.call(operation, name="review")) == "read_only"
    await client.close()
    await until(lambda: theirs.fileno() < 0)


async def test_calls_that_a_client_gave_up_on_do_not_count_as_waiting(rig, home):
    await rig.serve(argv=["sleep", "600"])
    await rig.fire()
    await rig.reaches("running")
    size = Path((await rig.call("logs", name="review"))["path"]).stat().st_size
    for _ in range(MAX_CALLS_IN_FLIGHT + 1):
        waiting = asyncio.create_task(rig.call("await_output", name="review", run_id=1, size=size))
        await rig.call("status")
        assert waiting.cancel()
    assert (await rig.describe())["state"] == "running"


async def test_a_subscription_opens_with_a_snapshot(rig):
    await rig.serve()
    await rig.fire()
    record = await rig.ended()
    [snapshot] = await rig.subscribe()

    assert snapshot["runs"] == [{"name": "review", **record}]
    assert snapshot["harnesses"] == await rig.call("list")
    assert snapshot["sources"] == await rig.call("triggers")


async def test_counts_reach_only_those_who_ask_for_progress(rig):
    await rig.serve({"events": ["push"]})
    plain, progress = await rig.subscribe(), await rig.subscribe(progress=True)
    await rig.deliver()
    counted = await until(
        lambda: next((e for e in progress if e["type"] == "source_counted"), None)
    )
    assert (counted["source"], counted["counters"]["ignored"]) == ("webhook.gh", 1)
    assert counted["last_event_at"] == "2030-01-07T12:00:00.000Z"
    assert len(plain) == 1


async def test_a_slow_client_gets_a_fresh_snapshot_in_place_of_a_backlog(rig, home):
    await rig.serve()
    subscribe = frames.encode(Frame.REQUEST, {"id": 1, "op": "subscribe"})
    async with wire(home.paths.socket, HELLO + subscribe) as slow:
        assert [(await next_message(slow)).get("type") for _ in range(3)] == [
            None,
            "snapshot",
            None,
        ]
        for _ in range(1000):
            rig.daemon.engine.bus.publish(ConfigRejected(["x" * 50_000]))
        await rig.fire()
        await rig.ended()

        backlog = 0
        while (event := await next_message(slow))["type"] != "snapshot":
            backlog += 1
    assert backlog < 100
    assert [run["outcome"] for run in event["runs"]] == ["success"]


async def test_a_program_that_stops_reading_events_also_starts_again_from_a_snapshot(
    rig, home, monkeypatch
):
    monkeypatch.setattr("harness.protocol.client.MAX_UNREAD_EVENTS", 3)
    await rig.serve()
    async with connect(home.paths.socket) as client:
        events = client.events()
        await anext(events)
        for _ in range(50):
            rig.daemon.engine.bus.publish(ConfigReloaded())
        await client.call("status")
        kinds = [(await anext(events))["type"] for _ in range(4)]
        await events.aclose()
    assert kinds == ["config_reloaded"] * 3 + ["snapshot"]


@pytest.mark.parametrize("turns", range(8))
async def test_a_client_that_connects_during_a_shutdown_is_closed(rig, home, turns):
    await rig.serve()
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(home.paths.socket))
        client.setblocking(False)
        for _ in range(turns):
            await asyncio.sleep(0)
        await rig.daemon.control.close()
        with suppress(ConnectionResetError):
            async with asyncio.timeout(30):
                while await asyncio.get_running_loop().sock_recv(client, 1024):
                    pass
