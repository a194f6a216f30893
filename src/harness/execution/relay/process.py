"""The shim's side of the relay.

One socket joins the two. The shim sends the config, and then a descriptor for each connection.
The relay sends JSON: a `note` for the log, the `spend` so far, or that the run is `over_budget`.
"""

import json
import os
import pickle
import signal
import socket
import subprocess
from collections.abc import Callable
from contextlib import suppress

from harness.execution.loop import Loop
from harness.execution.script import RelayConfig
from harness.execution.spend import Spend, save_spend, saved_spend
from harness.model.errors import CannotStart
from harness.model.units import KIB

MAX_MESSAGE = 128 * KIB
DRAIN_SECONDS = 60
"""How long answers may still arrive once the last step in the sandbox has ended."""
_EXIT_SECONDS = 5


class RelayProcess:
    def __init__(
        self,
        config: RelayConfig,
        loop: Loop,
        note: Callable[[str], None],
        on_spend: Callable[[Spend], None],
    ) -> None:
        """Raises CannotStart."""
        self.spend: Spend = {"cost_usd": 0}
        self.over_budget = False
        self._shim_folder = config.shim_folder
        self._loop = loop
        self._note = note
        self._on_spend = on_spend
        self._was_called = self._is_ending = self._has_ended = False
        try:
            self._start(config)
        except OSError as error:
            raise CannotStart(f"the relay could not start: {error.strerror}") from None
        save_spend(config.shim_folder, self.spend)
        loop.add_reader(self._channel.fileno(), self._read)

    def connect(self) -> socket.socket:
        """A new connection to the relay. Safe in any thread. Raises OSError."""
        self._was_called = True
        ours, theirs = socket.socketpair()
        with ours, theirs:
            socket.send_fds(self._channel, [b"\0"], [theirs.fileno()])
            return ours.dup()

    def finish(self, is_stopped: Callable[[], object]) -> None:
        """Let open answers end, unless the run is stopped. The relay estimates any that is cut."""
        self._is_ending = True
        self._channel.shutdown(socket.SHUT_WR)
        if self._was_called:
            self._wait(DRAIN_SECONDS, is_stopped)
            self._signal(signal.SIGTERM)
            self._wait(_EXIT_SECONDS)
        self._signal(signal.SIGKILL)
        # If the relay was killed, only its file counts the calls that were open.
        saved = saved_spend(self._shim_folder) or self.spend
        self.spend = max(self.spend, saved, key=lambda spend: spend["cost_usd"])

    def _start(self, config: RelayConfig) -> None:
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._channel.send(pickle.dumps(config))
            # It stays in the shim's process group, which the signals that stop a step spare.
            process = subprocess.Popen(config.argv, stdin=theirs.fileno(), cwd="/")
        process.returncode = 0  # the shim reaps its children itself
        self._pid = process.pid

    def _wait(self, seconds: float, give_up: Callable[[], object] = lambda: False) -> None:
        timer = self._loop.call_later(seconds, lambda: None)
        self._loop.run_until(lambda: self._has_ended or not timer.is_pending or give_up())
        timer.cancel()

    def _signal(self, number: int) -> None:
        if not self._has_ended:
            with suppress(ProcessLookupError):
                os.kill(self._pid, number)

    def _read(self) -> None:
        message = None
        with suppress(OSError, ValueError):
            message = json.loads(self._channel.recv(MAX_MESSAGE))
        match message:
            case {"note": text}:
                self._note(f"relay: {text}")
            case {"spend": spend}:
                self.spend = spend
                self._on_spend(spend)
            case {"over_budget": True}:
                self.over_budget = True
            case None:
                self._has_ended = True
                self._loop.remove_reader(self._channel.fileno())
                if not self._is_ending:
                    self._note("relay: it has died, so the agent cannot reach its model")
