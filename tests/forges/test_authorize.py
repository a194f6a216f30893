import pytest

from harness.forges.errors import ForgeError, NothingToDo
from harness.forges.verbs.authorize import authorize
from harness.forges.verbs.comment import comment
from harness.forges.verbs.status import status
from tests.forges.mock import Fault, MockGitLab


def test_only_a_sender_with_write_access_passes(forge, new_run):
    pull = forge.open_pull("outsider")

    for sender in ("dev", "bot"):
        assert new_run(forge, forge.comment_event(pull, sender, "/agent go")).do(authorize)
    assert new_run(forge, forge.pull_event(pull, "dev")).do(authorize)
    for sender in ("outsider", "stranger"):
        with pytest.raises(NothingToDo, match=f"{sender} has no write access"):
            new_run(forge, forge.pull_event(pull, sender)).do(authorize)


def test_forge_trusted_lists_more_logins(forge, new_run):
    pull = forge.open_pull("stranger")
    theirs, outsiders = (new_run(forge, forge.pull_event(pull, by)) for by in (None, "outsider"))
    for run in (theirs, outsiders):
        run.environ["FORGE_TRUSTED"] = "renovate[bot], @Stranger out"

    assert theirs.do(authorize)
    with pytest.raises(NothingToDo, match="no write access"):
        outsiders.do(authorize)


def test_our_own_comment_never_passes_but_a_reply_that_quotes_it_does(github, new_run):
    pull = github.open_pull()
    new_run(github, github.pull_event(pull)).end(result="/agent again").do(comment)
    ours = pull.comments[0]["body"]

    with pytest.raises(NothingToDo, match="Harness's own"):
        new_run(github, github.comment_event(pull, "bot", ours)).do(authorize)
    reply = "/agent do it\n" + "".join(f"> {line}\n" for line in ours.splitlines())
    assert new_run(github, github.comment_event(pull, "bot", reply)).do(authorize)


def test_a_sender_who_could_not_be_checked_is_told_nothing(github, new_run):
    pull = github.open_pull("outsider")
    run = new_run(github, github.pull_event(pull))
    github.faults = [Fault(403, {})]

    with pytest.raises(ForgeError, match="lacks a permission"):
        run.do(authorize)
    run.end("failed").do(comment, status)

    assert (pull.comments, github.statuses) == ([], [])


@pytest.mark.parametrize("outcome", ["failed", "cancelled"])
def test_a_run_that_ends_before_its_first_step_tells_an_outsider_nothing(github, new_run, outcome):
    theirs, ours = github.open_pull("outsider"), github.open_pull()

    for pull in (theirs, ours):
        new_run(github, github.pull_event(pull)).end(outcome).do(comment, status)

    assert [commit for commit, *_ in github.statuses] == [github.head(ours)]
    assert (len(theirs.comments), len(ours.comments)) == (0, outcome == "failed")


@pytest.mark.parametrize("forge", [MockGitLab], indirect=True)
def test_a_gitlab_update_with_no_commit_is_nothing_to_do(forge, new_run):
    event = forge.pull_event(forge.open_pull())
    del event["object_attributes"]["oldrev"]

    with pytest.raises(NothingToDo, match="no commit"):
        new_run(forge, event).do(authorize)


@pytest.mark.parametrize("name", ["team/../../user", "team/app?x=", "//example.com/a", "app", 7])
def test_a_payload_cannot_choose_the_path_that_is_called(github, new_run, name):
    event = github.pull_event(github.open_pull())
    event["repository"]["full_name"] = name

    with pytest.raises(ForgeError, match="no valid repository"):
        new_run(github, event).do(authorize)
    assert github.requests == []
