"""`nightly`, against a real Gitea."""

import pytest

from tests.forges.gitea import running_gitea
from tests.recipes.adding import KEY
from tests.recipes.agent import script_agent

pytestmark = [pytest.mark.xdist_group("gitea"), pytest.mark.usefixtures("sandboxed_agent")]


@pytest.fixture(scope="module")
def gitea():
    with running_gitea() as gitea:
        yield gitea


@pytest.fixture
async def repo(home, rig, gitea):
    repo = gitea.repository()
    flags = ["--forge=gitea", f"--url={gitea.url}", f"--repo={repo}", "--schedule=30 2 * * *"]
    secrets = {"FORGE_TOKEN": gitea.tokens["bot"], "ANTHROPIC_API_KEY": KEY}
    added = await home.cli("add", "nightly", *flags, "--prompt=Tidy the docs.", env=secrets)
    assert (added.returncode, added.stderr) == (0, "")
    await rig.start()
    return repo


@pytest.fixture
def night(home, rig):
    async def night(title, script="", summary="Why."):
        """Returns the run's outcome."""
        script_agent(home, {"title": title, "summary": summary}, script)
        run_id = len(await rig.runs("nightly")) + 1
        await rig.clock.advance(24 * 3600)
        return (await rig.ended(run_id, "nightly"))["outcome"]

    return night


@pytest.mark.timeout(300)
async def test_two_nights_leave_one_pull_request(home, rig, gitea, repo, night):
    assert await night("Tidy\nup", "echo 1 > one.txt") == "success"
    [pull] = gitea.call("GET", f"repos/{repo}/pulls")
    assert (pull["title"], pull["draft"], pull["user"]["login"]) == ("WIP: Tidy", True, "bot")
    assert "its title was trimmed" in home.log("nightly", 1)
    assert (await rig.runs("nightly"))[0]["link"] == pull["html_url"]

    branch = pull["head"]["ref"]
    by_people = {gitea.commit(repo, branch), gitea.commit(repo, "main")}
    assert await night("Tidy more", "cat one.txt > two.txt", "Both.") == "success"

    [pull] = gitea.call("GET", f"repos/{repo}/pulls?state=all")
    assert (pull["title"], "\nBoth.\n" in pull["body"]) == ("WIP: Tidy more", True)
    assert "Tidy the docs." in (told := home.job_file("nightly", "2.prompt.txt").read_text())
    assert "WIP: Tidy" in told
    history = {
        gitea.call("GET", f"repos/{repo}/commits?sha={branch}&limit=1&page={n}")[0]["sha"]
        for n in range(1, 7)
    }
    assert by_people <= history
    assert gitea.call("GET", f"repos/{repo}/contents/two.txt?ref={branch}")["size"] == 2
    assert (gitea.call("GET", f"repos/{repo}/issues?type=issues"), gitea.answers(repo, 1)) == (
        [],
        [],
    )

    workflow = "mkdir -p .gitea/workflows; echo x > .gitea/workflows/ci.yml"
    tip = gitea.call("GET", f"repos/{repo}/branches/{branch}")["commit"]["id"]
    assert await night("Speed up CI", workflow) == "failed"
    assert "`.gitea/workflows/ci.yml`, which is a CI definition" in home.log("nightly", 3)
    assert gitea.call("GET", f"repos/{repo}/branches/{branch}")["commit"]["id"] == tip
    assert [each["title"] for each in gitea.call("GET", f"repos/{repo}/issues")] == [pull["title"]]


@pytest.mark.timeout(300)
async def test_reports_go_in_one_issue_and_a_quiet_night_says_nothing(gitea, repo, night):
    assert await night(None) == "success"
    assert gitea.call("GET", f"repos/{repo}/issues") == []

    assert await night("One dead link") == "success"
    gitea.call("PATCH", f"repos/{repo}", name="renamed")
    assert await night("Two dead links") == "success"

    [issue] = gitea.call("GET", "repos/team/renamed/issues")
    assert (issue["title"], issue["comments"], issue["pull_request"]) == ("Two dead links", 0, None)
