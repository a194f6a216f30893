"""Each forge's payloads, cut to the fields that tell them apart. Gitea's are tested on Gitea."""

import pytest

from harness.forges.api.registry import FORGES
from harness.forges.errors import NothingToDo
from harness.forges.targets import CommitTarget, IssueTarget, PullRequestTarget, RepositoryTarget
from harness.forges.verbs.authorize import authorize
from harness.forges.verbs.registry import VERBS, load_verb
from tests.forges.mock import REPO

SHA = "a" * 40
PULL_REQUEST, ISSUE = PullRequestTarget(REPO, 7), IssueTarget(REPO, 7)
COMMIT, REPOSITORY = CommitTarget(REPO, SHA), RepositoryTarget(REPO)
GITHUB = {"repository": {"full_name": REPO}, "sender": {"id": 2, "login": "dev"}}
GITLAB_USER = {"user": {"id": 2, "username": "dev"}}
GITLAB_PUSHER = {"user_id": 2, "user_username": "dev"}


@pytest.mark.parametrize(
    ("fields", "target"),
    [
        ({"pull_request": {"number": 7, "head": {"sha": SHA}}}, PULL_REQUEST),
        (
            {"issue": {"number": 7, "pull_request": {"url": "x"}}, "comment": {"body": ""}},
            PULL_REQUEST,
        ),
        ({"issue": {"number": 7}, "comment": {"body": "hi"}}, ISSUE),
        ({"issue": {"number": 7}}, ISSUE),
        ({"after": SHA, "head_commit": {"id": SHA}}, COMMIT),
        ({"after": "0" * 40, "head_commit": None}, REPOSITORY),
        ({"sha": SHA, "state": "failure"}, COMMIT),
        ({"check_run": {"head_sha": SHA}}, COMMIT),
        ({"workflow_run": {"head_sha": SHA}}, COMMIT),
        ({"zen": "ping"}, REPOSITORY),
    ],
)
def test_the_target_of_a_github_event(fields, target):
    event = FORGES["github"].read_event(GITHUB | fields)
    assert (event.target, event.sender.login) == (target, "dev")


@pytest.mark.parametrize(
    ("kind", "attributes", "fields", "target"),
    [
        ("merge_request", {"iid": 7, "last_commit": {"id": SHA}}, GITLAB_USER, PULL_REQUEST),
        ("note", {"note": "hi"}, GITLAB_USER | {"merge_request": {"iid": 7}}, PULL_REQUEST),
        ("note", {"note": "hi"}, GITLAB_USER | {"issue": {"iid": 7}}, ISSUE),
        ("issue", {"iid": 7}, GITLAB_USER, ISSUE),
        ("pipeline", {"iid": 7, "sha": SHA}, GITLAB_USER | {"merge_request": {"iid": 7}}, COMMIT),
        ("push", {}, GITLAB_PUSHER | {"checkout_sha": SHA}, COMMIT),
        ("push", {}, GITLAB_PUSHER | {"checkout_sha": None}, REPOSITORY),
        ("wiki_page", {"title": "Home"}, GITLAB_USER, REPOSITORY),
    ],
)
def test_the_target_of_a_gitlab_event(kind, attributes, fields, target):
    project = {"path_with_namespace": REPO}
    payload = {"object_kind": kind, "project": project, "object_attributes": attributes, **fields}
    event = FORGES["gitlab"].read_event(payload)
    assert (event.target, event.sender.login) == (target, "dev")


@pytest.mark.parametrize("payload", [{}, "text", [1], {"repository": {"full_name": REPO}}])
@pytest.mark.parametrize("kind", FORGES)
def test_another_senders_payload_is_no_event(kind, payload):
    assert FORGES[kind].read_event(payload) is None


@pytest.mark.parametrize("name", VERBS)
def test_a_verb_calls_nothing_for_a_target_that_it_does_not_work_on(github, new_run, name):
    with pytest.raises(NothingToDo, match="the event is not about a"):
        new_run(github, GITHUB | {"zen": "ping"}).end().do(load_verb(name))
    assert github.requests == []


def test_an_issue_is_authorized_but_is_not_taken_for_a_pull_request(github, new_run):
    pull = github.open_pull()
    run = new_run(github, GITHUB | {"issue": {"number": pull.number}, "comment": {"body": "hi"}})

    assert run.do(authorize) == "dev has write access to team/app"
    with pytest.raises(NothingToDo, match="not about a pull request"):
        run.do(load_verb("status"))
