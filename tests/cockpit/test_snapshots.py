"""Every screen and dialog, drawn over a real daemon. `--snapshot-update` redraws `snapshots/`."""

import asyncio
import json
import re
from contextlib import suppress
from pathlib import Path

import pytest
from pytest_textual_snapshot import normalize_svg

from harness.protocol import frames
from harness_tui.navigation import OpenRun
from tests.channels.scripted import response
from tests.cockpit.busy_day import a_busy_day, deliver
from tests.cockpit.seat import SSH, seated
from tests.support.home import until
from tests.support.tables import LISTEN, agent, job, table, webhook

ROOT = Path(__file__).parents[2]
VARYING = {
    rb"127\.0\.0\.1:\d+": b"127.0.0.1:8484",
    rb'"pid": \d+': b'"pid": 4242',
    rb'"host": "[^"]*"': b'"host": "build-1"',
    rb'"approved_by": "[^"]*"': b'"approved_by": "operator"',
    rb"evt_[0-9a-f]{24}": b"evt_" + b"0" * 24,
}
HOSTILE = "[bold red]x[/] [@click=app.quit]y \x1b]0;title\x07\x1b[2J 日本語 \u202e" + "long" * 200


@pytest.fixture(params=[(80, 24), (200, 50)], ids=["80x24", "200x50"])
def size(request):
    return request.param


@pytest.fixture
def shoot(request, size, monkeypatch, tmp_path):
    monkeypatch.setenv("COLORTERM", "truecolor")
    decode = frames.decode

    def steady(data):
        if b'"op": ' not in data[:24]:  # what the daemon says, and not what it is asked
            for pattern, fixed in VARYING.items():
                data = re.sub(pattern, fixed, data)
        return decode(data)

    monkeypatch.setattr(frames, "decode", steady)

    async def shoot(seat, name, *once_it_shows, path=None):
        stored = ROOT / (path or f"snapshots/{name}-{size[0]}x{size[1]}.svg")

        def drawn():
            svg = normalize_svg(seat.app.export_screenshot(simplify=True))
            # For viewers that ignore textLength: Fira Code then fills each cell exactly.
            svg = svg.replace(
                "font-size: 20px", "font-size: 19.825px; font-variant-ligatures: none"
            )
            return svg.replace("<svg ", '<svg xml:space="preserve" ', 1)

        await seat.sees(*once_it_shows)
        if request.config.option.update_snapshots:
            earlier = None
            while earlier != (earlier := drawn()):
                await seat.pilot.pause(0.5)
            stored.write_text(earlier, encoding="utf-8")
            return
        expected = stored.read_text(encoding="utf-8")
        with suppress(TimeoutError):
            async with asyncio.timeout(30):
                while drawn() != expected:
                    await seat.pilot.pause(0.1)
                return
        (tmp_path / stored.name).write_text(drawn(), encoding="utf-8")
        pytest.fail(f"{stored.name} differs from {tmp_path / stored.name}:\n{seat.text}")

    return shoot


async def leave(seat, *, for_one_that_shows="Harnesses"):
    top = seat.app.screen
    await seat.press("escape")
    await until(lambda: seat.app.screen is not top)
    await seat.sees(for_one_that_shows)


@pytest.mark.parametrize("size", [(172, 42)])
async def test_the_picture_in_the_docs(rig, home, channel, size, shoot):
    await a_busy_day(rig, home, channel)
    async with seated(rig, size) as seat:
        await shoot(seat, "picture", "review", "running", path="docs/cockpit.svg")


async def test_a_busy_dashboard(rig, home, channel, size, shoot):
    await a_busy_day(rig, home, channel)
    async with seated(rig, size) as seat:
        await shoot(seat, "harnesses-busy", "review", "running")
        for key, name, phrase in (
            ("s", "choose-run", "Stop which run"),
            ("r", "confirm-run", "Run review now?"),
            ("R", "confirm-restart", "Restart review?"),
            ("D", "confirm-delete", "Delete review?"),
            ("d", "details", "esc closes"),
            ("?", "help", "Keys and marks"),
            ("t", "themes", "Themes"),
            ("P", "profiles", "writing"),
        ):
            await seat.press(key)
            await shoot(seat, name, phrase)
            await leave(seat)
        for opening, title, answer, name, phrase in (
            ("s", "Stop which run", ["enter"], "confirm-stop", "Stop review 76?"),
            ("P", "Profiles", ["enter"], "confirm-profile", "Switch to writing?"),
            (":", "Find a command", "re", "palette", "run "),
        ):
            await seat.press(opening)
            await seat.sees(title)
            await seat.press(*answer)
            await shoot(seat, name, phrase)
            await leave(seat)
        await seat.press("2")
        await shoot(seat, "sources-busy", "LAST EVENT")
        await seat.press("4")
        await shoot(seat, "deliveries-busy", "WHAT BECAME")
        await seat.press("5")
        await shoot(seat, "queue-busy", "WAITS FOR")
        await seat.press("x")
        await shoot(seat, "confirm-cancel", "Cancel this firing?")
        await leave(seat)
        await seat.press("/", *"fix", "enter")
        await seat.sees("A approve")
        await seat.press("A")
        await shoot(seat, "confirm-approve", "Approve this firing?")
        await leave(seat)
        await seat.press("3")
        await shoot(seat, "runs-busy", "OUTCOME")
        await seat.press("/", *"redis fail")
        await shoot(seat, "runs-filtered", "/redis fail")
        await seat.press("escape", "1", "j")
        seat.app.theme = "light"
        await shoot(seat, "harnesses-light", "▌fix")


async def test_runs_one_by_one(rig, home, channel, size, shoot):
    await a_busy_day(rig, home, channel)
    async with seated(rig, size) as seat:
        for name, run_id, picture, phrase in (
            ("review", 77, "run-live", "following"),
            ("review", 75, "run-failed", "run 75 ended"),
            ("review", 78, "run-skipped", "superseded"),
            ("fix", 1, "run-diff", "run 1 ended"),
        ):
            seat.app.post_message(OpenRun(name, run_id, replace=picture != "run-live"))
            await shoot(seat, picture, phrase)
        await seat.press("-")
        await shoot(seat, "run-folded", "⋯")
        for name, phrase in (("event", "action"), ("prompt", "#71."), ("record", "approved")):
            await seat.press("tab")
            if size[0] == 80:  # a wide terminal shows them all at once
                await shoot(seat, f"run-{name}", phrase)
        await seat.press("tab", "v", "/", *"pytest", "enter")
        await shoot(seat, "run-raw-search", "/pytest")
        await seat.press("p")
        await shoot(seat, "confirm-replay", "Replay run 1?")


async def test_the_editor(rig, home, size, shoot):
    backup = job("backup", description="Copies the database", schedule="30 2 * * *")
    await rig.start(LISTEN, webhook(), backup, agent())
    async with seated(rig, size) as seat:
        await seat.sees("backup")
        await seat.press("e")
        await seat.sees("next windows")
        await seat.fill("schedule", "0 9 * * 1-5")
        await shoot(seat, "editor-changed", '+schedule = "0 9')
        await seat.fill("schedule", "soon")
        await shoot(seat, "editor-failing", "✗ schedule:")
        await seat.press("escape")
        await shoot(seat, "confirm-discard", "Discard your changes?")
        await seat.press("y")
        await seat.sees("Activity")
        await seat.press("c")
        await shoot(seat, "editor-new", "Give it a name")


async def test_with_no_config(rig, home, size, shoot):
    async with seated(rig, size) as seat:
        await shoot(seat, "welcome", "Welcome to Harness")
        await seat.press("enter")
        await shoot(seat, "add-recipe", "Add the review recipe")
        await leave(seat)
        await shoot(seat, "harnesses-no-config", "There is no config yet")
        home.configure("# Nothing yet.")
        await seat.press("ctrl+r")
        await shoot(seat, "harnesses-empty", "No harnesses yet")
        for key, name, phrase in (
            ("2", "sources", "No sources"),
            ("3", "runs", "Nothing has run"),
            ("4", "deliveries", "No verified"),
            ("5", "queue", "Nothing is held"),
        ):
            await seat.press(key)
            await shoot(seat, f"{name}-empty", phrase)
        await seat.press("q")
        await shoot(seat, "confirm-quit", "Quit?")


async def test_adding(rig, home, size, shoot):
    await rig.start(LISTEN)
    async with seated(rig, size) as seat:
        await seat.sees("No harnesses yet")
        await seat.choose("+", "webhook")
        await seat.fill("name", "github")
        await shoot(seat, "add-webhook", "Add a webhook")
        await seat.press("ctrl+s")
        await shoot(seat, "added-webhook", "Added webhook.github")
        await leave(seat)
        await seat.choose("+", "triage")
        await seat.fill("agent_key", "a-dummy-key")
        seat.app.screen.query_one("Checkbox").value = False
        await seat.press("ctrl+s")
        await shoot(seat, "confirm-recipe", "Add triage?")


async def test_workers(rig, home, size, shoot):
    """The workers are told to the cockpit as a daemon would, since real ones need Temporal."""
    await rig.serve()
    heard = {"pool": "gpu", "slots": 2, "runs": [], "last_heard_at": "2030-01-07T11:59:58Z"}
    workers = [
        heard | {"name": "rack-1", "state": "ready"},
        heard | {"name": "rack-2", "state": "silent", "last_heard_at": "2030-01-07T11:52:00Z"},
        heard | {"name": "laptop", "state": "refused", "error": "it has another key", "slots": 0},
    ]
    async with seated(rig, size) as seat:
        await seat.sees("review")
        assert "Workers" not in seat.text
        seat.app.session.receive({"type": "workers_updated", "workers": workers})
        await seat.press("6")
        await shoot(seat, "workers", "rack-2", "silent")


async def test_with_a_broken_config(rig, home, size, shoot):
    home.configure(webhook(), job(triggers=["webhook.hg"], timeuot="1h"))
    async with seated(rig, size) as seat:
        await shoot(seat, "no-daemon", "unknown key")


async def test_when_things_fail(rig, home, channel, size, shoot):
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
    async with seated(rig, size, role="read_only") as seat:
        await shoot(seat, "harnesses-read-only", "✗ failed")
    async with seated(rig, size) as seat:
        await seat.sees("✗ failed")
        await seat.press("l")
        await shoot(seat, "run-hostile", "ended: failed")
        await leave(seat)
        home.configure(*config, "[harness.half]")
        await seat.press("ctrl+r")
        await shoot(seat, "harnesses-failing", "Config rejected")
        for key, name, phrase in (
            ("2", "sources-failing", "last error"),
            ("3", "runs-failing", "OUTCOME"),
            ("4", "deliveries-failing", "[i]push"),
            ("!", "problems", "harness.half"),
        ):
            await seat.press(key)
            await shoot(seat, name, phrase)
        await leave(seat)
        await seat.press("1")
        await rig.stop()
        await shoot(seat, "daemon-gone", "Reconnecting")
