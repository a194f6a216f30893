import socket
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from harness.forges.api import client
from harness.forges.api.auth import TokenAuth
from harness.forges.api.forge import Forge
from harness.forges.api.registry import FORGES, open_forge
from harness.forges.errors import ForgeError
from harness.model.errors import UsageError
from harness.model.units import MIB
from tests.forges.mock import TOKEN, Fault
from tests.support.tls import tls_listener


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr(client, "sleep", (taken := []).append)
    return taken


def connect(url, kind="github"):
    return open_forge({"FORGE": kind, "FORGE_URL": url, "FORGE_TOKEN": TOKEN})


def test_a_call_is_retried_after_as_long_as_the_forge_asks(github, pauses):
    reset = str(int(github.now.timestamp()) + 20)
    spent = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": reset}
    github.faults = [Fault(502, {}), Fault(429, {"Retry-After": "7"}), Fault(403, spent)]

    forge = connect(github.url)
    assert forge.access.token_owner().login == "bot"
    assert pauses == [1, 7, 20]


@pytest.mark.parametrize(
    ("faults", "message", "waits"),
    [
        ([Fault(503, {})] * 5, "answered 503", [1, 2, 4, 8]),
        ([Fault(429, {"Retry-After": "3600"})], "quota is spent", []),
        ([Fault(401, {})], "token is wrong", []),
    ],
)
def test_a_call_gives_up_with_the_cause(github, pauses, faults, message, waits):
    github.faults = list(faults)

    forge = connect(github.url)
    with pytest.raises(ForgeError, match=message):
        forge.access.token_owner()
    assert pauses == waits


def test_a_token_that_the_forge_repeats_is_not_shown(github):
    github.faults = [Fault(401, message=f"no such token: {TOKEN}")]

    with pytest.raises(ForgeError, match=r'says "no such token: \[token\]"$'):
        github.client().access.token_owner()


def test_the_token_is_not_sent_over_a_certificate_that_is_not_trusted(github, home, pauses):
    tls_listener(home)
    github.use_tls(home.config.with_name("cert.pem"), home.config.with_name("key.pem"))

    with pytest.raises(ForgeError, match=r"cannot reach .*CERTIFICATE_VERIFY_FAILED"):
        github.client().access.token_owner()
    assert github.requests == []


def test_a_private_authority_is_trusted_through_ssl_cert_file(github, tmp_path, monkeypatch):
    key, now, day = Ed25519PrivateKey.generate(), datetime.now(UTC), timedelta(days=1)
    name = x509.Name.from_rfc4514_string("CN=forge")
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(address, critical=False).sign(key, None)
    certificate, key_file = tmp_path / "cert.pem", tmp_path / "key.pem"
    certificate.write_bytes(signed.public_bytes(Encoding.PEM))
    key_file.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    github.use_tls(certificate, key_file)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))

    assert github.client().access.token_owner().login == "bot"


def test_a_proxy_is_used_unless_no_proxy_names_the_forge(github, monkeypatch, pauses):
    monkeypatch.setenv("http_proxy", github.url.removeprefix("http://"))
    # httpx's own reading of the environment fails on each of these.
    monkeypatch.setenv("all_proxy", github.url.replace("http:", "socks5:"))
    monkeypatch.setenv("no_proxy", "fd00::/8")
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"

        assert connect(url).access.token_owner().login == "bot"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with pytest.raises(ForgeError, match="cannot reach"):
            connect(url).access.token_owner()


def test_a_proxy_that_will_not_do_is_refused_unquoted(github, monkeypatch):
    monkeypatch.setenv("http_proxy", github.url.replace("http://", "ftp://me:hunter2@"))
    monkeypatch.setenv("no_proxy", "")

    with pytest.raises(ForgeError, match=r"^HTTP_PROXY must name an HTTP proxy$"):
        github.client()


def test_a_response_past_the_limit_is_refused(github, monkeypatch):
    monkeypatch.setattr(client, "MAX_RESPONSE", MIB)
    github.faults = [Fault(200, message="x" * MIB)]

    with pytest.raises(ForgeError, match="answered with over 1 MiB"):
        github.client().api.get("user")


def test_the_token_is_asked_for_at_each_try(github, pauses):
    class RenewedToken(TokenAuth):
        def token(self):
            return TOKEN if pauses else "about-to-expire"

    github.faults = [Fault(503)]

    assert Forge(FORGES["github"], github.url, RenewedToken("")).access.token_owner().login == "bot"
    sent = [request.headers["Authorization"] for request in github.requests]
    assert sent == ["Bearer about-to-expire", f"Bearer {TOKEN}"]


def test_a_redirect_is_not_followed(github):
    github.faults = [Fault(307, {"Location": f"{github.url}/elsewhere"})]

    forge = connect(github.url)
    with pytest.raises(ForgeError, match="has moved"):
        forge.access.token_owner()
    assert [request.path for request in github.requests] == ["/api/v3/user"]


@pytest.mark.parametrize(
    "url", ["git.example", "https://me:hunter2@git.example", "https://git.example?t=hunter2"]
)
def test_an_address_that_will_not_do_is_refused_unquoted(url):
    with pytest.raises(UsageError, match="FORGE_URL must be an address") as refusal:
        connect(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("kind", "url", "base"),
    [
        ("github", "https://github.com/", "https://api.github.com"),
        ("github", "https://acme.ghe.com", "https://api.acme.ghe.com"),
        ("github", "https://git.example", "https://git.example/api/v3"),
        ("forgejo", "https://example.com/git/", "https://example.com/git/api/v1"),
        ("gitlab", "https://gitlab.com", "https://gitlab.com/api/v4"),
    ],
)
def test_where_each_forge_has_its_api(kind, url, base):
    forge = connect(url, kind)
    assert forge.api.url == base
