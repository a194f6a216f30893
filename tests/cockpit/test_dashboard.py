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
from harness_tui.panes.queue import QueuePane
from harness_tui.panes.runs import RunsPane
from harness_tui.panes.sources import SourcesPane
from harness_tui.screens.dashboard import Dashboard
from harness_tui.screens.run import ResidentScreen, RunScreen
from harness_tui.theme import own_themes
from tests.channels.scripted import response
from tests.cockpit.seat import SSH, seated
from tests.support.tables import LISTEN, agent, job, table, webhook


async def test_a_source_changes_state_on_both_screens(rig, channel):
    await rig.start(table("channel", "todos", url=channel.url), job(triggers=["channel.todos"]))
    async with seated(rig) as seat:
        await seat.sees("Harnesses")
        await seat.press("2")
        await seat.sees("channel.todos", "◆ connected")
        channel.answers |= {"initialize": response(503), "GET": response(503)}
        channel.cut()
        await seat.sees("channel.todos", "▲ backoff")
        await seat.press("1")
        await seat.sees("channel.todos (backoff)")


async def test_a_burst_is_one_row_whose_count_climbs(rig, home):
    home.hold()
    await rig.serve()
    await rig.deliver()
    async with seated(rig) as seat:
        await seat.sees("review", "running")
        await seat.press("3")
        await seat.sees("OUTCOME")
        await rig.deliver()  # held
        for skipped in (1, 2, 3):
            await rig.deliver()
            await seat.sees("» skipped", f"{skipped} firing", "overlap")
        await seat.sees("1 of 2")
        assert "» skipped" in seat.selected
        await seat.press("1")
        await seat.sees("3 firings during this run")
        assert re.search(r" 1 +3 ", await seat.sees("▌review"))


async def test_refused_requests_are_explained_where_their_deliveries_would_be(rig):
    await rig.serve()
    async with seated(rig) as seat:
        await seat.sees("review")
        await seat.press("4")
        await seat.sees("No verified delivery")
        await rig.deliver(headers={"X-Hub-Signature-256": "sha256=" + "0" * 64})
        await seat.sees("webhook.gh refused 1", "the secrets differ")
        await rig.deliver()
        await seat.sees("● started", "review run 1")
        await seat.press("enter")
        await seat.sees("working on review.1")


async def test_a_replay_asks_and_then_fires_the_same_event(rig, home):
    await rig.serve()
    await rig.deliver({"number": 7}, id="abc")
    await rig.ended()
    async with seated(rig) as seat:
        await seat.sees("review")
        await seat.press("3")
        await seat.sees("p replay")
        await seat.press("p")
        await seat.sees("Replay run 1?")
        await seat.press("y")
        await seat.is_told("review started run 2")
    assert home.event("review", 2)["webhook"]["body"] == {"number": 7}
    assert (await rig.ended(2))["event_id"] == "abc"


async def test_enter_alone_does_not_stop_a_run(rig, home):
    home.hold()
    await rig.serve()
    await rig.deliver()
    async with seated(rig) as seat:
        await seat.sees("review", "● running")
        await seat.press("s")
        await seat.sees("Stop review?")
        await seat.press("enter")
        await seat.misses("Stop review?")
        assert await rig.outcomes() == ["running"]
        for key, question, outcome in (("R", "Restart", "replaced"), ("s", "Stop", "cancelled")):
            run_id = len(await rig.runs())
            await seat.sees(f"─ review {run_id} ")
            await seat.sees("R restart")
            await seat.press(key)
            await seat.sees(f"{question} review?")
            await seat.press("y")
            assert (await rig.ended(run_id))["outcome"] == outcome
            await home.seen("review", 2)


async def test_keys_that_arrive_together_act_in_order(rig):
    await rig.start(LISTEN, webhook(), job("first"), job("second"), job("third"))
    async with seated(rig) as seat:
        await seat.sees("third")
        await seat.press("j", "z", "j", "/", *"zz")
        await seat.sees("Nothing matches")
        await seat.is_told("Paused second")
    assert [view["paused"] for view in await rig.call("list")] == [False, True, False]


async def test_a_doubled_answer_closes_one_dialog_and_acts_once(rig):
    await rig.serve()
    await rig.deliver()
    await rig.ended()
    async with seated(rig) as seat:
        await seat.sees("review")
        await seat.press("l")
        await seat.sees("run 1 ended")
        await seat.press("p")
        await seat.sees("Replay run 1?")
        await seat.press("y", "y")
        await rig.ended(2)
        await seat.sees("run 1 ended")
    assert len(await rig.runs()) == 2


async def test_a_thousand_harnesses_can_be_filtered_and_clicked(rig):
    await rig.start(LISTEN, webhook(), *(job(f"h{number}") for number in range(1000)))
    async with seated(rig) as seat:
        await seat.sees("1 of 1,000")
        await seat.press("G")
        await seat.sees("▌h999")
        await seat.press("/", *"h77", "enter")
        await seat.sees(" of 11 ")
        await seat.click("h770")
        await seat.sees("▌h770")
        await seat.click("Sources")
        await seat.sees("webhook.gh", "listening")


async def test_enter_lists_a_harness_whose_runs_are_too_old_for_the_snapshot(rig, monkeypatch):
    monkeypatch.setattr("harness.daemon.status.SNAPSHOT_RUNS", 0)
    await rig.serve()
    for run_id in (1, 2):
        await rig.deliver()
        await rig.ended(run_id)
    async with seated(rig) as seat:
        await seat.sees("review")
        await seat.press("enter")
        await seat.sees(" of 2 ")
        await seat.press("escape")
        await seat.sees("Activity")


async def test_the_palette_switches_profile(rig, home):
    home.hold()
    docs = table("harness", "docs", harness="command", argv=["worker"])
    await rig.start(docs, table("profile", "writing", harnesses=["docs"]))
    async with seated(rig) as seat:
        await seat.sees("docs", "stopped")
        await seat.press(":", *"prof", "enter")
        await seat.click("○ writing")
        await seat.sees("Starts: docs")
        await seat.press("y")
        await seat.sees("docs", "● running")


async def test_a_read_only_cockpit_offers_nothing_that_changes_anything(rig, home):
    home.hold()
    await rig.start(SSH, webhook(), job(), job("gated", approval=True))
    await rig.deliver()
    async with seated(rig, role="read_only") as seat:
        await seat.sees("read-only")
        await seat.sees("review", "running")
        for pane, row in (
            ("5", "approval"),
            ("2", "listening"),
            ("3", "running"),
            ("1", "running"),
        ):
            await seat.press(pane)
            await seat.sees("▌", row)
            offered = [ACTIONS[name] for name in seat.app.screen.available_actions()]
            assert not [action for action in offered if action.changes or action.local]
        await seat.press("s", "D", "e", "z", "+", "?")
        await seat.sees("Show the sources")
        assert "Delete" not in seat.text


async def test_keys_are_remapped_and_even_swapped_by_a_reload(rig):
    await rig.serve()
    async with seated(rig) as seat:
        await seat.sees("r run")
        keys = '[tui]\ntheme = "light"\nkeys = { run = "e", edit = "r", runs = "[" }'
        await rig.reload(LISTEN, webhook(), job(), keys)
        await seat.sees("e run", "r edit")
        assert seat.app.theme == "light"
        await seat.press("e")
        await seat.sees("Run review now?")
        await seat.press("y")
        await seat.is_told("review started run 1")


async def test_a_users_key_beats_a_default_whose_action_stays_in_the_palette(rig):
    await rig.start(LISTEN, webhook(), job(), '[tui.keys]\nedit = "z"')
    async with seated(rig) as seat:
        await seat.sees("z edit")
        await seat.choose(":", "pause")
        await seat.sees("review", "‖ paused")
        await seat.press("z")
        await seat.sees("Edit review")


async def test_an_action_that_lost_its_key_can_be_clicked_where_there_is_no_palette(rig):
    await rig.start(LISTEN, webhook(), job(), '[tui.keys]\nedit = "ctrl+s"\nhelp = "e"')
    async with seated(rig) as seat:
        await seat.sees("ctrl+s edit", "e help")
        await seat.press("ctrl+s")
        await seat.sees("Nothing has changed")
        await seat.fill("description", "mine")
        await seat.click("save  esc back")
        await seat.is_told("Saved review")


def test_every_action_is_bound_and_every_binding_has_its_method():
    owners = [Dashboard, RunScreen, ResidentScreen, Editor]
    owners += [HarnessesPane, SourcesPane, RunsPane, DeliveriesPane, QueuePane]
    bound = [(owner, binding.action) for owner in owners for binding in owner.BINDINGS]
    assert {name for _, name in bound} == ACTIONS.keys()
    assert [(owner, name) for owner, name in bound if not hasattr(owner, f"action_{name}")] == []


async def test_a_full_login_over_ssh_is_offered_no_secret_and_no_editor(rig):
    await rig.start(SSH, webhook(), agent())
    async with seated(rig, role="full") as seat:
        await seat.sees("review")
        await seat.press("2")
        await seat.sees("y copy URL")
        assert not {"add", "send_test", "copy_secret"} & seat.app.screen.available_actions().keys()
        await seat.press("1", "e")
        await seat.sees("Nothing has changed")
        await seat.fill("prompt", "Look.")
        assert "compose" not in seat.app.screen.available_actions()


async def test_a_failure_stays_in_sight_through_a_restart(rig, home):
    home.write("~/exit", "3")
    await rig.serve()
    await rig.deliver()
    await rig.ended()
    await rig.restart()
    async with seated(rig) as seat:
        await seat.sees("▌review", "✗ failed", "exit 3")


@pytest.mark.parametrize("theme", own_themes(only_256=True), ids=lambda theme: theme.name)
def test_on_256_colours_no_two_backgrounds_become_one(theme):
    tints = [theme.variables[role] for role in ("selected", "added", "removed")]
    shades = [theme.background, theme.surface, theme.panel, *tints]
    sent = {Color.parse(shade).downgrade(ColorSystem.EIGHT_BIT).number for shade in shades}
    assert len(sent) == len(shades)


async def test_every_theme_has_our_colours_and_one_can_be_picked(rig):
    await rig.serve()
    async with seated(rig, (80, 24)) as seat:
        await seat.sees("review")
        for name in THEMES:
            seat.app.theme = name
            assert seat.app.get_css_variables()["quiet"]
        await seat.choose("t", "nord")
        await seat.misses("Themes")
        assert seat.app.theme == "nord"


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
    async with seated(rig) as seat:
        await seat.sees("attached")
        await rig.stop()
        await seat.sees("Reconnecting")
        await rig.start(LISTEN, webhook(), job("newcomer"))
        await seat.sees("newcomer", "armed")
        await seat.sees("attached")
        await rig.stop()
        await seat.sees("E start a daemon")
        await seat.press("E")
        await seat.sees("embedded")


async def test_a_broken_config_is_shown_until_it_is_mended(rig, home):
    home.configure(job())
    async with seated(rig) as seat:
        await seat.sees("harness.toml:", "no [webhook.gh] is declared")
        home.configure(webhook(), job())
        await seat.sees("review", "armed")


async def test_the_starter_config_is_listening_once_it_is_accepted(rig, home, monkeypatch):
    # The starter's own port may be taken on this machine.
    monkeypatch.setattr(starter, "_CONFIG", starter._CONFIG.replace(":8484", ":0"))
    home.config.with_name("hooks.env").unlink()
    async with seated(rig) as seat:
        await seat.sees("Welcome to Harness")
        await seat.press(*"starter", "enter")
        await seat.sees("webhook.hello", "listening")


def test_the_docs_list_every_action_with_its_key():
    docs = (Path(__file__).parents[2] / "docs/cockpit.md").read_text(encoding="utf-8")
    for name, action in ACTIONS.items():
        assert f"| `{action.key}` | `{name}` | {action.help} |" in docs
