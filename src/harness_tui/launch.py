"""The cockpit as a process: it handles signals, and stops the daemon if it embedded one."""

import asyncio
import os
import signal
import socket
import sys
from collections.abc import Sequence
from types import FrameType

from harness.model.errors import HarnessError
from harness.paths import Paths
from harness_tui.app import Cockpit
from harness_tui.connection import Connection, Embed
from harness_tui.session import Session
from harness_tui.views.quitting import left_running


def run(
    paths: Paths, embed: Embed, ssh_socket: socket.socket | None, demo_guide: Sequence[str] = ()
) -> None:
    """Return once the operator has quit, and an embedded daemon has shut down."""
    if not os.environ.get("NO_COLOR"):
        os.environ.pop("NO_COLOR", None)  # Textual would take an empty value as set
    connection = Connection(paths.socket, embed, ssh_socket)
    cockpit = Cockpit(connection)
    cockpit.session.demo_guide = demo_guide
    try:
        asyncio.run(_run_app(cockpit))
    finally:
        connection.stop_embedded()
    if cockpit.return_code:
        raise HarnessError(cockpit.return_value or "the cockpit failed")


async def _run_app(cockpit: Cockpit) -> None:
    loop = asyncio.get_running_loop()

    def on_signal(number: int, frame: FrameType | None) -> None:
        if number == signal.SIGHUP:
            _redirect_to_devnull()
        # The daemon is told first, so that its shutdown never depends on a terminal.
        cockpit.session.connection.request_embedded_stop()
        if not loop.is_closed():
            loop.call_soon_threadsafe(cockpit.exit)

    # These outlive the loop, so that a second signal cannot cut the shutdown short.
    for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGINT):
        signal.signal(number, on_signal)
    await cockpit.run_async()
    if not cockpit.return_code:
        _print_still_running(cockpit.session)


def _print_still_running(session: Session) -> None:
    if not session.has_state:
        return
    embedded = session.connection.embedded
    if left := left_running(session.state, embedded=embedded):
        print(left, file=sys.stderr)
    if embedded and any(not view.get("durable") for view in session.state.busy()):
        print("Waiting for the harnesses to stop...", file=sys.stderr)


def _redirect_to_devnull() -> None:
    """Textual writes to the terminal as it exits, which fails after a hang-up."""
    with open(os.devnull, "r+b") as devnull:
        for descriptor in (0, 1, 2):
            os.dup2(devnull.fileno(), descriptor)
