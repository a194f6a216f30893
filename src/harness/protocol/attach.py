"""Joining the operator's terminal to a harness's. Bytes pass through; nothing is emulated."""

import asyncio
import os
import signal
import sys
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from harness.model.errors import HarnessError
from harness.protocol.client import Client
from harness.protocol.frames import Frame

_PREFIX = 0x02  # Ctrl-b
# Leave the alternate screen, show the cursor, and turn off mouse reports, paste marks and colour.
# Leaving the alternate screen always restores the cursor, so save its position first.
_RESET = b"\x1b7\x1b[?1049l\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l\x1b[0m"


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


async def attach(
    client: Client, name: str, *, read_only: bool = False, run_id: int | None = None
) -> bool:
    """Until the process ends, or the operator detaches; True in the second case."""
    assert sys.__stdin__
    assert sys.__stdout__
    keyboard, screen = sys.__stdin__.fileno(), sys.__stdout__.fileno()
    loop, done, keys = asyncio.get_running_loop(), asyncio.Event(), Keys()
    terminated = asyncio.Event()

    def detach() -> None:
        keys.detached = True
        done.set()

    def show(data: bytes) -> None:
        if not data:
            done.set()
        try:
            while data:
                data = data[os.write(screen, data) :]
        except OSError:  # whoever was reading has left
            detach()

    def read_keys() -> None:
        try:
            typed = os.read(keyboard, 4096)
        except OSError:  # the terminal has hung up
            typed = b""
        if (passed := keys.feed(typed)) and writable:
            client.send(Frame.TERMINAL, passed)
        # With no process to receive it, Ctrl-c can only mean "let me out".
        if keys.detached or not typed or (not writable and b"\x03" in typed):
            detach()

    def resize() -> None:
        rows, columns = termios.tcgetwinsize(keyboard)
        if rows and columns:  # a terminal that does not know its size says zero
            size = {"rows": rows, "columns": columns}
            client.send(Frame.REQUEST, {"id": 0, "op": "resize", "args": size})

    def terminate() -> None:
        terminated.set()
        detach()

    with ExitStack() as stack:
        stack.callback(setattr, client, "on_terminal", client.on_terminal)
        client.on_terminal = show
        attached = await client.ops.attach(name=name, read_only=read_only, run_id=run_id)
        writable = attached["writable"]
        if os.isatty(screen):
            stack.callback(show, _RESET)
        if os.isatty(keyboard):
            stack.enter_context(_signal_handler(signal.SIGTERM, terminate))
            stack.enter_context(_raw(keyboard, output_too=writable))
            loop.add_reader(keyboard, read_keys)
            stack.callback(loop.remove_reader, keyboard)
            if writable:
                stack.enter_context(_signal_handler(signal.SIGWINCH, resize))
                resize()
        await done.wait()
    if terminated.is_set():  # deferred until the terminal was restored
        signal.raise_signal(signal.SIGTERM)
    with suppress(HarnessError):  # the daemon has gone, which detaches us too
        await client.ops.detach()
    return keys.detached


@contextmanager
def _signal_handler(number: int, handler: Callable[[], None]) -> Iterator[None]:
    """Unlike `loop.add_signal_handler`, this restores the cockpit's handler afterwards."""
    loop = asyncio.get_running_loop()
    previous = signal.signal(number, lambda *_: loop.call_soon_threadsafe(handler))
    try:
        yield
    finally:
        signal.signal(number, previous)


@contextmanager
def _raw(terminal: int, *, output_too: bool) -> Iterator[None]:
    """Without `output_too`, the terminal still turns LF into CRLF, as a one-shot's output needs."""
    saved = termios.tcgetattr(terminal)
    tty.setraw(terminal, termios.TCSANOW)
    if not output_too:
        modes = termios.tcgetattr(terminal)
        modes[tty.OFLAG] = saved[tty.OFLAG]
        termios.tcsetattr(terminal, termios.TCSANOW, modes)
    try:
        yield
    finally:
        with suppress(termios.error):  # it has hung up
            termios.tcsetattr(terminal, termios.TCSADRAIN, saved)
