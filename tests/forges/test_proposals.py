"""`open-pr` and `open-issue`. tests/recipes/test_nightly.py has them on a real Gitea."""

import json
from functools import partial

import pytest

from harness.forges.errors import ForgeError, NothingToDo, TryLater
from harness.forges.verbs.authorize import authorize
from harness.forges.verbs.checkout import checkout
from harness.forges.verbs.context import context
from harness.forges.verbs.current_run import CurrentRun
from harness.forges.verbs.open_issue import open_issue
from harness.forges.verbs.open_pr import open_pr
from tests.forges.conftest import AGENT_KEY
from tests.forges.mock import REPO, Fault

SENDER = {"repository": {"full_name": REPO}, "sender": {"id": 2, "login": "dev"}}


@pytest.fixture
def start(new_run):
    def start(forge, payload=None, harness="nightly"):
        """A run that has been checked out. With no payload, it is a scheduled one."""
        run = new_run(forge, payload or {}, harness)
        if not payload:
            del run.environ["HARNESS_EVENT_FILE"]
            run.environ["FORGE_REPO"] = REPO
        run.do(checkout)
        return run

    return start


def answer(run, title="Tidy", summary="Why.", *, change=None):
    if change:
        (run.workspace / change).parent.mkdir(parents=True, exist_ok=True)
        run.commit(change, run.environ["HARNESS_RUN_ID"])
    return run.end(result=json.dumps({"title": title, "summary": summary}))


def on_issue(number):
    return SENDER | {"issue": {"number": number}}


def on_commit(commit):
    return SENDER | {"sha": commit}


def only(table):
    [item] = table.values()
    return item


def files(forge, branch):
    return forge.git("ls-tree", "-r", "--name-only", branch).split()


def writes(forge):
    return [r for r in forge.requests if r.method != "GET" and "upload-pack" not in r.path]


def test_a_later_run_adds_to_the_pull_request_and_keeps_a_persons_commits(forge, start):
    answer(start(forge), change="one.txt").do(open_pr)
    pull = only(forge.pulls)
    assert (pull.is_draft, pull.base, pull.branch[:16]) == (True, "main", "harness/nightly/")
    forge.push(pull, files={"mine.txt": "by hand"}, by="dev")
    forge.commit("main", files={"new.txt": "since"})

    answer(start(forge), "Tidy more", "Both.", change="two.txt").do(open_pr)

    assert only(forge.pulls).is_draft
    assert files(forge, pull.branch) == ["app.txt", "mine.txt", "new.txt", "one.txt", "two.txt"]
    assert (pull.title.removeprefix("Draft: "), pull.body.split("\n")[1]) == ("Tidy more", "Both.")
    assert pull.comments == []


def test_one_that_was_marked_ready_stays_so(forge, start):
    answer(start(forge), change="one.txt").do(open_pr)
    pull = only(forge.pulls)
    pull.title, pull.is_draft = "Tidy", False

    answer(start(forge), "Draft: More", change="two.txt").do(open_pr)

    assert (pull.title, pull.is_draft) == ("More", False)


def test_a_push_during_the_run_sets_the_work_aside(forge, start):
    answer(start(forge), change="one.txt").do(open_pr)
    pull, run = only(forge.pulls), start(forge)
    theirs = forge.push(pull, by="dev")

    answer(run, "Other", change="two.txt").do(open_pr)

    aside = CurrentRun(run.environ).state.pushed_branch
    assert (forge.head(only(forge.pulls)), "two.txt" in files(forge, aside)) == (theirs, True)
    [comment] = pull.comments
    assert (f"`{aside}`" in comment["body"], pull.title.endswith("Tidy")) == (True, True)


def test_a_conflict_with_the_base_is_left_to_the_agent(github, start):
    answer(start(github), change="app.txt").do(open_pr)
    github.commit("main")

    run = start(github)

    assert run.git("rev-parse", "HEAD") == github.head(only(github.pulls))
    assert run.git("status", "--porcelain") == ""


def test_after_it_is_closed_a_run_starts_afresh_but_one_in_flight_stops(github, start):
    answer(start(github), change="one.txt").do(open_pr)
    closed, in_flight = only(github.pulls), start(github)
    closed.is_open = False

    with pytest.raises(ForgeError, match="closed meanwhile"):
        answer(in_flight, change="two.txt").do(open_pr)
    answer(start(github), change="three.txt").do(open_pr)

    _, new = github.pulls.values()
    assert files(github, closed.branch) == ["app.txt", "one.txt"]
    assert files(github, new.branch) == ["app.txt", "three.txt"]


def test_the_agent_is_told_of_a_pull_request_that_was_turned_down(forge, start):
    def told():
        run = start(forge)
        file = run.result.with_suffix(".context")
        run.environ["HARNESS_CONTEXT_FILE"] = str(file)
        run.do(context)
        return file.read_text().partition("closed them without merging")[2]

    answer(start(forge), "Rename all", change="one.txt").do(open_pr)
    only(forge.pulls).is_open = False
    assert "Rename all" in told()
    only(forge.pulls).is_merged = True
    assert told() == ""


def test_each_job_and_subject_has_its_own(github, start):
    one, other = (github.open_issue("dev", "A bug", "").number for _ in range(2))
    tip = github.git("rev-parse", "main")
    jobs = [(on_issue(one), "a"), (on_issue(other), "a"), (on_commit(tip), "a"), (None, "a..lock")]

    for job in [*jobs, jobs[0]]:
        answer(start(github, *job), change="fix.txt").do(open_pr)

    pulls = list(github.pulls.values())
    assert [pull.branch[:-10] for pull in pulls] == [
        *(f"harness/a/issue-{one}-", f"harness/a/issue-{other}-"),
        *(f"harness/a/commit-{tip[:10]}-", "harness/a++lock/"),
    ]
    assert f"\nCloses #{one}.\n" in pulls[0].body


def test_what_only_looks_like_the_jobs_own_is_left_alone(forge, start):
    lookalike = forge.open_pull(branch="harness/nightly/0123456789")
    head, issue = (
        forge.head(lookalike),
        forge.open_issue("outsider", "Mine", "<!-- harness:nightly repository 0 -->"),
    )

    answer(start(forge), change="one.txt").do(open_pr)
    answer(start(forge)).do(open_issue)

    assert (len(forge.pulls), forge.head(lookalike), lookalike.comments) == (2, head, [])
    assert (len(forge.issues), issue.title, issue.comments) == (2, "Mine", [])


def test_a_commit_that_is_not_on_the_default_branch_gets_no_branch(github, start):
    run = start(github, on_commit(github.head(github.open_pull("outsider", fork=True))))

    with pytest.raises(ForgeError, match="not on the default branch"):
        answer(run, change="fix.txt").do(open_pr)
    assert writes(github) == []


def test_a_workflow_file_is_refused_unless_it_is_allowed(forge, start):
    run = answer(start(forge), change=".github/workflows/ci.yml")

    with pytest.raises(ForgeError, match="which is a CI definition"):
        run.do(open_pr)
    with pytest.raises(NothingToDo, match="outcome is failed"):
        run.do(open_issue)
    assert (writes(forge), "CI definition" in CurrentRun(run.environ).cause) == ([], True)

    run.do(partial(open_pr, allowed_paths=[".github"]))
    assert (len(forge.pulls), CurrentRun(run.environ).outcome) == (1, "success")


@pytest.mark.parametrize("verb", [open_pr, open_issue])
@pytest.mark.parametrize("lost", [False, True], ids=["refused", "answer lost"])
def test_after_an_outage_nothing_is_written_twice(forge, start, verb, lost):
    for title in ("First", "Second"):
        run = answer(start(forge), title, change="fix.txt")
        method = "POST" if title == "First" else {"github": "PATCH", "gitlab": "PUT"}[forge.kind]
        forge.faults = [Fault(502, method=method, path="/api/", after_effect=lost)]
        with pytest.raises(TryLater):
            run.do(verb)
        run.do(verb)
        count = len(writes(forge))
        with pytest.raises(NothingToDo, match="the result is in http"):
            run.do(verb)

        opened = only(forge.pulls | forge.issues)
        assert (opened.title.endswith(title), opened.comments) == (True, [])
        assert len(writes(forge)) == count


def test_a_persons_edit_stays_and_the_news_is_one_comment(forge, start):
    answer(start(forge)).do(open_issue)
    issue = only(forge.issues)
    issue.body = edited = issue.body.replace("\n", "\r\n") + "\r\nI am on it."
    run = answer(start(forge), "Other", "News.")
    forge.faults = [Fault(502, method="POST", after_effect=True)]

    with pytest.raises(TryLater):
        run.do(open_issue)
    run.do(open_issue)

    [comment] = only(forge.issues).comments
    assert (issue.title, issue.body, "\nNews.\n" in comment["body"]) == ("Tidy", edited, True)


def test_a_closed_issue_is_not_written_to(forge, start):
    answer(start(forge), "First").do(open_issue)
    only(forge.issues).is_open = False

    answer(start(forge), "Second").do(open_issue)

    assert [issue.title for issue in forge.issues.values()] == ["First", "Second"]


@pytest.mark.parametrize(
    ("title", "posted"),
    [
        ("\nTidy  up\r\n/close", "Tidy up"),
        ("Tidy\u2028up", "Tidy"),
        ("x" * 300, "x" * 149 + "…"),
        ("\x1b" * 100, ("\\x1b" * 38)[:149] + "…"),
    ],
)
def test_a_title_is_one_short_line(github, start, title, posted):
    said = answer(start(github), title).do(open_issue)

    assert (only(github.issues).title, "title was trimmed" in said) == (posted, True)


def test_the_agents_words_take_no_effect_and_fit(github, start):
    summary = "@dev, this closes #7\n/merge\n```\n" + "é" * 70_000

    answer(start(github), "Ask @dev \ud800", summary, change="fix.txt").do(open_pr)

    pull = only(github.pulls)
    assert not [
        live for live in ("@dev", "closes #7", "\n/merge") if live in pull.title + pull.body
    ]
    assert (pull.body.count("```"), "From **nightly**, run 1" in pull.body) == (2, True)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("I tidied up.", "must be JSON"),
        ('{"title": 7, "summary": ""}', "must be JSON"),
        (
            json.dumps({"title": AGENT_KEY, "summary": ""}).replace("-", "\\u002d"),
            "holds the value",
        ),
    ],
)
def test_a_result_that_is_unfit_fails_the_run(github, start, result, message):
    run = start(github)
    run.commit()

    with pytest.raises(ForgeError, match=message):
        run.end(result=result).do(open_pr)
    assert (writes(github), CurrentRun(run.environ).outcome) == ([], "failed")


def test_there_is_nothing_to_open(github, start):
    failed, untitled, undone = start(github), start(github), start(github)
    undone.commit()
    undone.git("revert", "--no-edit", "HEAD")

    for run, reason in (
        (answer(failed, change="fix.txt").end("timed_out"), "outcome is timed_out"),
        (answer(untitled, None, change="fix.txt"), "no title"),
        (answer(undone), "changed nothing"),
    ):
        with pytest.raises(NothingToDo, match=reason):
            run.do(open_pr)
    assert writes(github) == []


def test_a_merge_of_the_base_alone_is_not_pushed(github, start):
    answer(start(github), change="one.txt").do(open_pr)
    github.commit("main")

    with pytest.raises(NothingToDo, match="changed nothing"):
        answer(start(github)).do(open_pr)


def test_the_named_repository_does_not_authorize_another_senders_event(github, new_run):
    run = new_run(github, {"alert": "from anyone"})
    run.environ["FORGE_REPO"] = REPO

    with pytest.raises(NothingToDo, match="not about"):
        run.do(authorize)
