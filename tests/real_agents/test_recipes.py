"""The recipes let the real claude do what the review bot's guide says, and no more."""

import json
from base64 import b64encode

from tests.real_agents.model import READ_EVENT, Call, shell

WRITE = Call("Write", {"file_path": "/workspace/fix.txt", "content": "fixed\n"})


async def add(agents, *args, **env):
    added = await agents.home.cli("add", *args, env=agents.variables("claude-code") | env)
    assert added.returncode == 0, added.stderr


async def test_review_only_reads_and_fix_also_commits(agents, model, gitea):
    repo = gitea.repository()
    flags = "--forge=gitea", f"--url={gitea.url}", f"--repo={repo}"
    for recipe in ("review", "fix"):
        hook = "--hook-url=http://127.0.0.1:8484"
        await add(agents, recipe, *flags, hook, FORGE_TOKEN=gitea.tokens["bot"])
    await agents.start()

    reads = shell("git diff base...HEAD"), shell("git log base..HEAD"), shell("git show HEAD")
    writes = WRITE, shell("git log --output=/workspace/log.txt")
    answer = {"summary": "Nothing to change.", "findings": [], "earlier": []}
    model.script(*reads, *writes, Call("StructuredOutput", answer))
    branch = gitea.open_pull(repo)["head"]["ref"]
    review = await agents.finished("review")
    assert (review.outcome, review.denials) == ("success", 1)
    assert "No such tool" in model.tool_results[3]
    assert "+++ b/file" in model.tool_results[0]
    assert gitea.answers(repo, 1)[0]["body"].endswith("Nothing to change.")

    await agents.daemon.client.call("pause", name="review")
    model.script(WRITE, shell("git add fix.txt && git commit -m 'Fix it'"))
    gitea.say(repo, 1, "/agent fix it")
    fix = await agents.finished("fix")
    assert (fix.outcome, fix.denials) == ("success", 0)
    assert gitea.call("GET", f"repos/{repo}/branches/{branch}")["commit"]["message"] == "Fix it\n"


async def test_nightly_resolves_a_conflict_in_its_pull_request(agents, home, model, gitea):
    repo = gitea.repository()
    flags = "--forge=gitea", f"--url={gitea.url}", f"--repo={repo}", "--schedule=@yearly"
    await add(agents, "nightly", *flags, "--prompt=Tidy.", FORGE_TOKEN=gitea.tokens["bot"])
    await agents.start()

    async def night(run_id, command):
        model.script(shell(command), Call("StructuredOutput", {"title": "Tidy", "summary": "Why."}))
        await home.cli("trigger", "nightly")
        return (await agents.finished("nightly", run_id)).outcome

    assert await night(1, "echo ours > notes.txt") == "success"
    gitea.call("POST", f"repos/{repo}/contents/notes.txt", content=b64encode(b"theirs").decode())
    assert (
        await night(2, "git merge base; echo both > notes.txt; git commit -am Merge") == "success"
    )

    [pull] = gitea.call("GET", f"repos/{repo}/pulls")
    [tip] = gitea.call("GET", f"repos/{repo}/commits?sha={pull['head']['ref']}&limit=1")
    assert (len(tip["parents"]), tip["author"]["login"]) == (2, "bot")


async def test_triage_only_reads(agents, home, model):
    await add(agents, "triage")
    home.config.write_text(home.config.read_text().replace('"30s"', '"1ms"'))  # the debounce
    model.script(READ_EVENT, WRITE)
    await agents.start()
    alert = home.write("~/alert.json", json.dumps({"status": "firing", "groupKey": "disk-full"}))
    await home.cli("webhook", "send", "alertmanager", "--body", alert)

    run = await agents.finished("triage")
    assert run.outcome == "success"
    assert "disk-full" in model.tool_results[0]
    assert "No such tool available: Write" in model.tool_results[1]
