"""checkout and push."""

import json
import shutil
from contextlib import nullcontext
from functools import partial

import pytest

from harness.agents.stream import Transcript
from harness.forges.errors import ForgeError, NothingToDo, TryLater
from harness.forges.git.command import GitError
from harness.forges.git.guards import PushRefused, protected_kind
from harness.forges.git.mirror import Mirror
from harness.forges.verbs import checkout as checkout_module
from harness.forges.verbs.checkout import checkout
from harness.forges.verbs.comment import comment
from harness.forges.verbs.current_run import CurrentRun
from harness.forges.verbs.push import push
from tests.forges.conftest import AGENT_KEY
from tests.forges.contents import commit_files
from tests.forges.mock import TOKEN, Fault, git

WORKFLOW = ".github/workflows/ci.yml"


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
    address = {"github": "1+bot@users.noreply.127.0.0.1", "gitlab": "1-bot@users.noreply.gitlab."}
    assert run.git("config", "--local", "user.email").startswith(address[forge.kind])
    head = run.commit()
    run.end(result="Done.").do(push, comment)
    assert forge.head(pull) == head
    assert f"pushed {head}" in pull.comments[0]["body"]
    files = [path for path in tmp_path.rglob("*") if path.is_file() and "forge" not in path.parts]
    assert not [file for file in files if TOKEN.encode() in file.read_bytes()]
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
    assert f" {github.url}/team/app.git {head}:refs/heads/{pull.branch}\n" in said
    assert (TOKEN in said, "Authorization" in said) == (False, False)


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
        (dot_git / "HEAD").write_text("ref: refs/../../../../private/.git/refs/heads/topic1")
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


def saved(run):
    return CurrentRun(run.environ).state


def pushes(forge):
    return sum(request.path.endswith("/git-receive-pack") for request in forge.requests)


@pytest.mark.parametrize("meanwhile", ["amended", "closed"])
def test_work_that_no_longer_fits_is_refused(github, fixing, meanwhile):
    if meanwhile == "amended":
        fixing.git("commit", "--amend", "--message", "Reworded")
    fixing.pull.is_open = meanwhile != "closed"
    fixing.commit()

    with pytest.raises(ForgeError, match=r"rewrite|is closed"):
        fixing.end().do(push)
    assert pushes(github) == 0


@pytest.mark.parametrize("fork", [False, True])
@pytest.mark.parametrize("meanwhile", ["pushed to", "rewound"])
def test_if_the_branch_has_moved_the_work_goes_beside_it(forge, new_run, meanwhile, fork):
    pull = forge.open_pull(fork=fork)
    run = new_run(forge, forge.comment_event(pull, "dev", "/agent"))
    run.do(checkout)
    head = run.commit()
    if meanwhile == "pushed to":
        forge.push(pull)
    else:
        forge.git("branch", "--force", pull.branch, "main", repo=pull.source)
    theirs = forge.head(pull)

    run.end().do(push)

    spare = f"harness/pr-1-{head[:10]}"
    assert (saved(run).pushed, saved(run).pushed_branch, saved(run).problem) == (head, spare, None)
    assert forge.git("rev-parse", pull.branch, spare, repo=pull.source).split() == [theirs, head]


@pytest.mark.parametrize("meanwhile", ["nothing", "pushed to before", "pushed to after"])
def test_a_push_that_was_cut_off_before_it_was_saved_is_not_repeated(github, fixing, meanwhile):
    head = fixing.commit()
    if meanwhile == "pushed to before":
        github.push(fixing.pull)
    fixing.end().do(push)
    first = saved(fixing)
    if meanwhile == "pushed to after":
        github.push(fixing.pull)

    assert fixing.do(push) == f"{head[:10]} is pushed already"
    CurrentRun(fixing.environ).save(pushed=None, pushed_branch=None)
    fixing.do(push)

    assert (pushes(github), saved(fixing)) == (1, first)


def test_a_missing_object_is_no_outage(fixing):
    fixing.commit()
    blob = fixing.git("rev-parse", "HEAD:fix.txt")
    (fixing.workspace / ".git/objects" / blob[:2] / blob[2:]).unlink()

    with pytest.raises(GitError):
        fixing.end().do(push)
    assert saved(fixing).problem == "Its commits were not pushed."


def test_a_refusal_by_the_forge_is_told_without_its_words(github, fixing):
    hook = github.folder / "team/app.git/hooks/pre-receive"
    hook.parent.mkdir()
    hook.write_text("#!/bin/sh\necho 'fatal: the policy check timed out' >&2; exit 1\n")
    hook.chmod(0o755)
    fixing.commit()

    with pytest.raises(PushRefused, match="policy check"):
        fixing.end().do(push)

    assert saved(fixing).problem.endswith("the forge refused them; the branch may be protected.")


@pytest.mark.parametrize("status", [429, 502])
@pytest.mark.parametrize("path", ["info/refs", "git-receive-pack"])
def test_a_push_during_an_outage_is_left_for_later(github, fixing, status, path):
    head, method = fixing.commit(), "GET" if path == "info/refs" else "POST"
    github.faults = [Fault(status, {}, method, path)]

    with pytest.raises(TryLater):
        fixing.end().do(push)
    assert saved(fixing).problem is None

    fixing.do(push)
    assert github.head(fixing.pull) == head


def test_a_forge_that_is_down_is_an_outage_to_git(github, fixing):
    mirror = Mirror(fixing.workspace.parent, github.client(), "team/app")
    github.close()

    with pytest.raises(TryLater, match="git fetch failed"):
        mirror.fetch("HEAD", "1")


@pytest.mark.parametrize(
    "path",
    [
        *(".github/workflows/ci.yml", ".gitea/workflows/a b.yml", ".gitlab-ci.yml", ".gitmodules"),
        *("docs/CODEOWNERS", "src/AGENTS.md", "claude.md", "web/.claude/settings.json", ".codex"),
    ],
)
def test_a_protected_path_needs_to_be_allowed(github, fixing, path):
    (fixing.workspace / path).parent.mkdir(parents=True, exist_ok=True)
    head = fixing.commit(path, "# changed")

    with pytest.raises(PushRefused):
        fixing.end().do(partial(push, allowed_paths=["other", ".git"]))
    assert f"they change `{path}`, which is" in saved(fixing).problem

    fixing.do(partial(push, allowed_paths=[path.partition("/")[0]]))
    assert (github.head(fixing.pull), saved(fixing).problem) == (head, None)


@pytest.mark.parametrize("path", ["docs/agents.md", ".github/README.md", "src/review.md"])
def test_a_lookalike_is_not_protected(path):
    assert protected_kind(path) is None


@pytest.fixture
def behind(github, new_run):
    """A run whose pull request has a workflow, which its base has changed since."""
    commit_files(github, "main", {WORKFLOW: "one"})
    commit_files(github, "main", {WORKFLOW: "two"})
    pull = github.open_pull()
    commit_files(github, "main", {WORKFLOW: "three"})
    run = new_run(github, github.comment_event(pull, "dev", "/agent"))
    run.do(checkout)
    return run


@pytest.mark.parametrize("how", ["deleted", "renamed", "changed back", "merged from the past"])
def test_every_kind_of_change_is_seen(behind, how):
    if how == "deleted":
        behind.git("rm", WORKFLOW)
    elif how == "renamed":
        behind.git("mv", WORKFLOW, "ci.yml")
    elif how == "changed back":
        behind.commit(WORKFLOW, "anything")
        (behind.workspace / WORKFLOW).write_text("two")
    else:
        behind.git("checkout", "HEAD~2", "--", WORKFLOW)
        (behind.workspace / ".git/MERGE_HEAD").write_text(behind.git("rev-parse", "HEAD~2"))
        (behind.workspace / ".git/MERGE_MODE").write_text("no-ff")
    behind.commit()

    with pytest.raises(PushRefused, match="a CI definition"):
        behind.end().do(push)


def test_the_target_of_a_protected_link_is_protected(fixing):
    (fixing.workspace / "CLAUDE.md").symlink_to("guide.md")
    fixing.commit("guide.md")

    with pytest.raises(PushRefused, match=r"`guide\.md`, which is an agent's instructions"):
        fixing.end().do(partial(push, allowed_paths=["CLAUDE.md"]))


def test_what_is_merged_from_the_base_is_not_the_agents_change(behind):
    behind.git("merge", "origin/main")

    assert behind.end().do(push).endswith("to topic1")


@pytest.mark.parametrize("is_pointer", [False, True])
def test_lfs_wants_a_pointer(github, fixing, is_pointer):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 9\n"
    fixing.commit(".gitattributes", "*.png filter=lfs -text\n")
    head = fixing.commit("логотип.png", pointer if is_pointer else "raw bytes")

    with nullcontext() if is_pointer else pytest.raises(PushRefused, match="логотип"):
        fixing.end().do(push)
    assert github.head(fixing.pull) == (head if is_pointer else fixing.start)


def test_the_commit_that_was_checked_is_pushed_whatever_head_is_now(github, fixing, tmp_path):
    (tmp_path / "commit").write_text(f"{(checked := fixing.commit())}\n")
    fixing.environ["HARNESS_COMMIT_FILE"] = str(tmp_path / "commit")
    fixing.commit(text="by a check")

    fixing.end().do(push)

    assert github.head(fixing.pull) == checked


def test_a_default_branch_is_never_pushed_to(forge, new_run):
    pull = forge.open_pull(fork=True, branch="main")
    start, run = forge.head(pull), new_run(forge, forge.comment_event(pull, "dev", "/agent"))
    run.do(checkout)
    run.commit()

    with pytest.raises(ForgeError, match="default branch of dev/fork"):
        run.end().do(push)
    assert forge.head(pull) == start


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_first_clone_shows_progress_and_only_on_a_terminal(
    github, new_run, capsys, monkeypatch, is_terminal
):
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    event = github.pull_event(github.open_pull())

    new_run(github, event).do(checkout)
    first = capsys.readouterr().err
    new_run(github, event).do(checkout)

    assert capsys.readouterr().err == ""
    if is_terminal:
        assert "\r\x1b[Kfirst clone of team/app: counting objects 100%" in first
        (logged,) = Transcript("command").feed(first.encode())
        assert logged.startswith("first clone of team/app: ended after")
    else:
        assert first == ""


def test_a_run_that_0_2_0_checked_out_is_pushed_and_still_guarded(github, new_run):
    pull = github.open_pull(fork=True)
    run = new_run(github, github.comment_event(pull, "dev", "/agent"))
    run.do(checkout)
    # Its workspace had the whole history, and there was no shared mirror.
    run.git("repack", "-a", "-d")
    (run.workspace / ".git/objects/info/alternates").unlink()
    shutil.rmtree(Mirror(run.workspace.parent, github.client(), "team/app").folder)
    notes = {"authorized": True, "commit": github.head(pull), "branch": pull.branch}
    run.workspace.with_suffix(".forge.json").write_text(json.dumps(notes))
    head = run.commit("CODEOWNERS", "* @someone")

    with pytest.raises(PushRefused, match="CODEOWNERS"):
        run.end().do(push)
    run.do(partial(push, allowed_paths=["CODEOWNERS"]))
    assert github.head(pull) == head
