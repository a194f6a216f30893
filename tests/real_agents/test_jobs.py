"""Every recipe but `review` goes through the real claude and codex, on one repository."""

import json
from base64 import b64decode

import pytest
import tomlkit

from tests.real_agents.model import Call, Say, codex_call, shell
from tests.recipes.adding import add
from tests.recipes.test_real_gitea import first_poll

TEST_AND_COMMIT = "grep Hello {0} && git add {0} && git commit -m 'Add {0}'"


def answer(**fields):
    def reply(request):
        has_tool = "StructuredOutput" in request.tools
        return Call("StructuredOutput", fields) if has_tool else Say(json.dumps(fields))

    return reply


def write(name):
    """With the agent's own tool for editing."""

    def reply(request):
        if "exec" not in request.tools:
            return Call("Write", {"file_path": f"/workspace/{name}", "content": "Hello\n"})
        patch = f"*** Begin Patch\n*** Add File: {name}\n+Hello\n*** End Patch"
        return codex_call("apply_patch", patch)

    return reply


def work(name):
    return write(name), shell(TEST_AND_COMMIT.format(name))


@pytest.mark.timeout(300)
@pytest.mark.parametrize("kind", ["claude-code", "codex"])
async def test_label_implement_fix_ci_and_nightly(agents, home, model, gitea, kind):
    repo = gitea.repository()
    path = f"repos/{repo}"
    for name in ("agent", "bug"):
        gitea.call("POST", f"{path}/labels", name=name, color="#ffffff")
    environ = agents.variables(kind) | {"FORGE_TOKEN": gitea.tokens["bot"]}
    given = {"forge": "gitea", "url": gitea.url, "repos": [repo], "agent": kind, "environ": environ}
    for recipe in ("label", "implement", "fix", "ci"):
        add(home, None, recipe, hook_url="http://127.0.0.1:8484", **given)
    add(home, None, "nightly", schedule="@yearly", prompt="Tidy.", **given)
    config = tomlkit.parse(home.config.read_text())
    config["harness"]["ci"]["debounce"] = "0"
    home.config.write_text(tomlkit.dumps(config))
    await agents.start()
    await first_poll(agents.daemon)

    async def succeeds(name, run_id=1):
        run = await agents.finished(name, run_id)
        assert run.outcome == "success"
        assert '{"type"' not in run.log
        assert "sandbox: refused" not in run.log

    def head_of(number, file):
        head = gitea.call("GET", f"{path}/pulls/{number}")["head"]["sha"]
        commit = gitea.call("GET", f"{path}/git/commits/{head}")
        assert (commit["commit"]["message"], commit["author"]["login"]) == (f"Add {file}\n", "bot")
        content = gitea.call("GET", f"{path}/contents/{file}?ref={head}")["content"]
        assert b64decode(content) == b"Hello\n"
        return head

    model.script(shell("cat README.md"), answer(labels=["bug"]))
    gitea.call("POST", f"{path}/issues", by="outsider", title="Rude", body="Greet. <!-- unseen -->")
    await succeeds("label")
    assert "# app" in model.tool_results[0]
    assert [label["name"] for label in gitea.call("GET", f"{path}/issues/1/labels")] == ["bug"]

    model.script(*work("a.txt"), answer(title="Greet", summary="It greets."))
    gitea.call("POST", f"{path}/issues/1/labels", by="dev", labels=["agent"])
    await succeeds("implement", 2)  # the first was for the bot's own label
    assert "unseen" not in model.requests[0].text
    head_of(2, "a.txt")

    model.script(*work("b.txt"), Say("Added."))
    gitea.say(repo, 2, "/agent add another")
    await succeeds("fix")
    head = head_of(2, "b.txt")

    model.script(shell("git diff base...HEAD"), Say("It is b.txt."))
    gitea.call("POST", f"{path}/statuses/{head}", state="failure", context="tests")
    await succeeds("ci")
    assert "+++ b/b.txt" in model.tool_results[0]
    answers = [comment["body"].splitlines()[-1] for comment in gitea.answers(repo, 2)]
    assert answers == ["Added.", "It is b.txt."]

    model.script(*work("c.txt"), answer(title="Tidy", summary="It is tidy."))
    await home.cli("trigger", "nightly")
    await succeeds("nightly")
    head_of(3, "c.txt")
