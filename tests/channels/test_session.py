"""What the listener says to a server, and what it makes of each wrong answer."""

import asyncio
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness import __version__
from harness.clock import Clock
from harness.sources.channel import errors, transport
from harness.sources.channel.http_session import HttpSession
from tests.channels.line import TOKEN, channel, listener
from tests.channels.scripted import (
    SILENCE,
    STREAM_HEAD,
    ScriptedServer,
    doorbell,
    event,
    response,
    welcome,
)
from tests.support.home import until


async def test_the_handshake_names_the_client_and_later_requests_carry_the_session(line, server):
    await line.start()
    await line.rig.stop()

    assert server.steps == ["initialize", "initialized", "GET", "DELETE"]
    first, *later = server.requests
    assert first.message["params"] == {
        "protocolVersion": "2025-11-25",
        "capabilities": {"experimental": {"claude/channel": {}}},
        "clientInfo": {"name": "harness", "version": __version__},
    }
    assert first.headers["accept"] == "application/json, text/event-stream"
    assert "mcp-session-id" not in first.headers
    assert {r.headers["authorization"] for r in server.requests} == {f"Bearer {TOKEN}"}
    assert {(r.headers["mcp-session-id"], r.headers["mcp-protocol-version"]) for r in later} == {
        ("s1", "2025-11-25")
    }


@pytest.mark.parametrize("version", ["2025-06-18", "2025-03-26"])
async def test_an_older_server_with_no_session_id_and_a_priming_event_will_do(
    line, server, version
):
    answer = STREAM_HEAD + b"id: 0\ndata:\n\n" + event(welcome(protocolVersion=version))
    server.answers = {"initialize": answer, "initialized": response(202), "GET": STREAM_HEAD}
    await line.start()
    await line.rig.stop()

    assert server.steps == ["initialize", "initialized", "GET"]
    assert server.requests[-1].headers["mcp-protocol-version"] == version


async def test_an_unbound_or_disabled_source_opens_no_session(line, rig, server):
    await rig.start(
        channel(f"{server.url}/unbound", "idle"),
        channel(f"{server.url}/disabled", "off", enabled=False),
        channel(f"{server.url}?key=hidden"),
        listener(triggers=["channel.sb", "channel.off"]),
    )
    await line.reaches("connected")

    assert [(s["state"], s["url"]) for s in await rig.call("triggers")] == [
        ("unbound", f"{server.url}/unbound"),
        ("disabled", f"{server.url}/disabled"),
        ("connected", server.url),
    ]
    assert {request.target for request in server.requests} == {"/mcp?key=hidden"}


RPC_ERROR = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32602, "message": TOKEN}}
GZIP_HEAD = STREAM_HEAD.replace(b"\r\n\r\n", b"\r\nContent-Encoding: gzip\r\n\r\n")
HUGE = response(200, b" " * 2**21)
# fmt: off
FAULTS = {
    "no capability": ("initialize", response(200, welcome(capabilities={})), "MissingCapability",
                      "error", 'does not advertise capabilities.experimental["claude/channel"]'),
    "newer version": ("initialize", response(200, welcome(protocolVersion="2026-07-28")),
                      "ProtocolViolation", "error", "speaks none of 2025-11-25"),
    "a web page": ("initialize", response(200, b"<html>"), "ProtocolViolation", "error", "not MCP"),
    "an error": ("initialize", response(200, RPC_ERROR), "ProtocolViolation", "error", "-32602"),
    "a huge answer": ("initialize", HUGE, "ProtocolViolation", "error", "over 1 MiB"),
    "a bad session ID": ("initialize", response(200, welcome(), mcp_session_id="a b"),
                         "ProtocolViolation", "error", "the session ID is not"),
    "401": ("initialize", response(401), "AuthenticationFailed", "error", "check headers"),
    "403": ("GET", response(403), "AuthenticationFailed", "error", "credentials (HTTP 403)"),
    "no stream": ("GET", response(405), "StreamRefused", "error", "offers no GET stream"),
    "not a stream": ("GET", response(200, {}), "ProtocolViolation", "error", "text/event-stream"),
    "compressed": ("GET", GZIP_HEAD, "ProtocolViolation", "error", "it is compressed"),
    "a redirect loop": ("initialize", response(307, location="/mcp"), "RedirectRefused", "error",
                        "more than 5 redirects"),
    "wrong path": ("initialize", response(404), "RequestRefused", "backoff", "HTTP 404; check url"),
    "expired at once": ("GET", response(404), "SessionExpired", "backoff", "not know the session"),
    "500": ("GET", response(500, TOKEN.encode()), "RequestRefused", "backoff", "answered HTTP 500"),
    "503": ("initialized", response(503), "ServerBusy", "backoff", "busy or down (HTTP 503)"),
    "not HTTP": ("initialize", f"{TOKEN}\r\n\r\n".encode(), "PeerClosed", "backoff", "speak HTTP"),
}
# fmt: on


@pytest.mark.parametrize("fault", FAULTS)
async def test_each_failure_has_its_class_its_state_and_a_reason(line, server, daemon_log, fault):
    step, answer, kind, state, reason = FAULTS[fault]
    server.answers[step] = answer
    view = await line.start(state)

    assert reason in view["last_error"]
    assert TOKEN not in str(view) + daemon_log.text
    assert "channel connected" not in daemon_log.text
    assert ("GET" in server.steps) == (step == "GET")

    session = HttpSession(line.rig.daemon.engine.config.sources["channel.sb"], None, Clock())

    async def connect():
        await session.initialize()
        await session.listen(pytest.fail)

    with pytest.raises(errors.ChannelError) as failure:
        await connect()
    await session.end()
    assert type(failure.value) is getattr(errors, kind)


@pytest.mark.parametrize(("step", "name"), [("initialize", "initialize"), ("GET", "the stream")])
async def test_a_server_that_says_nothing_is_never_connected(line, rig, server, step, name):
    server.answers[step] = SILENCE
    await line.start("connecting")
    await until(lambda: step in server.steps)
    await rig.clock.advance(29)
    assert (await rig.source("channel.sb"))["state"] == "connecting"

    await rig.clock.advance(1)
    assert (await line.reaches("backoff"))["last_error"] == f"{name} failed: no answer in 30 s"


async def test_a_server_that_ignores_the_goodbye_does_not_hold_up_a_shutdown(line, rig, server):
    server.answers["DELETE"] = SILENCE
    await line.start()
    stopping = asyncio.create_task(rig.stop())
    await until(lambda: server.sent("DELETE"))
    await rig.clock.advance(2)
    await stopping
    assert rig.clock.elapsed == 2


async def test_a_host_that_cannot_be_spelled_is_an_error_and_not_forever_connecting(line):
    view = await line.start("error", {"url": "https://127.0.0.999/mcp"})
    assert view["last_error"] == "the host in url is not a valid name or address"


async def test_a_redirect_within_the_origin_is_followed(line, server):
    def moved(request):
        return response(307, location="/new") if request.target == "/mcp" else None

    server.answers = dict.fromkeys(("initialize", "initialized", "GET"), moved)
    await line.start()
    assert [request.target for request in server.requests] == ["/mcp", "/new"] * 3
    assert server.requests[-1].headers["authorization"] == f"Bearer {TOKEN}"


@pytest.mark.parametrize("step", ["initialize", "GET"])
@pytest.mark.parametrize(
    "elsewhere",
    ["http://127.0.0.1:{other}/mcp", "http://localhost:{own}/x", "https://127.0.0.1:{own}/x"],
)
async def test_a_redirect_to_another_origin_is_not_followed(line, server, step, elsewhere):
    async with ScriptedServer() as other:
        location = elsewhere.format(other=other.port, own=server.port)
        server.answers[step] = response(307, location=location)
        view = await line.start("error")

    assert "redirects to another origin" in view["last_error"]
    assert other.requests == []
    assert {request.target for request in server.requests} == {"/mcp"}


async def test_a_loopback_session_goes_past_the_proxy(line, monkeypatch):
    async with ScriptedServer() as proxy:
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.port}")
        monkeypatch.setenv("no_proxy", "")
        await line.start()
    assert proxy.requests == []


async def test_cookies_are_not_kept(line, server):
    server.answers["initialized"] = response(202, set_cookie="crumb=1")
    await line.start()
    assert "cookie" not in server.sent("GET")[0].headers


async def test_a_certificate_must_be_trusted_and_ssl_cert_file_can_vouch(
    line, server, home, monkeypatch, request
):
    pem = home.write("server.pem", self_signed("localhost"))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(pem)
    await server.stop()
    await server.start(tls)
    view = await line.start("backoff", {"url": f"https://localhost:{server.port}/mcp"})
    assert view["last_error"].startswith("initialize failed: the TLS certificate is not trusted")
    assert server.requests == []

    request.addfinalizer(transport._shared_tls.cache_clear)
    transport._shared_tls.cache_clear()
    monkeypatch.setenv("SSL_CERT_FILE", str(home.path / "absent.pem"))
    await line.retry()
    assert "cannot read the daemon's SSL_CERT_FILE" in (await line.reaches("error"))["last_error"]

    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    await line.retry()
    await line.reaches("connected")
    await server.send(doorbell())
    assert (await line.rig.ended())["trigger"] == "channel"


def self_signed(host):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string(f"CN={host}")
    day = timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return certificate.public_bytes(pem) + key.private_bytes(
        pem, pkcs8, serialization.NoEncryption()
    )


async def test_a_tls_handshake_that_stalls_leaves_no_connection_behind(line, rig, server):
    await line.start("connecting", {"url": server.url.replace("http", "https")})
    await until(lambda: server.connections == 1)
    await rig.call("status")  # the listener has sent its hello by now
    await rig.clock.advance(30)

    assert (await line.reaches("backoff"))["last_error"] == "initialize failed: no answer in 30 s"
    await until(lambda: server.connections == 0, 5)
