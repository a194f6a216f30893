"""The verbs under HARNESS_TRIAL=1."""

import itertools
import shutil

import pytest

from harness.forges.errors import ForgeError, NothingToDo, WriteRefused
from harness.forges.git.command import Git
from harness.forges.verbs.authorize import authorize
from harness.forges.verbs.checkout import checkout
from harness.forges.verbs.context import context
from harness.forges.verbs.registry import VERBS, load_verb
from harness.forges.verbs.reply import reply
from tests.forges.conftest import Run
from tests.forges.mock import Fault
from tests.forges.review.conftest import answer, finding, numbered


@pytest.fixture
def new_trial(tmp_path):
    ids = itertools.count(1)

    def new_trial(forge, event, original=None):
        run = Run(forge, tmp_path / "review@1", next(ids), event)
        run.context = run.result.with_suffix(".context")
        run.environ["HARNESS_CONTEXT_FILE"] = str(run.context)
        return run.as_trial(original)

    return new_trial


def seen(run):
    """All that git shows of a workspace."""
    commands = ("log --all --reflog --format=%H%d", "show-ref --head", "status --branch --short")
    files = {p.name: p.read_text() for p in run.workspace.iterdir() if p.is_file()}
    return [run.git(*command.split()) for command in commands], files


def test_it_sees_what_the_original_saw_whatever_has_happened_since(bot, new_trial, tmp_path):
    forge, event = bot.forge, bot.forge.pull_event(bot.pull)
    forge.commit("old", parent="main")
    forge.git("tag", "v1", "old")
    original = bot.review(finding())
    wanted = seen(original)
    shutil.rmtree(original.workspace)

    forge.commit("main", parent=None)
    later = forge.push(bot.pull, "main")
    forge.git("tag", "--force", "v1", later)
    forge.git("branch", "-D", "old")
    bot.review()
    bot.pull.is_open = False
    [mirror] = tmp_path.glob(".cache/mirrors/*.git")
    Git(mirror).run("gc", "--prune=now")
    trial = bot.before(new_trial(forge, event, original))

    assert seen(trial) == wanted
    assert trial.git("fsck", "--connectivity-only", "--no-dangling") == ""
    assert not trial.context.exists()


def test_no_verb_writes_with_an_original_or_without(bot, new_trial):
    original = bot.review(finding())
    bot.comment("/dismiss F1")  # which `refresh` would apply
    request = bot.forge.say(bot.pull, "dev", "/agent go")
    event = bot.forge.post_event(bot.pull, request)
    refs, _ = bot.forge.git("show-ref"), bot.writes()

    for trial in (new_trial(bot.forge, event, original), new_trial(bot.forge, event)):
        trial.do(authorize, reply, checkout, context)
        trial.commit()
        trial.end(result=answer(finding(30, title="New")))
        for name in set(VERBS) - {"checkout", "label", "open-pr", "open-issue"}:
            assert trial.do(load_verb(name)) == "does nothing in a trial"

    assert (bot.writes(), bot.forge.git("show-ref")) == ([], refs)
    assert "They ask:\n\n```\n/agent go" in trial.context.read_text()


def test_a_read_only_client_refuses_a_mutation_but_not_a_query(github_bot):
    github_bot.review(finding())
    client = github_bot.forge.client()
    client.api.is_read_only = True
    [thread] = client.reviews.threads(github_bot.pull)

    with pytest.raises(WriteRefused):
        client.reviews.resolve(github_bot.pull, thread)


def test_an_event_that_never_ran_is_reviewed_even_if_no_review_is_due(github_bot, new_trial):
    bot = github_bot
    bot.review(finding())
    bot.writes()

    trial = bot.before(new_trial(bot.forge, bot.forge.pull_event(bot.pull)))

    assert "+bad()" in trial.context.read_text()
    assert bot.writes() == []


def test_the_originals_findings_are_brought_up_to_date(bot, new_trial):
    bot.review(finding(11, title="Gone"), finding(12, title="Earlier"))
    bot.push()
    event, original = (
        bot.forge.pull_event(bot.pull),
        bot.review(finding(10), finding(30, title="Odd"), F1="fixed"),
    )
    left = original.facts
    bot.push(**{"app.py": numbered(40, line5="new()")})
    bot.review(finding(5, title="Later"), F3="fixed")
    bot.pull.is_open = False
    bot.pull.threads[3].thumbs_down.append("dev")

    facts = bot.before(new_trial(bot.forge, event, original)).facts

    found = [(f["id"], f["state"], f["is_new"]) for f in facts["original_findings"]]
    assert found == [("F2", "open", False), ("F3", "fixed", True), ("F4", "dismissed", True)]
    assert facts["findings"] == [{"id": id, "state": state} for id, state, _ in found]
    assert (facts["link"], facts["is_out_of_date"]) == (left["link"], False)
    assert original.facts == left


def test_a_review_that_found_nothing_is_compared_too(bot, new_trial):
    original = bot.review()

    trial = bot.before(new_trial(bot.forge, bot.forge.pull_event(bot.pull), original))

    assert trial.facts["original_findings"] == []


def test_it_goes_on_with_the_old_states_if_the_forge_is_down(github_bot, new_trial):
    bot, original = github_bot, github_bot.review(finding())
    bot.forge.faults = [Fault(503, {}, "GET", "/comments")]
    trial = new_trial(bot.forge, bot.forge.pull_event(bot.pull), original)

    assert "could not be brought up to date" in trial.do(checkout)
    assert (trial.facts["is_out_of_date"], trial.facts["findings"]) == (True, [])


def test_a_run_that_cannot_be_made_again_says_why(github_bot, new_run, new_trial, tmp_path):
    bot, forge = github_bot, github_bot.forge
    forge.commit("old", parent="main")
    event, reviewed = forge.pull_event(bot.pull, "outsider"), bot.review()
    refused = new_run(forge, event)
    with pytest.raises(NothingToDo):
        refused.do(authorize)
    shutil.rmtree(tmp_path / ".cache")
    forge.git("branch", "-D", "old")
    new_run(forge, event).do(checkout)  # makes a mirror that has all but that branch

    with pytest.raises(NothingToDo, match="run 2 was not authorized"):
        new_trial(forge, event, refused).do(authorize)
    with pytest.raises(ForgeError, match="run 2 kept no checkout"):
        new_trial(forge, event, refused).do(checkout)
    with pytest.raises(ForgeError, match="the mirror has lost what run 1 saw"):
        new_trial(forge, event, reviewed).do(checkout)
