"""What arrives on the stream: doorbells, requests and junk."""

import json

import pytest

from harness.payloads.envelope import Event
from tests.channels.line import channel, listener, reaches
from tests.channels.scripted import SILENCE, ScriptedServer, doorbell, event, response
from tests.support.home import until
from tests.support.tables import LISTEN, job, webhook

LARGEST = "x" * (64 * 1024 - len('{"content":""}'))
INVALID = {
    "a number in meta": event(doorbell("PAYLOAD", meta={"todo_id": 7})),
    "meta as a list": event(doorbell("PAYLOAD", meta=["a"])),
    "content as an object": event(doorbell({"PAYLOAD": 1})),
    "no params": event({"jsonrpc": "2.0", "method": "notifications/claude/channel"}),
    "a byte too large": event(doorbell(LARGEST + "x")),
    "far too large": event(doorbell("PAYLOAD" * 300_000)),
    "not JSON": b"data: PAYLOAD\n\n",
    "not UTF-8": b"data: \xff\xfe\n\n",
    "not JSON-RPC": event({"PAYLOAD": 1}),
    "not an event": b"<html>PAYLOAD\n\x00\x01</html>\n\n",
    "nested without end": b"data: " + b"[" * 100_000 + b"\n\n",
    "an empty batch": event([]),
    "a huge batch": event([0] * 100_000),
}


def ping(id):
    return {"jsonrpc": "2.0", "id": id, "method": "ping"}


@pytest.mark.parametrize("kind", INVALID)
async def test_a_malformed_message_is_counted_and_logged_and_the_next_one_fires(
    line, rig, server, home, daemon_log, kind
):
    await line.start()
    await server.send(INVALID[kind] + event(doorbell("next")))
    view = await line.counted(invalid=1, fired=1)

    assert (view["state"], view["reconnects"]) == ("connected", 0)
    assert view["last_error"].startswith("dropped a message: ")
    assert 'msg="notification dropped" source=channel.sb outcome=invalid' in daemon_log.text
    assert "PAYLOAD" not in daemon_log.text + str([view, await rig.call("deliveries")])
    assert await line.triggers() == ["channel"]
    assert home.event("review", 1)["channel"] == {"content": "next"}


@pytest.mark.parametrize(
    "params",
    [
        {"content": LARGEST},
        {"content": "", "meta": {}},
        {"content": "\0\r\n\ud800 {{x}} $HOME", "meta": {"": "😀"}},
    ],
    ids=["largest", "empty", "odd"],
)
async def test_content_and_meta_are_stored_as_received(line, server, home, params):
    await line.start()
    await server.send(doorbell(**params))
    await line.counted(fired=1)
    assert home.event("review", 1)["channel"] == params


async def test_other_notifications_answers_and_comments_are_ignored(line, server):
    await line.start()
    await server.send({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
    await server.send({"jsonrpc": "2.0", "id": 9, "result": {}})
    await server.send(b": keep-alive\n\nretry: 5\n\nevent: other\ndata: x\n\n")
    await server.send([doorbell("one"), doorbell("two")])

    assert "last_error" not in await line.counted(fired=2)
    assert server.steps == ["initialize", "initialized", "GET"]


@pytest.mark.parametrize("id", [0, "a", 1.5, "\ud800"], ids=json.dumps)
async def test_a_request_is_answered_under_its_own_id(line, server, id):
    await line.start()
    await server.send(ping(id))
    await until(lambda: server.sent("reply"))
    await server.send({"jsonrpc": "2.0", "id": id, "method": "sampling/createMessage"})
    await until(lambda: len(server.sent("reply")) == 2)

    assert [reply.message for reply in server.sent("reply")] == [
        {"jsonrpc": "2.0", "id": id, "result": {}},
        {"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "Method not found"}},
    ]


async def test_replies_that_hang_are_bounded_and_delay_no_doorbell(line, server, daemon_log):
    server.answers["reply"] = SILENCE
    await line.start()
    await server.send(b"".join(event(ping(n)) for n in range(20)) + event(doorbell()))
    await line.counted(fired=1)

    await until(lambda: len(server.sent("reply")) == 16)
    assert daemon_log.text.count("too many at once") == 4


async def test_a_reply_that_finds_the_session_unknown_starts_a_new_one(line, server):
    await line.start()
    server.sessions.clear()
    await server.send(ping(1))
    await line.reaches("backoff")
    await line.retry()
    await line.reaches("connected")

    assert server.steps[3:] == ["reply", "initialize", "initialized", "GET"]
    assert server.sessions == {"s2"}


async def test_a_reply_that_finds_the_token_revoked_is_an_error(line, server):
    await line.start()
    server.answers["reply"] = response(401)
    await server.send(ping(1))
    assert "(HTTP 401)" in (await line.reaches("error"))["last_error"]
    await until(lambda: not server.streams)


async def test_an_exception_over_one_notification_spares_the_next(
    line, server, daemon_log, monkeypatch
):
    await line.start()
    with monkeypatch.context() as patch:
        patch.setattr(Event, "from_channel", lambda source, now, params: {}[params["content"]])
        await server.send(doorbell("PAYLOAD"))
        await until(lambda: "handling a notification failed" in daemon_log.text)
    await server.send(doorbell())

    assert (await line.counted(fired=1))["reconnects"] == 0
    assert "PAYLOAD" not in daemon_log.text


async def test_an_endless_line_ends_only_its_own_source(line, rig, server):
    async with ScriptedServer() as sound:
        sources = channel(server.url), channel(sound.url, "sound"), webhook()
        await rig.start(
            LISTEN, *sources, listener(), job("b", triggers=["channel.sound"]), job("c")
        )
        await line.reaches("connected")
        await reaches(rig, "connected", "channel.sound")
        await server.send(b"data: " + b"x" * 17 * 2**20)

        view = await line.reaches("error")
        assert view["last_error"] == "the server sent an event of over 16 MiB"
        await sound.send(doorbell())
        assert (await rig.ended(name="b"))["outcome"] == "success"
        assert (await rig.fire())["decision"] == "started"


async def test_a_flood_of_junk_is_all_counted_but_logged_at_a_bounded_rate(
    line, rig, server, daemon_log
):
    await line.start()
    await server.send(b"data: 1\n\n" * 500)
    await line.counted(invalid=500)
    await rig.clock.advance(60)

    assert daemon_log.text.count("notification dropped") == 20
    assert "source=channel.sb folded=480" in daemon_log.text
