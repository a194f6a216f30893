"""The HTTP surface: routes, headers, TLS, and every cap and timeout."""

import asyncio
import socket
from contextlib import AsyncExitStack

import httpx
import psutil
import pytest

from harness.model.errors import HarnessError
from harness.model.units import Address
from harness.sources.webhook import acceptor, app, server
from tests.support.home import until
from tests.support.tables import LISTEN, job, webhook
from tests.support.tls import tls_listener
from tests.support.wire import as_bytes, wire

SECURITY_HEADERS = {
    "content-security-policy": "default-src 'none'; frame-ancestors 'none'",
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "referrer-policy": "strict-origin-when-cross-origin",
    "cache-control": "no-store",
}
HEALTHZ = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"


def connections(rig):
    return list(rig.daemon.listeners.webhooks._shared.connections)


async def answering(rig, count):
    await until(lambda: sum(connection.answering for connection in connections(rig)) == count)
    await asyncio.sleep(0)


def listening_ports():
    return {c.laddr.port for c in psutil.Process().net_connections() if c.status == "LISTEN"}


async def test_there_is_no_listener_unless_one_is_asked_for(rig):
    before = listening_ports()
    await rig.start(webhook(), job())
    assert listening_ports() == before
    assert (await rig.source())["state"] == "no_listener"


async def test_a_flag_can_ask_for_it(rig):
    await rig.start(webhook(), job(), webhook_listen=Address("127.0.0.1", 0))
    assert (await rig.source())["state"] == "listening"
    assert (await rig.deliver()).status_code == 202


async def test_unknown_disabled_and_unbound_routes_cannot_be_told_apart(rig):
    sources = webhook(), webhook("off", enabled=False), webhook("unbound")
    await rig.start(LISTEN, *sources, job(triggers=["webhook.gh", "webhook.off"]))
    answers = set()
    for path in ("/hooks/off", "/hooks/unbound", "/hooks/never", "/hooks/gh/", "/hooks", "/"):
        request = as_bytes(rig.signed()).replace(b"/hooks/gh", path.encode(), 1)
        async with wire(rig.url) as client:
            answers.add(repr(await client.ask(request)))

    [answer] = answers
    assert answer.startswith("(404,")
    assert answer.endswith("""b'{"error": "not_found"}')""")
    assert [s["state"] for s in await rig.call("triggers")] == ["listening", "disabled", "unbound"]


@pytest.mark.parametrize("method", ["GET", "PUT", "OPTIONS"])
@pytest.mark.parametrize("name", ["gh", "never"])
async def test_any_method_but_post_under_hooks_is_405(rig, method, name):
    await rig.serve()
    response = await rig.http.request(method, f"{rig.url}/hooks/{name}")
    assert (response.status_code, response.json()) == (405, {"error": "method_not_allowed"})


@pytest.mark.parametrize(
    ("request_bytes", "status", "content_type"),
    [
        (HEALTHZ, 200, "text/plain; charset=utf-8"),
        (b"GET /nope HTTP/1.1\r\nHost: x\r\n\r\n", 404, "application/json"),
        (b"POST /hooks/gh HTTP/1.1\r\nHost: x\r\n\r\n", 401, "application/json"),
        (b"\x16\x03\x01 junk\r\n\r\n", 400, "application/json"),
        (
            b"POST /hooks/gh HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
            400,
            "application/json",
        ),
    ],
)
async def test_every_response_has_the_security_headers_and_no_others(
    rig, request_bytes, status, content_type
):
    await rig.serve()
    async with wire(rig.url) as client:
        answered, headers, body = await client.ask(request_bytes)
    headers.pop("connection", None)
    assert answered == status
    assert headers == SECURITY_HEADERS | {
        "content-type": content_type,
        "content-length": str(len(body)),
    }
    assert (body == b"ok") == (status == 200)


async def test_a_query_string_and_an_upgrade_offer_change_nothing(rig):
    await rig.serve()
    request = rig.signed(headers={"Connection": "Upgrade", "Upgrade": "h2c"})
    async with wire(rig.url) as client:
        assert (await client.ask(as_bytes(request).replace(b"/gh", b"/gh?x=1", 1)))[0] == 202
        assert (await client.ask(HEALTHZ))[0] == 200


async def test_with_a_certificate_it_serves_https_only(rig, home):
    await rig.start(tls_listener(home), webhook(), job())
    response = await rig.deliver()
    assert (response.url.scheme, response.status_code) == ("https", 202)
    assert response.headers["Strict-Transport-Security"] == "max-age=31536000"
    with pytest.raises(httpx.TransportError):
        await rig.http.get(rig.url.replace("https", "http") + "/healthz")


async def test_an_unusable_certificate_stops_the_start_with_the_reason(rig, home):
    config = tls_listener(home)
    home.write("key.pem", "junk")
    with pytest.raises(HarnessError, match="not a PEM certificate and its unencrypted key"):
        await rig.start(config)


async def test_a_bind_beyond_loopback_without_tls_starts_with_a_warning(
    rig, daemon_log, monkeypatch
):
    # What is really bound stays on loopback.
    monkeypatch.setattr(
        "harness.daemon.listeners.bind", lambda _, key: server.bind(Address("127.0.0.1", 0), key)
    )
    await rig.start('[server]\nwebhook_listen = "0.0.0.0:8484"')
    assert "is not on loopback and has no TLS" in daemon_log.text


async def test_the_body_cap_is_exact_and_comes_before_the_signature(rig):
    await rig.serve({"max_body": "1KiB"})
    assert (await rig.deliver(b"x" * 1024)).status_code == 202
    response = await rig.deliver(b"x" * 1025, headers={"X-Hub-Signature-256": "wrong"})
    assert (response.status_code, response.json()) == (413, {"error": "payload_too_large"})
    counters = (await rig.source())["counters"]
    assert (counters["too_large"], counters["unauthorized"]) == (1, 0)


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 99999999999\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\nffff\r\n" + b"x" * 1025,
    ],
    ids=["declared", "chunked"],
)
async def test_an_oversized_body_is_refused_before_it_has_all_arrived(rig, rest):
    await rig.serve({"max_body": "1KiB"})
    async with wire(rig.url) as client:
        assert (await client.ask(b"POST /hooks/gh HTTP/1.1\r\nHost: x\r\n" + rest))[0] == 413


@pytest.mark.parametrize(("size", "status"), [(65536, 200), (65537, 431), (100_000, 431)])
async def test_headers_are_capped_at_exactly_64_kib(rig, size, status):
    await rig.serve()
    head = HEALTHZ[:-2] + b"X: "
    async with wire(rig.url) as client:
        assert (await client.ask(HEALTHZ))[0] == 200
        assert (await client.ask(head + b"x" * (size - len(head) - 4) + b"\r\n\r\n"))[0] == status


@pytest.mark.parametrize(
    ("sent", "limit"),
    [
        (b"", 10),
        (b"POST /hooks/gh HTTP/1.1\r\nHost", 10),
        (HEALTHZ + b"POST /hooks", 10),
        (b"POST /hooks/gh HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\nx", 30),
        (b"POST /nope HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\nx", 30),
        (HEALTHZ, 60),
    ],
    ids=["silent", "headers", "second request", "body", "body after its answer", "idle"],
)
async def test_a_slow_client_is_cut_at_its_limit(rig, sent, limit):
    await rig.serve()
    async with wire(rig.url, sent) as client:
        await until(lambda: connections(rig))
        await rig.call("status")  # by now the daemon has read what was sent
        await rig.call("status")
        await rig.clock.advance(limit - 0.5)
        assert len(connections(rig)) == 1
        await rig.clock.advance(0.5)
        await client.hung_up()


async def test_dripping_bytes_does_not_extend_the_header_timeout(rig):
    await rig.serve()
    async with wire(rig.url, b"POST /hooks/gh HTTP/1.1\r\nX: ") as client:
        await until(lambda: connections(rig))
        for _ in range(10):
            client.writer.write(b"x")
            await rig.call("status")
            await rig.clock.advance(1)
        assert await client.hung_up() == b""


async def test_a_client_that_never_reads_its_answers_is_cut(rig):
    await rig.serve()
    with socket.socket() as deaf:
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        deaf.connect(rig.daemon.listeners.webhooks.address)
        [connection] = await until(lambda: connections(rig))
        connection.transport.get_extra_info("socket").setsockopt(
            socket.SOL_SOCKET, socket.SO_SNDBUF, 1024
        )
        deaf.sendall(HEALTHZ * 100)
        await until(
            lambda: connection.transport.get_write_buffer_size() and connection.between_requests
        )
        await rig.clock.advance()
        await rig.clock.advance(29.5)
        assert connections(rig)
        await rig.clock.advance(0.5)
        assert not connections(rig)


async def test_a_burst_of_more_requests_than_slots_loses_none(rig):
    await rig.serve({"rate_limit": "0", "wait_when_busy": True}, durable=True)
    await rig.call("pause")
    requests = [rig.signed(id=f"burst-{number}") for number in range(100)]
    async with AsyncExitStack() as stack:
        senders = [
            await stack.enter_async_context(wire(rig.url, as_bytes(request, body=False)))
            for request in requests
        ]
        await answering(rig, 100)
        answers = await asyncio.gather(
            *(sender.ask(r.content) for sender, r in zip(senders, requests, strict=True))
        )
    assert [answer[0] for answer in answers] == [202] * 100
    assert len(await rig.call("queue")) == 100


@pytest.mark.parametrize("limit", [None, "SLOT_WAIT", "MAX_WAITING"])
async def test_the_65th_request_gets_503_and_idle_ones_take_no_slot(rig, monkeypatch, limit):
    monkeypatch.setattr(app, "SLOT_WAIT", 600)
    if limit:
        monkeypatch.setattr(app, limit, 0)
    await rig.serve({"wait_when_busy": True} if limit else {})
    async with AsyncExitStack() as stack:
        for _ in range(100):
            await stack.enter_async_context(wire(rig.url, b"POST /hooks/gh HT"))
        request = rig.signed()
        slow = [
            await stack.enter_async_context(wire(rig.url, as_bytes(request, body=False)))
            for _ in range(64)
        ]
        await answering(rig, 64)
        refused = await rig.deliver()
        assert (refused.status_code, refused.json()) == (503, {"error": "unavailable"})

        assert (await slow[0].ask(request.content))[0] == 202
        assert (await rig.deliver()).status_code == 202


async def test_past_the_cap_on_connections_the_longest_stalled_makes_way(rig, monkeypatch):
    monkeypatch.setattr(acceptor, "MAX_CONNECTIONS", 2)
    await rig.serve()
    async with wire(rig.url) as oldest:
        await until(lambda: connections(rig))
        await rig.clock.advance(1)
        async with wire(rig.url) as newer:
            assert (await rig.deliver()).status_code == 202
            assert await oldest.hung_up() == b""
            assert (await newer.ask(HEALTHZ))[0] == 200


async def test_shutdown_lets_a_request_in_flight_finish_and_cuts_one_that_takes_too_long(rig):
    await rig.serve()
    request = rig.signed(id="late")
    head = as_bytes(request, body=False)
    async with wire(rig.url, head) as prompt, wire(rig.url, head) as stalled, wire(rig.url) as idle:
        await answering(rig, 2)
        await until(lambda: len(connections(rig)) == 3)
        stopping = asyncio.ensure_future(rig._stack.aclose())
        await idle.hung_up()
        with pytest.raises(ConnectionRefusedError):
            await asyncio.open_connection(*rig.daemon.listeners.webhooks.address)
        await rig.clock.advance(4.5)
        assert (await prompt.ask(request.content))[0] == 202
        await rig.clock.advance(0.5)
        assert await stalled.hung_up() == b""
        await stopping
    await rig.start()
    assert [run["event_id"] for run in await rig.runs()] == ["late"]


async def test_what_reaches_no_route_is_counted_too(rig):
    await rig.start(LISTEN, webhook())
    await rig.deliver()
    await rig.http.get(f"{rig.url}/hooks/gh")
    async with wire(rig.url) as garbled:
        await garbled.ask(b"junk\r\n\r\n")
    async with wire(rig.url) as slow:
        await until(lambda: len(connections(rig)) == 2)
        await rig.clock.advance(10)
        await slow.hung_up()

    counted = dict.fromkeys(["not_found", "method_not_allowed", "bad_request", "too_slow"], 1)
    assert (await rig.call("status"))["listener_rejections"] == counted
    assert (await rig.source())["last_error"] == "a request came while it was unbound, and got 404"


async def test_past_the_cap_on_tls_handshakes_the_oldest_makes_way(rig, home, monkeypatch):
    monkeypatch.setattr("harness.sources.webhook.acceptor.MAX_HANDSHAKES", 1)
    await rig.start(tls_listener(home), webhook(), job())
    async with wire(rig.url) as stalled:
        await rig.call("status")
        assert (await rig.deliver()).status_code == 202
        assert await asyncio.wait_for(stalled.hung_up(), 5) == b""  # before its own 10 s are up
