"""Keeps a stream open to one endpoint: reopening, re-initializing and backing off."""

import asyncio
import random
from typing import Protocol

from harness import log
from harness.config.source_tables import ChannelTable
from harness.core.clock import Clock
from harness.core.pacing import RECONNECT_CEILING, reconnect_backoff
from harness.sources.channel.errors import ChannelError, RequestRefused, StreamEnded, Unreachable
from harness.sources.channel.session import Session
from harness.sources.channel.transport import Transport

IDLE_CUT_SECONDS = 30
"""A stream that lasted this long was probably cut by a proxy, and is reopened at once."""
STABLE_SECONDS = 300


class Audience(Protocol):
    def opened(self) -> None: ...
    def heard(self, data: bytes | None, session: Session) -> None: ...
    def lost(self, error: ChannelError, *, reopening: bool) -> None: ...


class Listener:
    def __init__(self, table: ChannelTable, audience: Audience, clock: Clock) -> None:
        self._table = table
        self._audience = audience
        self._clock = clock
        self._session: Session | None = None
        self._opened_at: float | None = None
        self._interruption: asyncio.Timeout | None = None

    def interrupt(self) -> None:
        """Give up the stream, or the wait, and connect again now."""
        if self._interruption and not self._interruption.expired():
            self._interruption.reschedule(0)

    async def run(self) -> None:
        """Until cancelled."""
        transport = Transport(self._table)
        try:
            while True:
                try:
                    async with asyncio.timeout(None) as self._interruption:
                        await self._keep_listening(transport)
                except TimeoutError:
                    self._opened_at = None
        finally:
            self._interruption = None
            await self._end_session()
            await transport.close()

    async def _keep_listening(self, transport: Transport) -> None:
        failures, uptime = 0, 0.0
        while True:
            error = await self._attempt(transport)
            lasted = 0 if self._opened_at is None else self._clock.monotonic() - self._opened_at
            self._opened_at = None
            # Streams joined by idle cuts count as one.
            if (uptime := uptime + lasted) >= STABLE_SECONDS:
                failures = 0
            reopening = lasted >= IDLE_CUT_SECONDS and not error.needs_operator
            self._audience.lost(error, reopening=reopening)
            if reopening:
                continue
            failures, uptime = failures + 1, 0
            if not isinstance(error, Unreachable | StreamEnded):
                await self._end_session()
            patient = RECONNECT_CEILING * random.uniform(1, 1.1)
            await self._clock.sleep(
                patient if error.needs_operator else reconnect_backoff(failures)
            )

    async def _attempt(self, transport: Transport) -> ChannelError:
        try:
            if self._session:
                try:
                    await self._listen(self._session)
                except RequestRefused:
                    # Expired, or still holding a stream that died unnoticed: start a new one.
                    await self._end_session()
            await self._listen(await self._new_session(transport))
        except ChannelError as error:
            return error
        except Exception as error:
            log.fault("a channel's session failed", error)
        return ChannelError("an internal error; see the daemon's log")

    async def _new_session(self, transport: Transport) -> Session:
        session = Session(transport, self._clock)
        try:
            await session.initialize()
        except BaseException:
            await session.end()
            raise
        self._session = session
        return session

    async def _listen(self, session: Session) -> None:
        def opened() -> None:
            self._opened_at = self._clock.monotonic()
            self._audience.opened()

        await session.listen(opened, lambda data: self._audience.heard(data, session))

    async def _end_session(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.end()
