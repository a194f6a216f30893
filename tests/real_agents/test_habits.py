"""The habits of each agent that docs/agents.md warns of."""

import json

import pytest

from tests.real_agents.model import READ_EVENT, Say, shell
from tests.real_agents.test_access import HISTORY, setup
from tests.real_agents.test_relay import BY_NUMBER, REAL_KEY, sandboxed


async def test_a_rule_for_git_log_lets_claude_write_a_file(agents, home):
    keys = {
        "args": ["--allowedTools", "Bash(git log:*)"],
        "workspace_setup": setup(agents, HISTORY),
    }
    await agents.run("claude-code", shell(f"git log --output={home.path}/written"), **keys)
    assert "first" in (home.path / "written").read_text()


async def test_claude_without_bash_cannot_read_its_event(agents, model):
    await agents.run("claude-code", READ_EVENT, args=["--disallowedTools", "Bash"])
    assert "webhook.gh" not in model.tool_results[0]


@pytest.mark.parametrize(("trust", "outcome"), [(None, "failed"), (True, "success")])
async def test_gemini_starts_only_in_a_trusted_folder(agents, home, trust, outcome):
    security = {"auth": {"selectedType": "gemini-api-key"}}
    home.write("~/.gemini/settings.json", json.dumps({"security": security}))
    run = await agents.run("gemini", workdir=agents.repository(), trust_workspace=trust)
    assert run.outcome == outcome


async def test_gemini_needs_a_setting_to_use_a_gateway(agents, home, model):
    home.write("~/.gemini/settings.json", "{}")
    run = await agents.run("gemini", workdir=agents.repository(), trust_workspace=True)
    assert (run.outcome, model.requests) == ("failed", [])


@pytest.mark.parametrize("kind", ["opencode", "crush"])
async def test_it_runs_commands_without_asking(agents, home, kind):
    await agents.run(kind, shell("touch made"), workdir=agents.repository())
    assert (home.path / "project/made").exists()
    assert (home.path / "project/.crush").exists() == (kind == "crush")


@pytest.mark.parametrize("kind", ["gemini", "opencode"])
async def test_it_resumes_in_a_fixed_workdir(agents, model, kind):
    keys = {"workdir": agents.repository(), "resume": True, "queue_key": BY_NUMBER}
    await agents.run(kind, Say("Remember the heron."), **keys)
    await agents.daemon.fire()
    await agents.finished(run_id=2)
    assert "Remember the heron." in model.requests[-1].text


async def test_opencode_signs_in_to_google_with_the_key_that_add_stores(agents, model):
    env = {"GEMINI_API_KEY": REAL_KEY, "GEMINI_BASE_URL": f"{model.url}/v1beta"}
    keys = sandboxed("opencode", env, model="google/gemini-2.5-flash")
    assert (await agents.run("opencode", **keys)).outcome == "success"
    assert REAL_KEY in str(model.requests[0].headers)
