"""`label` and `implement`, as `harness add` wires them."""

import pytest

from harness.config.files import read_env
from tests.forges.mock import REPO
from tests.recipes.adding import add, tables, takers
from tests.recipes.agent import script_agent


def test_each_event_on_an_issue_goes_to_its_own_recipe(home, forge):
    for recipe in ("review", "fix", "label", "implement"):
        add(home, forge, recipe)
    issue, pull, key = forge.open_issue(), forge.open_pull(), f"{REPO}#1"

    def on_comment(text):
        return takers(home, forge.issue_comment_event(issue, forge.say(issue, "dev", text)))

    assert takers(home, forge.issue_event(issue)) == {"label": key}
    assert (on_comment("/agent go"), on_comment("Thanks")) == ({"implement": key}, {})
    assert list(takers(home, forge.comment_event(pull, "dev", "/agent go"))) == ["fix"]
    forge.label(issue, "dev", "agent")
    assert takers(home, forge.label_event(issue, "dev", "agent")) == {"implement": key}

    [hook] = forge.hooks[REPO]
    assert hook.get("issues_events") or "issues" in hook["events"]
    argv = tables(home)["poll"][forge.kind]["argv"]
    assert {"--on=issue", "--on=label", "--on=issue_comment"} <= set(argv)


def test_a_recipe_s_own_label_is_kept_from_the_label_verb(home, github):
    home.write("plan/recipe.toml", 'on = [{ event = "label", label = "plan" }]\nprompt = "Plan."')
    add(home, github, home.config.with_name("plan"))
    assert read_env(home.config.with_name("github.env"))["FORGE_START_LABELS"] == "plan"


@pytest.fixture
def first_run(home, rig, forge, sandboxed_agent):
    async def first_run(name):
        """The poll brings its event."""
        forge.wait(seconds=1)
        await rig.start()
        return await rig.ended(1, name)

    return first_run


async def test_an_unknown_label_is_refused_and_forty_are_trimmed(home, forge, first_run):
    names = [f"area {number}" for number in range(40)]
    forge.labels |= dict.fromkeys(names)
    add(home, forge, "label", hook_url=None)
    issue = forge.open_issue()
    script_agent(home, {"labels": ["no\nsuch", "agent", *names]})

    assert (await first_run("label"))["outcome"] == "success"
    assert (issue.labels, issue.comments, len(forge.labels)) == (names[:3], [], 43)
    log = home.log("label", 1)
    assert '"no\\nsuch": no such label' in log
    assert '"agent": it would start a recipe' in log
    assert "and 32 more: past the limit of 3" in log


async def test_implement_asks_its_question_on_the_issue(home, forge, first_run):
    add(home, forge, "implement", hook_url=None)
    issue = forge.open_issue()
    forge.label(issue, "dev", "agent")
    script_agent(home, {"title": None, "summary": "Red or blue?"})

    assert (await first_run("implement"))["outcome"] == "success"
    [comment] = issue.comments
    assert comment["body"].endswith("dev's label `agent`: nothing was pushed.\n\nRed or blue?")
    assert forge.pulls == {}


async def test_implement_says_why_a_change_to_a_workflow_is_refused(home, forge, first_run):
    add(home, forge, "implement", hook_url=None)
    issue = forge.open_issue()
    forge.say(issue, "dev", "/agent")
    script = "mkdir -p .github/workflows; echo x > .github/workflows/ci.yml"
    script_agent(home, {"title": "Speed up CI", "summary": "Done."}, script)

    assert (await first_run("implement"))["outcome"] == "failed"
    assert "**this was not done.**" in issue.comments[-1]["body"]
    assert "`.github/workflows/ci.yml`" in issue.comments[-1]["body"]
    assert forge.git("branch", "--list", "harness/*") == ""
