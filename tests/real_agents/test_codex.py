"""What the manual says of codex alone."""

import pytest
import tomlkit

from tests.real_agents.model import codex_call, shell

ADD_FILE = codex_call("apply_patch", "*** Begin Patch\n*** Add File: new.txt\n+hi\n*** End Patch")
COMMIT = shell("git -c user.name=bot -c user.email=bot@example.com commit --allow-empty -m done")
FULL_ACCESS = ["--sandbox", "danger-full-access"]


def connect_to(model):
    return shell(f"exec 3<>/dev/tcp/127.0.0.1/{model.server_port} && echo connected")


@pytest.mark.parametrize(
    ("args", "outcome"), [(None, "failed"), (["--skip-git-repo-check"], "success")]
)
async def test_it_runs_outside_a_git_repository_only_if_told_to(agents, args, outcome):
    assert (await agents.run("codex", workdir="~", args=args)).outcome == outcome


async def test_with_auto_accept_it_edits_but_cannot_commit_or_connect(agents, home, model):
    replies = ADD_FILE, COMMIT, connect_to(model)
    run = await agents.run("codex", *replies, workdir=agents.repository(), auto_accept=True)
    assert (home.path / "project/new.txt").read_text() == "hi\n"
    assert f"add {home.path}/project/new.txt" in run.log
    assert "+hi" not in run.log
    assert "Read-only file system" in model.tool_results[1]
    assert "connected" not in model.tool_results[2]


async def test_a_sandbox_mode_in_args_lets_it_commit_and_connect(agents, model):
    await agents.run("codex", COMMIT, connect_to(model), args=FULL_ACCESS)
    assert "root-commit" in model.tool_results[0]
    assert "connected" in model.tool_results[1]


@pytest.mark.parametrize(
    ("keys", "commits"), [({"auto_accept": True}, False), ({"args": FULL_ACCESS}, True)]
)
async def test_its_own_sandbox_works_inside_harnesss(agents, home, model, keys, commits):
    await agents.run("codex", COMMIT, shell(f"cat {home.config}"), sandbox=True, **keys)
    assert ("root-commit" in model.tool_results[0]) == commits
    assert "No such file" in model.tool_results[1]


async def test_without_auto_accept_it_can_read_outside_its_folder(agents, home, model):
    await agents.run("codex", shell(f"cat {home.write('~/elsewhere.txt', 'far away')}"))
    assert "far away" in model.tool_results[0]


async def test_a_refused_edit_or_escalation_is_a_denial(agents, model):
    outside = {"cmd": "touch a", "sandbox_permissions": "require_escalated", "justification": "?"}
    replies = ADD_FILE, codex_call("exec_command", outside), shell("touch b"), shell("false")
    run = await agents.run("codex", *replies)
    assert run.denials == run.log.count("denied: ") == 2
    assert "Read-only file system" in model.tool_results[2]


@pytest.mark.parametrize(("variable", "sent"), [("CODEX_API_KEY", True), ("OPENAI_API_KEY", False)])
async def test_which_variable_it_takes_a_key_from(agents, home, model, variable, sent):
    # The rig's provider names the variable itself, so this uses codex's built-in one.
    settings = tomlkit.parse((home.path / ".codex/config.toml").read_text())
    settings.update(model_provider="openai", openai_base_url=f"{model.url}/v1")
    home.write("~/.codex/config.toml", tomlkit.dumps(settings))
    await agents.run("codex", env={"CODEX_API_KEY": None} | {variable: "this-key"})
    assert ("this-key" in str(model.requests[0].headers)) == sent
