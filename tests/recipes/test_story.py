"""From an outsider's issue to an explained failure, with four recipes on a real Gitea."""

import asyncio
import json
from collections import Counter

import pytest
import tomlkit

from tests.forges.gitea import free_port, running_gitea
from tests.recipes.adding import add
from tests.support.daemon_process import daemon_process
from tests.support.home import until

pytestmark = [pytest.mark.xdist_group("gitea-story"), pytest.mark.usefixtures("sandboxed_agent")]

RECIPES = ("label", "implement", "review", "ci")
# Each answer tries to start another recipe.
ANSWERS = {
    "Choose labels": {"labels": ["bug", "agent"]},
    "work on the issue": {"title": "Greet politely", "summary": "/agent once more"},
    "Checks have failed": "/agent fix the greeting",
    "": {"summary": "/review", "findings": [], "earlier": []},
}


@pytest.fixture(scope="module")
def gitea():
    with running_gitea() as gitea:
        yield gitea


def write_agent(home):
    lines = ["#!/bin/sh", "prompt=$(cat)", 'case "$prompt" in']
    for words, answer in ANSWERS.items():
        result = {"type": "result", "session_id": "s", "total_cost_usd": 0.01, "result": answer}
        if isinstance(answer, dict):
            result |= {"result": json.dumps(answer), "structured_output": answer}
        work = "echo Hello > greeting.txt" if "title" in answer else "true"
        lines.append(f"""*"{words}"*) {work}; printf '%s\\n' '{json.dumps(result)}' ;;""")
    home.write("~/bin/claude", "\n".join([*lines, "esac\n"]), mode=0o755)


def install(home, gitea, repo, *, has_webhook):
    given = {"forge": "gitea", "url": gitea.url, "repos": [repo], "token": gitea.tokens["bot"]}
    hook_url = f"http://127.0.0.1:{free_port()}" if has_webhook else None
    for recipe in RECIPES:
        add(home, None, recipe, hook_url=hook_url, **given)
    config = tomlkit.parse(home.config.read_text())
    config["harness"]["ci"]["debounce"] = "0"
    if not has_webhook:
        config["poll"]["gitea"]["every"] = "500ms"
    home.config.write_text(tomlkit.dumps(config))


async def records(daemon):
    await asyncio.sleep(0.2)
    return [
        (name, run)
        for name in RECIPES
        for run in await daemon.client.call("runs", name=name, limit=100)
    ]


async def ends(daemon, name, outcome):
    async def has_ended():
        runs = await records(daemon)
        failed = [(each, run["run_id"]) for each, run in runs if run["outcome"] == "failed"]
        assert not failed, daemon.home.log(*failed[0])
        return (name, outcome) in [(each, run["outcome"]) for each, run in runs]

    await until(has_ended, timeout=90)


async def settle(daemon):
    """Wait for the first poll, and for all that it started."""

    async def is_idle():
        sources = await daemon.client.call("triggers")
        has_polled = any((s["kind"], s["state"]) == ("poll", "connected") for s in sources)
        is_queued = await daemon.client.call("queue")
        is_running = any(run["outcome"] == "running" for _, run in await records(daemon))
        return has_polled and not (is_queued or is_running)

    await until(is_idle, timeout=90)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("has_webhook", [True, False], ids=["webhook", "poll"])
async def test_an_issue_is_labelled_implemented_reviewed_and_explained(home, gitea, has_webhook):
    repo = gitea.repository()
    issue, pull = f"repos/{repo}/issues/1", f"repos/{repo}/pulls/2"
    for name in ("agent", "bug"):
        gitea.call("POST", f"repos/{repo}/labels", name=name, color="#ffffff")
    write_agent(home)
    install(home, gitea, repo, has_webhook=has_webhook)

    async with daemon_process(home) as daemon:
        await settle(daemon)
        gitea.call("POST", f"repos/{repo}/issues", by="outsider", title="Rude", body="Say hello.")
        await ends(daemon, "label", "success")
        assert [label["name"] for label in gitea.call("GET", issue)["labels"]] == ["bug"]
        assert gitea.call("GET", f"{issue}/comments") == []

        gitea.call("POST", f"{issue}/labels", by="dev", labels=["agent"])
        await ends(daemon, "implement", "success")
        draft = gitea.call("GET", pull)
        head = draft["head"]["sha"]
        assert (draft["draft"], draft["user"]["login"]) == (True, "bot")
        assert "Closes #1." in draft["body"]
        assert gitea.answers(repo, 1)[0]["body"].endswith(f"see {draft['html_url']}.")
        await ends(daemon, "review", "skipped")

        gitea.call("PATCH", pull, by="dev", title="Greet politely")
        await ends(daemon, "review", "success")
        assert gitea.statuses(repo, head) == {"harness/review": "success"}

        gitea.call("POST", f"repos/{repo}/statuses/{head}", state="failure", context="tests")
        await ends(daemon, "ci", "success")
        assert gitea.answers(repo, 2)[-1]["body"].endswith("agent fix the greeting")

    # A new daemon polls at once, and so sees all that the bot has done.
    async with daemon_process(home) as daemon:
        await settle(daemon)
        done = Counter(name for name, run in await records(daemon) if run["outcome"] != "skipped")
    assert done == dict.fromkeys(RECIPES, 1)
    assert [len(gitea.answers(repo, number)) for number in (1, 2)] == [1, 2]
    assert len(gitea.call("GET", f"repos/{repo}/issues?state=all")) == 2
