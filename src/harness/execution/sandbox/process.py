"""A step under bubblewrap, whose only network is a proxy in the shim."""

import fcntl
import json
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from harness.execution.loop import Loop, Timer
from harness.execution.process_tree import LIBC
from harness.execution.sandbox import limits, lookups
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
        self._sockets: list[socket.socket] = []
        self._max_tasks = command.max_tasks
        self._task_check: Timer | None = None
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
                first_process = json.loads(created)["child-pid"]
                limits.limit_tasks(first_process, command.max_tasks)
                self._check_tasks(first_process)
                self._connect(first_process)

    def wait(self) -> int:
        """Raises CannotStart if the sandbox could not be made, or the command not started in it."""
        status = super().wait()
        if self._task_check:
            self._task_check.cancel()
        for served in self._sockets:
            self._proxy.stop_serving(served)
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

    def _check_tasks(self, first_process: int) -> None:
        if limits.count_tasks(first_process) > self._max_tasks:
            self.why_killed = f"killed for passing sandbox_processes, {self._max_tasks:,}"
            with suppress(ProcessLookupError):
                os.kill(first_process, signal.SIGKILL)  # the kernel then kills all the others
        else:
            again = partial(self._check_tasks, first_process)
            self._task_check = self._loop.call_later(limits.CHECK_SECONDS, again)

    def _connect(self, pid: int) -> None:
        self._sockets = _listen_inside(pid)
        if self._sockets:
            listener, name_server = self._sockets
            self._proxy.serve(listener)
            name_server.setblocking(False)
            refuse = partial(lookups.refuse_lookup, name_server, self._proxy.note_once)
            self._loop.add_reader(name_server.fileno(), refuse)
        else:
            self._problem = "its proxy could not join its network"
            self._stop_all_descendants = True
            self._kill()

    def _groups_to_terminate(self, groups: set[int]) -> set[int]:
        # Bubblewrap would die of SIGTERM at once, and take the command with it.
        return groups - {self.pid} or groups


def _listen_inside(pid: int) -> list[socket.socket]:
    """The proxy's and the name server's sockets, in that process's network.

    Joining a network cannot be undone, so a fork does it.
    """
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            if os.fork() == 0:
                try:
                    _join_network(pid)
                    listener = socket.create_server(("", PORT), backlog=128)
                    name_server = socket.socket(type=socket.SOCK_DGRAM)
                    name_server.bind(("", lookups.PORT))
                    socket.send_fds(theirs, [b"\0"], [listener.fileno(), name_server.fileno()])
                finally:
                    os._exit(0)
        descriptors = socket.recv_fds(ours, 1, 2)[1]
    return [socket.socket(fileno=descriptor) for descriptor in descriptors]


def _join_network(pid: int) -> None:
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    with suppress(OSError):  # an ordinary user must first join the namespace that owns it
        LIBC.setns(fcntl.ioctl(network, _NS_GET_USERNS), 0)
    if LIBC.setns(network, 0):
        raise OSError("setns failed")
