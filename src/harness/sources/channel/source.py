"""One channel source: what its messages fire, and what an outage leaves to catch up on."""

import asyncio
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from harness import log
from harness.config.harness_table import HarnessTable
from harness.config.source_tables import ChannelTable
from harness.core.clock import LATE_GRACE
from harness.core.envelope import Event
from harness.core.errors import InvalidEvent, Unavailable
from harness.core.firing import Firing
from harness.core.payload import parse_or_missing
from harness.core.records import Json, Trigger, present
from harness.sources.channel.errors import ChannelError, PeerDead
from harness.sources.channel.listener import Listener
from harness.sources.channel.session import CAPABILITY, Session
from harness.sources.channel.transport import DEAD_PEER_SECONDS
from harness.sources.source import Source, SourceState, Surroundings
from harness.tasks import Tasks

MAX_PENDING_REPLIES = 16
SLEEP_SECONDS = 10
"""The wall clock runs on through sleep and the monotonic one does not: a gap this wide is one."""

_NOTIFICATION = f"notifications/{CAPABILITY}"


class ChannelSource(Source):
    table: ChannelTable

    def __init__(self, reference: str, around: Surroundings, tasks: Tasks) -> None:
        super().__init__(reference, around)
        self.reconnects = 0
        self._tasks = tasks
        self._replies = Tasks()
        self._identity: object = None
        self._listener: Listener | None = None
        self._task: asyncio.Task[None] | None = None
        self._catching_up: list[str] = []
        self._ever_connected = False
        self._down_since: datetime | None = None
        self._last_tick = around.clock.now(), around.clock.monotonic()

    def configure(self, table: ChannelTable, bound: Mapping[str, HarnessTable]) -> None:
        self.table, self.harnesses = table, list(bound)
        self._catching_up = [name for name, harness in bound.items() if harness.catch_up]
        headers = {name.lower(): value for name, value in table.headers.items()}
        if not table.enabled or not bound:
            self.disconnect()
            self._down_since = None
            self.enter(SourceState.UNBOUND if table.enabled else SourceState.DISABLED)
        elif self._identity != (table.endpoint, headers):
            self.disconnect()
            self._identity = (table.endpoint, headers)
            self._listener = Listener(table, self, self._around.clock)
            self._task = self._tasks.spawn(self.reference, self._listen(self._listener, self._task))
            self.enter(SourceState.CONNECTING)

    def disconnect(self) -> None:
        if self._task and self._listener:
            self._task.cancel()
        self._identity = self._listener = None

    def tick(self) -> None:
        clock, (wall, monotonic) = self._around.clock, self._last_tick
        self._last_tick = clock.now(), clock.monotonic()
        slept = (self._last_tick[0] - wall).total_seconds() - (self._last_tick[1] - monotonic)
        if slept >= SLEEP_SECONDS and self._listener and self.state is not SourceState.ERROR:
            self._down_since = min(self._down_since or wall, wall)
            self.reconnects += 1
            self.enter(SourceState.CONNECTING)
            self._listener.interrupt()

    def view(self) -> Json:
        return super().view() | present(
            description=self.table.description,
            url=self.table.public_url,
            headers=list(self.table.headers),
            reconnects=self.reconnects,
            down_since=self._down_since,
        )

    def opened(self) -> None:
        now = self._around.clock.now()
        outage = now - (self._down_since or now)
        owes_catch_up = not self._ever_connected or outage > LATE_GRACE
        self._ever_connected, self._down_since = True, None
        self.enter(SourceState.CONNECTED)
        log.info("channel connected", source=self.reference)
        for harness in self._catching_up if owes_catch_up else ():
            with log.contained("a catch-up failed", source=self.reference, harness=harness):
                self._around.fire(harness, Firing(Trigger.CATCH_UP, now, self.reference))

    def lost(self, error: ChannelError, *, reopening: bool) -> None:
        unnoticed = timedelta(seconds=DEAD_PEER_SECONDS if isinstance(error, PeerDead) else 0)
        self._down_since = self._down_since or self._around.clock.now() - unnoticed
        self.reconnects += 1
        if reopening:
            self.enter(SourceState.CONNECTING)
            return
        # It stays so while it retries, and `state_since` keeps saying when the trouble began.
        self.enter(SourceState.ERROR if error.needs_operator else SourceState.BACKOFF, str(error))
        self.log.warning("channel down", state=self.state, error=error)

    def heard(self, data: bytes | None, session: Session) -> None:
        with log.contained("handling a message failed", source=self.reference):
            if data is None:
                self._drop("it is over 1 MiB")
                return
            parsed = parse_or_missing(data)
            # The oldest revision that we accept lets a server send a batch.
            for message in parsed if isinstance(parsed, list) else [parsed]:
                self._handle(message, session)

    def _handle(self, message: Any, session: Session) -> None:
        match message:
            case {"method": str(method), "id": int() | str() as request_id}:
                if len(self._replies) < MAX_PENDING_REPLIES:
                    self._replies.spawn(self.reference, self._reply(session, request_id, method))
                else:
                    self.log.warning("a server request went unanswered: too many at once")
            case {"method": str(method)}:
                if method == _NOTIFICATION:
                    self._fire(message.get("params"))
            case {"result": _} | {"error": _}:
                pass  # an answer to nothing that we asked
            case _:
                self._drop("it is not a JSON-RPC message")

    def _fire(self, params: object) -> None:
        now = self._around.clock.now()
        try:
            event = Event.from_channel(self.reference, now, params)
        except InvalidEvent as error:
            self._drop(str(error))
            return
        try:
            firings = self.fan_out(event, self.harnesses)
        except Unavailable:
            self.note_delivery(now, None, event_id=event.event_id)
        else:
            self.note_delivery(now, "fired", event_id=event.event_id, firings=firings)

    def _drop(self, reason: str) -> None:
        self.last_error = f"dropped a message: {reason}"
        self.log.warning("notification dropped", outcome="invalid", reason=reason)
        self.note_delivery(self._around.clock.now(), "invalid", message=reason)

    async def _reply(self, session: Session, request_id: object, method: str) -> None:
        try:
            await session.reply(request_id, method)
        except ChannelError as error:
            self.log.warning("a server request went unanswered", error=error)

    async def _listen(self, listener: Listener, previous: asyncio.Task[None] | None) -> None:
        # One consumer for each endpoint: the old session ends before the new one begins.
        if previous:
            await asyncio.wait([previous])
        del previous
        try:
            await listener.run()
        finally:
            await self._replies.cancel()
