"""Joining the operator's terminal to a harness's. Bytes pass through; nothing is emulated."""

import asyncio
import os
import signal
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from harness.control.client import Client
from harness.control.frames import Frame
from harness.core.errors import HarnessError

_PREFIX = 0x02  # Ctrl-b
# Leave the alternate screen, show the cursor, and turn off mouse reports, paste marks and colour.
_RESET = b"\x1b[?1049l\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l\x1b[0m"


class Keys:
    """Picks `Ctrl-b d` out of what is typed. `Ctrl-b Ctrl-b` sends one `Ctrl-b`."""

    def __init__(self) -> None:
        self.detached = False
        self._after_prefix = False

    def feed(self, typed: bytes) -> bytes:
        passed = bytearray()
        for key in typed:
            after_prefix, self._after_prefix = self._after_prefix, False
            if after_prefix and key == ord("d"):
                self.detached = True
                break
            if after_prefix:
                passed += bytes([key] if key == _PREFIX else [_PREFIX, key])
            elif key == _PREFIX:
                self._after_prefix = True
            else:
                passed.append(key)
        return bytes(passed)


async def attach(client: Client, name: str, *, read_only: bool = False) -> bool:
    """Until the process ends, or the operator detaches; True in the second case."""
    assert sys.__stdin__
    assert sys.__stdout__
    keyboard, screen = sys.__stdin__.fileno(), sys.__stdout__.buffer
    loop, over, keys = asyncio.get_running_loop(), asyncio.Event(), Keys()

    def show(data: bytes) -> None:
        screen.write(data)
        screen.flush()
        if not data:
            over.set()

    def read_keys() -> None:
        typed = os.read(keyboard, 4096)
        if (passed := keys.feed(typed)) and writable:
            client.send(Frame.TERMINAL, passed)
        # With no process to receive it, Ctrl-c can only mean "let me out".
        keys.detached |= not typed or (not writable and b"\x03" in typed)
        if keys.detached:
            over.set()

    def resize() -> None:
        rows, columns = termios.tcgetwinsize(keyboard)
        client.send(
            Frame.REQUEST, {"id": 0, "op": "resize", "args": {"rows": rows, "columns": columns}}
        )

    with ExitStack() as stack:
        stack.callback(setattr, client, "on_terminal", client.on_terminal)
        client.on_terminal = show
        writable = (await client.call("attach", name=name, read_only=read_only))["writable"]
        if os.isatty(keyboard):
            stack.callback(show, _RESET)
            stack.enter_context(_raw_keys(keyboard))
            loop.add_reader(keyboard, read_keys)
            stack.callback(loop.remove_reader, keyboard)
            if writable:
                previous = signal.signal(
                    signal.SIGWINCH, lambda *_: loop.call_soon_threadsafe(resize)
                )
                stack.callback(signal.signal, signal.SIGWINCH, previous)
                resize()
        await over.wait()
        with suppress(HarnessError):  # the daemon has gone, which detaches us too
            await client.call("detach")
    return keys.detached


@contextmanager
def _raw_keys(terminal: int) -> Iterator[None]:
    saved = termios.tcgetattr(terminal)
    tty.setraw(terminal, termios.TCSANOW)
    # Output stays cooked, as a one-shot ends its lines with a bare LF.
    modes = termios.tcgetattr(terminal)
    modes[tty.OFLAG] = saved[tty.OFLAG]
    termios.tcsetattr(terminal, termios.TCSANOW, modes)
    try:
        yield
    finally:
        termios.tcsetattr(terminal, termios.TCSADRAIN, saved)
