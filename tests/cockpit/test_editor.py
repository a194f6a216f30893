"""The form, from the keys to the file and back."""

import tomllib
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.config.harness_table import HarnessTable, Kind, Restart
from harness.config.recipe import BUILT_IN
from harness.model.overlap import OnOverlap
from harness_tui.editor.fields import TABS
from harness_tui.forms.field import from_text, to_text
from tests.cockpit.driver import open_cockpit
from tests.support.tables import LISTEN, agent, job, table, webhook

FIELDS = {field.key: field for tab in TABS.values() for field in tab}


def saved(path, name="review"):
    return tomllib.loads(path.read_text())["harness"][name]


def test_the_form_knows_every_key_and_choice():
    assert FIELDS.keys() == HarnessTable.model_fields.keys()
    for key, choices in (("harness", Kind), ("restart", Restart), ("on_overlap", OnOverlap)):
        assert set(FIELDS[key].choices) == set(get_args(choices))


@given(st.lists(st.text("a '\"\\$#é\n"), min_size=1))
def test_a_command_line_survives_being_typed(argv):
    assert from_text("words", to_text("words", argv)) == argv


async def test_an_edit_changes_one_line_and_reloads(rig, home):
    awkward = (
        'argv = [ "worker",\n  "\\u001b" ]  # as it was\ncatch_up = false\nschedule = "@daily"'
    )
    await rig.start(LISTEN, job(description="old", argv=None) + awkward, webhook())
    before = home.config.read_text()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("review")
        await cockpit.press("e")
        await cockpit.wait_for("next windows")
        await cockpit.press(*"er")
        await cockpit.wait_for('+description = "older"')
        await cockpit.press("ctrl+s")
        await cockpit.wait_for("about", "older")
    assert home.config.read_text() == before.replace('"old"', '"older"')


async def test_a_new_harness_goes_in_a_drop_in_once_it_is_valid(rig, home):
    drop_in = home.write("more/jobs.toml", "# Jobs.\n")
    await rig.start(LISTEN + 'harness_d = "more"', webhook())
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("No harnesses yet")
        await cockpit.press("c")
        await cockpit.wait_for("Give it a name")
        await cockpit.fill("name", "fresh")
        cockpit.app.screen.query_one("#field-file Select").value = str(drop_in)
        await cockpit.focus("triggers")
        await cockpit.press("space")
        await cockpit.wait_for("✗ triggers: needs a prompt")
        await cockpit.press("ctrl+s")
        await cockpit.wait_for_toast("Fix the errors")
        assert drop_in.read_text() == "# Jobs.\n"
        await cockpit.fill("prompt", "Look.")
        await cockpit.fill("max_turns", "5")
        await cockpit.wait_for("+max_turns = 5")
        await cockpit.press("ctrl+s")
        await cockpit.wait_for("▌fresh", "armed")
    expected = {"prompt": "Look.", "triggers": ["webhook.gh"], "max_turns": 5}
    assert saved(drop_in, "fresh") == {"harness": "claude-code", **expected}


async def test_a_change_on_disk_is_not_overwritten_and_what_was_typed_is_kept(rig, home):
    await rig.serve()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("review")
        await cockpit.press("e")
        await cockpit.wait_for("Nothing has changed")
        await cockpit.fill("description", "mine")
        theirs = home.configure(LISTEN, webhook(), job(timeout="5m")).read_text()
        await cockpit.press("ctrl+s")
        await cockpit.wait_for("changed on disk")
        assert home.config.read_text() == theirs
        await cockpit.press("ctrl+s")
        await cockpit.wait_for("about", "mine")
    assert saved(home.config)["timeout"] == "5m"


async def test_ctrl_c_asks_before_it_loses_what_was_typed(rig):
    await rig.serve()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("review")
        await cockpit.press("e")
        await cockpit.wait_for("Nothing has changed")
        await cockpit.press("q")
        await cockpit.wait_for('+description = "q"')
        await cockpit.press("ctrl+c")
        await cockpit.wait_for("has not been saved")


async def test_delete_asks_and_is_refused_for_a_harness_that_a_profile_names(rig, home):
    docs = table("harness", "docs", harness="command", argv=["worker"])
    await rig.start(docs, table("profile", "all", harnesses=["docs"]), webhook(), job())
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("review")
        await cockpit.press("D")
        await cockpit.wait_for_toast("profile.all")
        await cockpit.press("j", "D")
        await cockpit.wait_for("-[harness.review]")
        await cockpit.press("y")
        await cockpit.wait_for_toast("Deleted review")
    assert list(home.load(home.config.read_text()).harnesses) == ["docs"]


async def test_a_recipes_keys_are_shown_and_only_a_changed_one_is_written(rig, home):
    home.write("job/recipe.toml", 'harness = "command"\nargv = ["true"]\ndurable = true')
    own = {"recipe": "./job", "harness": None, "argv": None}
    await rig.start(LISTEN, webhook(), job(**own))
    async with open_cockpit(rig, size=(200, 50)) as cockpit:
        await cockpit.wait_for("review")
        await cockpit.press("e")
        await cockpit.wait_for("argv (recipe)")
        await cockpit.wait_for("# From its recipe:")
        cockpit.app.screen.query_one("Tabs").active = "Queue"
        await cockpit.wait_for("durable (recipe)")
        cockpit.app.screen.query_one("#field-durable Checkbox").value = False
        await cockpit.wait_for("+durable = false")
        await cockpit.wait_until_gone("durable (recipe)")
        await cockpit.fill("argv", "false")
        await cockpit.wait_until_gone("argv (recipe)")
        await cockpit.fill("argv", "")
        await cockpit.wait_for("argv (recipe)", "recipe: true")
        await cockpit.press("ctrl+s")
        await cockpit.wait_for_toast("Saved review")
    assert saved(home.config) == {"recipe": "./job", "triggers": ["webhook.gh"], "durable": False}


@pytest.fixture
def typed_in_the_editor(monkeypatch):
    """What each use of $EDITOR adds. test_process.py runs a real one."""
    additions = []

    async def edit_prompt(node, prompt):
        return prompt.replace("{{oops", "") + additions.pop(0)

    monkeypatch.setattr("harness_tui.editor.prompt_file.edit_prompt", edit_prompt)
    return additions


async def compose(cockpit, key):
    await cockpit.wait_for("review")
    await cockpit.press("e")
    await cockpit.focus(key)
    await cockpit.wait_for("ctrl+g edit the file")
    await cockpit.press("ctrl+g")


async def test_a_prompts_file_is_saved_once_it_is_valid(rig, home, typed_in_the_editor):
    file = home.write("review.md", "Review it.\r\n")
    typed_in_the_editor += ["Be brief.{{oops\n", ""]
    await rig.start(webhook(), agent(prompt=None, prompt_template_file="review.md"))
    async with open_cockpit(rig) as cockpit:
        await compose(cockpit, "prompt_template_file")
        await cockpit.wait_for("Edit it again?")
        assert file.read_bytes() == b"Review it.\r\n"
        await cockpit.press("y")
        await cockpit.wait_for("+Be brief.")
        await cockpit.press("y")
        await cockpit.wait_for_toast("Saved review.md")
    assert file.read_bytes() == b"Review it.\r\nBe brief.\r\n"


async def test_a_built_in_recipes_file_is_never_written(rig, home, typed_in_the_editor):
    home.config.with_name("link.md").symlink_to(next(BUILT_IN.glob("review/*.md")))
    await rig.start(webhook(), agent(prompt=None, prompt_file="link.md"))
    async with open_cockpit(rig) as cockpit:
        await compose(cockpit, "prompt_file")
        await cockpit.wait_for_toast("part of a built-in recipe")


def test_a_list_of_filters_survives_being_typed():
    match = [{"action": ["opened"]}, {"comment.body": {"command": "/agent"}}]
    assert from_text("table", to_text("table", match)) == match
