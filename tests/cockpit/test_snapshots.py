"""Every screen and dialog, drawn over a real daemon. `--snapshot-update` redraws `snapshots/`."""

import json
import re

import pytest

from harness_tui.navigation import OpenRun
from tests.channels.scripted import response
from tests.cockpit.busy_day import deliver, start_busy_day
from tests.cockpit.driver import SSH, open_cockpit
from tests.support.home import until
from tests.support.tables import LISTEN, agent, job, table, webhook

HOSTILE = "[bold red]x[/] [@click=app.quit]y \x1b]0;title\x07\x1b[2J 日本語 \u202e" + "long" * 200


async def go_back(cockpit):
    top = cockpit.app.screen
    await cockpit.press("escape")
    await until(lambda: cockpit.app.screen is not top)
    await cockpit.wait_for("Harnesses")


@pytest.mark.parametrize("size", [(172, 42)])
async def test_the_picture_in_the_docs(rig, home, channel, size, check_snapshot):
    await start_busy_day(rig, home, channel)
    async with open_cockpit(rig, size) as cockpit:
        await check_snapshot(cockpit, "picture", "review", "running", path="docs/cockpit.svg")


async def test_a_busy_dashboard(rig, home, channel, size, check_snapshot):
    await start_busy_day(rig, home, channel)
    async with open_cockpit(rig, size) as cockpit:
        await check_snapshot(cockpit, "harnesses-busy", "review", "running")
        for key, name, phrase in (
            ("s", "choose-run", "Stop which run"),
            ("D", "confirm-delete", "Delete review?"),
            ("d", "details", "esc closes"),
            ("?", "help", "Keys and marks"),
        ):
            await cockpit.press(key)
            await check_snapshot(cockpit, name, phrase)
            await go_back(cockpit)
        for opening, title, answer, name, phrase in (
            ("s", "Stop which run", ["enter"], "confirm-stop", "Stop review 76?"),
            (":", "Find a command", "re", "palette", "run "),
        ):
            await cockpit.press(opening)
            await cockpit.wait_for(title)
            await cockpit.press(*answer)
            await check_snapshot(cockpit, name, phrase)
            await go_back(cockpit)
        await cockpit.press("2")
        await check_snapshot(cockpit, "sources-busy", "LAST EVENT")
        await cockpit.press("4")
        await check_snapshot(cockpit, "deliveries-busy", "WHAT BECAME")
        await cockpit.press("5")
        await check_snapshot(cockpit, "queue-busy", "WAITS FOR")
        await cockpit.press("3")
        await cockpit.wait_for("OUTCOME")
        await cockpit.press("j", "j", "j")
        await check_snapshot(cockpit, "runs-busy", "OUTCOME")
        await cockpit.press("/", *"failed")
        await check_snapshot(cockpit, "runs-filtered", "/failed")
        await cockpit.press("escape", "1", "j")
        cockpit.app.theme = "light"
        await check_snapshot(cockpit, "harnesses-light", "▌fix")


async def test_runs_one_by_one(rig, home, channel, size, check_snapshot):
    await start_busy_day(rig, home, channel)
    log = home.job_file("fix", "1.log")  # its own lines are stamped by the real clock
    log.write_text(
        re.sub(r"\[harness .*?\]", "[harness 2030-01-07T12:02:09.000Z]", log.read_text())
    )
    async with open_cockpit(rig, size) as cockpit:
        for name, run_id, picture, phrase in (
            ("review", 77, "run-live", "following"),
            ("review", 75, "run-failed", "run 75 ended"),
            ("review", 78, "run-skipped", "superseded"),
            ("fix", 1, "run-diff", "run 1 ended"),
        ):
            cockpit.app.post_message(OpenRun(name, run_id, replace=picture != "run-live"))
            await check_snapshot(cockpit, picture, phrase)
        await cockpit.press("-")
        await check_snapshot(cockpit, "run-folded", "⋯")
        await cockpit.press("tab")  # past the result
        for name, phrase in (("event", "action"), ("prompt", "#71."), ("record", "approved")):
            await cockpit.press("tab")
            if size[0] == 80:  # a wide terminal shows them all at once
                await check_snapshot(cockpit, f"run-{name}", phrase)
        await cockpit.press("tab", "v", "/", *"pytest", "enter")
        await check_snapshot(cockpit, "run-raw-search", "/pytest")


async def test_the_editor(rig, home, size, check_snapshot):
    backup = job("backup", description="Copies the database", schedule="30 2 * * *")
    await rig.start(LISTEN, webhook(), backup, agent())
    async with open_cockpit(rig, size) as cockpit:
        await cockpit.wait_for("backup")
        await cockpit.press("e")
        await cockpit.wait_for("next windows")
        await cockpit.fill("schedule", "0 9 * * 1-5")
        await check_snapshot(cockpit, "editor-changed", '+schedule = "0 9')
        await cockpit.fill("schedule", "soon")
        await check_snapshot(cockpit, "editor-failing", "✗ schedule:")
        await cockpit.press("escape", "y")
        await cockpit.wait_for("Activity")
        await cockpit.press("c")
        await check_snapshot(cockpit, "editor-new", "Give it a name")


async def test_with_no_config(rig, home, size, check_snapshot):
    async with open_cockpit(rig, size) as cockpit:
        await check_snapshot(cockpit, "welcome", "Welcome to Harness")
        await cockpit.press("enter")
        await check_snapshot(cockpit, "add-recipe", "Add the review recipe")
        await go_back(cockpit)
        await check_snapshot(cockpit, "harnesses-no-config", "There is no config yet")
        await cockpit.press("q")
        await check_snapshot(cockpit, "confirm-quit", "Quit?")


async def test_adding(rig, home, size, check_snapshot):
    await rig.start(LISTEN)
    async with open_cockpit(rig, size) as cockpit:
        await cockpit.wait_for("No harnesses yet")
        await cockpit.choose("+", "webhook")
        await cockpit.fill("name", "github")
        await check_snapshot(cockpit, "add-webhook", "Add a webhook")
        await cockpit.press("ctrl+s")
        await check_snapshot(cockpit, "added-webhook", "Added webhook.github")
        await go_back(cockpit)
        await cockpit.choose("+", "triage")
        await cockpit.fill("agent_key", "a-dummy-key")
        cockpit.app.screen.query_one("Checkbox").value = False
        await cockpit.press("ctrl+s")
        await check_snapshot(cockpit, "confirm-recipe", "Add triage?")


async def test_workers(rig, home, size, check_snapshot):
    """The test sends the event itself, since real workers need Temporal."""
    await rig.serve()
    heard = {"pool": "gpu", "slots": 2, "runs": [], "last_heard_at": "2030-01-07T11:59:58Z"}
    workers = [
        heard | {"name": "rack-1", "state": "ready"},
        heard | {"name": "rack-2", "state": "silent", "last_heard_at": "2030-01-07T11:52:00Z"},
        heard | {"name": "laptop", "state": "refused", "error": "it has another key", "slots": 0},
    ]
    async with open_cockpit(rig, size) as cockpit:
        await cockpit.wait_for("review")
        assert "Workers" not in cockpit.text
        cockpit.app.session.receive({"type": "workers_updated", "workers": workers})
        await cockpit.press("6")
        await check_snapshot(cockpit, "workers", "rack-2", "silent")


async def test_with_a_broken_config(rig, home, size, check_snapshot):
    home.configure(webhook(), job(triggers=["webhook.hg"], timeuot="1h"))
    async with open_cockpit(rig, size) as cockpit:
        await check_snapshot(cockpit, "no-daemon", "unknown key")


async def test_when_things_fail(rig, home, channel, size, check_snapshot):
    channel.answers["initialize"] = response(503)
    config = (
        SSH,
        table("channel", "todos", url=channel.url),
        webhook(),
        webhook("spare"),
        job("a-name-of-the-greatest-length-" + "x" * 34) + f"description = {json.dumps(HOSTILE)}",
        job("triage", triggers=["channel.todos"], operating_hours="Sat 09:00-10:00"),
    )
    home.write("~/stdout", f"\x1b[31mred\x1b[0m\ttabbed\r\n{HOSTILE}\n".encode() + b"\xff\x00\n")
    home.write("~/exit", "3")
    await rig.start(*config)
    await deliver(rig, {HOSTILE: HOSTILE}, id="[b]id[/b]", event="[i]push")
    await rig.reaches("failed", "a-name-of-the-greatest-length-" + "x" * 34)
    await until(lambda: rig.daemon.engine.sources.by_reference["channel.todos"].last_error)
    async with open_cockpit(rig, size, role="read_only") as cockpit:
        await check_snapshot(cockpit, "harnesses-read-only", "✗ failed")
    async with open_cockpit(rig, size) as cockpit:
        await cockpit.wait_for("✗ failed")
        await cockpit.press("l")
        await check_snapshot(cockpit, "run-hostile", "ended: failed")
        await go_back(cockpit)
        home.configure(*config, "[harness.half]")
        await cockpit.press("ctrl+r")
        await check_snapshot(cockpit, "harnesses-failing", "Config rejected")
        for key, name, phrase in (
            ("2", "sources-failing", "last error"),
            ("4", "deliveries-failing", "[i]push"),
            ("!", "problems", "harness.half"),
        ):
            await cockpit.press(key)
            await check_snapshot(cockpit, name, phrase)
        await go_back(cockpit)
        await cockpit.press("1")
        await rig.stop()
        await check_snapshot(cockpit, "daemon-gone", "Reconnecting")
