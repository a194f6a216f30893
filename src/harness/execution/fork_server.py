"""The daemon's side of the fork server. It keeps one shim forked ahead, for the next run."""

import atexit
import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress

from harness import installation

_FLAGS = ("-IS", "-Xutf8", "-Xno_debug_ranges")
_SERVE = "import sys; sys.path.append(sys.argv[1]); from harness.execution.shim.server import serve"


class ForkServer:
    """It holds no daemon's state, so one serves every executor in this process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._requests: socket.socket | None = None
        self._spare: socket.socket | None = None

    def start(self) -> None:
        with self._lock, suppress(OSError):  # `take_shim` tries again, and reports the error
            self._ensure_running()

    def fork_ahead(self) -> None:
        with self._lock, suppress(OSError):
            self._spare = self._spare or self._fork()

    def take_shim(self) -> socket.socket:
        """A connection to a new shim, which waits for its script. Raises OSError."""
        with self._lock:
            spare, self._spare = self._spare, None
            if spare and _is_open(spare):
                return spare
            if spare:
                spare.close()
            return self._fork()

    def close(self) -> None:
        """Shims that have a script keep running."""
        for connection in (self._spare, self._requests):
            if connection:
                connection.close()
        if self._process:
            self._process.kill()
            self._process.wait()
        self._process = self._requests = self._spare = None

    def _fork(self) -> socket.socket:
        requests = self._ensure_running()
        ours, theirs = socket.socketpair()
        with ours, theirs:
            socket.send_fds(requests, [b"\0"], [theirs.fileno()])
            return ours.dup()

    def _ensure_running(self) -> socket.socket:
        """Start the server unless it is running, and return the socket for requests to it."""
        if self._requests and _is_open(self._requests):
            return self._requests
        self.close()
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._process = subprocess.Popen(
                [sys.executable, *_FLAGS, "-c", f"{_SERVE}; serve()", installation.ROOT],
                # With a run's variables, it could be mistaken for one of that run's processes.
                env={k: v for k, v in os.environ.items() if not k.startswith("HARNESS_")},
                cwd="/",
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            self._requests = ours.dup()
        return self._requests


def _is_open(connection: socket.socket) -> bool:
    """Only for a socket whose other end has nothing to send."""
    connection.setblocking(False)
    try:
        return bool(connection.recv(1))
    except OSError as error:
        return isinstance(error, BlockingIOError)


FORK_SERVER = ForkServer()
atexit.register(FORK_SERVER.close)
