"""What the manual says of both claude and codex."""

import pytest

from harness.agents import AGENTS
from tests.real_agents.model import Refuse, Say, shell
from tests.real_agents.rig import GIT_INIT, KEY
from tests.support.home import until
from tests.support.processes import is_alive

pytestmark = pytest.mark.parametrize("kind", ["claude-code", "codex"])

COPY_ANSWER = [["sh", "-c", 'cat "$HARNESS_RESULT_FILE" > "$HOME/answer"']]
ANY_COMMAND = {
    "claude-code": ["--allowedTools", "Bash"],
    "codex": ["--sandbox", "danger-full-access"],
}
BY_NUMBER = "{{trigger_event.payload.number}}"


async def test_a_run_reports_its_usage_and_its_answer(agents, home, model, kind):
    run = await agents.run(kind, shell("ls"), Say("All is well."), model="m-1", after=COPY_ANSWER)
    reported = run.record["agent"]
    assert (reported["input_tokens"], reported["output_tokens"]) == (2000, 100)
    assert reported["turns"] == {"claude-code": 2, "codex": 1}[kind]
    assert ("cost_usd" in reported) == (kind == "claude-code")
    assert (home.path / "answer").read_text().strip() == "All is well."
    assert "All is well." in run.log
    assert "All is well." not in str(run.record)
    assert model.requests[0].body["model"] == "m-1"


async def test_a_templates_prompt_reaches_the_model(agents, model, kind):
    await agents.run(kind, event={"number": 7}, prompt=None, prompt_template=f"Fix {BY_NUMBER}.")
    assert "Fix 7." in model.requests[0].text


async def test_a_prompt_may_start_with_a_dash(agents, model, kind):
    await agents.run(kind, prompt="--help is broken. Fix it.")
    assert "--help is broken. Fix it." in model.requests[0].text


async def test_without_auto_accept_it_cannot_write(agents, home, model, kind):
    run = await agents.run(kind, shell("touch made"), workdir=agents.repository())
    assert run.outcome == "success"
    assert len(model.tool_results) == 1
    assert not (home.path / "project/made").exists()


async def test_with_auto_accept_it_can_write_in_the_sandbox(agents, kind):
    check = [["ls", "made"]]
    run = await agents.run(
        kind, shell("touch made"), auto_accept=True, sandbox=True, success_check=check
    )
    assert run.outcome == "success"


async def test_in_the_sandbox_it_signs_in_from_env_file_alone(agents, home, model, kind):
    variable = {"claude-code": "ANTHROPIC_API_KEY", "codex": "CODEX_API_KEY"}[kind]
    home.environ[variable] = "the-daemons-key"
    await agents.run(kind, sandbox=True)
    assert KEY in str(model.requests[0].headers)


async def test_outside_the_sandbox_it_inherits_the_daemons_key(agents, home, model, kind):
    home.environ |= agents.variables(kind)
    await agents.run(kind, env_file=None)
    assert KEY in str(model.requests[0].headers)


async def test_in_the_sandbox_it_may_reach_its_own_api(agents, model, kind):
    env = {"ANTHROPIC_BASE_URL": None, "OPENAI_BASE_URL": None, "HTTPS_PROXY": model.url}
    await agents.start(agents.table(kind, env=env, sandbox=True, workspace_setup=[GIT_INIT]))
    await agents.daemon.fire()
    host = {"claude-code": "api.anthropic.com:443", "codex": "api.openai.com:443"}[kind]
    await until(lambda: host in model.tunnels)
    assert model.requests == []


async def test_it_runs_when_the_daemon_was_started_from_an_agents_shell(agents, home, model, kind):
    home.environ |= dict.fromkeys(AGENTS[kind].nesting_markers, "from-the-outer-agent")
    run = await agents.run(kind, shell("printenv"), args=ANY_COMMAND[kind])
    assert run.outcome == "success"
    assert "HARNESS_RUN_ID=1" in model.tool_results[0]
    assert "from-the-outer-agent" not in model.tool_results[0]


async def test_a_failed_api_call_fails_the_run(agents, kind):
    run = await agents.run(kind, then=Refuse(400))
    assert (run.outcome, run.error) == ("failed", "the agent reported an error")


async def test_a_rate_limit_puts_a_durable_firing_back(agents, home, kind):
    run = await agents.run(kind, then=Refuse(429), durable=True)
    assert run.error == "the agent reached its usage or rate limit"
    assert "limit" in (await home.cli("queue")).stdout


async def test_stopping_a_run_ends_the_agents_command(agents, home, model, kind):
    pid = home.write("~/pid", "")
    model.script(shell(f"sh -c 'echo $$ > {pid}; exec sleep 600'"))
    await agents.start(agents.table(kind, args=ANY_COMMAND[kind]))
    await agents.daemon.fire()
    await until(lambda: pid.read_text())
    assert (await home.cli("stop", "review")).returncode == 0
    assert (await agents.finished()).outcome == "cancelled"
    await until(lambda: not is_alive(int(pid.read_text())))


@pytest.mark.parametrize("sandbox", [None, True], ids=["plain", "sandboxed"])
async def test_a_key_resumes_its_session_in_a_new_workspace(agents, model, kind, sandbox):
    first = await agents.run(
        kind, Say("Remember the heron."), resume=True, queue_key=BY_NUMBER, sandbox=sandbox
    )
    await agents.daemon.fire()
    second = await agents.finished(run_id=2)
    assert "Remember the heron." in model.requests[-1].text
    # The agent counts from the start of the session, and the run is charged the difference.
    assert second.record["agent"] == first.record["agent"]


async def test_a_run_starts_afresh_when_its_session_is_gone(agents, home, model, kind):
    await agents.run(kind, Say("Remember the heron."), resume=True, queue_key=BY_NUMBER)
    folder = {"claude-code": ".claude/projects", "codex": ".codex/sessions"}[kind]
    for session in (home.path / folder).rglob("*.jsonl"):
        session.unlink()
    await agents.daemon.fire()
    assert (await agents.finished(run_id=2)).outcome == "success"
    assert "Remember the heron." not in model.requests[-1].text
