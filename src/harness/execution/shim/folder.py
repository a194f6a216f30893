"""`<run_id>.shim/`: how the next daemon finds a run that outlived the last one."""

import errno
import json
import os
import socket
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

from harness.execution.ending import Ending
from harness.execution.plan import Plan
from harness.paths import private_opener

_OWN_FILES = {"pending", "withdrawn", "version", "control", "ending.json"}
_ENDING_BYTES = 4096
"""Set aside at the start, so that a disk which fills up still takes the ending."""


def may_go_back(plan: Plan) -> bool:
    """Whether its firing is put back if a fault of the machine keeps its agent from starting."""
    return plan.adoptable and not plan.work_ending


class ShimFolder:
    VERSION = "1"
    """The version of these files, and of the messages on the socket."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def mark_pending(self) -> None:
        """Note that the run's agent has not started. Raises OSError."""
        self.path.mkdir(mode=0o700, exist_ok=True)
        self._write("pending", "")

    def claim(self) -> bool:
        """For the shim, to start the agent. Of this and `withdraw`, only one can succeed."""
        try:
            os.unlink(self.path / "pending")
        except OSError:
            return False
        self._sync()
        return True

    def withdraw(self) -> bool:
        """For a daemon, to put the firing back. If it crashes first, the next one succeeds too."""
        with suppress(OSError):
            os.rename(self.path / "pending", self.path / "withdrawn")
            self._sync()
        return os.path.exists(self.path / "withdrawn")

    def reserve(self) -> None:
        """For the shim, to make room for the ending. Raises OSError."""
        self.path.mkdir(mode=0o700, exist_ok=True)
        self._write("version", self.VERSION)
        self._write("ending.json", " " * _ENDING_BYTES)
        self._ending = os.open(self.path / "ending.json", os.O_WRONLY)

    def listen(self) -> socket.socket:
        """For the shim, after `reserve`. Raises OSError."""
        listener = socket.socket(socket.AF_UNIX)
        with chdir(self.path):  # the whole path may be too long for a socket's address
            listener.bind("control")
        listener.listen()
        return listener

    def save(self, ending: Ending) -> None:
        """For the shim, after `reserve`. Raises OSError."""
        data = json.dumps(ending.without_answer().to_json()).encode()
        data = data.ljust(os.fstat(self._ending).st_size)
        if os.pwrite(self._ending, data, 0) < len(data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def abandon(self) -> None:
        """For a daemon, before it stops a lost run, so that no stop is taken for an ending."""
        with suppress(OSError):
            os.unlink(self.path / "ending.json")

    def is_removed(self) -> bool:
        """For the shim: a daemon has recorded the ending, or can no longer find the run."""
        return not os.fstat(self._ending).st_nlink

    def is_compatible(self) -> bool:
        try:
            return (self.path / "version").read_bytes() == self.VERSION.encode()
        except OSError:
            return False

    def connect(self) -> socket.socket | None:
        """None if the shim is gone, or its run is over."""
        connection = socket.socket(socket.AF_UNIX)
        connection.setblocking(False)
        try:
            with _short_path(self.path / "control") as address:
                connection.connect(address)
        except OSError:
            connection.close()
            return None
        return connection

    def ending(self) -> Ending | None:
        try:
            return Ending.from_json(json.loads((self.path / "ending.json").read_bytes()))
        except (OSError, ValueError):  # it is blank until it is saved
            return None

    def remove(self) -> bool:
        """Remove the shim's own files, and return whether that left nothing else to remove."""
        with suppress(OSError):
            for name in _OWN_FILES.intersection(os.listdir(self.path)):
                os.unlink(self.path / name)
            self.path.rmdir()
        return not self.path.exists()

    def _sync(self) -> None:
        """So that no power cut lets both the shim and a daemon have the run."""
        with suppress(OSError):  # some file systems cannot sync a folder
            folder = os.open(self.path, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def _write(self, name: str, text: str) -> None:
        with open(self.path / name, "wb", opener=private_opener) as file:
            file.write(text.encode())


@contextmanager
def _short_path(path: Path) -> Iterator[str]:
    """A name for `path` that fits in a socket's address. A daemon's threads rule out chdir."""
    if len(os.fsencode(path)) < 100:
        yield str(path)
        return
    os.symlink(path, link := f"/tmp/harness-{os.urandom(8).hex()}")
    try:
        yield link
    finally:
        os.unlink(link)
