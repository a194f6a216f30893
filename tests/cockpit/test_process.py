"""`harness tui` as a process on a terminal: attached or embedded, and each way to exit."""

import signal
import sys

import pytest

from tests.cockpit.terminal import LEAVES_THE_ALTERNATE_SCREEN, run_in_terminal
from tests.support.processes import is_alive
from tests.support.tables import agent, job, table, webhook

HARNESS = (sys.executable, "-m", "harness")


@pytest.mark.parametrize("ending", ["quit", signal.SIGTERM, signal.SIGHUP])
async def test_an_embedded_daemon_shuts_down_in_order(rig, home, ending):
    home.hold()
    home.configure(webhook(), job())
    async with run_in_terminal(home, *HARNESS) as terminal:
        await terminal.wait_for("● embedded")
        terminal.type("r")
        await terminal.wait_for("Run review now?")
        terminal.type("y")
        worker = await home.seen("review", 1)
        await terminal.wait_for("● running")
        if ending == "quit":
            terminal.type("q")
            await terminal.wait_for("These will be interrupted")
            terminal.type("y")
        else:
            terminal.signal(ending)
        assert await terminal.ended == 0
    assert not is_alive(worker["pid"])
    assert not home.paths.socket.exists()
    assert "run 1 ended: interrupted" in home.log("review", 1)


async def test_an_attached_cockpit_imports_little_can_attach_and_leaves_all_running(rig, home):
    script = 'echo ready; while read line; do echo "heard $line"; done'
    echo = table("harness", "echo", harness="command", argv=["sh", "-c", script], enabled=True)
    await rig.start(echo)
    pid = (await rig.reaches("running", "echo"))["pid"]
    report = "import atexit, sys; atexit.register(lambda: print('LOADED', *sys.modules))"
    program = f"{report}; from harness.cli import main; main()"
    async with run_in_terminal(home, sys.executable, "-c", program) as terminal:
        await terminal.wait_for("a attach")
        terminal.type("a")
        await terminal.wait_for("attached to echo")
        await terminal.wait_for("] started")
        terminal.type("hello\r")
        await terminal.wait_for("heard hello")
        terminal.type("\x02d")
        await terminal.wait_for("Detached")
        terminal.type("q")
        assert await terminal.ended == 0
    assert LEAVES_THE_ALTERNATE_SCREEN in terminal.raw
    assert is_alive(pid)
    loaded = set(terminal.text.partition("LOADED")[2].split())
    assert loaded & {"textual", "pydantic", "harness.daemon"} == {"textual"}


async def test_sigterm_ends_a_cockpit_that_is_suspended(rig, home):
    home.hold()
    await rig.start(table("harness", "docs", harness="command", argv=["worker"], enabled=True))
    async with run_in_terminal(home, *HARNESS) as terminal:
        await terminal.wait_for("a attach")
        terminal.type("a")
        await terminal.wait_for("working on docs")
        terminal.signal(signal.SIGTERM)
        assert await terminal.ended == 0
    assert terminal.raw.rfind(LEAVES_THE_ALTERNATE_SCREEN) > terminal.raw.rfind("\x1b[?1049h")


async def test_a_prompt_is_written_in_the_operators_editor(rig, home):
    await rig.start(webhook(), agent())
    home.write("~/bin/my editor", '#!/bin/sh\necho "$1 Then test it." >> "$2"\n', mode=0o755)
    home.environ["EDITOR"] = "'my editor' ' '"
    async with run_in_terminal(home, *HARNESS) as terminal:
        await terminal.wait_for("e edit")
        terminal.type("e")
        await terminal.wait_for("Nothing has changed")
        terminal.type("\t")
        await terminal.wait_for("$EDITOR")
        terminal.type("\x07")
        await terminal.wait_for('+prompt = "Review it.  Then test it."')


async def test_the_demo_opens_on_live_traffic_and_leaves_the_home_folder_alone(home):
    async with run_in_terminal(home, *HARNESS, "demo") as terminal:
        await terminal.wait_for("running 4/4")
        await terminal.wait_for("no model is called")
        await terminal.wait_for("history is made up")
        terminal.type("?")
        await terminal.wait_for("export HARNESS_SOCKET=")
        terminal.type("q")
        terminal.type("2")
        await terminal.wait_for("◆ connected")
        terminal.signal(signal.SIGTERM)
        assert await terminal.ended == 0
    assert "Traceback" not in terminal.text
    assert not home.paths.state.exists()
