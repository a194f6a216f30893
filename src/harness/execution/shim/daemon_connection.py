"""The shim's connection to the daemon. If that daemon goes away, the next one may connect."""

import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from harness.execution.ending import Ending
from harness.execution.loop import Loop
from harness.execution.shim.folder import ShimFolder
from harness.execution.shim.messages import LOG_SIZE, SCROLLBACK, Message, MessageSocket
from harness.model.units import MIB

MAX_BACKLOG = 4 * MIB
_RETRY_SECONDS = 0.5


class DaemonConnection:
    def __init__(
        self,
        connection: socket.socket,
        loop: Loop,
        on_message: Callable[[int, bytes], None],
        on_hangup: Callable[[], None],
    ) -> None:
        self._loop = loop
        self._on_message = on_message
        self._on_hangup = on_hangup
        self._socket = MessageSocket(connection, loop, on_message, on_hangup)
        self._folder: ShimFolder | None = None
        self._listener: socket.socket | None = None
        self._status: dict[str, object] = {"pid": None, "started": False, "stopping": False}
        self._unsaved: Ending | None = None
        self._scrollback = b""
        self._size = 0
        self._behind = False

    def reserve(self, folder: ShimFolder) -> None:
        """Let a later daemon find this run's ending. Raises OSError."""
        if not self._folder:
            folder.reserve()
            self._folder = folder

    def can_save(self) -> bool:
        """Whether a later daemon would still look for this run's ending."""
        return self._folder is not None and not self._folder.is_removed()

    def listen(self, folder: ShimFolder) -> None:
        """Let a later daemon adopt this run. Raises OSError."""
        self.reserve(folder)
        if not self._listener:
            self._listener = listener = folder.listen()
            self._loop.add_reader(listener.fileno(), partial(self._accept, listener))

    def send_status(self, **changes: object) -> None:
        self._status |= changes
        self._socket.send(Message.STATUS, self._status)

    def send_output(self, data: bytes, size: int) -> None:
        """Never blocks. A daemon that falls behind misses some output, but the log has it all."""
        self._scrollback, self._size = (self._scrollback + data)[-SCROLLBACK:], size
        if self._behind:
            return
        if self._socket.backlog < MAX_BACKLOG:
            self._socket.send(Message.OUTPUT, LOG_SIZE.pack(size) + data)
        else:
            self._catch_up()

    def send_log_error(self, reason: str) -> None:
        self._socket.send(Message.LOG_ERROR, reason)

    def send_checkpoint(self, ending: Ending) -> None:
        self._save(ending)
        self.send_status(checkpoint=ending.without_answer().to_json())

    def send_ending(self, ending: Ending, *, save: bool) -> None:
        if save and self._folder and not self._save(ending):
            self._unsaved = ending
            with suppress(OSError):
                self.listen(self._folder)
        elif self._listener:
            self._loop.remove_reader(self._listener.fileno())
            self._listener.close()
        if self._behind:
            self._send_scrollback()
        self._socket.send(Message.ENDING, ending.to_json())

    def close(self) -> None:
        """Hang up. An ending that the disk refused is told to each daemon until one records it."""
        while True:
            self._loop.run_until(lambda: not self._socket.backlog)
            self._socket.close()
            if not self._unsaved or self._save(self._unsaved):
                return
            self._loop.sleep(_RETRY_SECONDS)

    def _save(self, ending: Ending) -> bool:
        """False if it is worth trying again."""
        if not self._folder or self._folder.is_removed():
            return True
        with suppress(OSError):
            self._folder.save(ending)
            return True
        return False

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):
            connection = listener.accept()[0]
            self._socket.close()
            self._socket = MessageSocket(connection, self._loop, self._on_message, self._on_hangup)
            self.send_status()
            self._send_scrollback()
            if self._unsaved:
                self._socket.send(Message.ENDING, self._unsaved.to_json())

    def _catch_up(self) -> None:
        self._behind = self._socket.backlog > 0
        if self._behind:
            self._loop.call_later(_RETRY_SECONDS, self._catch_up)
        else:
            self._send_scrollback()

    def _send_scrollback(self) -> None:
        if self._scrollback:
            self._socket.send(Message.OUTPUT, LOG_SIZE.pack(self._size) + self._scrollback)
