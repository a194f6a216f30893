"""The mirror, and the workspaces that borrow from it."""

import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.forges.git import mirror as mirror_module
from harness.forges.git.guards import PushRefused
from harness.forges.git.mirror import Mirror, clean
from harness.forges.git.submodules import repository_on_forge
from harness.forges.verbs.checkout import checkout
from harness.forges.verbs.push import push
from tests.execution.bench import install
from tests.forges.conftest import Run
from tests.forges.contents import Gitlink, commit_files
from tests.forges.mock import TOKEN, git
from tests.support.daemon_process import daemon_process
from tests.support.home import until
from tests.support.tables import LISTEN, webhook


@pytest.fixture
def mirror(github, tmp_path):
    return Mirror(tmp_path / "job", github.client(), "team/app")


@pytest.fixture
def checked_out(github, new_run):
    def check_out(pull):
        run = new_run(github, github.pull_event(pull))
        run.said = run.do(checkout)
        return run

    return check_out


def test_a_workspace_is_like_a_clone_but_has_no_objects(github, checked_out):
    github.git("tag", "--annotate", "--message", "First", "v1", "main")
    github.git("branch", "release/1", "main")

    run = checked_out(github.open_pull())

    assert run.git("status", "--short", "--branch") == "## topic1...origin/topic1"
    assert run.git("branch", "--all", "--format=%(refname:lstrip=2)").split() == [
        *("main", "topic1", "origin/HEAD", "origin/main", "origin/release/1", "origin/topic1")
    ]
    assert run.git("remote", "get-url", "origin") == f"{github.url}/team/app.git"
    assert run.git("describe").startswith("v1-1-g")
    assert run.git("rev-parse", "pull") == run.git("rev-parse", "HEAD")
    assert run.git("count-objects", "-v").startswith("count: 0\nsize: 0\nin-pack: 0\n")
    assert run.git("fsck", "--no-dangling") == ""
    run.git("switch", "release/1")
    assert run.git("rev-parse", "--abbrev-ref", "@{upstream}") == "origin/release/1"


async def test_a_sandbox_has_the_whole_history_and_cannot_change_the_mirror(github, home):
    install(home, "bwrap")
    for _ in range(3):
        github.commit("main")
    pull = github.open_pull()
    home.write("forge.env", f"FORGE=github\nFORGE_URL={github.url}\nFORGE_TOKEN={TOKEN}\n")
    script = """set -e; git fsck --no-dangling; git commit -q --allow-empty -m More; git gc -q
        echo "$(git rev-list --count HEAD) commits"
        touch "$(cat .git/objects/info/alternates)/new" || echo "cannot write" """
    table = f"""
        [harness.job]
        harness = "command"
        argv = ["sh", "-c", {json.dumps(script)}]
        triggers = ["webhook.gh"]
        sandbox = true
        workspace = true
        steps_env_file = "forge.env"
        before = [["harness", "forge", "checkout"]]
    """
    home.configure(LISTEN, webhook(), table)

    async with daemon_process(home) as daemon:
        await daemon.fire(github.pull_event(pull))
        await until(lambda: "run finished" in daemon.log())

    assert {"6 commits", "cannot write"} <= set(home.log("job", 1).splitlines())


@pytest.mark.parametrize("branch", ["main", "base", "pull/1", 'q"uote'])
@pytest.mark.parametrize("fork", [False, True])
def test_no_name_of_a_branch_or_tag_hides_the_change(github, checked_out, branch, fork):
    branch = "topic" if (branch, fork) == ("main", False) else branch
    pull = github.open_pull(fork=fork, branch=branch)
    github.git("tag", "base", "refs/pull/1/head")

    run = checked_out(pull)

    assert run.git("diff", "--name-only", "base...HEAD") == "app.txt"
    assert run.git("diff", "--name-only", "origin/main...HEAD") == "app.txt"
    assert run.git("symbolic-ref", "HEAD") == f"refs/heads/{'pr-1' if fork else branch}"
    assert run.git("rev-parse", "@{upstream}") == github.head(pull)


def test_a_later_checkout_follows_the_forges_branches_and_tags(github, checked_out):
    pull = github.open_pull()
    github.git("branch", "old", "main")
    github.git("tag", "moved", "main")
    checked_out(pull)
    github.git("branch", "--move", "old", "old/renamed")
    github.git("tag", "--force", "moved", pull.branch)

    run = checked_out(pull)

    assert run.git("branch", "--remotes", "--list", "origin/old*") == "origin/old/renamed"
    assert run.git("rev-parse", "moved") == github.head(pull)


def test_harnesses_share_one_mirror_and_fetch_side_by_side(github, tmp_path, monkeypatch):
    pulls = [github.open_pull() for _ in range(3)]
    runs = [Run(github, tmp_path / f"job{p.number}", 1, github.pull_event(p)) for p in pulls]
    all_fetching, fetch = threading.Barrier(len(runs), timeout=30), Mirror._fetch_objects

    def fetch_together(*args):
        if all_fetching.wait() == 0:
            github.commit("main")
        all_fetching.wait()
        return fetch(*args)

    monkeypatch.setattr(Mirror, "_fetch_objects", fetch_together)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda run: run.do(checkout), runs))

    assert [run.git("rev-parse", "HEAD") for run in runs] == list(map(github.head, pulls))
    assert {run.git("rev-parse", "base") for run in runs} == {github.git("rev-parse", "main")}
    assert len(list(tmp_path.glob(".cache/mirrors/*.git"))) == 1


def clean_much_later(mirror):
    for path in mirror.objects.rglob("*"):
        os.utime(path, (1e9, 1e9))
    clean(mirror.folder)


def test_cleaning_keeps_all_that_a_kept_run_saw_and_no_more(github, checked_out, mirror):
    gone = github.commit("gone", parent="main")
    pull = github.open_pull(fork=True)
    first, rewritten = checked_out(pull), github.head(pull)
    github.git("branch", "--delete", "--force", "gone")
    github.push(pull, parent="main")
    checked_out(pull)

    clean_much_later(mirror)
    assert first.git("fsck", "--no-dangling") == ""
    assert first.git("rev-parse", "HEAD^{commit}", "origin/gone^{commit}").split() == [
        *(rewritten, gone)
    ]

    for run_id in (1, 2):
        (first.workspace.parent / f"{run_id}.forge.json").unlink()
    last = checked_out(pull)
    clean_much_later(mirror)
    left = git(mirror.folder, "cat-file", "--batch-all-objects", "--batch-check")
    assert (gone in left, rewritten in left) == (False, False)
    assert last.git("fsck", "--no-dangling") == ""


async def test_a_mirror_that_needs_it_is_cleaned_in_the_background(
    github, checked_out, mirror, monkeypatch
):
    checked_out(pull := github.open_pull())
    github.push(pull)
    monkeypatch.setattr(mirror_module, "CLEAN_AFTER_PACKS", 0)

    run = checked_out(pull)

    await until((mirror.folder / "objects/info/commit-graph").exists)
    assert not list(mirror.objects.glob("??/*"))
    assert run.git("fsck", "--no-dangling") == ""


def test_a_deleted_mirror_costs_no_finished_work(github, checked_out, mirror):
    run = checked_out(pull := github.open_pull())
    head = run.commit()
    shutil.rmtree(mirror.folder.parent)

    run.end().do(push)

    assert github.head(pull) == head


def modules(**urls):
    entry = '[submodule "{0}"]\npath = {0}\nurl = {1}\n'
    return {".gitmodules": "".join(entry.format(*each) for each in urls.items())}


@pytest.fixture
def with_submodules(github):
    """A pull request whose base has `lib`, with `deep` inside it, and two that cannot be had."""
    for repo in ("team/lib", "team/deep", "team/secret"):
        github.create(repo)
    deep = Gitlink(github.git("rev-parse", "main", repo="team/deep"))
    inner = modules(deep=f"{github.url}/team/deep") | {"deep": deep}
    lib = Gitlink(commit_files(github, "main", inner, "team/lib"))
    urls = modules(lib="../lib.git", away="https://example.com/a/b.git", lost="../lost.git")
    commit_files(github, "main", urls | {"lib": lib, "away": lib, "lost": lib})
    return github.open_pull()


def test_the_base_says_where_submodules_come_from(github, checked_out, with_submodules, new_run):
    pull, secret = with_submodules, Gitlink(github.git("rev-parse", "main", repo="team/secret"))
    bumped = Gitlink(github.commit("main", repo="team/lib"))
    urls = modules(lib="../secret.git", away="../secret.git", lost="../a", more="../secret.git")
    commit_files(github, pull.branch, urls | {"lib": bumped, "away": secret, "more": secret})
    github.serve(pull)
    run = new_run(github, github.pull_event(pull))
    run.environ["HARNESS_MOUNTS_FILE"] = str(mounts := run.workspace.with_name("mounts"))

    said = run.do(checkout)

    assert git(run.workspace / "lib", "rev-parse", "HEAD") == bumped.commit
    assert (run.workspace / "lib/deep/app.txt").exists()
    assert run.git("status", "--short") == ""
    assert f" {bumped.commit} lib" in run.git("submodule", "status")
    assert "away is left empty: it is not on this forge" in said
    assert "lost is left empty: git clone failed" in said
    assert not [request for request in github.requests if "secret" in request.path]
    assert [line.rpartition("-")[2] for line in mounts.read_text().split()] == [
        f"{name}.git/objects" for name in ("app", "lib", "deep")
    ]


def test_a_trial_gets_the_submodules_as_they_were(github, checked_out, with_submodules, new_run):
    original = checked_out(with_submodules)
    github.commit("main", repo="team/lib")
    checked_out(with_submodules)
    trial = new_run(github, github.pull_event(with_submodules)).as_trial(original)
    trial.environ["HARNESS_MOUNTS_FILE"] = str(mounts := trial.workspace.with_name("mounts"))

    trial.do(checkout)

    for folder in ("", "lib", "lib/deep"):
        logs = (git(run.workspace / folder, "log", "--all") for run in (original, trial))
        assert len(set(logs)) == 1
    assert (trial.git("status", "--short"), len(mounts.read_text().split())) == ("", 3)
    assert (trial.workspace / "lib/deep/app.txt").exists()


def test_a_commit_in_a_submodule_is_not_pushed(checked_out, with_submodules):
    run = checked_out(with_submodules)
    git(run.workspace / "lib", "commit", "--allow-empty", "--message", "Only here")
    run.commit()

    with pytest.raises(PushRefused, match="`lib`, which is a submodule"):
        run.end().do(push)


@pytest.mark.parametrize(
    ("url", "repo"),
    [
        ("../lib.git", "team/lib"),
        ("../../other/lib", "other/lib"),
        ("https://git.example/forge/team/lib.git", "team/lib"),
        ("git@GIT.example:team/lib.git", "team/lib"),
        ("ssh://git@git.example:2222/team/sub/lib.git", "team/sub/lib"),
        ("../../../lib", None),
        ("https://git.example/elsewhere/team/lib.git", None),
        ("https://git.example.org/forge/team/lib.git", None),
        ("/srv/git/lib.git", None),
        ("ext::sh -c x", None),
    ],
)
def test_a_submodules_address(url, repo):
    assert repository_on_forge(url, "https://git.example/forge", "team/app") == repo
