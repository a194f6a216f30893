"""The starter and the manual's examples work with the real agents."""

import json
import shutil
import subprocess

import pytest
import tomlkit

from tests.real_agents.model import READ_EVENT, shell
from tests.support.examples import complete, config_examples, uncomment

BODY = {"action": "opened", "number": 7, "title": "a title that only the event has"}
EXAMPLES = {
    name: text
    for name, text in config_examples().items()
    if 'harness = "claude-code"' in text and "triggers = " in text
    if '"forge"' not in text and "recipe = " not in text  # those need a forge, and have own tests
}


@pytest.mark.parametrize("kind", ["claude-code", "codex"])
async def test_the_starters_agent_reads_its_event(agents, home, model, kind):
    shutil.rmtree(home.config.parent)
    home.environ |= agents.variables(kind)
    await home.cli("init")
    config = uncomment(home.config.read_text(), "harness.agent")
    if kind == "codex":
        config = config.replace('harness = "claude-code"', 'harness = "codex"')
        config = config.replace('"ANTHROPIC_*"', '"CODEX_API_KEY", "OPENAI_BASE_URL"')
    home.config.write_text(config)
    table = tomlkit.parse(config)["harness"]["agent"]
    assert (table["sandbox"], table["max_cost_per_run"]) == (True, 2)
    model.script(READ_EVENT)
    await agents.start()

    assert "agent started run 1" in (await home.cli("webhook", "send", "hello")).stdout
    run = await agents.finished("agent")
    assert (run.outcome, run.denials) == ("success", 0)
    assert '"source": "webhook.hello"' in model.tool_results[0]


@pytest.mark.parametrize("example", EXAMPLES)
async def test_an_example_reads_its_event(agents, model, example):
    run = await run_example(agents, example, READ_EVENT)
    assert (run.outcome, run.denials) == ("success", 0)
    assert BODY["title"] in model.tool_results[0]


async def test_the_review_example_can_see_the_diff_that_its_prompt_names(agents, home, model):
    diff = "git diff HEAD...pull/7"
    run = await run_example(agents, "review.toml", shell(diff), shell(f"{diff} --output=../out"))
    assert diff in model.requests[0].text
    assert "+a new line" in model.tool_results[0]
    assert run.denials == 1


async def run_example(agents, example, *replies):
    home = agents.home
    config = complete(home, EXAMPLES[example])
    [(name, table)] = config["harness"].items()
    home.configure(tomlkit.dumps(config))
    if table.get("sandbox"):
        agents.write_env_file("claude-code")
    else:
        home.environ |= agents.variables("claude-code")
    if "workspace_clone" in table:
        serve_repository(home, table["workspace_clone"])
    agents.model.script(*replies)
    await agents.start()
    await send_event(home, name, table["triggers"][0])
    return await agents.finished(name)


async def send_event(home, harness, source):
    """A signed delivery for a webhook. Other sources are out of reach, so theirs is replayed."""
    kind, name = source.split(".")
    if kind == "webhook":
        body = home.write("~/body.json", json.dumps(BODY))
        sent = await home.cli("webhook", "send", name, "--event", "pull_request", "--body", body)
    else:
        payload = {"poll": {"body": BODY}, "channel": {"content": BODY["title"], "meta": {}}}[kind]
        event = {"version": 1, "kind": kind, "source": source, "event_id": "1", kind: payload}
        event["received_at"] = "2030-01-07T12:00:00.000Z"
        file = home.write("~/event.json", json.dumps(event))
        sent = await home.cli("trigger", harness, "--event", file)
    assert sent.returncode == 0, sent


def serve_repository(home, url):
    """Make git find a local repository, with pull request 7, when it asks for `url`."""
    script = """
        git config --global user.name test
        git config --global user.email test@example.com
        git config --global "url.$HOME/origin.insteadOf" "$0"
        git init origin && cd origin
        git commit --allow-empty -m base
        echo "a new line" > file && git add file && git commit -m change
        git update-ref refs/pull/7/head HEAD && git reset --hard HEAD~
    """
    subprocess.run(["sh", "-ec", script, url], cwd=home.path, env=home.environ, check=True)
