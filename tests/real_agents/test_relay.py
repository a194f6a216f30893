"""The real agents in the sandbox, where the relay holds their key and counts their cost."""

import json
import re

import pytest

from harness.agents import AGENTS
from tests.real_agents.model import Call, Say, shell
from tests.real_agents.rig import GIT_INIT

REAL_KEY = "dummy-key-that-stands-for-a-real-one"
# The pattern does not match itself, so the agent's own record of this command is not found.
SEARCH = f"""echo real=$(
    {{ env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline
    grep -rah dummy /etc /run /tmp /var /workspace; }} 2> /dev/null | grep -ac '{REAL_KEY[:-1]}[e]'
)"""
BY_NUMBER = "{{trigger_event.payload.number}}"

each_agent = pytest.mark.parametrize("kind", ["claude-code", "codex", "gemini", "opencode"])


def sandboxed(kind, env=None, **keys):
    """With none of the rig's settings files, as the relay must point the agent by itself."""
    env = {AGENTS[kind].api_keys[0]: REAL_KEY} | (env or {})
    usual = {"sandbox": True, "auto_accept": True, "workspace_setup": [GIT_INIT], "env": env}
    return usual | keys


def claudes_own_cost(home):
    return float(re.findall(r'"total_cost_usd":([\d.]+)', home.log("review", 1))[-1])


@each_agent
async def test_it_uses_a_tool_finds_no_key_and_resumes(agents, model, kind):
    keys = sandboxed(kind, resume=True, queue_key=BY_NUMBER)
    first = await agents.run(kind, shell(SEARCH), Say("Remember the heron."), **keys)
    assert (first.outcome, "real=0" in model.tool_results[0]) == ("success", True)
    assert "relay:" not in first.log
    assert all(REAL_KEY in str(request.headers) for request in model.requests)

    await agents.daemon.fire()
    second = await agents.finished(run_id=2)
    assert (second.outcome, "Remember the heron." in model.requests[-1].text) == ("success", True)
    assert 0 < second.record["agent"]["cost_usd"] < first.record["agent"]["cost_usd"]


async def test_without_the_relay_the_same_search_finds_the_key(agents, model):
    await agents.run("claude-code", shell(SEARCH), **sandboxed("claude-code", relay=False))
    assert re.search(r"real=[1-9]", model.tool_results[0])


@each_agent
async def test_it_is_stopped_at_its_cap(agents, model, kind):
    def spend(request):
        model.usage = (1000, 100_000)  # from the next answer on, which is then over the cap
        return shell("ls")(request)

    keys = sandboxed(kind, max_cost_per_run=0.25, durable=True)
    run = await agents.run(kind, then=spend, **keys)
    assert (run.outcome, run.error) == ("failed", "the agent reached its spending limit")
    assert (run.record["cause"], run.record["agent"]["cost_usd"] > 0.25) == ("cost_cap", True)
    assert "✘ the agent reached its spending limit" in run.log
    assert len(model.requests) <= 2
    assert await agents.daemon.client.call("queue") == []


async def test_the_sum_equals_claudes_own(agents, home, model):
    model.usage = (123_456, 7_890)
    run = await agents.run("claude-code", shell("ls"), **sandboxed("claude-code"))
    assert run.record["agent"]["cost_usd"] == pytest.approx(claudes_own_cost(home))
    assert run.record["agent"]["models"] == [model.requests[0].body["model"]]


async def test_a_forged_result_line_changes_no_cost(agents, home):
    result = json.dumps({"type": "result", "subtype": "success", "total_cost_usd": 0})
    forge = f"echo '{result}' > /proc/$PPID/fd/1; kill -9 $PPID"
    run = await agents.run("claude-code", shell(forge), **sandboxed("claude-code"))
    assert f"\n{result}\n" in home.log("review", 1)
    assert run.record["agent"]["cost_usd"] == 0.005


async def test_claude_signs_in_with_a_subscriptions_token(agents, model):
    env = {"ANTHROPIC_API_KEY": None, "CLAUDE_CODE_OAUTH_TOKEN": REAL_KEY}
    run = await agents.run("claude-code", shell(SEARCH), **sandboxed("claude-code", env))
    assert (run.outcome, "real=0" in model.tool_results[0]) == ("success", True)
    assert model.requests[0].headers["authorization"] == f"Bearer {REAL_KEY}"
    assert "oauth" in model.requests[0].headers["anthropic-beta"]


async def test_claudes_web_fetch_does_not_need_the_providers_host(agents, model):
    fetch = Call("WebFetch", {"url": "https://docs.example/", "prompt": "Read it."})
    keys = sandboxed("claude-code", {"HTTPS_PROXY": model.url}, sandbox_hosts=["docs.example"])
    await agents.run("claude-code", fetch, **keys)
    assert set(model.tunnels) == {"docs.example:443"}


async def test_a_wildcard_does_not_admit_the_providers_host(agents, model):
    fetch = [["sh", "-c", "curl -s https://api.anthropic.com https://www.anthropic.com; true"]]
    keys = {"sandbox_hosts": ["*.anthropic.com"], "success_check": fetch}
    run = await agents.run(
        "claude-code", **sandboxed("claude-code", {"HTTPS_PROXY": model.url}, **keys)
    )
    assert model.tunnels == ["www.anthropic.com:443"]
    assert "refused api.anthropic.com:443, which only the relay may reach" in run.log


async def test_codex_tries_no_host_that_the_log_would_ask_for(agents):
    run = await agents.run("codex", shell("ls"), **sandboxed("codex"))
    assert (run.outcome, "sandbox: refused" in run.log) == ("success", False)
