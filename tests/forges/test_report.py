import os

import pytest

from harness.forges.api.auth import TokenAuth
from harness.forges.errors import ForgeError, TryLater
from harness.forges.secrets import Secrets
from harness.forges.verbs.comment import comment
from harness.forges.verbs.status import status
from tests.forges.conftest import AGENT_KEY
from tests.forges.mock import TOKEN, Fault


def bodies(pull, by="bot"):
    return [comment["body"] for comment in pull.comments if comment["by"] == by]


def test_each_harness_has_one_comment_which_later_runs_edit(forge, new_run):
    pull = forge.open_pull()
    for text in ("<!-- harness:review -->\nnot ours", "two", "three", "four"):
        forge.say(pull, "outsider", text)
    forge.say(pull, "bot", "the token's owner, by hand")

    for harness, result in (("review", "First."), ("fix", "Fixed."), ("review", "Second.")):
        new_run(forge, forge.pull_event(pull), harness).end(result=result).do(comment)

    assert bodies(pull) == [
        "the token's owner, by hand",
        f"<!-- harness:review -->\n**review**, run 3, on {forge.head(pull)}\n\nSecond.",
        f"<!-- harness:fix -->\n**fix**, run 2, on {forge.head(pull)}\n\nFixed.",
    ]
    assert bodies(pull, "outsider")[0].endswith("not ours")
    assert not [request for request in forge.requests if "elsewhere" in request.path]


@pytest.mark.parametrize("after_effect", [False, True])
def test_a_post_that_is_answered_502_gives_one_comment(github, new_run, after_effect):
    pull = github.open_pull()
    github.faults = [Fault(502, method="POST", after_effect=after_effect)]

    run = new_run(github, github.pull_event(pull)).end(result="Fine.")

    with pytest.raises(TryLater):
        run.do(comment)
    run.do(comment, comment)

    assert len(bodies(pull)) == 1
    assert "PATCH" not in [request.method for request in github.requests]


def test_what_each_outcome_says(forge, new_run):
    pull, states = forge.open_pull(fork=True), {}
    for outcome in ("cancelled", "replaced", "interrupted", "failed", "timed_out", "success"):
        run = new_run(forge, forge.comment_event(pull, "dev", "/agent"))
        run.do(status, status)
        assert forge.statuses[-1] == (forge.head(pull), "harness/review", "pending")
        run.end(outcome, "All is well.").do(comment, status)
        states[outcome] = forge.statuses[-1][2], [("run failed" in b) for b in bodies(pull)]

    stopped, failed = {"github": ("error", "failure"), "gitlab": ("canceled", "failed")}[forge.kind]
    assert states == {
        **dict.fromkeys(("cancelled", "replaced", "interrupted"), (stopped, [])),
        **dict.fromkeys(("failed", "timed_out"), (failed, [True])),
        "success": ("success", [False]),
    }


def test_the_outcome_goes_on_the_commit_that_was_marked_pending(github, new_run):
    pull = github.open_pull()
    head, run = github.head(pull), new_run(github, github.comment_event(pull, "dev", "/agent"))
    run.do(status)
    github.push(pull)

    run.end().do(status)

    assert [commit for commit, *_ in github.statuses] == [head, head]


def test_a_long_result_is_cut_to_the_limit(github, new_run):
    pull = github.open_pull()

    new_run(github, github.pull_event(pull)).end(result="é @a " * 30_000).do(comment)

    [body] = bodies(pull)
    assert 60_000 < len(body.encode()) <= 65_536
    assert body.endswith("The run's log has all of it.]")


@pytest.mark.parametrize("plant", ["key", "token", "link", "pipe"])
def test_a_result_that_would_leak_is_withheld_and_fails_the_run(github, new_run, tmp_path, plant):
    pull = github.open_pull()
    run = new_run(github, github.pull_event(pull)).end()
    if plant == "link":
        (tmp_path / "private").write_text("private words")
        run.result.symlink_to(tmp_path / "private")
    elif plant == "pipe":
        os.mkfifo(run.result)
    else:
        run.result.write_text(f"private words: {AGENT_KEY if plant == 'key' else TOKEN}")

    with pytest.raises(ForgeError, match=r"the result (holds|is not a regular file)"):
        run.do(comment)
    run.do(status)

    [body] = bodies(pull)
    assert "Its answer was withheld" in body
    assert "private words" not in body
    assert github.statuses[-1][2] == "failure"


def test_a_secret_is_refused_and_a_setting_is_not(tmp_path):
    lines = '\ufeffexport DB_PASSWORD="open sesame"\r\nMODEL=claude-sonnet-4-5-20250929\r\n'
    (tmp_path / "x.env").write_bytes(lines.encode())
    secrets = Secrets([tmp_path / "x.env"], TokenAuth(TOKEN).secrets())

    assert secrets.find_in(b"it is open sesame.") == "the value of DB_PASSWORD"
    assert secrets.find_in(b"it is claude-sonnet-4-5-20250929.") is None
