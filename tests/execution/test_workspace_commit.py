"""`workspace_commit`: the checks see exactly what was committed."""

import os

import pytest

from harness.model.records import Outcome
from tests.execution.bench import install, shell
from tests.forges.mock import git
from tests.support.programs import require
from tests.support.tables import job


@pytest.fixture
def origin(home):
    require("git")
    install(home, "bwrap")
    home.environ["PATH"] += f":{os.defpath}"
    home.write("~/origin/.gitignore", "*.ignored\n")
    folder = home.write("~/origin/app", "broken\n").parent
    git(folder, "init", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "Start")
    return folder


@pytest.fixture(params=[True, False], ids=["sandboxed", "unconfined"])
def run(request, bench, origin):
    async def run(agent, check=None, **keys):
        keys = {"workspace_clone": str(origin), "sandbox": request.param} | keys
        keys |= {"success_check": [shell(check)]} if check else {}
        after = [shell('cp "$HARNESS_COMMIT_FILE" "$HARNESS_JOB_DIR/told"')]
        return await bench.run(job(argv=shell(agent), workspace_commit=True, after=after, **keys))

    return run


def committed(bench):
    """The files of the commit that `after` was told of."""
    workspace, told = bench.jobs / "review/1.workspace", bench.jobs / "review/told"
    commit = told.read_text().strip()
    names = git(workspace, "ls-tree", "-r", "--name-only", commit).splitlines()
    return {name: git(workspace, "show", f"{commit}:{name}") for name in names if name[0] != "."}


async def test_what_is_left_is_committed_and_a_check_cannot_change_it(bench, run):
    hook = "mkdir -p .git/hooks; ln -s /bin/false .git/hooks/pre-commit"
    check = """test -z "$HARNESS_COMMIT_FILE" && test ! -e /run/harness/commit.txt &&
        test -e new && echo spoiled > app && git commit -qan -m Late"""

    ending = await run(f"echo fixed > app; echo more > new; {hook}", check)

    assert ending.outcome is Outcome.SUCCESS
    assert committed(bench) == {"app": "fixed", "new": "more"}


@pytest.mark.parametrize(
    "agent",
    [
        "echo fixed > fix.ignored",
        "mkdir -p .git/info; echo fix >> .git/info/exclude; echo fixed > fix",
        "git update-index --assume-unchanged app; echo fixed > app",
        "git update-index --skip-worktree app; echo fixed > app",
    ],
)
async def test_what_is_not_committed_cannot_pass_a_check(run, agent):
    ending = await run(agent, "grep -r --exclude-dir=.git fixed .")

    assert ending.error == "success_check[0] failed (exit 1)"


async def test_what_the_setup_adds_is_there_for_the_checks_but_is_not_committed(bench, run):
    setup = [shell("mkdir 'my [deps]' && echo fresh > 'my [deps]/lib'")]
    agent = "echo fixed > app; echo patched | tee my*/lib"

    ending = await run(agent, "grep fresh my*/lib", workspace_setup=setup)

    assert ending.outcome is Outcome.SUCCESS
    assert committed(bench) == {"app": "fixed"}


async def test_no_change_makes_no_commit(bench, run, origin):
    await run("true")

    assert (bench.jobs / "review/told").read_text().strip() == git(origin, "rev-parse", "HEAD")


async def test_a_conflict_is_not_committed(run, origin):
    for branch in ("theirs", "ours"):
        git(origin, "switch", "--create", branch, "main")
        (origin / "app").write_text(branch)
        git(origin, "commit", "--all", "--message", branch)

    ending = await run("git -c user.name=a -c user.email=a@example.com merge origin/theirs; true")

    assert ending.error == "workspace_commit failed (exit 1)"


async def test_a_repository_above_the_workspace_is_left_alone(bench, run):
    git(bench.jobs.parent, "init")

    ending = await run("touch new", "true", workspace_clone=None)

    assert ending.error.startswith("workspace_commit failed")
    assert git(bench.jobs.parent, "ls-files") == ""
