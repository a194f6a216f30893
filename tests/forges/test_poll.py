import pytest

from harness.forges.errors import ForgeError
from harness.forges.poll import poll
from tests.forges.mock import REPO, Fault


@pytest.fixture
def news(forge, tmp_path):
    """Polls a minute later, and returns what a daemon would take as new, as a step reads it."""
    seen, since = set(), forge.now.replace(hour=1)

    def news(*repos):
        forge.wait(minutes=1)
        forge.requests.clear()
        client = forge.client()
        events = list(poll(client, repos or [REPO], tmp_path / "cursor", since))
        fresh = [client.kind.read_event(event) for event in events if event["id"] not in seen]
        seen.update(event["id"] for event in events)
        return [(e.target.number, e.sender.login, e.head or e.comment) for e in fresh]

    return news


def test_each_new_commit_and_comment_is_an_event(forge, news):
    old = forge.open_pull()
    forge.say(old, "dev", "/agent from before")
    forge.wait(hours=1)
    first = forge.open_pull("outsider")
    assert news() == [(2, "outsider", forge.head(first))]

    forge.say(old, "dev", "/agent go")
    forge.say(old, "bot", "<!-- harness:fix -->\nDone.")
    head = forge.push(first)
    assert news() == [(1, "dev", "/agent go"), (2, "outsider", head)]
    assert news() == []


def test_a_long_sleep_and_a_failed_poll_lose_nothing(forge, news):
    forge.wait(hours=1)
    assert news() == []
    pulls = [forge.open_pull() for _ in range(4)]
    pulls.pop().is_open = False
    forge.say(pulls[2], "dev", "/agent go")
    forge.wait(days=3)
    forge.faults = [Fault(401, path="/3/")]
    with pytest.raises(ForgeError):
        news()

    assert news() == [*((p.number, "dev", forge.head(p)) for p in pulls), (3, "dev", "/agent go")]


def test_an_idle_repository_costs_one_conditional_request(forge, news):
    for _ in range(3):
        forge.open_pull()
    forge.wait(hours=2)
    news()

    assert news() == []
    [request] = forge.requests
    assert "If-None-Match" in request.headers


def test_a_repository_that_is_refused_does_not_hold_up_the_others(github):
    github.open_pull()
    github.faults = [Fault(404, path="team/gone")]
    events = poll(github.client(), ["team/gone", REPO], None, None)

    assert next(events)["subject"] == "team/app#1 Add"
    with pytest.raises(ForgeError, match="team/gone"):
        next(events)
