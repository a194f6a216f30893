"""A team's own recipes, and those that run on a schedule."""

import json

import pytest

from harness.config.files import read_env
from harness.config.loader import load_config
from harness.forges.markdown import MARKER
from harness.model.errors import HarnessError
from harness.recipes.catalog import find_recipe, powers
from tests.forges.mock import REPO
from tests.recipes.adding import SECRETS, add, plan, tables, takers
from tests.support.home import until
from tests.support.tables import LISTEN

NIGHTLY = """\
on = ["schedule"]
prompt_template = "Tonight: {{task}}"
workspace = true
sandbox = true
before = [["harness", "forge", "checkout"]]
"""


@pytest.fixture
def nightly(home):
    return home.write("tidy/recipe.toml", NIGHTLY).parent


async def test_with_no_name_the_recipes_are_listed(home):
    listed = [recipe["name"] for recipe in json.loads((await home.cli("add", "--json")).stdout)]

    assert {"review", "fix", "triage"} <= set(listed)
    assert "dismiss" not in listed


async def test_a_copy_is_added_after_its_steps_are_shown(home, github):
    assert (await home.cli("add", "fix", "--copy", "mend")).returncode == 0
    recipe = home.path / "mend/recipe.toml"
    recipe.write_text(recipe.read_text().replace("after = [", 'after = [["./tell.sh"], '))
    assert "exists already" in (await home.cli("add", "fix", "--copy", "mend")).stderr

    flags = "--forge=github", f"--url={github.url}", f"--repo={REPO}"
    shown = (await home.cli("add", "./mend", *flags, env=SECRETS)).stdout

    facts = ("comment /agent", "push", "tell.sh runs as you, and has the forge's token", "Added")
    assert sorted(facts, key=shown.index) == list(facts)
    assert tables(home)["harness"]["mend"]["recipe"] == str(recipe.parent)


@pytest.mark.parametrize(("before", "is_open"), [("authorize", False), ("checkout", True)])
def test_whatever_a_recipe_grants_is_shown(home, before, is_open):
    text = f'on = ["comment"]\nbefore = [["harness", "forge", "{before}"]]\nprompt = "Go."'
    file = home.write("mine/recipe.toml", f'{text}\npass_env = ["AWS_*"]\nrelay = false')

    shown = dict(powers(find_recipe(str(file.parent))))

    assert (shown["pass_env"], shown["relay"]) == ('["AWS_*"]', "false")
    assert ("started by" in shown, "prompt" in shown) == (is_open, False)


def test_the_bots_own_comments_start_no_recipe(home, forge):
    folder = home.write("echo/recipe.toml", 'on = ["comment"]\nprompt = "Answer."').parent
    add(home, forge, folder)
    pull = forge.open_pull()

    assert takers(home, forge.comment_event(pull, "dev", "Hello")) == {"echo": "team/app#1"}
    assert takers(home, forge.comment_event(pull, "bot", f"{MARKER}echo -->\nHello")) == {}


def test_a_schedule_names_its_repository_and_needs_no_source(home, github, nightly):
    task = home.write("~/task.md", "Update the docs.")
    add(home, github, nightly, hook_url=None, schedule="@daily", prompt_file=task)

    config = load_config(home.config)
    harness = config.harnesses["tidy"]
    assert harness.prompt_template.render(None).text == "Tonight: Update the docs."
    assert read_env(harness.steps_env_file[-1]) == {"FORGE_REPO": REPO}
    assert (config.sources, config.warnings) == ({}, [])
    assert tables(home)["harness"]["tidy"]["recipe"] == "./tidy"

    add(home, None, nightly, prompt="Sweep.", schedule="@weekly")

    table = tables(home)["harness"]["tidy"]
    assert (table["prompt"], table["schedule"], table.get("prompt_file")) == (
        "Sweep.",
        "@weekly",
        None,
    )
    github.create("team/lib")
    with pytest.raises(HarnessError, match="tidy is for team/app"):
        plan(home, None, nightly, repos=["team/lib"])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"schedule": None}, "--schedule"),
        ({"schedule": "nightly"}, "harness.tidy: schedule"),
        ({"prompt": None}, "--prompt or --prompt-file"),
        ({"repos": [REPO, "team/lib"]}, "for one --repo"),
        ({"hook_url": "https://bot.example"}, "no use for --hook-url"),
    ],
)
def test_a_schedule_that_cannot_work_is_refused(home, github, nightly, given, message):
    github.create("team/lib")
    usual = {"hook_url": None, "schedule": "@daily", "prompt": "Sweep."}

    with pytest.raises(HarnessError, match=message):
        plan(home, github, nightly, **usual | given)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('on = ["coment"]', 'did you mean "comment"'),
        ('on = ["comment"]\nafter = "reply"', "after: expected a list"),
        ('on = ["comment"]\nsandbox = true\nsandbox_hosts = 7', "sandbox_hosts: expected a list"),
        ('on = ["comment"]\nwith = ["review"]', "review cannot be under `with`"),
    ],
)
def test_a_mistake_in_a_recipe_stops_the_add(home, github, text, message):
    folder = home.write("mine/recipe.toml", f'{text}\nprompt = "Go."').parent

    with pytest.raises(HarnessError, match=message):
        plan(home, github, folder)


async def test_an_edit_to_the_folder_reaches_the_daemon_and_describe(rig, home):
    keys = 'harness = "command"\nargv = ["true"]\nkeep_runs = 3\ndescription = "{}"'.format
    home.write("job/recipe.toml", keys("One."))
    await rig.start(LISTEN, '[harness.job]\nrecipe = "./job"\nschedule = "@daily"\nkeep_runs = 9')

    home.write("job/recipe.toml", keys("Two."))

    async def reloaded():
        await rig.clock.advance(1)
        return (await rig.call("describe", name="job"))["description"] == "Two."

    await until(reloaded)
    shown = [
        " ".join(line.split()) for line in (await home.cli("describe", "job")).stdout.split("\n")
    ]
    assert 'from recipe argv = ["true"]' in shown
    assert [line for line in shown if "keep_runs =" in line] == ["from table keep_runs = 9"]
