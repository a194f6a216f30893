"""Outages: backing off, resuming, waking and catching up."""

import ctypes
import socket
import struct
import sys
from datetime import timedelta

import pytest

from harness.sources.channel import transport
from tests.channels.line import SOAK_ROUNDS, channel, footprint, listener
from tests.channels.scripted import doorbell, response
from tests.support.home import until

HOUR = timedelta(hours=1)


async def drop_and_return(line):
    line.server.cut()
    await line.reaches("backoff")
    delay = await line.retry()
    await line.reaches("connected")
    return delay


async def test_a_restarted_server_is_found_again_without_help(line, rig, server):
    await line.start()
    events = await rig.subscribe()
    await server.stop()
    server.sessions.clear()
    await line.reaches("backoff")
    await server.start()
    await line.retry()
    await line.reaches("connected")

    assert server.steps[3:] == ["GET", "initialize", "initialized", "GET"]
    await until(lambda: len(events) == 3)
    change = {"type": "trigger_source_changed", "source": "channel.sb", "kind": "channel"}
    assert events[1:] == [
        change | {"state": "backoff", "error": "the server closed the stream"},
        change | {"state": "connected"},
    ]


async def test_a_stream_that_breaks_off_says_so(line, server):
    server.answers["GET"] = response(200, b": hi\n", content_type="text/event-stream")[:-1]
    await line.start()
    await server.stop()
    view = await line.reaches("backoff")
    assert view["last_error"] == "the stream failed: the connection broke"


async def test_delays_double_to_five_minutes_and_the_dead_listener_is_visible(line, server, home):
    await line.start()
    await line.rig.clock.advance(10)
    await server.stop()
    delays = [await line.retry() for _ in range(11)]

    for step, delay in enumerate(delays[:9]):
        assert 0.8 * 2**step <= delay <= min(1.2 * 2**step, 300) + 1e-6
    assert delays[9:] == pytest.approx([300, 300])
    assert delays[:3] != pytest.approx([1, 2, 4], abs=1e-4)
    (view,) = await home.json("triggers")
    assert (view["state"], view["state_since"]) == ("backoff", "2030-01-07T12:00:10.000Z")
    assert view["last_error"] == "the stream failed: connection refused"


@pytest.mark.parametrize(("open_for", "step"), [(299, 4), (300, 1)])
async def test_the_delay_resets_after_five_minutes_open(line, rig, server, open_for, step):
    await line.start()
    await drop_and_return(line)
    await drop_and_return(line)
    await rig.clock.advance(open_for + 0.001)
    await server.stop()
    assert await line.delay() == pytest.approx(step, rel=0.2)


async def test_idle_cuts_are_reopened_at_once_and_never_build_up_a_delay(line, rig, server):
    await line.start(catch_up=True)
    for cut in range(1, 6):
        await rig.clock.advance(30)
        server.cut()
        view = await line.reaches("connected", reconnects=cut)

    assert "last_error" not in view
    assert server.steps == ["initialize", "initialized", *["GET"] * 6]
    assert await line.triggers() == ["catch_up"]
    await rig.clock.advance(29)
    assert await drop_and_return(line) == pytest.approx(1, rel=0.2)


async def test_a_revoked_token_is_tried_once_in_five_minutes_even_across_sleep(line, rig, server):
    await line.start()
    server.answers = dict.fromkeys(("initialize", "GET"), response(401))
    await rig.clock.advance(30)
    server.cut()
    await line.reaches("error")
    await rig.clock.jump_to(rig.clock.now() + HOUR)

    assert 299.5 <= await line.retry() <= 330
    assert 300 <= await line.delay() <= 330
    assert server.steps[3:] == ["GET", "initialize"]
    server.answers.clear()
    await line.retry()
    await line.reaches("connected")


def resumed_from(server):
    return [request.headers.get("last-event-id") for request in server.sent("GET")]


async def test_a_dropped_stream_resumes_after_its_last_whole_event(line, server):
    await line.start()
    await server.send(doorbell(), id="e1")
    await server.send(b'id: e2\ndata: {"half')
    await drop_and_return(line)
    await drop_and_return(line)
    server.sessions.clear()
    await drop_and_return(line)

    assert resumed_from(server) == [None, "e1", "e1", "e1", None]
    await line.counted(fired=1)


@pytest.mark.parametrize("status", [400, 405, 500, 503])
async def test_a_refused_resumption_is_tried_again_without_the_id(line, server, status):
    server.answers["GET"] = lambda r: response(status) if "last-event-id" in r.headers else None
    await line.start()
    await server.send(doorbell(), id="e1")
    await drop_and_return(line)

    assert resumed_from(server) == [None, "e1", None]
    assert server.sessions == {"s1"}


@pytest.mark.parametrize(("tries", "session", "after"), [(2, "s1", "e1"), (5, "s2", None)])
async def test_a_session_outlasts_a_brief_bad_gateway(line, server, tries, session, after):
    await line.start()
    await server.send(doorbell(), id="e1")
    server.answers["GET"] = response(502)
    server.cut()
    for _ in range(tries):
        await line.retry()
    await line.delay()
    server.answers.clear()
    await line.retry()
    await line.reaches("connected")

    assert (server.sessions, resumed_from(server)[-1]) == ({session}, after)


async def test_a_server_that_still_holds_the_old_stream_gets_a_new_session(line, server):
    await line.start()
    server.answers["GET"] = lambda r: response(409) if r.headers["mcp-session-id"] == "s1" else None
    await drop_and_return(line)
    assert server.steps[3:] == ["GET", "DELETE", "initialize", "initialized", "GET"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's socket filters")
async def test_a_peer_that_vanishes_is_noticed_and_the_silence_counts_as_outage(
    line, server, monkeypatch
):
    for name in transport._KEEPALIVE:
        monkeypatch.setitem(transport._KEEPALIVE, name, 1)
    await line.start(catch_up=True)
    await line.rig.ended()
    # The server's end of the stream drops every packet, as an unplugged machine would.
    drop_all = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))
    so_attach_filter, program = 26, struct.pack("HP", 1, ctypes.addressof(drop_all))
    stream = server.streams[0].get_extra_info("socket")
    stream.setsockopt(socket.SOL_SOCKET, so_attach_filter, program)

    view = await line.reaches("backoff")
    assert view["last_error"] == "the stream failed: the server stopped answering"
    await line.retry()
    await line.reaches("connected")
    assert await line.triggers() == ["catch_up"] * 2


async def test_each_daemon_start_catches_up_once_with_the_source_and_no_event(line, rig, home):
    await line.start(catch_up=True)
    await rig.ended()
    await rig.restart()
    await rig.ended(2)

    assert await line.triggers() == ["catch_up"] * 2
    env = (await home.seen("review", 2))["env"]
    assert (env["HARNESS_RUN_TRIGGER"], env["HARNESS_RUN_SOURCE"]) == ("catch_up", "channel.sb")
    assert "HARNESS_EVENT_FILE" not in env
    assert not home.job_file("review", "2.event.json").exists()


@pytest.mark.parametrize(("outage", "runs"), [(10, 1), (60, 1), (61, 2), (1200, 2)])
async def test_only_an_outage_of_over_a_minute_is_caught_up_on(line, rig, server, outage, runs):
    eager = listener("review", catch_up=True), listener("labels", catch_up=True)
    await rig.start(channel(server.url), *eager, listener("plain"))
    await rig.ended()
    await rig.ended(name="labels")
    server.cut()
    await line.delay()
    await rig.clock.advance(outage)
    await line.reaches("connected")

    assert await line.triggers() == await line.triggers("labels") == ["catch_up"] * runs
    assert await line.triggers("plain") == []


async def test_a_catch_up_obeys_on_overlap(line, rig, home):
    home.hold()
    await line.start(catch_up=True, on_overlap="skip")
    await rig.clock.jump_to(rig.clock.now() + HOUR)
    await line.reaches("connected", reconnects=1)
    assert [(run["trigger"], run.get("reason")) for run in await rig.runs()] == [
        ("catch_up", None),
        ("catch_up", "overlap"),
    ]


@pytest.mark.parametrize(("seconds", "runs"), [(30, 1), (3600, 2)])
async def test_waking_reopens_the_stream_and_sleep_counts_as_outage(
    line, rig, server, seconds, runs
):
    await line.start(catch_up=True)
    await rig.ended()
    await rig.clock.jump_to(rig.clock.now() + timedelta(seconds=seconds))
    await line.reaches("connected", reconnects=1)

    assert server.steps[3:] == ["GET"]
    assert await line.triggers() == ["catch_up"] * runs


async def test_waking_cuts_a_backoff_short_without_hiding_when_it_began(line, rig, server):
    await line.start()
    await server.stop()
    for _ in range(6):
        await line.retry()
    await line.delay()
    await rig.clock.jump_to(rig.clock.now() + HOUR)

    view = await line.reaches("backoff", reconnects=8)
    assert view["state_since"] == "2030-01-07T12:00:00.000Z"
    assert await line.delay() == pytest.approx(1, rel=0.2)


async def test_a_stream_reopened_before_the_tick_that_sees_the_sleep_catches_up_once(
    line, rig, server
):
    await line.start(catch_up=True)
    await rig.ended()
    await rig.clock.advance(30)
    rig.clock.wall += HOUR
    server.cut()
    await line.reaches("connected", reconnects=1)
    await rig.ended(2)
    await rig.clock.advance()

    assert (await rig.source("channel.sb"))["reconnects"] == 1
    assert await line.triggers() == ["catch_up"] * 2


@pytest.mark.soak
@pytest.mark.timeout(900)
async def test_reconnections_leave_descriptors_and_tasks_flat(line, server):
    await line.start()
    await drop_and_return(line)
    await until(lambda: server.connections == 1)
    before = footprint()
    for round in range(SOAK_ROUNDS):
        if round % 2:
            server.sessions.clear()
        await drop_and_return(line)

    assert (await line.reaches("connected"))["reconnects"] == SOAK_ROUNDS + 1
    await until(lambda: server.connections == 1)
    assert footprint() == before
