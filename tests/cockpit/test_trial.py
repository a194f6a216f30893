"""Trying a change from the editor, and reading the report."""

import json
from contextlib import asynccontextmanager

import pytest

from harness.demo import agent as demo
from harness.demo.demo_home import forge_event
from harness.demo.forge_steps import decided, review_facts
from harness.trials.report import build_report
from harness_tui.views.trial import total_rows
from tests.agents.streams import lines
from tests.cockpit.busy_day import deliver
from tests.cockpit.driver import SSH, open_cockpit
from tests.execution.bench import install, shell
from tests.support.tables import LISTEN, agent, webhook
from tests.trials.test_report import trial
from tests.trials.trying import costs, ended, history

PROMPT = "Skip minor points. Check the tests."


@asynccontextmanager
async def editing(rig, size=(120, 40), role=None):
    async with open_cockpit(rig, size, role=role) as cockpit:
        await cockpit.wait_for("review")
        await cockpit.press("e")
        await cockpit.wait_for("ctrl+r try")
        await cockpit.fill("prompt", PROMPT)
        await cockpit.wait_for("+prompt")
        await cockpit.press("ctrl+r")
        await cockpit.wait_for("on which events?")
        yield cockpit


async def start_with_history(rig, *, over_ssh=False):
    await rig.start(SSH if over_ssh else LISTEN, webhook(), agent())
    costs(rig.home, 0.25, "The old answer.")
    await history(rig, 2)


@pytest.mark.parametrize("role", [None, "full"], ids=["local", "over SSH"])
async def test_the_unsaved_prompt_is_tried_once_agreed_to(rig, home, role):
    await start_with_history(rig, over_ssh=role)
    config = home.config.read_text()
    costs(home, 0.1, "The [b]new\x1b[2J answer.")
    async with editing(rig, role=role) as cockpit:
        await cockpit.press("enter")
        await cockpit.wait_for("about $0.50")
        await cockpit.wait_for("It has no sandbox")
        await cockpit.press("enter")
        await cockpit.wait_until_gone("Start a trial?")
        assert await rig.call("trials") == []

        await cockpit.press("ctrl+r")
        await cockpit.wait_for("on which events?")
        await cockpit.press("enter")
        await cockpit.wait_for("Start a trial?")
        await cockpit.press("y")
        await cockpit.wait_for("finished", "2 of 2 runs, $0.20")
        await cockpit.wait_for("The old answer.", "The [b]new")
        await cockpit.press("enter")
        await cockpit.wait_for("review@1")
        await cockpit.press("escape")
        await cockpit.wait_for("Each event")
        await cockpit.press("escape")
        await cockpit.wait_for("+prompt")
    assert (await home.seen("review@1", 1))["argv"][-1] == PROMPT
    assert home.config.read_text() == config


async def test_a_trial_goes_on_when_left_and_can_be_opened_again_and_stopped(rig, home):
    await start_with_history(rig)
    home.hold()
    async with editing(rig) as cockpit:
        await cockpit.press("enter")
        await cockpit.wait_for("Start a trial?")
        await cockpit.press("y")
        await cockpit.wait_for("not started")
        await cockpit.wait_for("$0.25", "running")
        await cockpit.press("enter")
        await cockpit.wait_for("review@1 1")
        home.release("review@1", 1)
        await cockpit.wait_for("✓ success", "Result")
        await cockpit.press("escape")
        await cockpit.wait_for("Each event")
        await cockpit.press("escape")
        await cockpit.wait_for_toast("Trial 1 goes on")
        await cockpit.press("ctrl+r")
        await cockpit.wait_for("Open trial 1")
        await cockpit.press(*"open", "enter")
        await cockpit.wait_for("s stop")
        await cockpit.press("s")
        await cockpit.wait_for("Stop trial 1?")
        await cockpit.press("y")
        await cockpit.wait_for("stopped", "1 of 2 runs")
    assert (await ended(rig))["state"] == "stopped"


def test_totals_that_are_too_wide_for_a_table_list_the_differences_first():
    report = build_report(trial([[1, 2]], unchanged=[[5, 6]]))
    rows = [row.plain for row in total_rows(report, 60)]
    assert (rows[0], rows[3]) == ("cost · lower", "  trial      $1.50 ($1.00 to $2.00)")


async def test_a_read_only_key_is_told_why_it_cannot(rig, home):
    await start_with_history(rig, over_ssh=True)
    async with open_cockpit(rig, role="read_only") as cockpit:
        await cockpit.wait_for("review")
        await cockpit.press("e")
        await cockpit.wait_for_toast("read-only")
        assert cockpit.app.session.refusal("try") == "This login's key is read-only."


async def test_snapshots(rig, home, size, check_snapshot):
    install(home, "cp")
    before = [shell('cp ~/facts "$HARNESS_FACTS_FILE"')]
    await rig.start(LISTEN, webhook(subject="auto"), agent(before=before))
    numbers = [1, 2, 3, 4, 5]

    def prepare(number, prompt=""):
        """What the next run prints, and what its before step leaves."""
        facts = decided(review_facts(number, [*demo.review(number)][-1]["result"]))
        facts |= {"original_findings": facts["findings"], "is_out_of_date": False}
        home.write("~/facts", json.dumps(facts))
        home.write("~/stdout", lines(*demo.review(number, prompt)))

    home.hold()
    for run_id, number in enumerate(reversed(numbers), 1):
        prepare(number)
        await deliver(rig, forge_event(number))
        await home.seen("review", run_id)
        await rig.clock.advance(40 + 9 * number)
        home.release("review", run_id)
        await rig.ended(run_id)
    async with editing(rig, size) as cockpit:
        await cockpit.press("enter")
        await cockpit.wait_for("Start a trial?")
        prepare(1, PROMPT)
        await cockpit.press("y")
        for number in numbers:
            await home.seen("review@1", number)
            await rig.clock.advance(31 + 8 * number)
            prepare(number + 1, PROMPT)
            home.release("review@1", number)
        await check_snapshot(cockpit, "trial", "finished")
        if size == (80, 24):
            await cockpit.press("tab", "tab")
            await check_snapshot(cockpit, "trial-totals", "In total")
