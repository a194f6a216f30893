"""A channel source: it fires on notifications, and catches up after an outage."""

from datetime import timedelta

from harness import log
from harness.clock import LATE_GRACE
from harness.config.channel_table import ChannelTable, StdioChannelTable
from harness.model.errors import InvalidEvent
from harness.payloads.envelope import Event
from harness.protocol import messages
from harness.sources.channel.errors import ChannelError, PeerDead
from harness.sources.channel.http_session import HttpSession
from harness.sources.channel.listener import Listener
from harness.sources.channel.session import Session
from harness.sources.channel.stdio_session import StdioSession
from harness.sources.channel.transport import DEAD_PEER_SECONDS
from harness.sources.outbound import OutboundSource
from harness.sources.program import Program
from harness.sources.source import SourceState


class ChannelSource(OutboundSource[ChannelTable | StdioChannelTable]):
    reconnects = 0
    _listener: Listener
    _ever_connected = False
    _reconnect_requested = False
    """The server closed the last stream and said when to reconnect, which is not logged."""

    def tick(self) -> None:
        # Not in `error`: waking does not fix credentials, and retries of those are limited.
        if self._has_slept() and self._task and self.state is not SourceState.ERROR:
            if self.state is SourceState.CONNECTED:
                self.reconnects += 1
                self.set_state(SourceState.CONNECTING)
            self._listener.interrupt()

    def view(self) -> messages.Source:
        view = super().view()
        if isinstance(self.table, ChannelTable):
            view["url"], view["headers"] = self.table.public_url, list(self.table.headers)
        else:
            view["program"] = self.table.argv[0]
        view["reconnects"] = self.reconnects
        return view

    def new_session(self) -> Session:
        if isinstance(self.table, ChannelTable):
            return HttpSession(self.table, self, self._context.clock)
        return StdioSession(
            Program(self.reference, self.table, self._context), self, self._context.clock
        )

    def on_open(self) -> None:
        self._has_slept()  # or the next tick would take the same sleep for a second outage
        now = self._context.clock.now()
        outage = now - (self._down_since or now)
        needs_catch_up = not self._ever_connected or outage > LATE_GRACE
        self._ever_connected, self._down_since = True, None
        self.set_state(SourceState.CONNECTED)
        if not self._reconnect_requested:
            log.info("channel connected", source=self.reference)
        for name, harness in self._bound.items():
            if needs_catch_up and harness.catch_up:
                with log.catch("a catch-up failed", source=self.reference, harness=name):
                    self.catch_up(name)

    def on_lost(self, error: ChannelError, *, reopening: bool) -> None:
        unnoticed = timedelta(seconds=DEAD_PEER_SECONDS if isinstance(error, PeerDead) else 0)
        self._down_since = self._down_since or self._context.clock.now() - unnoticed
        self._reconnect_requested = reopening and error.retry_after is not None
        self.reconnects += 1
        if reopening:
            self.set_state(SourceState.CONNECTING)
            if not self._reconnect_requested:
                log.info("channel reopening", source=self.reference, reason=error)
            return
        # The state stays during retries, so that `state_since` is when the problem began.
        self.set_state(
            SourceState.ERROR if error.needs_operator else SourceState.BACKOFF, str(error)
        )
        log.warning("channel down", source=self.reference, state=self.state, error=error)

    async def on_notification(self, params: object, identity: bytes) -> bool:
        now = self._context.clock.now()
        with log.catch("handling a notification failed", source=self.reference):
            try:
                event = Event.from_channel(self.reference, now, params)
            except InvalidEvent as error:
                self.on_dropped(str(error))
                return True
            if not self.has_seen(identity):
                return await self._deliver(event, self._bound, identity) is not None
            self.record_delivery(now, "duplicate")
        return True

    def on_dropped(self, reason: str) -> None:
        self.report_error(f"dropped a message: {reason}")
        self.log.warning("notification dropped", outcome="invalid", reason=reason)
        self.record_delivery(self._context.clock.now(), "invalid", message=reason)

    def _connect(self) -> None:
        self._listener = Listener(self, self._context.clock)
        lock_key = self.table.endpoint if isinstance(self.table, ChannelTable) else self.reference
        self._start(self._listener.run, lock_key)

    def _can_keep_running(self, table: ChannelTable | StdioChannelTable) -> bool:
        match self.table, table:
            case ChannelTable() as old, ChannelTable() as new:
                # An equivalent URL keeps an open stream. With none open, the edit may be a fix.
                respelled = new.url != old.url and self.state is not SourceState.CONNECTED
                return _identity(new) == _identity(old) and not respelled
            case StdioChannelTable(launch=before), StdioChannelTable(launch=after):
                return before == after
        return False

    def _has_slept(self) -> bool:
        """Whether the machine has slept since the last call. If so, the outage began then."""
        if (asleep := self._sleep_began_at()) and self._task:
            self._down_since = min(self._down_since or asleep, asleep)
        return asleep is not None


def _identity(table: ChannelTable) -> object:
    return table.endpoint, {name.lower(): value for name, value in table.headers.items()}
