import pytest

from harness.forges.api import client
from harness.forges.api.registry import open_forge
from harness.forges.errors import ForgeError
from harness.model.errors import UsageError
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
