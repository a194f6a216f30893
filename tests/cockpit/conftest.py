import asyncio
import os
import re
from contextlib import suppress
from pathlib import Path

import pytest
from pytest_textual_snapshot import normalize_svg
from textual.css.stylesheet import Stylesheet

from harness.protocol import frames
from tests.channels.scripted import ScriptedServer

ROOT = Path(__file__).parents[2]
SMALL_ONLY = (
    *("choose-run", "confirm-delete", "confirm-stop", "confirm-quit", "confirm-recipe", "details"),
    *("palette", "problems", "welcome", "add-recipe", "add-webhook", "added-webhook", "no-daemon"),
    *("harnesses-no-config", "harnesses-read-only", "daemon-gone", "editor-new", "editor-failing"),
    *("deliveries-failing", "run-skipped", "run-folded"),
)
"""A large terminal shows nothing more of these."""
VARYING = {
    rb"127\.0\.0\.1:\d+": b"127.0.0.1:8484",
    rb'"pid": \d+': b'"pid": 4242',
    rb'"host": "[^"]*"': b'"host": "build-1"',
    rb'"approved_by": "[^"]*"': b'"approved_by": "operator"',
    rb'"who": "[^"]*"': b'"who": "operator"',
    rb"evt_[0-9a-f]{24}": b"evt_" + b"0" * 24,
}


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, home):
    """Nothing of this machine's terminal or home folder reaches a cockpit."""
    for name in [name for name in os.environ if name.startswith(("TEXTUAL", "NO_COLOR"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home.path))


@pytest.fixture(scope="package", autouse=True)
def shared_stylesheets():
    """Each cockpit would parse the same CSS three times, which is a tenth of a test."""
    parse, parsed = Stylesheet._parse_rules, {}

    def parse_once(stylesheet, css, **details):
        key = (css, *details.values(), *stylesheet._variables.items())
        if key not in parsed:
            parsed[key] = parse(stylesheet, css, **details)
        return parsed[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stylesheet, "_parse_rules", parse_once)
        yield


@pytest.fixture
async def channel(rig):
    async with ScriptedServer() as server:
        yield server
        await rig.stop()


@pytest.fixture(params=[(80, 24), (200, 50)], ids=["80x24", "200x50"])
def size(request):
    return request.param


@pytest.fixture
def check_snapshot(request, size, monkeypatch, tmp_path):
    monkeypatch.setenv("COLORTERM", "truecolor")
    decode = frames.decode

    def normalized(data):
        if b'"op": ' not in data[:24]:  # the daemon's replies and events, not requests
            for pattern, fixed in VARYING.items():
                data = re.sub(pattern, fixed, data)
        return decode(data)

    monkeypatch.setattr(frames, "decode", normalized)

    async def check_snapshot(cockpit, name, *phrases, path=None):
        stored = ROOT / (path or f"snapshots/{name}-{size[0]}x{size[1]}.svg")

        def drawn():
            svg = normalize_svg(cockpit.app.export_screenshot(simplify=True))
            # For viewers that ignore textLength: Fira Code then fills each cell exactly.
            svg = svg.replace(
                "font-size: 20px", "font-size: 19.825px; font-variant-ligatures: none"
            )
            return svg.replace("<svg ", '<svg xml:space="preserve" ', 1)

        await cockpit.wait_for(*phrases)
        if name in SMALL_ONLY and size != (80, 24):
            return
        if request.config.option.update_snapshots:
            earlier = None
            while earlier != (earlier := drawn()):
                await cockpit.pilot.pause(0.5)
            stored.write_text(earlier, encoding="utf-8")
            return
        expected = stored.read_text(encoding="utf-8")
        with suppress(TimeoutError):
            async with asyncio.timeout(30):
                while drawn() != expected:
                    await cockpit.pilot.pause(0.1)
                return
        (tmp_path / stored.name).write_text(drawn(), encoding="utf-8")
        pytest.fail(f"{stored.name} differs from {tmp_path / stored.name}:\n{cockpit.text}")

    return check_snapshot
