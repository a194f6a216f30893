"""`harness tui`: the one place that reaches the cockpit."""

import gc
import os
import socket
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from harness.cli.options import Options, verb
from harness.model.errors import UsageError
from harness.paths import Paths

if TYPE_CHECKING:
    from harness.daemon.embedded import EmbeddedDaemon
    from harness.daemon.settings import Settings

GC_THRESHOLD = 50_000
"""Drawing makes many small objects. At the default threshold, collecting them slows it down."""


@verb("tui", runs_daemon=True)
def tui(options: Options) -> None:
    """Open the cockpit, which shows everything and edits the config.

    If no daemon is running, it runs one of its own until you quit.

    $ harness tui
    """
    if not on_a_terminal():
        raise UsageError("the cockpit needs a terminal; `harness --help` lists the other verbs")
    open_cockpit(options, options.paths, options.settings)


def on_a_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def open_cockpit(
    options: Options,
    paths: Paths,
    settings: Callable[[], "Settings"],
    demo_guide: Sequence[str] = (),
) -> None:
    gc.set_threshold(GC_THRESHOLD)
    import harness_tui

    def embed() -> "EmbeddedDaemon":
        from harness.daemon.embedded import EmbeddedDaemon

        options.start_logging(paths.daemon_log)
        return EmbeddedDaemon._from_settings(settings())

    # An SSH login inherits a connection that has its key's role, and must use only that one.
    descriptor = os.environ.pop("HARNESS_CONTROL_FD", None)
    ssh_socket = socket.socket(fileno=int(descriptor)) if descriptor else None
    harness_tui.run(paths, embed, ssh_socket, demo_guide)
