"""Who may write, what a poll finds, and /agent requests, on a real Gitea."""

import asyncio
import time
from functools import partial
from types import SimpleNamespace

import pytest

from harness.forges.api.access import User
from harness.forges.api.registry import open_forge
from harness.forges.errors import ForgeError, NothingToDo
from harness.forges.poll import poll
from harness.forges.verbs.authorize import authorize
from harness.forges.verbs.checkout import checkout
from harness.forges.verbs.label import label
from harness.forges.verbs.reply import reply
from harness.forges.verbs.review import review as review_verb
from tests.forges.gitea import PASSWORD, running_gitea
from tests.forges.test_requests import HOOK, POLL
from tests.support.home import until

pytestmark = [pytest.mark.xdist_group("gitea-requests"), pytest.mark.timeout(300)]


@pytest.fixture(scope="module")
def gitea():
    with running_gitea() as gitea:
        yield gitea


def connect(gitea):
    return open_forge(
        {"FORGE": "gitea", "FORGE_URL": gitea.url, "FORGE_TOKEN": gitea.tokens["bot"]}
    )


def review(gitea, repo, text, *inline):
    """Submit one, with these comments on the first line of the first pull request."""
    path = gitea.call("GET", f"repos/{repo}/pulls/1/files")[0]["filename"]
    comments = [{"path": path, "new_position": 1, "body": body} for body in inline]
    fields = {"event": "COMMENT", "body": text, "comments": comments}
    made = gitea.call("POST", f"repos/{repo}/pulls/1/reviews", by="dev", **fields)
    return gitea.call("GET", f"repos/{repo}/pulls/1/reviews/{made['id']}/comments")


def test_write_access_through_a_team_counts(gitea):
    repo = gitea.repository()

    def team(name, code):
        user = {"username": name, "email": f"{name}@example.com", "password": PASSWORD}
        made = gitea.call("POST", "admin/users", **user, must_change_password=False)
        units = {"repo.code": code, "repo.pulls": "write", "repo.issues": "write"}
        settings = {"units_map": units, "permission": "read"}
        team_id = gitea.call("POST", "orgs/team/teams", name=f"{name}s", **settings)["id"]
        gitea.call("PUT", f"teams/{team_id}/members/{name}")
        gitea.call("PUT", f"teams/{team_id}/repos/{repo}")
        return team_id, User(made["id"], name)

    access = connect(gitea).access
    outsider = User(gitea.call("GET", "users/outsider")["id"], "outsider")
    coders, coder = team("coder", "write")
    access.check_roles(repo)
    assert (access.may_write(repo, coder), access.may_write(repo, outsider)) == (True, False)

    # Now the assignees no longer tell, and the bot must see into the team.
    _, triager = team("triager", "read")
    for ask in (lambda: access.check_roles(repo), lambda: access.may_write(repo, triager)):
        with pytest.raises(ForgeError, match="add its owner to the team coders"):
            ask()
    assert not access.may_write(repo, outsider)
    gitea.call("PUT", f"teams/{coders}/members/bot")
    access.check_roles(repo)
    assert (access.may_write(repo, coder), access.may_write(repo, triager)) == (True, False)

    own = gitea.call("POST", "admin/users/bot/repos", name="own")["full_name"]
    access.check_roles(own)
    assert not access.may_write(own, coder)


async def test_a_poll_tells_what_a_webhook_would_and_who_did_it(gitea, tmp_path):
    repo, seen = gitea.repository(), set()

    async def expect(*wanted, name=repo):
        found = []

        async def has_found():
            await asyncio.sleep(0.2)
            forge = connect(gitea)
            for line in poll(forge, [name], tmp_path / "cursor", None):
                event = forge.kind.read_event(line)
                if line["id"] not in seen:
                    found.append((line["action"], event.sender.login, event.comment))
                seen.add(line["id"])
            return set(found) >= set(wanted)

        await until(has_found, timeout=30)
        second = int(time.time())
        await until(lambda: int(time.time()) > second)  # Gitea's times are in whole seconds
        return found

    # A member opens it, from an outsider's fork.
    fork = gitea.call("POST", f"repos/{repo}/forks", by="outsider", name="fork")["full_name"]
    gitea.commit(fork, "topic", by="outsider", new=True)
    gitea.call("PUT", f"repos/{fork}/collaborators/dev", by="outsider", permission="read")
    fields = {"head": "outsider:topic", "base": "main", "title": "WIP: Add"}
    gitea.call("POST", f"repos/{repo}/pulls", by="dev", **fields)
    pull = f"repos/{repo}/pulls/1"
    await expect(("opened", "dev", None))

    gitea.commit(fork, "topic", by="outsider")
    # Until Gitea has recorded the push, nobody is named.
    assert await until(expect) in ([("opened", by, None)] for by in ("outsider", "ghost"))

    review(gitea, repo, "See below", "/agent here")
    gitea.call("POST", f"{pull}/requested_reviewers", reviewers=["bot"])
    gitea.call("PATCH", pull, title="Add")
    await expect(
        ("created", "dev", "See below"),
        ("created", "dev", "/agent here"),
        ("review_requested", "admin", None),
        ("ready_for_review", "outsider", None),
    )

    for state in ("closed", "open"):
        gitea.call("PATCH", pull, state=state)
    await expect(("reopened", "admin", None))

    # Gitea now says that the admin pushed the head, which must not vouch for it.
    gitea.call("POST", f"repos/{repo}/branches", new_branch_name="next")
    gitea.call("PATCH", pull, base="next")
    await expect(("edited", "ghost", None))

    renamed = gitea.call("PATCH", f"repos/{repo}", name="renamed")["full_name"]
    gitea.say(renamed, 1, "Under the old name")
    await expect(("created", "dev", "Under the old name"))
    gitea.say(renamed, 1, "Under the new name")
    found = await expect(("created", "dev", "Under the new name"), name=renamed)
    assert "opened" not in [action for action, *_ in found]


@pytest.fixture
def start(gitea, new_run):
    def start(payload, source=HOOK):
        run = new_run(SimpleNamespace(kind="gitea", url=gitea.url), payload, "review", source)
        run.environ["FORGE_TOKEN"] = gitea.tokens["bot"]
        return run

    return start


def as_webhook(repo, sender, action, **about):
    return {"action": action, "repository": {"full_name": repo}, "sender": sender, **about}


async def test_an_edit_that_gitea_does_not_record_is_still_refused(gitea, start, tmp_path):
    repo, seen = gitea.repository(), set()
    gitea.call("POST", f"repos/{repo}/labels", name="agent", color="#ffffff")
    take_on, dev = partial(reply, label="agent"), gitea.call("GET", "users/dev")

    def polled():
        lines = poll(connect(gitea), [repo], tmp_path / "cursor", None, ["label"])
        fresh = {line["issue"]["number"]: line for line in lines if line["id"] not in seen}
        seen.update(line["id"] for line in fresh.values())
        return fresh

    paths = {number: f"repos/{repo}/issues/{number}" for number in (1, 2, 3)}
    for _ in paths:
        gitea.call("POST", f"repos/{repo}/issues", by="outsider", title="A bug", body="Harmless")
    assert polled() == {}
    hooks = {}
    for number, path in paths.items():
        gitea.call("POST", f"{path}/labels", by="dev", labels=["agent"])
        hooks[number] = as_webhook(repo, dev, "label_updated", issue=gitea.call("GET", path))
    second = int(time.time())
    await until(lambda: int(time.time()) > second + 1)  # Gitea's times are in whole seconds
    for number, path in paths.items():
        if number < 3:
            gitea.call("PATCH", path, by="outsider", body="Something else")
        gitea.say(repo, number, "This hides the time of an edit")
    lines = polled()

    with pytest.raises(NothingToDo, match="has been edited since"):
        start(hooks[1]).do(authorize, take_on)
    with pytest.raises(NothingToDo, match="cannot tell whether its author has edited"):
        start(lines[2]).do(authorize, take_on)
    assert start(lines[3]).do(authorize, take_on) == "took on 1 request"
    assert [each["content"] for each in gitea.call("GET", f"{paths[3]}/reactions")] == ["eyes"]


def test_labels_are_the_organisation_s_too_and_none_is_replaced(gitea, start):
    repo, white = gitea.repository(), {"color": "#ffffff"}
    gitea.call("POST", "orgs/team/labels", name="shared", **white)
    for name in ("size/s", "size/l"):
        gitea.call("POST", f"repos/{repo}/labels", name=name, exclusive=True, **white)
    issue = gitea.call("POST", f"repos/{repo}/issues", by="outsider", title="A bug")
    gitea.call("POST", f"repos/{repo}/issues/1/labels", labels=["size/s"])
    run = start(as_webhook(repo, issue["user"], "opened", issue=issue))
    run.end(result='{"labels": ["size/l", "shared"]}').do(label)
    labels = gitea.call("GET", f"repos/{repo}/issues/1/labels")
    assert {each["name"] for each in labels} == {"size/s", "shared"}


def test_a_review_asks_for_a_review_only_if_it_says_so_and_only_once(gitea, start):
    repo = gitea.repository()
    gitea.open_pull(repo)
    steps = authorize, checkout, review_verb

    def submit(*texts):
        review(gitea, repo, *texts)
        pull = gitea.call("GET", f"repos/{repo}/pulls/1")
        return start(as_webhook(repo, pull["user"], "reviewed", pull_request=pull))

    with pytest.raises(NothingToDo, match="does not say /review"):
        submit("Looks good", "A remark").do(*steps)
    assert submit("See below", "/review").do(*steps).endswith("needs a review")
    lines = poll(connect(gitea), [repo], None, None)
    [polled] = [line for line in lines if line.get("comment", {}).get("body") == "/review"]
    with pytest.raises(NothingToDo, match="the same event came from"):
        start(polled, POLL).do(*steps)


def test_harness_s_own_review_starts_nothing(gitea, start):
    repo = gitea.repository()
    gitea.open_pull(repo)
    fields = {"event": "COMMENT", "body": "<!-- harness:review new F1 -->\nA finding"}
    bot = gitea.call("POST", f"repos/{repo}/pulls/1/reviews", by="bot", **fields)["user"]
    pull = gitea.call("GET", f"repos/{repo}/pulls/1")
    with pytest.raises(NothingToDo, match="the review is one of Harness's own"):
        start(as_webhook(repo, bot, "reviewed", pull_request=pull)).do(authorize)
