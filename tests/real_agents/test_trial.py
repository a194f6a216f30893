"""A trial of the review recipe with the real claude, after its pull request has closed."""

from tests.real_agents.model import Call, shell
from tests.real_agents.test_recipes import add

FINDING = {"path": "file", "line": 1, "end_line": None, "severity": "major", "title": "It is odd"}


def review(*findings):
    listed = [finding | {"body": "Why.", "suggestion": None} for finding in findings]
    return Call("StructuredOutput", {"summary": "Read.", "findings": listed, "earlier": []})


async def test_a_new_prompt_finds_what_the_original_did_not(agents, home, model, gitea):
    repo = gitea.repository()
    flags = "--forge=gitea", f"--url={gitea.url}", f"--repo={repo}"
    await add(
        agents,
        "review",
        *flags,
        "--hook-url=http://127.0.0.1:8484",
        FORGE_TOKEN=gitea.tokens["bot"],
    )
    await agents.start()
    model.script(review())
    gitea.open_pull(repo)
    assert (await agents.finished()).outcome == "success"
    gitea.call("PATCH", f"repos/{repo}/pulls/1", state="closed")
    posted = gitea.answers(repo, 1)

    model.script(shell("git diff base...HEAD"), review(FINDING))
    prompt = home.write("~/harsher.md", "Be harsher.\n\n{{context}}")
    report = await home.json("try", "review", "--run=1", f"--prompt-file={prompt}", "--yes")

    [run] = report["events"][0]["changed"]
    assert [(f["kind"], f["title"]) for f in run["findings"]] == [("new", "It is odd")]
    assert run["figures"]["cost_usd"] > 0
    assert "Be harsher." in model.requests[-1].text
    assert "+++ b/file" in model.tool_results[0]
    assert gitea.answers(repo, 1) == posted
