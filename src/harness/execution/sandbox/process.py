"""A step under bubblewrap, whose only network is a proxy in the shim."""

import fcntl
import json
import os
import socket
from collections.abc import Callable
from contextlib import suppress

from harness.execution.loop import Loop
from harness.execution.process_tree import LIBC
from harness.execution.sandbox.proxy import PORT, Proxy
from harness.execution.step_process import StepProcess
from harness.execution.terminal import Command, Terminal
from harness.model.errors import CannotStart
from harness.model.text import one_line

_NS_GET_USERNS = 0xB701


class SandboxedProcess(StepProcess):
    def __init__(
        self,
        command: Command,
        loop: Loop,
        terminal: Terminal,
        on_output: Callable[[bytes], None],
        stop_grace: float,
        proxy: Proxy,
    ) -> None:
        self._on_output = on_output
        self._last_output = b""
        self._listener: socket.socket | None = None
        self._proxy = proxy
        self._problem: str | None = None
        (status_read, status_write), (block_read, block_write) = os.pipe(), os.pipe()
        self._status_pipe = open(status_read, "rb")  # noqa: SIM115
        flags = ("--json-status-fd", str(status_write), "--block-fd", str(block_read))
        argv = [command.argv[0], *flags, *command.argv[1:]]
        with open(block_write, "wb"):  # closing it lets the command start
            with open(status_write, "wb"), open(block_read, "rb"):
                command = command._replace(argv=argv, pass_fds=(status_write, block_read))
                super().__init__(command, loop, terminal, self._take_output, stop_grace)
            if created := self._status_pipe.readline():
                self._connect(json.loads(created)["child-pid"])

    def wait(self) -> int:
        """Raises CannotStart if the sandbox could not be made, or the command not started in it."""
        status = super().wait()
        if self._listener:
            self._proxy.stop_serving(self._listener)
        os.set_blocking(self._status_pipe.fileno(), False)
        with self._status_pipe:
            # Bubblewrap reports an exit code only for a command that it has started.
            has_run = b"exit-code" in (self._status_pipe.read() or b"")
        if (status > 0 and not has_run) or self._problem:
            last_line = self._last_output.decode(errors="replace").strip().rpartition("\n")[2]
            reason = one_line(last_line) or self._problem
            raise CannotStart(f"the sandbox could not start: {reason}")
        return status

    def _take_output(self, data: bytes) -> None:
        self._last_output = (self._last_output + data)[-400:]
        self._on_output(data)

    def _connect(self, pid: int) -> None:
        if listener := _listen_inside(pid):
            self._listener = listener
            self._proxy.serve(listener)
        else:
            self._problem = "its proxy could not join its network"
            self._stop_all_descendants = True
            self._kill()

    def _groups_to_terminate(self, groups: set[int]) -> set[int]:
        # Bubblewrap would die of SIGTERM at once, and take the command with it.
        return groups - {self.pid} or groups


def _listen_inside(pid: int) -> socket.socket | None:
    """A listener in that process's network. Joining one cannot be undone, so a fork does it."""
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            if os.fork() == 0:
                try:
                    _join_network(pid)
                    listener = socket.create_server(("", PORT), backlog=128)
                    socket.send_fds(theirs, [b"\0"], [listener.fileno()])
                finally:
                    os._exit(0)
        descriptors = socket.recv_fds(ours, 1, 1)[1]
    return socket.socket(fileno=descriptors[0]) if descriptors else None


def _join_network(pid: int) -> None:
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    with suppress(OSError):  # an ordinary user must first join the namespace that owns it
        LIBC.setns(fcntl.ioctl(network, _NS_GET_USERNS), 0)
    if LIBC.setns(network, 0):
        raise OSError("setns failed")
