"""Keeps a stream open to one server: reopening, re-initializing and backing off."""

import asyncio
import random

from harness import log
from harness.clock import Clock
from harness.model.pacing import RECONNECT_CEILING, reconnect_backoff
from harness.sources.channel import errors
from harness.sources.channel.errors import ChannelError
from harness.sources.channel.session import ChannelHandler, Session

IDLE_CUT_SECONDS = 30
"""A stream that lasted this long was probably cut by a proxy, and is reopened at once."""
STABLE_SECONDS = 300
MAX_REJECTIONS = 5
"""After this many in a row the session itself may be the cause, so a new one is started."""
REJECTED_WITHIN = 2
SHORTEST_WAIT, LONGEST_WAIT = 1, 3600
"""The bounds on a wait that the server asks for."""
_RESUMABLE = (errors.Unreachable, errors.StreamEnded, errors.ServerBusy, errors.NotRecorded)
"""After these the session may still be alive, with events to resume."""


class Listener:
    def __init__(self, handler: ChannelHandler, clock: Clock) -> None:
        self._handler = handler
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
        try:
            while True:
                try:
                    async with asyncio.timeout(None) as self._interruption:
                        await self._keep_listening()
                except TimeoutError:
                    self._opened_at = None
        finally:
            self._interruption = None
            await self._end_session()

    async def _keep_listening(self) -> None:
        failures, rejections, uptime = 0, 0, 0.0
        while True:
            error = await self._attempt()
            lasted = 0 if self._opened_at is None else self._clock.monotonic() - self._opened_at
            self._opened_at = None
            # Reopening after an idle timeout counts as the same stream.
            if (uptime := uptime + lasted) >= STABLE_SECONDS:
                failures = 0
            rejections = rejections + 1 if _is_rejection(error, lasted) else 0
            reopening = _is_routine(error, lasted)
            self._handler.on_lost(error, reopening=reopening)
            if rejections >= MAX_REJECTIONS or not isinstance(error, _RESUMABLE):
                await self._end_session()
            if not reopening:
                failures, uptime = failures + 1, 0
            if not reopening or error.retry_after is not None:
                await self._clock.sleep(_delay(error, failures))

    async def _attempt(self) -> ChannelError:
        try:
            if self._session:
                try:
                    await self._session.listen(self._opened)
                except errors.RequestRefused as error:
                    if self._opened_at is not None:
                        if not isinstance(error, errors.SessionForgotten):
                            raise
                        self._opened_at = None
                        self._handler.on_lost(error, reopening=True)
                    # Expired, or still holding a stream that died unnoticed: start a new one.
                    await self._end_session()
            await (await self._new_session()).listen(self._opened)
        except ChannelError as error:
            return error
        except Exception as error:
            log.fault("a channel's session failed", error)
        return ChannelError("an internal error; see the daemon's log")

    async def _new_session(self) -> Session:
        session = self._handler.new_session()
        try:
            await session.initialize()
        except BaseException:
            await session.end()
            raise
        self._session = session
        return session

    def _opened(self) -> None:
        self._opened_at = self._clock.monotonic()
        self._handler.on_open()

    async def _end_session(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.end()


def _is_rejection(error: ChannelError, lasted: float) -> bool:
    """Whether the server was reachable, but refused or ended the stream at once."""
    return (
        isinstance(error, errors.ServerBusy | errors.PeerClosed | errors.StreamEmpty)
        and lasted < REJECTED_WITHIN
    )


def _is_routine(error: ChannelError, lasted: float) -> bool:
    """Whether a proxy cut an idle stream, or the server closed it and asked us to reconnect."""
    if error.needs_operator or isinstance(error, errors.NotRecorded):
        return False
    reconnect_requested = isinstance(error, errors.StreamEnded) and error.retry_after is not None
    return reconnect_requested or lasted >= IDLE_CUT_SECONDS


def _delay(error: ChannelError, failures: int) -> float:
    if error.needs_operator:
        return RECONNECT_CEILING * random.uniform(1, 1.1)
    if error.retry_after is not None:
        return min(max(error.retry_after, SHORTEST_WAIT), LONGEST_WAIT)
    return reconnect_backoff(failures)
