"""The verbs and the poll, as a GitHub App."""

import base64
import time

import pytest

from harness.forges.api import github_app
from harness.forges.api.access import User
from harness.forges.api.registry import open_forge
from harness.forges.errors import ApiError, ForgeError, TryLater
from harness.forges.git.guards import PushRefused
from harness.forges.poll import ON_REQUEST, poll
from harness.forges.verbs.authorize import authorize
from harness.forges.verbs.checkout import checkout
from harness.forges.verbs.comment import comment
from harness.forges.verbs.push import push
from harness.forges.verbs.status import status
from harness.model.errors import UsageError
from tests.forges.contents import Gitlink, commit_files
from tests.forges.mock import REPO, Fault
from tests.forges.mock.github_app import APP_ID, MockApp, pem, private_key
from tests.forges.review.conftest import Reviewer, finding


@pytest.fixture
def key_file(tmp_path):
    (path := tmp_path / "app.pem").write_bytes(pem(private_key()))
    return path


@pytest.fixture
def variables(github, key_file):
    github.app = MockApp(REPO)
    forge = {"FORGE": "github", "FORGE_URL": github.url}
    return forge | {"FORGE_APP_ID": APP_ID, "FORGE_APP_KEY_FILE": str(key_file)}


@pytest.fixture
def run_for(github, new_run, variables):
    def run_for(pull):
        run = new_run(github, github.pull_event(pull))
        run.environ |= variables
        return run

    return run_for


def test_each_step_gets_one_token_for_its_one_repository(github, run_for, tmp_path):
    github.app.repos.add("team/other")
    run = run_for(pull := github.open_pull())

    run.do(authorize, checkout)
    head = run.commit()
    run.end(result="Done.").do(push, comment, comment, status)

    assert (github.head(pull), len(pull.comments), len(github.statuses)) == (head, 1, 1)
    assert run.git("config", "--local", "user.email").startswith("1+bot[bot]@users.noreply.")
    assert list(github.app.tokens.values()) == [{REPO}] * 6
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [file for file in files if b"ghs_" in file.read_bytes()]


def test_a_review_knows_its_own_findings_and_resolves_them(github, new_run, variables):
    def run_as_app(*args):
        (run := new_run(*args)).environ.update(variables)
        return run

    bot = Reviewer(github, run_as_app)
    bot.review(finding())
    assert bot.status() == "failure"
    bot.push()
    bot.review(F1="fixed")

    assert (bot.status(), bot.pull.threads[0].resolved_by) == ("success", "bot")


def test_a_submodule_gets_a_token_of_its_own(github, run_for):
    links, entries = {}, ""
    for name in ("lib", "closed"):
        github.create(f"team/{name}")
        links[name] = Gitlink(github.git("rev-parse", "main", repo=f"team/{name}"))
        entries += f'[submodule "{name}"]\npath = {name}\nurl = ../{name}.git\n'
    commit_files(github, "main", {".gitmodules": entries, **links})
    github.app.repos.add("team/lib")
    run = run_for(github.open_pull())

    assert "closed is left empty" in run.do(checkout)
    assert (run.workspace / "lib/app.txt").exists()
    assert list(github.app.tokens.values()) == [{REPO}, {"team/lib"}]


def test_the_app_trusts_itself_and_no_other(variables):
    access = open_forge(variables).access

    assert access.may_write(REPO, User(1, "bot[bot]"))
    assert not access.may_write(REPO, User(9, "other[bot]"))


def test_a_poll_reads_several_repositories_and_a_public_fork(github, variables):
    github.create("team/lib")
    github.app.repos.add("team/lib")
    github.push(github.open_pull(fork=True), by="outsider")
    github.open_pull(repo="team/lib")
    forge = open_forge(variables)

    lines = list(poll(forge, [REPO, "team/lib"], None, None, ON_REQUEST))

    assert [line["sender"]["login"] for line in lines] == ["outsider", "dev"]
    assert list(github.app.tokens.values()) == [{REPO}, {"team/lib"}]


def test_a_renamed_repository_is_followed(github, variables):
    github.app.renamed["team/old"] = REPO

    assert open_forge(variables).access.repository("team/old").name == REPO
    assert list(github.app.tokens.values())[-1] == {REPO}


def test_a_token_is_replaced_before_it_expires(github, variables, monkeypatch):
    auth = open_forge(variables).auth
    first = auth.token(REPO)
    assert auth.token("Team/App") == first

    monkeypatch.setattr(github_app, "TOKEN_SECONDS", 0)
    assert auth.token(REPO) != first


def test_the_key_is_never_published(github, run_for, key_file):
    line = key_file.read_text().split()[9]
    run = run_for(pull := github.open_pull())
    run.do(checkout)
    run.commit(text=line)

    with pytest.raises(PushRefused, match="the App's private key"):
        run.end().do(push)
    with pytest.raises(ForgeError, match="the App's private key"):
        run.end(result=f"It has {line}").do(comment)
    assert line not in pull.comments[0]["body"]


@pytest.mark.parametrize("mistake", ["key", "id", "clock"])
def test_github_refuses_a_wrong_jwt(variables, key_file, monkeypatch, mistake):
    if mistake == "key":
        key_file.write_bytes(pem(private_key(1)))
    elif mistake == "id":
        variables["FORGE_APP_ID"] = "1"
    else:
        ahead = type("Clock", (), {"time": lambda: time.time() + 300})
        monkeypatch.setattr(github_app, "time", ahead)

    with pytest.raises(ApiError, match="check FORGE_APP_ID, its key and this machine's clock"):
        open_forge(variables).access.repository(REPO)


def test_a_repository_without_the_app_fails_the_run(github, run_for):
    github.app.repos.clear()

    with pytest.raises(ApiError, match="the App is not installed on team/app"):
        run_for(github.open_pull()).do(authorize)


def test_an_outage_while_getting_a_token_is_waited_for(github, run_for):
    github.faults = [Fault(503, method="POST", path="access_tokens")]

    with pytest.raises(TryLater):
        run_for(github.open_pull()).do(authorize)


def test_a_key_as_windows_saves_it_works(variables, key_file):
    key_file.write_bytes(b"\xef\xbb\xbf" + key_file.read_bytes().strip().replace(b"\n", b"\r\n"))

    assert open_forge(variables).access.check_credentials() == "bot[bot]"


def test_a_mistake_is_named_without_quoting_the_key(variables, key_file):
    key = key_file.read_text()
    key_file.write_text(key[:500])
    for change, message in (
        ({}, "is not the App's private key"),
        ({"FORGE_APP_KEY_FILE": key}, "does not name a file"),
        ({"FORGE_APP_KEY_FILE": base64.b64encode(key.encode()).decode()}, "does not name a file"),
        ({"FORGE_APP_KEY_FILE": ""}, "set FORGE_APP_KEY_FILE"),
        ({"FORGE": "gitea"}, "only GitHub has Apps"),
    ):
        with pytest.raises(UsageError, match=message) as raised:
            open_forge(variables | change)
        assert key.split()[5] not in str(raised.value)
