"""How the daemon has been asked to stop."""

import asyncio

from harness.engine.engine import Engine
from harness.model.announcements import HarnessChanged


class Shutdown:
    def __init__(self, engine: Engine) -> None:
        self.requested = asyncio.Event()
        self.everything = False
        """Also end the runs that could go on without a daemon."""
        self._engine = engine
        engine.bus.on(HarnessChanged, lambda _: self._stop_if_drained())

    def request(self, *, drain: bool = False, everything: bool = False) -> None:
        self.everything |= everything
        if drain:
            self._engine.drain()
            self._stop_if_drained()
        else:
            self.requested.set()

    def _stop_if_drained(self) -> None:
        if self._engine.draining and not self._engine.in_flight:
            self.requested.set()
