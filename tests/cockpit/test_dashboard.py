"""The panes and their actions, against a real daemon."""

import re
from pathlib import Path

import pytest
from rich.color import Color, ColorSystem

from harness.config import starter
from harness.config.keymap import ACTIONS, THEMES
from harness.config.problems import ConfigError
from harness_tui.editor.screen import Editor
from harness_tui.panes.deliveries import DeliveriesPane
from harness_tui.panes.harnesses import HarnessesPane
from harness_tui.panes.inbox import InboxPane
from harness_tui.panes.queue import QueuePane
from harness_tui.panes.runs import RunsPane
from harness_tui.panes.sources import SourcesPane
from harness_tui.screens.dashboard import Dashboard
from harness_tui.screens.run import ResidentScreen, RunScreen
from harness_tui.theme import own_themes
from tests.channels.scripted import response
from tests.cockpit.driver import SSH, open_cockpit
from tests.support.tables import LISTEN, agent, job, table, webhook


async def test_a_source_changes_state_on_both_screens(rig, channel):
    await rig.start(table("channel", "todos", url=channel.url), job(triggers=["channel.todos"]))
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("Harnesses")
        await cockpit.press("2")
        await cockpit.wait_for("channel.todos", "◆ connected")
        channel.answers |= {"initialize": response(503), "GET": response(503)}
        channel.cut()
        await cockpit.wait_for("channel.todos", "▲ backoff")
        await cockpit.press("1")
        await cockpit.wait_for("channel.todos (backoff)")


async def test_a_burst_is_one_row_whose_count_climbs(rig, home):
    home.hold()
    await rig.serve()
    await rig.deliver()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("review", "running")
        await cockpit.press("3")
        await cockpit.wait_for("OUTCOME")
        await rig.deliver()  # held
        for skipped in (1, 2, 3):
            await rig.deliver()
            await cockpit.wait_for("» skipped", f"{skipped} firing", "overlap")
        await cockpit.wait_for("1 of 2")
        assert "» skipped" in cockpit.selected
        await cockpit.press("1")
        await cockpit.wait_for("3 firings during this run")
        assert re.search(r" 1 +3 ", await cockpit.wait_for("▌review"))


async def test_refused_requests_are_explained_where_their_deliveries_would_be(rig):
    await rig.serve()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("review")
        await cockpit.press("4")
        await cockpit.wait_for("No verified delivery")
        await rig.deliver(headers={"X-Hub-Signature-256": "sha256=" + "0" * 64})
        await cockpit.wait_for("webhook.gh refused 1", "the secrets differ")
        await rig.deliver()
        await cockpit.wait_for("● started", "review run 1")
        await cockpit.press("enter")
        await cockpit.wait_for("working on review.1")


async def test_a_replay_asks_and_then_fires_the_same_event(rig, home):
    await rig.serve()
    await rig.deliver({"number": 7}, id="abc")
    await rig.ended()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("review")
        await cockpit.press("3")
        await cockpit.wait_for("p replay")
        await cockpit.press("p")
        await cockpit.wait_for("Replay run 1?")
        await cockpit.press("y")
        await cockpit.wait_for_toast("review started run 2")
    assert home.event("review", 2)["webhook"]["body"] == {"number": 7}
    assert (await rig.ended(2))["event_id"] == "abc"


async def test_enter_alone_does_not_stop_a_run(rig, home):
    home.hold()
    await rig.serve()
    await rig.deliver()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("review", "● running")
        await cockpit.press("s")
        await cockpit.wait_for("Stop review?")
        await cockpit.press("enter")
        await cockpit.wait_until_gone("Stop review?")
        assert await rig.outcomes() == ["running"]
        for key, question, outcome in (("R", "Restart", "replaced"), ("s", "Stop", "cancelled")):
            run_id = len(await rig.runs())
            await cockpit.wait_for(f"─ review {run_id} ")
            await cockpit.wait_for("R restart")
            await cockpit.press(key)
            await cockpit.wait_for(f"{question} review?")
            await cockpit.press("y")
            assert (await rig.ended(run_id))["outcome"] == outcome
            await home.seen("review", 2)


async def test_keys_that_arrive_together_act_in_order(rig):
    await rig.start(LISTEN, webhook(), job("first"), job("second"), job("third"))
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("third")
        await cockpit.press("j", "z", "j", "/", *"zz")
        await cockpit.wait_for("Nothing matches")
        await cockpit.wait_for_toast("Paused second")
    assert [view["paused"] for view in await rig.call("list")] == [False, True, False]


async def test_a_doubled_answer_closes_one_dialog_and_acts_once(rig):
    await rig.serve()
    await rig.deliver()
    await rig.ended()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("review")
        await cockpit.press("l")
        await cockpit.wait_for("run 1 ended")
        await cockpit.press("p")
        await cockpit.wait_for("Replay run 1?")
        await cockpit.press("y", "y")
        await rig.ended(2)
        await cockpit.wait_for("run 1 ended")
    assert len(await rig.runs()) == 2


async def test_a_thousand_harnesses_can_be_filtered_and_clicked(rig):
    await rig.start(LISTEN, webhook(), *(job(f"h{number}") for number in range(1000)))
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("1 of 1,000")
        await cockpit.press("G")
        await cockpit.wait_for("▌h999")
        await cockpit.press("/", *"h77", "enter")
        await cockpit.wait_for(" of 11 ")
        await cockpit.click("h770")
        await cockpit.wait_for("▌h770")
        await cockpit.click("Sources")
        await cockpit.wait_for("webhook.gh", "listening")


async def test_a_click_sorts_by_a_title_and_opens_the_selected_row(rig):
    await rig.serve()
    await rig.deliver()
    await rig.ended()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("run 1 ended")  # rows can move until the first frames are drawn
        await cockpit.click("▌review")
        await cockpit.click("OUTCOME")
        await cockpit.wait_for("OUTCOME↑")


async def test_enter_lists_a_harness_whose_runs_are_too_old_for_the_snapshot(rig, monkeypatch):
    monkeypatch.setattr("harness.daemon.status.SNAPSHOT_RUNS", 0)
    await rig.serve()
    for run_id in (1, 2):
        await rig.deliver()
        await rig.ended(run_id)
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("review")
        await cockpit.press("enter")
        await cockpit.wait_for(" of 2 ")
        await cockpit.press("escape")
        await cockpit.wait_for("Activity")


async def test_the_palette_switches_profile(rig, home):
    home.hold()
    docs = table("harness", "docs", harness="command", argv=["worker"])
    await rig.start(docs, table("profile", "writing", harnesses=["docs"]))
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("docs", "stopped")
        await cockpit.press(":", *"prof", "enter")
        await cockpit.click("○ writing")
        await cockpit.wait_for("Starts: docs")
        await cockpit.press("y")
        await cockpit.wait_for("docs", "● running")


async def test_a_read_only_cockpit_offers_nothing_that_changes_anything(rig, home):
    home.hold()
    await rig.start(SSH, webhook(), job(), job("gated", approval=True))
    await rig.deliver()
    async with open_cockpit(rig, role="read_only") as cockpit:
        await cockpit.wait_for("read-only")
        await cockpit.wait_for("review", "running")
        for pane, row in (
            ("5", "approval"),
            ("2", "listening"),
            ("3", "running"),
            ("1", "running"),
        ):
            await cockpit.press(pane)
            await cockpit.wait_for("▌", row)
            offered = [ACTIONS[name] for name in cockpit.app.screen.available_actions()]
            assert not [action for action in offered if action.changes or action.local]
        await cockpit.press("s", "D", "e", "z", "+", "?")
        await cockpit.wait_for("Show the sources")
        assert "Delete" not in cockpit.text


async def test_keys_are_remapped_and_even_swapped_by_a_reload(rig):
    await rig.serve()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("r run")
        keys = '[tui]\ntheme = "light"\nkeys = { run = "e", edit = "r", runs = "[" }'
        await rig.reload(LISTEN, webhook(), job(), keys)
        await cockpit.wait_for("e run", "r edit")
        assert cockpit.app.theme == "light"
        await cockpit.press("e")
        await cockpit.wait_for("Run review now?")
        await cockpit.press("y")
        await cockpit.wait_for_toast("review started run 1")


async def test_a_users_key_beats_a_default_whose_action_stays_in_the_palette(rig):
    await rig.start(LISTEN, webhook(), job(), '[tui.keys]\nedit = "z"')
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("z edit")
        await cockpit.choose(":", "pause")
        await cockpit.wait_for("review", "‖ paused")
        await cockpit.press("z")
        await cockpit.wait_for("Edit review")


async def test_an_action_that_lost_its_key_can_be_clicked_where_there_is_no_palette(rig):
    await rig.start(LISTEN, webhook(), job(), '[tui.keys]\nedit = "ctrl+s"\nhelp = "e"')
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("ctrl+s edit", "e help")
        await cockpit.press("ctrl+s")
        await cockpit.wait_for("Nothing has changed")
        await cockpit.fill("description", "mine")
        await cockpit.click("save  esc back")
        await cockpit.wait_for_toast("Saved review")


def test_every_action_is_bound_and_every_binding_has_its_method():
    owners = [Dashboard, RunScreen, ResidentScreen, Editor]
    owners += [InboxPane, HarnessesPane, SourcesPane, RunsPane, DeliveriesPane, QueuePane]
    bound = [(owner, binding.action) for owner in owners for binding in owner.BINDINGS]
    assert {name for _, name in bound} == ACTIONS.keys()
    assert [(owner, name) for owner, name in bound if not hasattr(owner, f"action_{name}")] == []


async def test_a_full_login_over_ssh_is_offered_no_secret_and_no_editor(rig):
    await rig.start(SSH, webhook(), agent())
    async with open_cockpit(rig, role="full") as cockpit:
        await cockpit.wait_for("review")
        await cockpit.press("2")
        await cockpit.wait_for("y copy URL")
        assert (
            not {"add", "send_test", "copy_secret"} & cockpit.app.screen.available_actions().keys()
        )
        await cockpit.press("1", "e")
        await cockpit.wait_for("Nothing has changed")
        await cockpit.fill("prompt", "Look.")
        assert "compose" not in cockpit.app.screen.available_actions()


async def test_a_failure_stays_in_sight_through_a_restart(rig, home):
    home.write("~/exit", "3")
    await rig.serve()
    await rig.deliver()
    await rig.ended()
    await rig.restart()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("▌review", "✗ failed", "exit 3")


@pytest.mark.parametrize("theme", own_themes(only_256=True), ids=lambda theme: theme.name)
def test_on_256_colours_no_two_backgrounds_become_one(theme):
    tints = [theme.variables[role] for role in ("selected", "added", "removed")]
    shades = [theme.background, theme.surface, theme.panel, *tints]
    sent = {Color.parse(shade).downgrade(ColorSystem.EIGHT_BIT).number for shade in shades}
    assert len(sent) == len(shades)


async def test_every_theme_has_our_colours_and_one_can_be_picked(rig):
    await rig.serve()
    async with open_cockpit(rig, (80, 24)) as cockpit:
        await cockpit.wait_for("review")
        for name in THEMES:
            cockpit.app.theme = name
            assert cockpit.app.get_css_variables()["quiet"]
        await cockpit.choose("t", "nord")
        await cockpit.wait_until_gone("Themes")
        assert cockpit.app.theme == "nord"


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ('relaod = "x"', 'no action is named "relaod"; did you mean "reload"?'),
        ('run = "s"\nstop = "s"', 'run and stop would both have "s"'),
        ('run = "j"', "reserved"),
        ('run = "control-x"', "needs one character"),
        ('open = "o"', "cannot be moved"),
        ('save = "w"', "pressed while typing"),
    ],
)
def test_a_key_that_cannot_be_bound_is_a_config_error(home, keys, reason):
    with pytest.raises(ConfigError) as refusal:
        home.load(f"[tui.keys]\n{keys}")
    assert reason in refusal.value.errors[0]


async def test_it_reconnects_and_never_embeds_unasked(rig):
    await rig.serve()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("attached")
        await rig.stop()
        await cockpit.wait_for("Reconnecting")
        await rig.start(LISTEN, webhook(), job("newcomer"))
        await cockpit.wait_for("newcomer", "armed")
        await cockpit.wait_for("attached")
        await rig.stop()
        await cockpit.wait_for("E start a daemon")
        await cockpit.press("E")
        await cockpit.wait_for("embedded")


async def test_a_broken_config_is_shown_until_it_is_mended(rig, home):
    home.configure(job())
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("harness.toml:", "no [webhook.gh] is declared")
        home.configure(webhook(), job())
        await cockpit.wait_for("review", "armed")


async def test_the_starter_config_is_listening_once_it_is_accepted(rig, home, monkeypatch):
    # The starter's own port may be taken on this machine.
    monkeypatch.setattr(starter, "_CONFIG", starter._CONFIG.replace(":8484", ":0"))
    home.config.with_name("hooks.env").unlink()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("Welcome to Harness")
        await cockpit.press(*"starter", "enter")
        await cockpit.wait_for("webhook.hello", "listening")


def test_the_docs_list_every_action_with_its_key():
    docs = (Path(__file__).parents[2] / "docs/cockpit.md").read_text(encoding="utf-8")
    for name, action in ACTIONS.items():
        assert f" {name} `{action.key}`" in docs
