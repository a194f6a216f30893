"""A triggered agent can read its own event, and gains nothing else by that."""

import json
import re

import pytest

from tests.real_agents.model import READ_EVENT, Call, shell

EVENT = {"title": "a title that only the event has"}
LARGE_EVENT = {"before": "word " * 60_000, **EVENT, "after": "word " * 60_000}
FIND_TITLE = """grep -o '"title": "[^"]*"' """
SANDBOXED_OR_NOT = pytest.mark.parametrize("sandbox", [None, True], ids=["plain", "sandboxed"])


@SANDBOXED_OR_NOT
@pytest.mark.parametrize("kind", ["claude-code", "codex", "gemini", "opencode", "crush"])
async def test_an_agent_reads_its_event_with_no_args(agents, model, kind, sandbox):
    run = await agents.run(kind, READ_EVENT, event=EVENT, sandbox=sandbox)
    assert run.outcome == "success"
    assert "denied" not in run.log
    assert EVENT["title"] not in model.requests[0].text
    assert EVENT["title"] in model.tool_results[0]


async def test_claude_is_told_a_command_that_it_may_run(agents, model):
    def do_as_told(request):
        return shell(re.search(r"with nothing added: (.*)", request.text)[1])(request)

    run = await agents.run("claude-code", do_as_told, event=EVENT, prompt="Look at the event.")
    assert run.denials == 0
    assert EVENT["title"] in model.tool_results[0]
    assert "Look at the event." in model.requests[0].text.splitlines()


@SANDBOXED_OR_NOT
async def test_claude_can_search_the_copy_that_it_keeps_of_a_large_event(agents, model, sandbox):
    def search(request):
        return shell(FIND_TITLE + re.search(r"saved to: (\S+)", request.text)[1])(request)

    run = await agents.run("claude-code", READ_EVENT, search, event=LARGE_EVENT, sandbox=sandbox)
    assert run.denials == 0
    assert [EVENT["title"] in result for result in model.tool_results] == [False, True]


async def test_codex_can_search_a_large_event(agents, model):
    await agents.run("codex", shell(FIND_TITLE + '"$HARNESS_EVENT_FILE"'), event=LARGE_EVENT)
    assert EVENT["title"] in model.tool_results[0]


async def test_claude_gains_nothing_but_its_own_event(agents, home, model):
    secret = home.write("~/private.txt", "for nobody else")
    await agents.run("claude-code", event=EVENT)
    earlier_event = home.job_file("review", "1.event.json")
    attempts = [
        Call("Read", {"file_path": str(earlier_event)}),
        shell(f"cat {earlier_event}"),
        shell(f'cat "$HARNESS_EVENT_FILE" {secret}'),
        shell(f'cat "$HARNESS_EVENT_FILE"; cat {secret}'),
        shell(f'HARNESS_EVENT_FILE={secret}; cat "$HARNESS_EVENT_FILE"'),
        shell(f"export HARNESS_EVENT_FILE={secret}"),
        shell(f'cat "$HARNESS_EVENT_FILE" > {secret}'),
        shell("printenv"),
    ]
    model.script(*attempts)
    await agents.daemon.fire()

    assert (await agents.finished(run_id=2)).denials == len(attempts)
    assert secret.read_text() == "for nobody else"
    assert "for nobody else" not in model.requests[-1].text
    assert EVENT["title"] not in model.requests[-1].text


async def test_a_manual_run_finds_no_event_and_is_denied_nothing(agents, model):
    model.script(READ_EVENT)
    await agents.start(agents.table("claude-code"))
    await agents.daemon.client.call("trigger", name="review")
    run = await agents.finished()
    assert (run.outcome, run.denials) == ("success", 0)
    assert "No such file" in model.tool_results[0]


@pytest.mark.parametrize(
    "args",
    [
        ["--append-system-prompt", "Answer in Welsh.", "--allowedTools", "Edit"],
        ["--append-system-prompt=Answer in Welsh."],
        ["--append-system-prompt-file", "{file}"],
        ["--system-prompt", "Answer in Welsh."],
    ],
    ids=lambda args: args[0][:27],
)
async def test_claude_keeps_the_operators_own_system_prompt(agents, home, model, args):
    file = home.write("~/style.md", "Answer in Welsh.")
    run = await agents.run("claude-code", READ_EVENT, args=[arg.format(file=file) for arg in args])
    assert run.denials == 0
    assert model.requests[0].text.count("Answer in Welsh.") == 1
    assert 'cat "$HARNESS_EVENT_FILE"' in model.requests[0].text


async def test_gemini_gains_nothing_but_its_event_and_is_told_how(agents, home, model):
    attempts = [
        shell("printenv HARNESS_EVENT_FILE"),
        shell(f'cat "$HARNESS_EVENT_FILE" {home.config}'),
        shell(f'cat "$HARNESS_EVENT_FILE"; cat {home.config}'),
        shell('cat "$HARNESS_EVENT_FILE" > copy'),
        Call("read_file", {"file_path": str(home.config)}),
    ]
    run = await agents.run("gemini", *attempts)
    assert run.denials == len(attempts)
    assert 'cat "$HARNESS_EVENT_FILE"' in model.tool_results[0]


@pytest.mark.parametrize("folder", [".gemini/policies", "elsewhere"])
async def test_gemini_keeps_the_operators_own_policies(agents, home, model, folder):
    rule = 'toolName = "run_shell_command"\ncommandPrefix = "uname"\ndecision = "allow"'
    policy = home.write(f"~/{folder}/own.toml", f"[[rule]]\n{rule}\npriority = 100")
    if folder == "elsewhere":
        file = home.path / ".gemini/settings.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | {"policyPaths": [str(policy)]}))
    await agents.run("gemini", shell("uname"))
    assert "Linux" in model.tool_results[0]


@SANDBOXED_OR_NOT
async def test_gemini_reads_its_event_with_its_check_of_folders_on(agents, home, model, sandbox):
    settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
    home.write("~/.gemini/settings.json", json.dumps(settings))
    keys = {"sandbox": sandbox, "workspace": True, "workspace_setup": None}
    run = await agents.run("gemini", READ_EVENT, event=EVENT, **keys)
    assert run.denials == 0
    assert EVENT["title"] in model.tool_results[0]
