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
from harness.forges.errors import ApiError, ForgeError, TryLater
from harness.model.errors import UsageError
from harness.model.units import MIB
from tests.forges.mock import TOKEN, Fault
from tests.support.tls import tls_listener


def connect(url, kind="github"):
    return open_forge({"FORGE": kind, "FORGE_URL": url, "FORGE_TOKEN": TOKEN})


SPENT = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1893456020"}


@pytest.mark.parametrize(
    ("fault", "seconds"),
    [
        (Fault(502, {}), None),
        (Fault(503, {"Retry-After": "Tue, 01 Jan 2030 00:02:00 GMT"}), 120),
        (Fault(429, {"Retry-After": "3600"}), 3600),
        (Fault(429, {}), 60),
        (Fault(403, SPENT), 20),
        (Fault(403, {}, message="You have exceeded a secondary rate limit"), 60),
    ],
)
def test_an_outage_or_a_rate_limit_passes_on_the_wait_that_is_asked(github, fault, seconds):
    github.faults = [fault]

    with pytest.raises(TryLater) as raised:
        github.client().access.token_owner()
    assert (raised.value.seconds, len(github.requests)) == (seconds, 1)


@pytest.mark.parametrize("fault", [Fault(401, SPENT), Fault(403, {}), Fault(422)])
def test_a_refusal_is_not_tried_later(github, fault):
    github.faults = [fault]

    with pytest.raises(ApiError, match=f"answered {fault.status}"):
        github.client().access.token_owner()


def test_a_token_that_the_forge_repeats_is_not_shown(github):
    github.faults = [Fault(401, message=f"no such token: {TOKEN}")]

    with pytest.raises(ForgeError, match=r'says "no such token: \[token\]"$'):
        github.client().access.token_owner()


def test_the_token_is_not_sent_over_a_certificate_that_is_not_trusted(github, home):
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


def test_a_proxy_is_used_unless_no_proxy_names_the_forge(github, monkeypatch):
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


def test_the_token_is_asked_for_at_each_request(github):
    class RenewedToken(TokenAuth):
        def token(self, repo):
            return TOKEN if github.requests else "about-to-expire"

    github.faults = [Fault(301, {"Location": "/api/v3/user"})]

    assert Forge(FORGES["github"], github.url, RenewedToken("")).access.token_owner().login == "bot"
    sent = [request.headers["Authorization"] for request in github.requests]
    assert sent == ["Bearer about-to-expire", f"Bearer {TOKEN}"]


@pytest.mark.parametrize("path", ["/elsewhere", "/api/v3/../../elsewhere", "/api/v33/user"])
def test_a_redirect_out_of_the_api_is_not_followed(github, path):
    github.faults = [Fault(307, {"Location": github.url + path})]

    with pytest.raises(ForgeError, match="has moved"):
        github.client().access.token_owner()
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
