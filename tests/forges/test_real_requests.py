"""Who may write, what a poll finds, and /agent requests, on a real Gitea."""

import asyncio
import time

import pytest

from harness.forges.api.access import User
from harness.forges.api.registry import open_forge
from harness.forges.errors import ForgeError
from harness.forges.poll import poll
from tests.forges.gitea import PASSWORD, running_gitea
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
