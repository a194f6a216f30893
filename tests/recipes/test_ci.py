"""`ci`: its wiring on each forge, and its story on a real Gitea."""

import asyncio
import base64

import pytest

from harness.forges.api.gitea import GITEA
from harness.forges.errors import ForgeError
from harness.recipes.catalog import find_recipe
from harness.recipes.event_filters import event_keys, repos_in, set_repos
from harness.recipes.remove import plan_remove
from tests.forges.actions_runner import ActionsRunner
from tests.forges.gitea import free_port, running_gitea
from tests.forges.mock import Fault
from tests.forges.mock.checks import run_check
from tests.recipes.adding import KEY, add, tables, takers
from tests.recipes.agent import script_agent
from tests.support.daemon_process import daemon_process
from tests.support.home import until

WORKFLOW = b"on: push\njobs:\n  test:\n    runs-on: linux\n    steps:\n      - run: make\n"


def test_add_asks_for_failures_and_takes_only_those(home, forge):
    add(home, forge)
    add(home, forge, "ci")

    head, [hook] = forge.head(pull := forge.open_pull()), forge.hooks["team/app"]
    assert hook.get("pipeline_events") or {"status", "check_run"} <= set(hook["events"])
    assert "--on=failed_check" in tables(home)["poll"][forge.kind]["argv"]
    failures = [run_check(forge, head), run_check(forge, head, "job", b"A log")]
    by_status, by_job = (takers(home, forge.check_event(check)) for check in failures)
    assert (list(by_status), by_status) == (["ci"], by_job)
    assert takers(home, forge.check_event(run_check(forge, head, has_failed=False))) == {}
    assert "ci" not in takers(home, forge.pull_event(pull))
    if forge.kind == "github":
        assert takers(home, forge.check_event(run_check(forge, head, "harness/review"))) == {}

    plan_remove(home.config, "ci").apply()
    assert "--on=failed_check" not in tables(home)["poll"][forge.kind]["argv"]


def test_add_says_at_once_if_the_token_cannot_read_checks(home, github):
    github.is_fine_grained, github.faults = True, [Fault(403, {}, path="actions/runs")]

    with pytest.raises(ForgeError, match=r"cannot read the checks .* read access to actions"):
        add(home, github, "ci")


def test_forgejos_event_has_its_repository_elsewhere():
    table = event_keys(GITEA, find_recipe("ci").needs.events, ["team/app"])
    set_repos(table, GITEA, [*repos_in(table, GITEA), "team/lib"])
    run = {"repository": {"full_name": "team/lib"}, "commit_sha": "a" * 40}
    run["trigger_user"] = {"id": 2, "login": "dev"}

    event = GITEA.read_event({"action": "failure", "run": run})

    assert table["match"][1]["run.repository.full_name"] == ["team/app", "team/lib"]
    assert (event.is_failed_check, str(event.target)) == (True, "team/lib@aaaaaaaaaa")


@pytest.mark.xdist_group("gitea")
@pytest.mark.timeout(300)
@pytest.mark.usefixtures("sandboxed_agent")
async def test_each_failed_commit_is_explained_once_on_a_real_gitea(home):
    def fail(commit, name="build", by="dev"):
        gitea.call("POST", f"{path}/statuses/{commit}", by=by, state="failure", context=name)

    async def outcomes(count):
        """Those of the next runs."""

        async def ended():
            await asyncio.sleep(0.2)
            runs = (await daemon.client.call("runs", name="ci", limit=100))[::-1][len(seen) :]
            return len(runs) >= count and all("ended_at" in run for run in runs) and runs

        seen.extend(runs := await until(ended, timeout=90))
        return sorted(run["outcome"] for run in runs)

    async def has_polled():
        sources = await daemon.client.call("triggers")
        return "connected" in [source["state"] for source in sources]

    def issues():
        return gitea.call("GET", f"{path}/issues?type=issues&state=all")

    with running_gitea() as gitea:
        repo, seen = gitea.repository(), []
        path = f"repos/{repo}"
        flags = ["--forge=gitea", f"--url={gitea.url}", f"--repo={repo}"]
        flags.append(f"--hook-url=http://127.0.0.1:{free_port()}")
        secrets = {"FORGE_TOKEN": gitea.tokens["bot"], "ANTHROPIC_API_KEY": KEY}
        added = await home.cli("add", "ci", *flags, env=secrets)
        assert (added.returncode, added.stderr) == (0, "")
        assert (await home.json("add", "ci"))["changes"] == []
        config = home.config.read_text().replace("[harness.ci]\n", '[harness.ci]\ndebounce = "0"\n')
        home.configure(config)
        script_agent(home, "A typo.")

        async with daemon_process(home) as daemon:
            await until(has_polled)
            head = gitea.open_pull(repo)["head"]["sha"]
            fail(head, "harness/review", by="bot")
            fail(head)
            assert await outcomes(1) == ["success"]
            assert "a log is missing" in home.log("ci", 1)
            fail(head, "lint")
            fail(gitea.open_pull(repo, by="outsider", fork=True)["head"]["sha"])
            assert await outcomes(2) == ["skipped"] * 2
            assert [len(gitea.answers(repo, number)) for number in (1, 2)] == [1, 0]

            # This Gitea lists its jobs only to an owner.
            gitea.call("PUT", f"teams/{gitea.call('GET', 'orgs/team/teams')[0]['id']}/members/bot")
            runner, content = ActionsRunner(gitea, repo), base64.b64encode(WORKFLOW).decode()
            gitea.call("POST", f"{path}/contents/.gitea/workflows/ci.yml", content=content)
            await until(lambda: runner.fail_a_job("$ make", "undefined name 'prnt'"))
            assert await outcomes(1) == ["success"]
            told = home.job_file("ci", "4.prompt.txt").read_text()
            assert "test\n\n$ make\nundefined name 'prnt'\n" in told
            [issue] = issues()
            assert seen[-1]["link"] == issue["html_url"]

        # Only the poll can tell of this one. It tells of the three earlier commits too.
        gitea.call("DELETE", f"{path}/hooks/{gitea.call('GET', f'{path}/hooks')[0]['id']}")
        fail(gitea.commit(repo, "main"))
        async with daemon_process(home) as daemon:
            assert await outcomes(4) == ["skipped"] * 3 + ["success"]

        assert ([each["comments"] for each in issues()], len(gitea.answers(repo, 1))) == ([2], 1)
