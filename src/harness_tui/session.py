"""What all screens share: the daemon's state, the connection, the clock and the keys."""

import asyncio
from collections.abc import Sequence
from datetime import datetime

from harness.clock import Clock
from harness.config.keymap import ACTIONS, keymap
from harness.display import phrases
from harness.protocol.events import Event
from harness_tui.connection import Connection
from harness_tui.inbox import Inbox
from harness_tui.state import State


class Session:
    def __init__(self, connection: Connection, clock: Clock) -> None:
        self.connection = connection
        self.keys = keymap({})
        self.stale = asyncio.Event()
        """Set when the screen needs a redraw."""
        self.inbox = Inbox(connection, self.changed)
        self.demo_guide: Sequence[str] = ()
        """In the demo, how to use it from a shell."""
        self._clock = clock
        self._state: State | None = None

    @property
    def has_state(self) -> bool:
        return self._state is not None and self.connection.status != "failed"

    @property
    def state(self) -> State:
        assert self._state, "no snapshot has arrived"
        return self._state

    def receive(self, event: Event) -> None:
        if self._state:
            self._state.apply(event, self.now())
        elif event["type"] == "snapshot":
            self._state = State(event)
        self.inbox.receive(event)
        self.changed()

    def changed(self) -> None:
        self.stale.set()

    def now(self) -> datetime:
        return self._clock.now().astimezone(self._state.zone if self._state else None)

    def relative(self, moment: str | None) -> str:
        return phrases.relative(moment, self.now())

    def is_allowed(self, name: str) -> bool:
        """Whether this login has the right to take the action."""
        return self._why_forbidden(name) is None

    def is_enabled(self, name: str) -> bool:
        return self.refusal(name) is None

    def refusal(self, name: str) -> str | None:
        """Why the action cannot be taken: it is forbidden, or needs a daemon that has gone."""
        is_cut_off = ACTIONS[name].changes and self.connection.status != "live"
        return self._why_forbidden(name) or ("There is no daemon." if is_cut_off else None)

    def _why_forbidden(self, name: str) -> str | None:
        action = ACTIONS[name]
        if action.changes and self.connection.read_only:
            return "This login's key is read-only."
        if action.local and self.connection.remote:
            return "It is not offered over SSH, as it handles a secret or starts a program."
        return None
