"""The daemon's side of the fork server, which makes shims, and the shims that are free again."""

import atexit
import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress

from harness import installation

_LEAN = ("-IS", "-Xutf8", "-Xno_debug_ranges")
_SERVE = "import sys; sys.path.append(sys.argv[1]); from harness.execution.shim.server import serve"


class ForkServer:
    """It knows nothing of any daemon, so one serves all that this process holds."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._requests: socket.socket | None = None
        self._offers: socket.socket | None = None
        """Connections to free shims wait in it, and take none of our descriptors meanwhile."""
        self._kept: socket.socket | None = None

    def prepare(self) -> None:
        with self._lock, suppress(OSError):  # `take` tries again, and says why it cannot
            self._running()

    def take(self) -> socket.socket:
        """A connection to a shim that waits for its script. Raises OSError."""
        with self._lock:
            return self._free_shim() or self._fork()

    def trim(self) -> None:
        """Of the shims that are free, keep one."""
        with self._lock:
            kept = self._free_shim()
            while surplus := self._free_shim():
                surplus.close()
            self._kept = kept

    def close(self) -> None:
        """Shims that have a script go on."""
        for connection in (self._kept, self._requests, self._offers):
            if connection:
                connection.close()
        if self._process:
            self._process.kill()
            self._process.wait()
        self._process = self._requests = self._offers = self._kept = None

    def _free_shim(self) -> socket.socket | None:
        kept, self._kept = self._kept, None
        while shim := kept or self._next_offer():
            if _is_open(shim):
                return shim
            shim.close()
            kept = None
        return None

    def _next_offer(self) -> socket.socket | None:
        with suppress(OSError):
            for descriptor in socket.recv_fds(self._offers, 1, 1)[1] if self._offers else ():
                os.set_inheritable(descriptor, False)
                (shim := socket.socket(fileno=descriptor)).setblocking(False)
                return shim
        return None

    def _fork(self) -> socket.socket:
        requests = self._running()
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                socket.send_fds(requests, [b"\0"], [theirs.fileno()])
            except OSError:
                ours.close()
                raise
        return ours

    def _running(self) -> socket.socket:
        """Where requests go, once a fork server is there to take them."""
        if self._requests and _is_open(self._requests):
            return self._requests
        self.close()
        with ExitStack() as stack:
            requests, stdin = map(stack.enter_context, socket.socketpair())
            offers, stdout = map(stack.enter_context, socket.socketpair())
            self._process = subprocess.Popen(
                [sys.executable, *_LEAN, "-c", f"{_SERVE}; serve()", installation.ROOT],
                # With a run's variables, it could be taken for something that the run left behind.
                env={k: v for k, v in os.environ.items() if not k.startswith("HARNESS_")},
                cwd="/",
                stdin=stdin.fileno(),
                stdout=stdout.fileno(),
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            self._offers, self._requests = _moved(offers), _moved(requests)
        return self._requests


def _moved(connection: socket.socket) -> socket.socket:
    (moved := socket.socket(fileno=connection.detach())).setblocking(False)
    return moved


def _is_open(connection: socket.socket) -> bool:
    """For one on which nothing is ever said first."""
    try:
        return bool(connection.recv(1))
    except OSError as error:
        return isinstance(error, BlockingIOError)


SHIMS = ForkServer()
atexit.register(SHIMS.close)
