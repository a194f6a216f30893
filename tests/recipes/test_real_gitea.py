"""The review bot, set up as its guide says, against a real Gitea."""

import asyncio
import json
import re

import pytest

from harness.forges.api.registry import FORGES, open_forge
from harness.forges.errors import ForgeError
from harness.forges.poll import poll
from harness.forges.targets import CommitTarget, IssueTarget, PullRequestTarget
from harness.recipes.registry import plan_recipe
from harness.recipes.request import RecipeRequest
from tests.forges.gitea import free_port, running_gitea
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


@pytest.mark.timeout(300)
async def test_reviews_and_fixes_over_two_repositories(home, gitea):
    app, lib = gitea.repository(), gitea.repository()
    repos = [f"--repo={app}", f"--repo={lib}"]
    for recipe, flags in (("review", [f"--hook-url=http://127.0.0.1:{free_port()}"]), ("fix", [])):
        assert (await add(home, gitea, recipe, *repos, *flags)).returncode == 0
    assert len(gitea.call("GET", f"repos/{app}/hooks")) == 1

    # As when it is started from the shell that ran `harness add`.
    async with daemon_process(home, env={"FORGE_TOKEN": gitea.tokens["bot"]}) as daemon:
        # Both are number 1, and one comes from a fork.
        pulls = {app: gitea.open_pull(app), lib: gitea.open_pull(lib, fork=True)}
        assert await outcomes(daemon, "review", 2) == ["success"] * 2
        for repo, pull in pulls.items():
            [answer] = gitea.answers(repo, 1)
            assert answer["body"].endswith(f".txt at {pull['head']['sha']}.")
            assert "@dev" not in answer["body"]
            assert gitea.statuses(repo, pull["head"]["sha"]) == {"harness/review": "success"}

        [first], branch = gitea.answers(app, 1), pulls[app]["head"]["ref"]
        head = gitea.commit(app, branch)
        assert await outcomes(daemon, "review", 3) == ["success"] * 3
        [edited] = gitea.answers(app, 1)
        assert (edited["id"], edited["body"].endswith(f"at {head}.")) == (first["id"], True)

        await daemon.client.call("pause", name="review")
        gitea.say(app, 1, "/agent fix it slowly")
        await until(lambda: home.job_file("fix", "1.workspace/.git/waiting").exists())
        for count, by in enumerate(("outsider", "bot", "outsider"), 1):
            gitea.say(app, 1, "/agent and again", by=by)
            await held(daemon, "fix", count)
        home.job_file("fix", "1.workspace/.git/go").touch()
        assert await outcomes(daemon, "fix", 4) == ["success", "nothing_to_do"] * 2
        # The bot's three comments arrived too, and made no record.
        firings = [
            firing for d in await daemon.client.call("deliveries") for firing in d["firings"]
        ]
        assert sum("wants prefix" in firing.get("reason", "") for firing in firings) == 3

    commits = gitea.call("GET", f"repos/{app}/commits?sha={branch}")
    assert [commit["commit"]["message"] for commit in commits[:2]] == ["Fix it\n"] * 2
    assert commits[2]["sha"] == head
    _, answer = gitea.answers(app, 1)
    assert answer["body"].endswith(
        f"pushed {commits[0]['sha']}\n\nCommitted, in a resumed session."
    )
    kept = (path for path in home.paths.state.rglob("*") if path.is_file())
    assert not [path for path in kept if gitea.tokens["bot"].encode() in path.read_bytes()]


@pytest.mark.timeout(300)
async def test_with_no_listener_what_was_opened_meanwhile_is_reviewed_once(home, gitea):
    repo = gitea.repository()
    request = RecipeRequest(
        "review", home.config, "gitea", gitea.url, [repo], token=gitea.tokens["dev"]
    )
    with pytest.raises(ForgeError, match=f"must administer {repo}, to ask who has write access"):
        plan_recipe(request)
    assert (await add(home, gitea, "review", f"--repo={repo}")).returncode == 0
    pull = gitea.open_pull(repo)

    async with daemon_process(home) as daemon:
        assert (daemon.url, await outcomes(daemon, "review", 1)) == (None, ["success"])
    [answer] = gitea.answers(repo, 1)
    assert answer["body"].endswith(f"at {pull['head']['sha']}.")

    gitea.open_pull(repo, by="outsider", fork=True)
    async with daemon_process(home) as daemon:
        assert await outcomes(daemon, "review", 2) == ["success", "nothing_to_do"]
    assert (gitea.answers(repo, 1), gitea.answers(repo, 2)) == ([answer], [])


async def test_a_poll_finds_a_later_push_and_a_comment(gitea, tmp_path):
    repo, seen = gitea.repository(), set()
    forge = open_forge(
        {"FORGE": "gitea", "FORGE_URL": gitea.url, "FORGE_TOKEN": gitea.tokens["bot"]}
    )

    async def has_found(wanted):
        await asyncio.sleep(0.5)
        events = map(forge.kind.read_event, poll(forge, [repo], tmp_path / "cursor", None))
        seen.update((event.sender.login, event.head or event.comment) for event in events)
        return seen == wanted

    head = gitea.open_pull(repo)["head"]
    wanted = {("dev", head["sha"])}
    assert await has_found(wanted)
    gitea.say(repo, 1, "/agent go", by="outsider")
    wanted |= {("outsider", "/agent go"), ("dev", gitea.commit(repo, head["ref"], by="bot"))}
    await until(lambda: has_found(wanted))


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
