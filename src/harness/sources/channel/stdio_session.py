"""A session with a server that the daemon starts: one message a line, on its stdin and stdout."""

import asyncio
from collections import deque
from collections.abc import Callable

from harness.clock import Clock
from harness.model.errors import CannotStart
from harness.model.records import Json
from harness.sources.channel import messages
from harness.sources.channel.errors import CannotConnect, ProtocolViolation, ServerExited
from harness.sources.channel.session import ChannelHandler, Session
from harness.sources.channel.sse import Dropped
from harness.sources.program import LineTooLong, Program

MAX_BEFORE_INIT = 1000
"""Notifications that a server may send before it has answered `initialize`."""


class StdioSession(Session):
    def __init__(self, program: Program, handler: ChannelHandler, clock: Clock) -> None:
        super().__init__(handler, clock)
        self._program = program
        self._unread: deque[messages.Message] = deque()

    async def initialize(self) -> None:
        try:
            await self._program.start(piped_input=True)
        except CannotStart as error:
            raise CannotConnect(str(error)) from None
        async with self._request_timeout("initialize"):
            await self._send("initialize", messages.INITIALIZE)
            while not messages.negotiated_version(line := await self._next_line()):
                # Many servers print a banner first, and some notify as soon as they start.
                self._unread += (m for m in messages.read(line) if not isinstance(m, Dropped))
                if len(self._unread) > MAX_BEFORE_INIT:
                    raise ProtocolViolation(
                        f"initialize failed: {MAX_BEFORE_INIT:,} messages came first"
                    )
            await self._send("notifications/initialized", messages.INITIALIZED)

    async def listen(self, on_open: Callable[[], None]) -> None:
        on_open()
        while True:
            while self._unread:
                await self._handle(self._unread.popleft())
            self._unread += messages.read(await self._next_line())

    async def end(self) -> None:
        try:
            await self._replies.cancel()
        finally:
            await self._program.stop()

    async def _send(self, step: str, message: Json) -> None:
        await self._program.write(messages.encode(message) + b"\n")

    async def _next_line(self) -> bytes:
        while True:
            await asyncio.sleep(0)  # so that a flood cannot starve other sources
            try:
                line = await self._program.read_line()
            except LineTooLong as error:
                self._handler.on_dropped(str(error))
                continue
            if not line:
                await self._program.stop()
                raise ServerExited(self._program.explain(f"the server {self._program.ending}"))
            if line.strip():
                return line
