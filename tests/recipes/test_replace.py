"""`--replace`, and the tables that 0.2.0's `harness add` wrote."""

from pathlib import Path

import pytest

from harness.config.loader import load_config
from harness.config.recipe import copied_recipe
from harness.daemon.doctor.config import check_config
from harness.recipes.remove import plan_remove
from tests.forges.mock import REPO, TOKEN
from tests.recipes.adding import KEY, PUBLIC, add, hook_urls, tables

WRITTEN = Path(__file__).with_name("written_by_0.2.0")


def as_in_0_2_0(home, github, name="webhook"):
    home.write("harness.toml", (WRITTEN / f"{name}.toml").read_text())
    url = f"{PUBLIC}/hooks/github"
    env = f"FORGE=github\nFORGE_URL={github.url}\nFORGE_TOKEN={TOKEN}\n"
    if name == "webhook":
        env += f"FORGE_HOOK_URL={url}\nFORGE_HOOK_SECRET={'s' * 64}\n"
        home.write("agent.env", f"ANTHROPIC_API_KEY={KEY}\n")
        home.write("alertmanager.env", f"ALERTMANAGER_SECRET={'a' * 64}\n")
        github.client().webhooks.add(REPO, url, "s" * 64, ["pull_request", "issue_comment"])
    home.write("github.env", env)


def advice(home):
    return [found.fix for found in check_config(load_config(home.config))]


@pytest.mark.parametrize("written", ["webhook", "poll"])
def test_doctors_advice_gives_the_tables_that_a_new_add_would(home, github, written):
    as_in_0_2_0(home, github, written)
    names = list(tables(home)["harness"])
    assert advice(home) == [f"run `harness add {name} --replace`" for name in names]

    for name in names:
        add(home, None, name, replace=True, environ={})

    upgraded, text = tables(home), home.config.read_text()
    assert (advice(home), "# The tools that it may use" in text) == ([], False)
    home.config.unlink()
    sandbox, hook_url = (True, PUBLIC) if written == "webhook" else (False, None)
    for name in names:
        add(home, github if name != "triage" else None, name, sandbox=sandbox, hook_url=hook_url)
    assert upgraded["harness"] == tables(home)["harness"]
    assert upgraded.keys() == tables(home).keys()


def test_the_operators_own_keys_stay(home, github):
    as_in_0_2_0(home, github)
    own = '[harness.mend]\n# Ours.\nsuccess_check = [["make", "test"]]'
    text = home.config.read_text().replace("[harness.fix]", own).replace("= 50.0", "= 7.0")
    home.write("harness.toml", text)
    assert "run `harness add fix --name mend --replace`" in advice(home)

    add(home, None, "fix", name="mend", replace=True)

    harness = load_config(home.config).harnesses["mend"]
    assert (harness.success_check, harness.max_cost_per_day) == ([["make", "test"]], 7)
    assert (harness.args, own in home.config.read_text()) == ([], True)


def test_until_then_adding_a_repository_changes_nothing_else(home, github):
    as_in_0_2_0(home, github)
    github.create("team/lib")
    expected = tables(home)
    expected["harness"]["review"]["match"]["repository.full_name"].append("team/lib")

    added = add(home, github, repos=["team/lib"])

    assert (tables(home), hook_urls(github, "team/lib")) == (expected, hook_urls(github))
    assert "--replace" in added.notes[0]
    assert copied_recipe(load_config(home.config).harnesses["review"]) == "review"


def test_they_can_be_removed(home, github):
    as_in_0_2_0(home, github)

    for name in ("review", "fix", "triage"):
        plan_remove(home.config, name).apply()

    assert home.config.read_text() == '[server]\nwebhook_listen = "127.0.0.1:8484"\n'
    assert github.hooks[REPO] == []


def test_another_agent_loses_the_old_ones_model_and_key(home, github):
    add(home, github)
    home.write(
        "harness.toml", home.config.read_text().replace("\nrecipe", '\nmodel = "m"\nrecipe', 1)
    )

    add(home, None, replace=True, agent="gemini", agent_key="AIza1")

    harness = load_config(home.config).harnesses["review"]
    assert (harness.harness, harness.model) == ("gemini", None)
    assert [file.name for file in harness.env_file] == ["gemini.env"]


async def test_the_difference_is_shown_first(home, github):
    as_in_0_2_0(home, github)

    shown = (await home.cli("add", "review", "--replace")).stdout

    assert shown.index('+recipe = "review"') < shown.index("Updated [harness.review]")
    assert '-after = [["harness", "forge", "comment", "status"]]' in shown


def test_the_filters_of_a_companion_are_rewritten_too(home, github):
    add(home, github)
    written = tables(home)["harness"]["dismiss"]
    home.write("harness.toml", home.config.read_text().replace("/dismiss", "/old"))
    assert tables(home)["harness"]["dismiss"] != written

    add(home, None, replace=True)

    assert tables(home)["harness"]["dismiss"] == written
