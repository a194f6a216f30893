import json

import pytest

from harness.forges.errors import ForgeError
from harness.forges.poll import poll
from tests.forges.mock import REPO, Fault, MockGitHub, MockGitLab
from tests.forges.mock.reviews import open_thread


@pytest.fixture
def news(forge, tmp_path):
    """Polls a minute later, and returns what a daemon would take as new, as a step reads it."""
    seen, since = set(), forge.now.replace(hour=1)

    def news(*repos):
        forge.wait(minutes=1)
        forge.requests.clear()
        client = forge.client()
        events = list(poll(client, repos or [REPO], tmp_path / "cursor", since))
        news.lines = [event for event in events if event["id"] not in seen]
        fresh = news.events = [client.kind.read_event(event) for event in news.lines]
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


@pytest.fixture
def pull(forge, news):
    """One that a poll has told of."""
    forge.wait(hours=1)
    pull = forge.open_pull(fork=True)
    news()
    forge.wait(seconds=10)
    return pull


def test_a_push_back_to_an_earlier_head_is_an_event(forge, news, pull):
    first = forge.head(pull)
    second = forge.push(pull)
    assert news() == [(1, "dev", second)]

    forge.git("update-ref", f"refs/heads/{pull.branch}", first, repo=pull.source)
    pull.versions.append((first, forge.now))
    pull.pushers.append("dev")
    pull.updated_at = forge.now
    assert news() == [(1, "dev", first)]
    assert news() == []


def test_a_new_head_on_a_fork_is_sent_by_whoever_pushed_it(forge, news, pull):
    head = forge.push(pull, by="outsider")
    assert news() == [(1, "outsider", head)]

    # A member opens it, and the fork's owner pushes before the next poll.
    other = forge.open_pull("stranger", fork=True)
    other.author = "dev"
    forge.wait(seconds=5)
    head = forge.push(other, by="stranger")
    assert news() == [(2, "stranger", head)]

    forge.hidden.add(other.source)
    head = forge.push(other, by="stranger")
    assert news() == [(2, "ghost", head)]


def test_leaving_draft_and_a_new_base_are_edits(forge, news, pull):
    told = []
    for change in ({"is_draft": True}, {"is_draft": False}, {"base": "next"}, {}):
        vars(pull).update(change, updated_at=forge.now)
        news()
        told.append([event.is_push for event in news.events])

    assert told == [[], [False], [False], []]


@pytest.mark.parametrize("is_seen_closed", [False, True])
def test_reopening_is_an_event(forge, news, pull, is_seen_closed):
    pull.is_open, pull.updated_at = False, forge.now
    if is_seen_closed:
        assert news() == []
    forge.wait(seconds=1)
    forge.act(pull, "bot")

    assert news() == [(1, "bot", forge.head(pull))]
    assert news.events[0].is_push
    assert news() == []


def test_a_review_request_covers_only_the_head_that_was_there(forge, news, pull):
    forge.act(pull, "bot", reviewer="dev")
    forge.act(pull, "dev", reviewer="bot")
    assert news() == [(1, "dev", forge.head(pull))]
    assert news.events[0].reviewer_ids == [1]

    forge.act(pull, "dev", reviewer="bot")
    forge.wait(seconds=1)
    head = forge.push(pull, by="outsider")
    assert news() == [(1, "outsider", head)] * 2


def test_comments_on_the_diff_and_on_a_closed_pull_request_are_events(forge, news, pull):
    open_thread(forge, pull, "dev", "/agent here", "app.txt", 1).say(forge, "outsider", "Yes")
    pull.is_open = False

    assert news() == [(1, "dev", "/agent here"), (1, "outsider", "Yes")]
    name = {"github": "pull_request_review_comment", "gitlab": "Note Hook"}[forge.kind]
    assert {line["event"] for line in news.lines} == {name}


@pytest.mark.parametrize("forge", [MockGitHub], indirect=True)
def test_a_review_counts_from_when_it_is_submitted(forge, news, pull):
    pull.peoples_reviews.append(review := {"id": 7, "by": "dev", "body": "See", "at": None})
    open_thread(forge, pull, "dev", "/agent here", "app.txt", 1).comments[0]["review_id"] = 7
    assert news() == []
    forge.wait(hours=3)
    assert news() == []

    review["at"] = pull.updated_at = forge.now
    assert news() == [(1, "dev", "See"), (1, "dev", "/agent here")]


@pytest.mark.parametrize("forge", [MockGitLab], indirect=True)
def test_an_internal_note_has_its_own_event_name(forge, news, pull):
    forge.say(pull, "dev", "/agent psst")["internal"] = True

    news()
    assert (news.lines[0]["event"], news.events[0].is_internal) == ("Confidential Note Hook", True)


def test_the_cursor_of_the_last_release_is_read(forge, news, tmp_path):
    pull, time = forge.open_pull(), forge.now.isoformat()
    cursor = {"began": time, "polled": time, "etag": {"value": ""}, "heads": {1: forge.head(pull)}}
    (tmp_path / "cursor").write_text(json.dumps({REPO: cursor}))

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
