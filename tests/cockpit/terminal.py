"""A program on a real PTY, for what only a whole process can show."""

import asyncio
import os
import re
from contextlib import asynccontextmanager

from harness.clock import Clock
from harness.execution.process import TerminalChild
from harness.execution.terminal import Command
from tests.support.home import until

LEAVES_THE_ALTERNATE_SCREEN = "\x1b[?1049l"


class Terminal:
    def __init__(self):
        self.output = bytearray()

    @property
    def raw(self):
        return self.output.decode(errors="replace")

    @property
    def text(self):
        return re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]", "", self.raw)

    def type(self, keys):
        self.output.clear()
        self.process.terminal.type(keys.encode())

    def signal(self, number):
        os.kill(self.process.pid, number)

    async def wait_for(self, phrase):
        try:
            await until(lambda: phrase in self.text)
        except AssertionError:
            raise AssertionError(f"{phrase!r} never came:\n{self.text[-3000:]}") from None


@asynccontextmanager
async def run_in_terminal(home, *argv):
    """`terminal.ended` gives the exit code."""
    terminal, env = Terminal(), home.environ | {"TERM": "xterm-256color", "PYTHONUTF8": "1"}
    command = Command([*map(str, argv)], home.path, env, interactive=True)
    terminal.process = await TerminalChild.spawn(command, terminal.output.extend, Clock())
    terminal.ended = asyncio.create_task(terminal.process.wait())
    try:
        yield terminal
    finally:
        terminal.process.terminate()
        await terminal.ended
        await terminal.process.close()
