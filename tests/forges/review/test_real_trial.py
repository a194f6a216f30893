"""`harness try` on a team's history of reviews, on a real Gitea."""

import asyncio
import base64
import json
import shutil
from contextlib import suppress

import pytest

from tests.forges.gitea import free_port
from tests.forges.mock import git
from tests.forges.review.conftest import answer, finding, numbered
from tests.forges.review.story import Gateway
from tests.recipes.adding import KEY
from tests.support.daemon_process import daemon_process
from tests.support.home import until

pytestmark = pytest.mark.xdist_group("gitea-review")

# A commit's subject is what the usual model prints, and its body is what the other one does.
_CLAUDE = """#!/bin/sh
cat > /dev/null
case "$*" in *other-model*) part=%b ;; *) part=%s ;; esac
git log -1 --format=$part
"""

PULLS = range(1, 11)
FIXED_LINE_10, DISMISSED_LINE_30, THUMBED_LINE_30 = (1, 2, 3, 4), (3, 4, 5), (6, 7)
TRIAL_LINES = {1: [10], 2: [13], 3: [7, 30], 4: [14], 6: [30], 8: [10], 10: [20]}
EXPECTED = {
    "fixed_found_again": 3,
    "fixed_missed": 1,
    "dismissed_raised_again": 2,
    "dismissed_dropped": 3,
    "undecided_found_again": 1,
    "undecided_dropped": 10,
    "new": 2,
}


def output(number, lines, **states):
    findings = [finding(n, "major", f"Fault on {n}", path=f"{number}.py") for n in lines]
    result = {"type": "result", "total_cost_usd": 0.01, "result": answer(*findings, **states)}
    return json.dumps(result)


class Team:
    def __init__(self, gitea):
        self.gitea, self.repo = gitea, gitea.repository()
        self.path = f"repos/{self.repo}"

    def open(self, number):
        outputs = output(number, [10, 30]), output(number, TRIAL_LINES.get(number, []))
        self._write("POST", number, numbered(40), outputs, branch="main", new_branch=f"t{number}")
        self._call("POST", "pulls", head=f"t{number}", base="main", title="Add")

    def fix(self, number):
        """The trial repeats F2 here, which the team has seen, so that is not new."""
        outputs = output(number, [], F1="fixed"), output(number, [30])
        blob = self._call("GET", f"contents/{number}.py?ref=t{number}")["sha"]
        code = numbered(40, line10="fixed()")
        self._write("PUT", number, code, outputs, branch=f"t{number}", sha=blob)

    def rebase(self, number):
        self._call("POST", f"pulls/{number}/update?style=rebase")

    async def merge(self, number):
        def is_merged():
            with suppress(AssertionError):  # while Gitea looks for conflicts
                self._call("POST", f"pulls/{number}/merge", **how)
                return True

        how = {"Do": "squash" if number % 2 else "merge", "delete_branch_after_merge": True}
        await until(is_merged)

    def thumb_down(self, number):
        [review] = self._call("GET", f"pulls/{number}/reviews")
        comments = self._call("GET", f"pulls/{number}/reviews/{review['id']}/comments")
        [comment] = [comment for comment in comments if comment["position"] == 30]
        self._call("POST", f"issues/comments/{comment['id']}/reactions", content="-1")

    def _write(self, method, number, code, outputs, **where):
        content, message = base64.b64encode(code.encode()).decode(), "\n\n".join(outputs)
        self._call(method, f"contents/{number}.py", content=content, message=message, **where)

    def _call(self, method, path, **body):
        return self.gitea.call(method, f"{self.path}/{path}", by="dev", **body)


async def ended(daemon, name, count):
    async def have_ended():
        await asyncio.sleep(0.2)
        runs = await daemon.client.call("runs", name=name, limit=100)
        assert {run["outcome"] for run in runs} <= {"running", "success", "skipped"}
        return sum(run["outcome"] != "running" for run in runs) >= count

    await until(have_ended, timeout=120)


async def make_history(daemon, team):
    for number in PULLS:
        team.open(number)
    await ended(daemon, "review", 10)
    for number in FIXED_LINE_10:
        team.fix(number)
    await ended(daemon, "review", 14)
    for number in DISMISSED_LINE_30:
        team.gitea.say(team.repo, number, "/dismiss F2 for a later reason")
    await ended(daemon, "dismiss", 3)
    for number in PULLS[:-1]:
        await team.merge(number)
    team.gitea.call("POST", f"{team.path}/tags", tag_name="later", target="main")
    team.rebase(PULLS[-1])  # a force-push, which also brings the mirror all that came later
    await ended(daemon, "review", 15)
    await team.merge(PULLS[-1])
    for number in THUMBED_LINE_30:  # no run learns of these
        team.thumb_down(number)


@pytest.mark.timeout(400)
async def test_ten_merged_pull_requests_are_tried_again(home, gitea):
    (home.path / "bin/bwrap").symlink_to(shutil.which("bwrap") or pytest.skip("needs bubblewrap"))
    home.write("~/bin/claude", _CLAUDE, mode=0o755)
    team = Team(gitea)
    with Gateway(gitea.url) as gateway:
        added = await home.cli(
            *("add", "review", "--forge=gitea", f"--url={gateway.url}", f"--repo={team.repo}"),
            f"--hook-url=http://127.0.0.1:{free_port()}",
            env={"FORGE_TOKEN": gitea.tokens["bot"], "ANTHROPIC_API_KEY": KEY},
        )
        assert added.returncode == 0, added.stderr
        async with daemon_process(home) as daemon:
            await make_history(daemon, team)
            assert [b["name"] for b in gitea.call("GET", f"{team.path}/branches")] == ["main"]
            gateway.methods.clear()

            report = await home.json("try", "review", "--last=20", "--set=model=other-model", "-y")
            shown = (await home.cli("trials", 1)).stdout
            stats = (await home.json("stats"))["total"]["findings"]

    totals = {total["name"]: total["changed"]["mean"] for total in report["totals"]}
    assert {name: totals[name] for name in EXPECTED} == EXPECTED
    assert totals["succeeded"] == 14
    assert ("4.py:14" in shown, "10.py:20" in shown, "too few" in shown) == (True, True, True)
    assert (stats["posted"], stats["fixed"], stats["dismissed"]) == (20, 4, 5)
    assert gateway.methods == {"GET"}
    for event in report["events"]:
        [trial], original = event["changed"], event["original"]
        then, now = (
            home.job_file(run["run"]["name"], str(run["run"]["run_id"]))
            for run in (original, trial)
        )
        prompt = now.with_suffix(".prompt.txt").read_text()
        assert prompt == then.with_suffix(".prompt.txt").read_text()
        assert "a later reason" not in prompt
        assert history(now.with_suffix(".workspace")) == history(then.with_suffix(".workspace"))
        assert "later" not in history(now.with_suffix(".workspace"))


def history(workspace):
    return git(workspace, "log", "--all", "--reflog", "--format=%H%d")
