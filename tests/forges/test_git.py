"""checkout and push."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.forges.errors import ForgeError, NothingToDo
from harness.forges.verbs import checkout as checkout_module
from harness.forges.verbs.checkout import checkout
from harness.forges.verbs.comment import comment
from harness.forges.verbs.push import push
from tests.forges.conftest import AGENT_KEY
from tests.forges.mock import TOKEN, Fault, git


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(checkout_module, "FETCH_DELAYS", (0, 0.001))


@pytest.fixture
def fixing(github, new_run):
    """A run whose agent is at work on a pull request."""
    run = new_run(github, github.comment_event(pull := github.open_pull(), "dev", "/agent"))
    run.pull, run.start = pull, github.head(pull)
    run.do(checkout)
    return run


@pytest.mark.parametrize("fork", [False, True])
def test_a_checkout_is_worked_on_and_pushed(forge, new_run, tmp_path, fork):
    pull = forge.open_pull(fork=fork)
    base, run = forge.commit("main"), new_run(forge, forge.comment_event(pull, "dev", "/agent"))

    run.do(checkout)

    assert run.git("rev-parse", "HEAD", "base").split() == [forge.head(pull), base]
    assert run.git("diff", "--name-only", "base...HEAD") == "app.txt"
    assert run.git("status", "--short") == ""
    head = run.commit()
    run.end(result="Done.").do(push, comment)
    assert forge.head(pull) == head
    assert f"pushed {head}" in pull.comments[0]["body"]
    files = [path for path in (tmp_path / "job").rglob("*") if path.is_file()]
    assert not [file for file in files if TOKEN.encode() in file.read_bytes()]
    assert not [file for file in files if file.name == "config" and "http" in file.read_text()]
    assert not [file for file in files if file.stat().st_nlink > 1]


def test_git_gets_the_token_in_no_argument_and_reads_none_of_the_users_config(
    github, new_run, tmp_path, monkeypatch
):
    run = new_run(github, github.pull_event(pull := github.open_pull()))
    spy, calls, config = (tmp_path / name for name in ("git", "calls", ".gitconfig"))
    spy.write_text(f'#!/bin/sh\necho "$@" >> {calls}\nexec {shutil.which("git")} "$@"\n')
    spy.chmod(0o755)
    config.write_text(f'[url "{github.url}/elsewhere/"]\ninsteadOf = {github.url}\n')
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))

    run.do(checkout)
    head = run.commit()
    run.end().do(push)

    assert github.head(pull) == head
    said = calls.read_text()
    assert f"push --quiet {github.url}/team/app.git {head}:refs/heads/{pull.branch}\n" in said
    assert (TOKEN in said, "Authorization" in said) == (False, False)


def test_runs_share_a_mirror_at_once(github, new_run, tmp_path):
    pulls = [github.open_pull() for _ in range(3)]
    runs = [new_run(github, github.pull_event(pull)) for pull in pulls]

    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda run: run.do(checkout), runs))

    assert [run.git("rev-parse", "HEAD") for run in runs] == list(map(github.head, pulls))
    assert len(list((tmp_path / "job/mirrors").iterdir())) == 1


@pytest.mark.parametrize("change", ["pushed to", "rebased", "closed"])
def test_an_event_that_is_out_of_date_is_nothing_to_do(github, new_run, change):
    run = new_run(github, github.pull_event(pull := github.open_pull()))
    pull.is_open = change != "closed"
    github.push(pull, "main" if change == "rebased" else "")

    with pytest.raises(NothingToDo, match="has moved on" if pull.is_open else "is closed"):
        run.do(checkout)


def test_a_commit_that_is_not_served_yet_is_waited_for(github, new_run, monkeypatch):
    pull = github.open_pull()
    head = github.push(pull, serve=False)
    run = new_run(github, github.pull_event(pull))
    with pytest.raises(ForgeError, match="does not serve"):
        run.do(checkout)

    monkeypatch.setattr(checkout_module, "sleep", lambda pause: pause and github.serve(pull))
    run.do(checkout)

    assert run.git("rev-parse", "HEAD") == head


def test_git_follows_no_redirect(github, new_run):
    moved = {"Location": f"{github.url}/elsewhere.git/info/refs?service=git-upload-pack"}
    github.faults = [Fault(302, moved, path=".git/") for _ in range(2)]

    with pytest.raises(ForgeError, match="302"):
        new_run(github, github.pull_event(github.open_pull())).do(checkout)
    assert not [request for request in github.requests if "elsewhere" in request.path]


def test_nothing_is_pushed_without_a_success_and_a_commit(github, fixing):
    assert "made no commit" in fixing.end().do(push)
    fixing.commit()
    assert "pushed nothing" in fixing.end("failed").do(push)
    assert github.head(fixing.pull) == fixing.start


def test_the_workspaces_config_and_hooks_are_not_obeyed(github, fixing, tmp_path):
    head = fixing.commit()
    fixing.git("gc", "--quiet")
    trap = tmp_path / "trap"
    trap.write_text(f"#!/bin/sh\ntouch {tmp_path}/sprung\n")
    trap.chmod(0o755)
    (fixing.workspace / ".git/hooks").mkdir()
    for hook in ("pre-push", "reference-transaction", "post-checkout"):
        shutil.copy(trap, fixing.workspace / ".git/hooks" / hook)
    for key in ("core.fsmonitor", "credential.helper", "core.alternateRefsCommand"):
        fixing.git("config", key, str(trap))
    fixing.git("config", f"url.{github.url}/elsewhere/.insteadOf", github.url)

    fixing.end().do(push)

    assert github.head(fixing.pull) == head
    assert not (tmp_path / "sprung").exists()
    assert not [request for request in github.requests if "elsewhere" in request.path]


@pytest.mark.parametrize("way", ["alternates", "linked .git", "linked objects", "gitdir", "ref"])
def test_a_workspace_cannot_point_at_another_repository(github, fixing, tmp_path, way):
    dot_git, other = fixing.workspace / ".git", tmp_path / "private"
    shutil.copytree(fixing.workspace, other)
    git(other, "commit", "--allow-empty", "--message", "private work")
    (dot_git / "HEAD").write_text(git(other, "rev-parse", "HEAD"))
    if way == "alternates":
        (dot_git / "objects/info/alternates").write_text(str(other / ".git/objects"))
    elif way == "ref":
        (dot_git / "HEAD").write_text("ref: refs/../../../../private/.git/refs/heads/pull")
    else:
        name = ".git/objects" if way == "linked objects" else ".git"
        shutil.rmtree(fixing.workspace / name)
        if way == "gitdir":
            dot_git.write_text(f"gitdir: {other}/.git")
        else:
            (fixing.workspace / name).symlink_to(other / name)

    with pytest.raises(ForgeError):
        fixing.end().do(push)
    assert github.head(fixing.pull) == fixing.start


@pytest.mark.parametrize("where", ["name", "text", "message"])
def test_a_secret_in_any_commit_is_not_pushed(github, fixing, where):
    fixing.commit(**{where: AGENT_KEY})
    fixing.git("revert", "--no-commit", "HEAD")
    fixing.git("commit", "--message", "Tidy up")

    with pytest.raises(ForgeError, match="a commit holds the value of API_KEY"):
        fixing.end(result="Done.").do(push)
    fixing.do(comment)

    assert github.head(fixing.pull) == fixing.start
    assert "**The run failed.** Its commits were not pushed" in fixing.pull.comments[0]["body"]


@pytest.mark.parametrize("meanwhile", ["amended", "pushed to", "rewound", "closed"])
def test_a_push_overwrites_and_undoes_nothing(github, fixing, meanwhile):
    if meanwhile == "amended":
        fixing.git("commit", "--amend", "--message", "Reworded")
    elif meanwhile == "pushed to":
        github.push(fixing.pull)
    elif meanwhile == "rewound":
        github.git("branch", "--force", fixing.pull.branch, "main")
    fixing.pull.is_open = meanwhile != "closed"
    fixing.commit()
    head = github.head(fixing.pull)

    with pytest.raises(ForgeError, match=r"rewrite|changed during the run|is closed"):
        fixing.end().do(push)
    assert github.head(fixing.pull) == head


def test_a_commit_that_arrives_just_before_the_push_is_not_overwritten(github, fixing):
    fixing.commit()
    theirs, answer = [], github.answer

    def push_at_the_last_question(request):
        if request.path.endswith("repos/team/app"):
            theirs.append(github.push(fixing.pull))
        return answer(request)

    github.answer = push_at_the_last_question
    with pytest.raises(ForgeError, match="rejected"):
        fixing.end().do(push)
    assert [github.head(fixing.pull)] == theirs


def test_a_default_branch_is_never_pushed_to(forge, new_run):
    pull = forge.open_pull(fork=True, branch="main")
    start, run = forge.head(pull), new_run(forge, forge.comment_event(pull, "dev", "/agent"))
    run.do(checkout)
    run.commit()

    with pytest.raises(ForgeError, match="default branch of dev/fork"):
        run.end().do(push)
    assert forge.head(pull) == start
