"""`recipe = "..."`: what a table inherits, and what a recipe.toml may hold."""

import pytest

from harness import ConfigError
from harness.config.loader import Loader
from harness.config.recipe import built_in_names, read_recipe
from tests.support.tables import table, webhook

RECIPE = """\
description = "Looks."
on = ["pull_request", { event = "comment", command = "/look" }]
prompt_template_file = "prompt.md"
workspace = true
timeout = "30m"
max_cost_per_day = 5.0
before = [["./prepare.sh", "./x"], ["git", "status"]]
"""


@pytest.fixture
def load(home):
    home.write("look/recipe.toml", RECIPE)
    home.write("look/prompt.md", "Look at it.")

    def load(*more, **keys):
        usual = {"recipe": "./look", "harness": "claude-code", "triggers": ["webhook.gh"]}
        return home.load(*more, webhook(), table("harness", "h", **usual | keys))

    return load


def text_of(harness):
    return harness.prompt_template.render(None).text


def test_a_table_has_its_recipes_keys_and_its_own_win(home, load):
    config = load(timeout="45m")

    harness = config.harnesses["h"]
    assert (harness.timeout, harness.description, text_of(harness)) == (
        2700,
        "Looks.",
        "Look at it.",
    )
    program = str(home.config.parent / "look/prepare.sh")
    assert harness.before == [[program, "./x"], ["git", "status"]]
    assert "timeout" not in config.recipes["h"].inherited
    assert config.recipes["h"].inherited["max_cost_per_day"] == 5


def test_any_prompt_of_the_table_replaces_the_recipes(load):
    harness = load(prompt="Mine.").harnesses["h"]
    assert (harness.prompt, harness.prompt_template) == ("Mine.", None)


def test_a_task_goes_into_the_recipes_prompt_as_it_was_written(home, load):
    home.write("look/prompt.md", "Do this: {{task}} Then stop.")
    home.write("task.md", "Fix {{ name }} and {{{x}}}.")

    assert text_of(load(prompt="Tidy.").harnesses["h"]) == "Do this: Tidy. Then stop."
    harness = load(prompt_file="task.md").harnesses["h"]
    assert text_of(harness) == "Do this: Fix {{ name }} and {{{x}}}. Then stop."
    assert text_of(load().harnesses["h"]) == "Do this:  Then stop."
    home.write("look/recipe.toml", 'on = ["schedule"]\nprompt_template_file = "prompt.md"')
    with pytest.raises(ConfigError, match="recipe: needs its task"):
        load()


def test_an_agent_goes_without_a_budget_that_it_cannot_keep(load):
    assert load(harness="crush").harnesses["h"].max_cost_per_day is None
    with pytest.raises(ConfigError, match="max_cost_per_day"):
        load(harness="crush", max_cost_per_day=1.0)


def test_a_worker_needs_no_copy_of_the_prompt(load):
    harness = load().harnesses["h"]
    assert (harness.prompt_template_file, text_of(harness)) == (None, "Look at it.")


def test_each_file_of_a_recipe_is_watched_even_while_it_is_wrong(home, load):
    load()
    home.write("look/prompt.md", "")
    loader = Loader(home.config, required=True)

    with pytest.raises(ConfigError, match=r"prompt\.md is empty"):
        loader.load()
    assert {"recipe.toml", "prompt.md"} <= {path.name for path in loader.seen}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("timeot = '1m'", r'recipe\.toml:\d: timeot: unknown key.*did you mean "timeout"'),
        ("harness = 'codex'", "a recipe names no agent"),
        ("steps_env_file = 'x.env'", "belongs in the harness's own table"),
        ("on = 'comment'", "on: expected a list"),
        ("on = [{ event = 'comment', comand = '/x' }]", r"on\[0\]\.comand: unknown key"),
        ("timeout = 'soon'", r"harness\.h: timeout: .* \(set in .*look/recipe\.toml\)"),
        ("timeout = ", r"recipe\.toml:1: not valid TOML"),
    ],
)
def test_a_mistake_in_a_recipe_is_named_with_its_file(home, load, text, message):
    home.write("look/recipe.toml", f"{text}\nprompt = 'Go.'")

    with pytest.raises(ConfigError, match=message) as refusal:
        load()
    assert len(refusal.value.problems) == 1


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("look", 'write "./look" for the folder'),
        ("triag", 'did you mean "triage"'),
        ("./gone", r"cannot read .*gone/recipe\.toml"),
        (7, "expected a name"),
    ],
)
def test_a_recipe_that_is_not_there(load, recipe, message):
    with pytest.raises(ConfigError, match=message):
        load(recipe=recipe)


def test_an_empty_recipe_is_refused(home, load):
    home.write("look/recipe.toml", "# half saved\n")

    with pytest.raises(ConfigError, match=r"recipe\.toml is empty"):
        load()


def test_a_recipe_saved_on_windows_is_the_same(home, load):
    clean = load().harnesses["h"]
    home.write("look/recipe.toml", "\ufeff" + RECIPE.rstrip().replace("\n", "\r\n"))
    assert load().harnesses["h"] == clean


@pytest.mark.parametrize("name", built_in_names())
def test_each_built_in_recipe_loads_with_no_warning(home, name):
    from_recipe = read_recipe(name, home.path)
    keys = {
        "harness": None if "harness" in from_recipe.keys else "claude-code",
        "prompt": "Tidy up." if from_recipe.takes_task else None,
    }
    if from_recipe.needs.has_source:
        keys |= {"triggers": ["webhook.gh"], "queue_key": "{{trigger_event.payload.number}}"}
        config = home.load(webhook(), table("harness", "h", recipe=name, **keys))
    else:
        config = home.load(table("harness", "h", recipe=name, schedule="@daily", **keys))
    assert config.warnings == []
    harness = config.harnesses["h"]
    assert harness.description
    assert (harness.durable, harness.restart) == (True, "on-interruption")
