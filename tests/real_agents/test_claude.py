"""What the manual says of claude alone."""

import json
import os
import time

import pytest

from tests.real_agents.model import Call, Refuse, Say, shell

SUBSCRIPTION = {"ANTHROPIC_API_KEY": None, "CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01-dummy"}


async def test_it_refuses_auto_accept_as_root(agents, model):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    run = await agents.run("claude-code", auto_accept=True)
    assert (run.outcome, model.requests) == ("failed", [])
    assert "root" in run.log


async def test_tools_can_be_allowed_by_name_and_an_edit_shows_as_a_diff(agents, home):
    workdir = agents.repository()
    file = str(home.path / "project/note.txt")
    run = await agents.run(
        "claude-code",
        shell("echo old > note.txt"),
        Call("Read", {"file_path": file}),
        Call("Edit", {"file_path": file, "old_string": "old", "new_string": "new"}),
        workdir=workdir,
        args=["--allowedTools", "Bash,Edit"],
    )
    assert run.denials == 0
    assert (home.path / "project/note.txt").read_text() == "new\n"
    assert "-old\n  +new" in run.log


async def test_a_denial_shows_in_the_list_of_runs(agents, home):
    await agents.run("claude-code", shell("touch one"), shell("touch two"))
    assert "success (2 denied)" in (await home.cli("runs", "review")).stdout


async def test_the_turn_limit_fails_the_run(agents, model):
    run = await agents.run("claude-code", then=shell("ls"), max_turns=2)
    assert (run.outcome, run.error) == ("failed", "the agent reached its turn limit")
    assert len(model.requests) == 2


async def test_the_cost_limit_is_passed_by_one_call_at_most(agents, model):
    run = await agents.run("claude-code", then=shell("ls"), max_cost_per_run=0.012)
    assert (run.outcome, run.error) == ("failed", "the agent reached its spending limit")
    cost = run.record["agent"]["cost_usd"]
    assert cost - cost / len(model.requests) < 0.012 < cost


async def test_its_tokens_include_a_subagents(agents, model):
    task = {"description": "Look", "prompt": "Look around.", "run_in_background": False}
    run = await agents.run("claude-code", Call("Agent", task), Say("Nothing here."))
    assert len(model.requests) == 3
    assert run.record["agent"]["input_tokens"] == 3000


async def test_a_background_task_is_waited_for(agents, model):
    task = {"command": "sleep 1", "description": "Wait", "run_in_background": True}
    run = await agents.run("claude-code", Call("Bash", task), Say("Waiting."), Say("It ended."))
    assert run.outcome == "success"
    assert "It ended." in run.log


@pytest.mark.parametrize(
    ("env", "token"),
    [
        (SUBSCRIPTION, "sk-ant-oat01-dummy"),
        ({"ANTHROPIC_API_KEY": None, "ANTHROPIC_AUTH_TOKEN": "dummy-token"}, "dummy-token"),
    ],
)
async def test_a_token_signs_it_in_inside_the_sandbox(agents, model, env, token):
    await agents.run("claude-code", env=env, sandbox=True)
    assert model.requests[0].headers["authorization"] == f"Bearer {token}"


async def test_a_firing_waits_until_a_subscriptions_limit_resets(agents, home):
    resets_at = int(time.time()) + 7200
    headers = {
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
        "anthropic-ratelimit-unified-reset": resets_at,
    }
    await agents.run(
        "claude-code", then=Refuse(429, headers=headers), env=SUBSCRIPTION, durable=True
    )
    until = time.strftime("%Y-%m-%dT%H:%M", time.gmtime(resets_at))
    assert until in (await home.cli("queue", "--json")).stdout


@pytest.mark.parametrize(
    ("args", "obeyed"),
    [(None, True), (["--setting-sources", "user", "--strict-mcp-config"], False)],
)
async def test_a_checkouts_hooks_run_unless_args_say_otherwise(agents, home, args, obeyed):
    hook = {"type": "command", "command": f"touch {home.path}/hooked"}
    settings = {"hooks": {"SessionStart": [{"hooks": [hook]}]}}
    home.write("~/project/.claude/settings.json", json.dumps(settings))
    run = await agents.run("claude-code", workdir="~/project", args=args)
    assert run.outcome == "success"
    assert (home.path / "hooked").exists() == obeyed
