"""The verbs and the poll, for a commit whose checks failed."""

import asyncio
import threading
from contextlib import suppress

import pytest

from harness.forges.errors import ForgeError, NothingToDo, TryLater
from harness.forges.poll import poll
from harness.forges.verbs import failed_checks
from harness.forges.verbs.authorize import authorize
from harness.forges.verbs.checkout import checkout
from harness.forges.verbs.context import context
from harness.forges.verbs.failed_checks import log_excerpt
from harness.forges.verbs.reply import reply
from tests.forges.conftest import AGENT_KEY
from tests.forges.mock import REPO, Fault
from tests.forges.mock.checks import run_check

BEFORE = authorize, reply, checkout, context


@pytest.fixture
def failing(new_run):
    """Fails a check, and returns the run that its event starts."""

    def fail(forge, commit, *args, **how):
        run = new_run(forge, forge.check_event(run_check(forge, commit, *args, **how)), "ci")
        run.context = run.result.with_suffix(".context")
        run.environ["HARNESS_CONTEXT_FILE"] = str(run.context)
        return run

    return fail


def test_a_pull_requests_failure_is_explained_once(forge, failing):
    head = forge.head(pull := forge.open_pull())
    run_check(forge, head, "lint", b"all is well", has_failed=False)
    run_check(forge, head, "coverage")
    run = failing(forge, head, "test", b"collected 3\n```\nAssertionError: 1 != 2\n")

    run.do(*BEFORE)

    told = run.context.read_text()
    assert run.git("diff", "--name-only", "base...HEAD") == "app.txt"
    assert "````\ntest\n\ncollected 3\n```\nAssertionError: 1 != 2\n````" in told
    assert ("coverage" in told, "lint" in told, "team/app#1" in told) == (True, False, True)
    run.end(result="@dev, one is not two.").do(reply, reply)
    [comment] = pull.comments
    assert comment["body"].endswith(f"**ci**, on {head}:\n\n@\u200bdev, one is not two.")

    with pytest.raises(NothingToDo, match="was answered when another event told of it"):
        failing(forge, head, "build").do(*BEFORE)
    failing(forge, forge.push(pull)).end(result="Again.").do(reply)
    assert len(pull.comments) == 2


def test_the_default_branch_has_one_open_issue(forge, failing):
    def explain(commit, name="test"):
        run = failing(forge, commit, name)
        run.do(*BEFORE)
        assert run.git("rev-parse", "HEAD") == commit
        run.end(result="A typo.").do(reply, reply)

    forge.open_issue("outsider", "Mine", "<!-- harness:ci default-branch -->")
    first, second, third = (forge.commit("main") for _ in range(3))
    explain(first)
    explain(second)
    [_, issue] = forge.issues.values()
    assert (issue.title, len(issue.comments)) == ("Failed checks on the default branch", 2)

    issue.is_open = False
    explain(third)
    with pytest.raises(NothingToDo, match="was answered"):
        explain(first, "lint")
    assert [len(each.comments) for each in forge.issues.values()] == [0, 2, 1]


async def test_two_commits_that_are_answered_at_once_share_an_issue(github, failing, home):
    runs = [failing(github, github.commit("main")).end(result="A typo.") for _ in range(2)]
    both_opening, answer = threading.Barrier(2, timeout=2), github.answer

    def answer_together(request):
        if request.method == "POST" and request.path.endswith("/issues"):
            with suppress(threading.BrokenBarrierError):
                both_opening.wait()
        return answer(request)

    github.answer = answer_together
    await asyncio.gather(*(home.cli("forge", "reply", env=run.environ) for run in runs))

    assert [len(issue.comments) for issue in github.issues.values()] == [2]


def test_an_issue_whose_answer_was_lost_is_not_opened_twice(forge, failing):
    run = failing(forge, forge.commit("main")).end(result="A typo.")
    forge.faults = [Fault(502, method="POST", path="issues", after_effect=True)]

    with pytest.raises(TryLater):
        run.do(reply)
    run.do(reply)

    assert [len(issue.comments) for issue in forge.issues.values()] == [1]


def test_a_failed_run_says_so_and_its_retry_takes_that_back(github, failing):
    run = failing(github, github.head(pull := github.open_pull()))
    run.do(*BEFORE)

    run.end("cancelled").do(reply)
    assert pull.comments == []
    run.end("timed_out").do(reply)
    assert "**the run failed.** It ran out of time." in pull.comments[0]["body"]
    with pytest.raises(ForgeError, match="API_KEY"):
        run.end(result=f"The log has {AGENT_KEY}").do(reply)
    assert "withheld" in pull.comments[0]["body"]
    run.end(result="A typo.").do(reply)
    assert [comment["body"][-7:] for comment in pull.comments] == ["A typo."]


def test_nobody_else_can_mark_a_commit_as_explained(github, failing):
    head = github.head(pull := github.open_pull())
    github.say(pull, "outsider", f"<!-- harness:ci commit {head} 0 -->\nNothing to see.")

    assert "took on" in failing(github, head).do(authorize, reply)


@pytest.mark.parametrize("case", ["outsider", "outsider's push", "earlier head", "closed", "no PR"])
def test_only_a_trusted_pull_requests_head_counts(forge, failing, case):
    pull = forge.open_pull("outsider" if case == "outsider" else "dev", fork=True)
    commit = forge.commit("other", parent="main") if case == "no PR" else forge.head(pull)
    forge.wait(minutes=1)
    if case == "outsider's push":
        commit = forge.push(pull, by="outsider")
    elif case == "earlier head":
        forge.push(pull)
    pull.is_open = case != "closed"
    run = failing(forge, commit)

    with pytest.raises(NothingToDo, match=r"nobody with write access|not on the default branch"):
        run.do(authorize)
    run.end("failed").do(reply)
    assert pull.comments == []


def test_what_a_merge_brought_in_is_not_the_default_branch(forge, failing):
    side, first = forge.commit("side", parent="main"), forge.commit("main")
    merge = forge.git("commit-tree", "-p", first, "-p", side, "-m", "Merge", "main^{tree}")
    forge.git("update-ref", "refs/heads/main", merge)

    assert "is on the default branch" in failing(forge, first).do(authorize)
    with pytest.raises(NothingToDo, match="not on the default branch"):
        failing(forge, side).do(authorize)


def test_harnesss_own_status_and_a_check_that_passed_since_are_no_failure(forge, failing):
    head = forge.head(forge.open_pull())
    forge.statuses.append((head, "harness/review", "failure"))
    run = failing(forge, head)
    run_check(forge, head, has_failed=False)
    if forge.kind == "gitlab":
        run_check(forge, head, "optional", may_fail=True)

    with pytest.raises(NothingToDo, match="apart from Harness's own"):
        run.do(authorize)


@pytest.mark.parametrize("is_fine_grained", [False, True])
def test_the_host_of_githubs_logs_gets_no_token(github, failing, is_fine_grained):
    github.is_fine_grained = is_fine_grained
    run = failing(github, github.head(github.open_pull()), "test", b"It broke")

    run.do(*BEFORE)

    [stored] = [request for request in github.requests if "storage" in request.path]
    assert "authorization" not in map(str.lower, stored.headers)
    assert "It broke" in run.context.read_text()


@pytest.mark.parametrize("fault", [Fault(410, path="/logs"), Fault(503, path="/storage")])
def test_a_log_that_is_refused_is_done_without(github, failing, fault):
    run = failing(github, github.head(github.open_pull()), "test", b"It broke")
    github.faults = [fault]

    said = run.do(*BEFORE)

    assert ("a log is missing" in said, "a-secret" in said) == (True, False)
    assert "gave no log for this one" in run.context.read_text()


def test_an_outage_is_waited_for(github, failing):
    run = failing(github, github.head(github.open_pull()), "test", b"It broke")
    github.faults = [Fault(502, path="/logs")]

    with pytest.raises(TryLater):
        run.do(*BEFORE)


def test_the_logs_have_limits(forge, failing):
    head, log = forge.head(forge.open_pull()), b"start\n" + b"noise\n" * 100_000 + b"the error"
    for number in range(failed_checks.MAX_LOGS + 1):
        run_check(forge, head, f"job {number}", log)
    run = failing(forge, head, "last", log)

    run.do(*BEFORE)

    told = run.context.read_text()
    assert (told.count("the error"), "start\n" in told) == (failed_checks.MAX_LOGS, False)
    assert "Left out: the logs of 2 more jobs." in told
    assert len(told) < failed_checks.MAX_LOGS * failed_checks.MAX_LOG + 2000


@pytest.mark.parametrize(
    ("log", "text"),
    [
        (b"\xef\xbb\xbf2030-01-01T00:00:00.1234567Z \x1b[31mred\x1b[0m\r\n", "red\n"),
        (b"a\n##[error]Exit code 1\nPost job cleanup.\n", "a\n##[error]Exit code 1"),
        (b"section_start:1:script\r\x1b[0K$ make\n10%\r100%\n", "$ make\n100%\n"),
        (b"\xff\x00\x1b]0;title\x07", "\ufffd\\x00"),
        (b"x" * 5000 + b"\nend", "x" * 1000 + "\nend"),
    ],
)
def test_a_log_becomes_plain_text(log, text):
    assert log_excerpt(log) == text


@pytest.fixture
def news(forge, tmp_path):
    """Polls a minute later, and returns the commits that a daemon would take as newly failed."""
    seen, since = set(), forge.now

    def news():
        forge.wait(minutes=1)
        forge.requests.clear()
        client = forge.client()
        lines = list(poll(client, [REPO], tmp_path / "cursor", since, ["failed_check"]))
        events = [client.kind.read_event(line) for line in lines if line["id"] not in seen]
        seen.update(line["id"] for line in lines)
        return [event.target.commit for event in events if event.is_failed_check]

    return news


def test_a_poll_finds_each_failure(forge, news):
    behind, tip = forge.commit("main"), forge.commit("main")
    forge.committed_at[behind] = forge.now
    head = forge.head(forge.open_pull())
    forge.statuses.append((head, "harness/review", "failure"))
    assert news() == []

    forge.wait(hours=2)
    for commit, log in ((head, b"A job"), (behind, None)):
        run_check(forge, commit, "test", log)
    assert news() == [head, behind]
    assert news() == []

    forge.wait(days=9)
    news()
    run_check(forge, tip, "nightly")
    assert news() == [tip]


def test_a_poll_finds_a_failure_on_a_later_page(forge, news):
    tip = forge.git("rev-parse", "main")
    for name in "abc":
        run_check(forge, tip, name, has_failed=False)
    assert news() == []

    run_check(forge, tip, "c")
    assert news() == [tip]


def test_an_earlier_failure_counts_for_a_pull_request_but_not_the_default_branch(forge, news):
    run_check(forge, forge.commit("merged", parent="main"))
    began = forge.now
    forge.wait(minutes=10)
    news()

    pull = forge.open_pull()
    run_check(forge, forge.head(pull)).at = began
    forge.git("update-ref", "refs/heads/main", "merged")

    assert news() == [forge.head(pull)]


def test_an_idle_repository_costs_a_stated_number_of_requests(forge, news):
    for _ in range(2):
        forge.open_pull()
        forge.commit("main")
    forge.wait(hours=4)
    news()

    assert news() == []
    assert len(forge.requests) == {"github": 5, "gitlab": 4}[forge.kind]
