import pytest

from harness.config.files import read_env
from harness.config.loader import load_config
from harness.model.errors import HarnessError
from harness.recipes.remove import plan_remove
from tests.forges.mock import REPO, TOKEN, Fault
from tests.recipes.adding import add, files, hook_urls, tables
from tests.support.tables import LISTEN, job, webhook


def remove(home, name):
    (planned := plan_remove(home.config, name)).apply()
    return planned


def test_the_last_recipe_takes_the_sources_and_the_hook_with_it(home, forge):
    before = home.configure(LISTEN, "# Mine.\n" + webhook(), job("mine")).read_text()
    add(home, forge), add(home, forge, "fix"), add(home, None, "triage")

    remove(home, "review")
    assert (list(tables(home)["harness"]), len(forge.hooks[REPO])) == (["mine", "fix", "triage"], 1)
    removed = remove(home, "fix")
    remove(home, "triage")

    assert (home.config.read_text(), forge.hooks[REPO]) == (before, [])
    env = home.config.with_name(f"{forge.kind}.env")
    assert read_env(env) == {"FORGE": forge.kind, "FORGE_URL": forge.url, "FORGE_TOKEN": TOKEN}
    assert removed.notes == [f"No harness uses {env} now. It is yours to delete."]


async def test_the_command_has_a_dry_run_and_tells_the_daemon(home, rig, github):
    add(home, github, "fix", hook_url=None)
    await rig.start()
    before = files(home)

    assert "Would remove [harness.fix]" in (await home.cli("remove", "fix", "--dry-run")).stdout
    assert files(home) == before

    assert "Removed [harness.fix]" in (await home.cli("remove", "fix")).stdout
    assert (rig.daemon.engine.config.harnesses, await rig.call("triggers")) == ({}, [])


def test_a_repository_that_nothing_else_names_is_let_go(home, github):
    github.create("team/lib")
    add(home, github)
    add(home, github, name="second", repos=["team/lib"])

    remove(home, "second")

    assert (len(hook_urls(github)), hook_urls(github, "team/lib")) == (1, [])
    assert "team/lib" not in home.config.read_text()
    assert list(tables(home)["harness"]) == ["review", "dismiss"]


def test_a_harness_of_ones_own_keeps_the_hook(home, github):
    add(home, github)
    home.configure(home.config.read_text(), job("mine", triggers=["webhook.github"]))

    remove(home, "review")

    assert load_config(home.config).bindings == {"webhook.github": ["mine"]}
    assert len(hook_urls(github)) == 1


def test_a_revoked_token_does_not_prevent_it(home, github):
    add(home, github)
    github.faults = [Fault(401, method="GET", path="hooks")]

    [warning] = remove(home, "review").warnings

    assert warning.startswith("on the forge, delete the webhook of team/app")
    assert load_config(home.config).harnesses == {}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("reveiw", 'did you mean "review"'),
        ("mine", "mine is no recipe"),
        ("dismiss", "review needs dismiss"),
        ("review", r"no \[harness.review\] is declared"),
    ],
)
def test_what_cannot_be_removed_is_left_whole(home, github, name, message):
    add(home, github)
    home.configure(home.config.read_text(), job("mine", triggers=["harness.review"]))
    before = files(home)

    with pytest.raises(HarnessError, match=message):
        remove(home, name)
    assert (files(home), len(hook_urls(github))) == (before, 1)
