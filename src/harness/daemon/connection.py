"""One client of the control socket: its role, its subscription and its attached terminal."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from harness.daemon.feed import Feed
from harness.daemon.roles import Role
from harness.daemon.tickets import Tickets
from harness.execution.executor import Handle
from harness.model.errors import NotRunning
from harness.model.units import MIB
from harness.protocol import frames
from harness.protocol.events import Event
from harness.protocol.frames import Frame
from harness.tasks import Tasks

MAX_BACKLOG = 4 * MIB
FINAL_REQUEST_SECONDS = 2


class Connection:
    def __init__(self, feed: Feed, writer: asyncio.StreamWriter, role: Role, who: str) -> None:
        self.role = role
        self.who = who
        self.tasks = Tasks()
        self.tickets = Tickets(feed.bus)
        self._feed = feed
        self._writer = writer
        self._progress = False
        self._overflowed = False
        self._attached: Handle | None = None
        self._may_type = False

    @property
    def backed_up(self) -> bool:
        return self._writer.transport.get_write_buffer_size() > MAX_BACKLOG

    def send(self, kind: Frame, content: Mapping[str, object] | bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(frames.encode(kind, content))

    def subscribe(self, *, progress: bool) -> None:
        """The snapshot and the subscription are one step, so no event falls between them."""
        self._progress, self._overflowed = progress, False
        self.send(Frame.EVENT, self._feed.snapshot())
        self._feed.subscribe(self._forward, progress=progress)

    def attach(self, handle: Handle, *, read_only: bool) -> bool:
        """Returns whether this client may type."""
        self.detach()
        self._attached = handle
        self._may_type = not (read_only or self.role == "read_only")
        if handle.output.scrollback:
            self.send(Frame.TERMINAL, handle.output.scrollback)
        handle.output.watchers.add(self._send_output)
        return self._may_type

    def detach(self) -> None:
        if self._attached:
            self._attached.output.watchers.discard(self._send_output)
        self._attached, self._may_type = None, False

    def type(self, keys: bytes) -> None:
        if self._may_type and self._attached:
            self._attached.type(keys)

    def resize(self, rows: int, columns: int) -> None:
        if not (self._may_type and self._attached):
            raise NotRunning("no terminal is attached for writing")
        self._attached.resize(rows, columns)

    async def finish_tickets(self) -> None:
        """At a shutdown, give a client that waits for a firing the time to ask how it ended."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.tickets.drain(), FINAL_REQUEST_SECONDS)

    async def close(self) -> None:
        self._feed.unsubscribe(self._forward)
        self.tickets.close()
        self.detach()
        await self.tasks.cancel()

    def _send_output(self, data: bytes) -> None:
        # A terminal that cannot keep up misses output; the log has all of it.
        if not data or not self.backed_up:
            self.send(Frame.TERMINAL, data)

    def _forward(self, event: Event) -> None:
        if self._overflowed:
            return
        if self.backed_up:
            self._overflowed = True
            self.tasks.spawn("resubscribe", self._resubscribe())
        else:
            self.send(Frame.EVENT, event)

    async def _resubscribe(self) -> None:
        try:
            await self._writer.drain()
        except OSError:
            return  # the client has gone, which the reader sees too
        self.subscribe(progress=self._progress)
