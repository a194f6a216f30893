"""A line of progress, for a terminal alone."""

import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import Self

import click

from harness.cli.options import Options
from harness.model.text import ERASE_LINE, one_line

DELAY = 0.5
"""Work that ends sooner shows nothing."""
INTERVAL = 0.1


class Progress:
    """Shows `text` and the time so far while the block runs, and erases them afterwards."""

    def __init__(self, options: Options, text: str) -> None:
        self.text = text
        # With stdout in a pipe, the next program may be writing to this terminal.
        self._is_wanted = sys.stdout.isatty() and sys.stderr.isatty() and not options.json
        self._done = threading.Event()
        self._lock = threading.Lock()
        self._is_drawn = False

    def __enter__(self) -> Self:
        if self._is_wanted:
            threading.Thread(target=self._draw_until_done, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self.hidden():
            self._done.set()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """For printing something else meanwhile."""
        with self._lock:
            if self._is_drawn:
                self._draw("")
            yield

    def _draw_until_done(self) -> None:
        started = time.monotonic()
        self._done.wait(DELAY)
        for mark in cycle("|/-\\"):
            with self._lock:
                if self._done.is_set():
                    return
                minutes, seconds = divmod(int(time.monotonic() - started), 60)
                self._draw(f"{mark} {minutes}:{seconds:02} {one_line(self.text)}")
            self._done.wait(INTERVAL)

    def _draw(self, line: str) -> None:
        from rich.cells import set_cell_size  # imported late, as it slows every verb

        fitted = set_cell_size(line, shutil.get_terminal_size().columns - 1).rstrip()
        click.echo(ERASE_LINE + fitted, err=True, nl=False)
        self._is_drawn = bool(line)
