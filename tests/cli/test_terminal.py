"""What a terminal gets and a pipe does not: progress, and tables that fit."""

import os
import pty
from contextlib import suppress
from subprocess import PIPE

import click
import pytest

from harness.model.text import ERASE_LINE
from tests.support.home import until

REDRAWS = r"printf '\r\033[Kcloning 45%%'; worker >/dev/null; printf '\r\033[Kcloned\n'"


class Terminal:
    def __init__(self):
        self._screen, self.device = pty.openpty()
        os.set_blocking(self._screen, False)
        self._received = b""

    def received(self):
        with suppress(BlockingIOError):
            while True:
                self._received += os.read(self._screen, 65536)
        return self._received.decode()

    def close(self):
        os.close(self._screen)
        os.close(self.device)


@pytest.fixture
def terminals():
    opened = [Terminal() for _ in range(3)]
    yield opened
    for terminal in opened:
        terminal.close()


async def test_a_steps_progress_shows_on_a_terminal_alone_and_is_erased(rig, home, terminals):
    home.hold()
    await rig.serve({}, argv=["sh", "-c", REDRAWS])
    await rig.call("trigger", name="review")
    await home.seen("review", 1)
    plain, piped, as_json = terminals
    follow = ("logs", "review", "--follow")
    processes = [
        await home.spawn(*follow, stdout=PIPE, stderr=piped.device),
        await home.spawn(*follow, "--json", stdout=as_json.device, stderr=as_json.device),
        await home.spawn(*follow, stdout=plain.device, stderr=plain.device),
    ]

    await until(lambda: plain.received().count("cloning 45%") > 5)
    home.release()
    in_pipe, *_ = [(await process.communicate())[0] for process in processes]

    left = [line.rpartition(ERASE_LINE)[2] for line in plain.received().split("\r\n")]
    assert left == in_pipe.decode().split("\n")
    assert "cloned" in left
    assert piped.received() == ""
    assert "cloned" in as_json.received()
    assert "cloning" not in as_json.received() + in_pipe.decode()


async def test_a_table_fits_a_terminal_and_is_whole_in_a_pipe(rig, home, terminals):
    subject = "[b]one[/b] two three four five six seven eight nine ten eleven twelve"
    await rig.serve({"subject": subject})
    await rig.deliver(id="6d067f40-1813-424c-9f3e-631b06b377ed")
    await rig.ended(1)
    terminal, narrow = terminals[0], {"COLUMNS": "80"}

    await (await home.spawn("runs", env=narrow, stdout=terminal.device)).communicate()
    _, piped = (await home.cli("runs", env=narrow)).stdout.splitlines()

    shown = click.unstyle(terminal.received())
    assert max(map(len, shown.splitlines())) <= 80
    assert {"review", "success", *subject.split()} <= set(shown.split())
    assert "No room for EVENT ID" in shown
    assert subject in piped
    assert "6d067f40-1813-424c-9f3e-631b06b377ed" in piped
