"""Recipes, set up as their guides say, against a real Gitea."""

import asyncio
import json
import re

import pytest

from harness.forges.api.registry import FORGES
from harness.forges.errors import ForgeError
from harness.forges.targets import CommitTarget, IssueTarget, PullRequestTarget
from tests.forges.gitea import free_port, running_gitea
from tests.recipes.adding import plan
from tests.recipes.test_replace import WRITTEN
from tests.support.daemon_process import daemon_process
from tests.support.home import until

pytestmark = [pytest.mark.xdist_group("gitea"), pytest.mark.usefixtures("sandboxed_agent")]


@pytest.fixture(scope="module")
def gitea():
    with running_gitea() as gitea:
        yield gitea


async def add(home, gitea, recipe, *flags):
    secrets = {"FORGE_TOKEN": gitea.tokens["bot"], "ANTHROPIC_API_KEY": "a-dummy-key-0123456789"}
    return await home.cli("add", recipe, "--forge=gitea", f"--url={gitea.url}", *flags, env=secrets)


async def outcomes(daemon, name, count):
    """Oldest first, once there are `count` and all are over."""

    async def ended():
        await asyncio.sleep(0.1)
        runs = await daemon.client.call("runs", name=name, limit=100)
        found = [run.get("reason") or run["outcome"] for run in reversed(runs)]
        return len(found) >= count and "running" not in found and found

    return await until(ended, timeout=90)


async def held(daemon, name, count):
    async def are_held():
        await asyncio.sleep(0.1)
        return len((await daemon.client.call("describe", name=name))["held"]) == count

    await until(are_held)


async def first_poll(daemon):
    """Beside a webhook, the next is ten minutes away."""

    async def is_over():
        sources = await daemon.client.call("triggers")
        return any((s["kind"], s["state"]) == ("poll", "connected") for s in sources)

    await until(is_over)


def ask_on_a_line(gitea, repo, text, by):
    path = gitea.call("GET", f"repos/{repo}/pulls/1/files")[0]["filename"]
    comments = [{"path": path, "new_position": 1, "body": text}]
    reviews = f"repos/{repo}/pulls/1/reviews"
    made = gitea.call("POST", reviews, by=by, event="COMMENT", body="", comments=comments)
    return gitea.call("GET", f"{reviews}/{made['id']}/comments")[0]


@pytest.mark.timeout(300)
async def test_a_team_s_member_asks_the_agent(home, gitea):
    repo = gitea.repository()
    gitea.call("DELETE", f"repos/{repo}/collaborators/dev")
    units = dict.fromkeys(("repo.code", "repo.issues", "repo.pulls"), "write")
    team = gitea.call("POST", "orgs/team/teams", name="coders", units_map=units)["id"]
    for member in ("members/dev", f"repos/{repo}"):
        gitea.call("PUT", f"teams/{team}/{member}")
    hook_url = f"--hook-url=http://127.0.0.1:{free_port()}"
    assert (await add(home, gitea, "fix", f"--repo={repo}", hook_url)).returncode == 0
    branch = gitea.open_pull(repo)["head"]["ref"]

    def tip(name):
        return gitea.call("GET", f"repos/{repo}/commits?sha={name}")[0]

    # As when it is started from the shell that ran `harness add`.
    async with daemon_process(home, env={"FORGE_TOKEN": gitea.tokens["bot"]}) as daemon:
        await first_poll(daemon)
        request = ask_on_a_line(gitea, repo, "/Agent fix this line", by="dev")
        assert await outcomes(daemon, "fix", 1) == ["success"]
        told = home.job_file("fix", "1.context.txt").read_text()
        assert f"{request['path']}:1" in told
        assert f"+{request['path']}" in told  # the line itself
        [reaction] = gitea.call("GET", f"repos/{repo}/issues/comments/{request['id']}/reactions")
        assert (reaction["user"]["login"], reaction["content"]) == ("bot", "eyes")
        assert tip(branch)["author"]["login"] == "bot"
        assert f"pushed {tip(branch)['sha']}." in gitea.answers(repo, 1)[0]["body"]

        gitea.say(repo, 1, "/agents are cool")
        gitea.say(repo, 1, "/agent fix it slowly")
        await until(lambda: home.job_file("fix", "2.workspace/.git/waiting").exists())
        gitea.say(repo, 1, "/agent and again", by="outsider")
        await held(daemon, "fix", 1)
        theirs = gitea.commit(repo, branch)
        home.job_file("fix", "2.workspace/.git/go").touch()
        assert await outcomes(daemon, "fix", 3) == ["success", "success", "nothing_to_do"]
    _, second = gitea.answers(repo, 1)
    spare = re.search("`(harness/.*?)`", second["body"])[1]
    assert (tip(branch)["sha"], tip(spare)["author"]["login"]) == (theirs, "bot")
    assert second["body"].endswith("Done, in a resumed session.")

    # The poll brings what was said meanwhile, and the three comments that the webhook brought.
    gitea.say(repo, 1, "/agent once more")
    async with daemon_process(home) as daemon:
        assert (await outcomes(daemon, "fix", 7))[3:] == ["nothing_to_do"] * 3 + ["success"]
    assert len(gitea.answers(repo, 1)) == 3
    kept = (path for path in home.paths.state.rglob("*") if path.is_file())
    assert not [path for path in kept if gitea.tokens["bot"].encode() in path.read_bytes()]


async def test_doctor_tells_of_a_stopped_webhook_and_a_new_name(home, gitea):
    async def checks():
        return [f["check"] for f in await home.json("doctor") if f["check"].startswith("forge")]

    repo = gitea.repository()
    await add(home, gitea, "fix", f"--repo={repo}", f"--hook-url=http://127.0.0.1:{free_port()}")
    [hook] = gitea.call("GET", f"repos/{repo}/hooks")
    gitea.call("PATCH", f"repos/{repo}/hooks/{hook['id']}", active=False)
    gitea.call("PATCH", f"repos/{repo}", name="renamed")
    assert await checks() == ["forge_renamed", "forge_webhook"]
    assert (await home.cli("add", "fix")).returncode == 0
    assert await checks() == []


async def test_doctor_lets_a_schedule_keep_an_old_name(home, gitea):
    repo = gitea.repository()
    await add(home, gitea, "nightly", f"--repo={repo}", "--schedule=@daily", "--prompt=Sweep.")
    gitea.call("PATCH", f"repos/{repo}", name="swept")
    assert not [f for f in await home.json("doctor") if f["check"].startswith("forge")]


def test_add_refuses_a_token_that_cannot_tell_who_may_write(home, gitea):
    repo = gitea.repository()
    given = {"forge": "gitea", "url": gitea.url, "repos": [repo], "token": gitea.tokens["dev"]}
    with pytest.raises(ForgeError, match=f"must administer {repo}, to ask who has write access"):
        plan(home, None, "fix", **given)


async def test_the_target_of_each_event(gitea):
    repo, targets = gitea.repository(), {}

    async def receive(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
        headers = dict(re.findall(r"^(\S+): (.*)\r$", head, re.MULTILINE))
        payload = json.loads(await reader.readexactly(int(headers["content-length"])))
        target = FORGES["gitea"].read_event(payload).target
        targets.setdefault(headers["x-gitea-event-type"], set()).add(target)
        writer.write(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
        writer.close()

    def cause_events(port):
        config = {"url": f"http://127.0.0.1:{port}", "content_type": "json"}
        events = ["push", "status", "issues", "issue_comment", "pull_request"]
        hook = {"type": "gitea", "active": True, "config": config, "events": events}
        gitea.call("POST", f"repos/{repo}/hooks", **hook)
        head = gitea.open_pull(repo)["head"]["sha"]
        gitea.call("POST", f"repos/{repo}/issues", title="A bug")
        gitea.call("POST", f"repos/{repo}/statuses/{head}", state="failure", context="ci")
        for number in (1, 2):
            gitea.say(repo, number, "A comment")
        return head

    async with await asyncio.start_server(receive, "127.0.0.1", 0) as server:
        head = await asyncio.to_thread(cause_events, server.sockets[0].getsockname()[1])
        expected = {
            "pull_request": PullRequestTarget(repo, 1),
            "pull_request_comment": PullRequestTarget(repo, 1),
            "issues": IssueTarget(repo, 2),
            "issue_comment": IssueTarget(repo, 2),
            "push": CommitTarget(repo, head),
            "status": CommitTarget(repo, head),
        }
        await until(lambda: targets.keys() >= expected.keys())
    assert targets == {name: {target} for name, target in expected.items()}


async def test_doctor_accepts_the_webhook_that_0_2_0_made(home, gitea):
    async def problems():
        return [f["message"] for f in await home.json("doctor") if f["check"].startswith("forge")]

    repo, url = gitea.repository(), "http://127.0.0.1:8484/hooks/github"
    tables = (WRITTEN / "webhook.toml").read_text().partition("# Notifications from")[0]
    home.write("harness.toml", tables.replace("team/app", repo))
    forge = f"FORGE=gitea\nFORGE_URL={gitea.url}\nFORGE_TOKEN={gitea.tokens['bot']}\n"
    home.write("github.env", f"{forge}FORGE_HOOK_URL={url}\nFORGE_HOOK_SECRET={'s' * 64}\n")
    assert await problems() == [f"{repo} has no webhook to {url}"]

    events = ["pull_request", "pull_request_sync", "pull_request_comment"]
    settings = {"config": {"url": url, "content_type": "json"}, "events": events, "active": True}
    gitea.call("POST", f"repos/{repo}/hooks", type="gitea", **settings)
    assert await problems() == []
