"""The daemon's list of what needs a person, fetched again whenever an event may have changed it."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from harness.model.errors import HarnessError
from harness.protocol.events import Event
from harness.protocol.inbox import InboxItem
from harness_tui.connection import Connection
from harness_tui.transcript.cause import line_from_log

BATCH_DELAY = 0.1
REST_RATIO = 10
"""After a fetch it rests this many times as long, so that a burst costs the daemon little."""
MAX_REST = 2

_ORDER = ("approval_wanted", "source_down", "kept_events", "failing", "unpublished")


class Inbox:
    def __init__(self, connection: Connection, on_change: Callable[[], None]) -> None:
        self._connection, self._on_change = connection, on_change
        self._stale = {False: asyncio.Event(), True: asyncio.Event()}
        self._items: dict[bool, list[InboxItem]] = {}
        self._fetched_keys: dict[bool, set[str]] = {}
        """All three are by whether they are of the setup, whose checks are slow."""
        self._log_lines: dict[tuple[str, int], str | None] = {}
        self.items: list[InboxItem] = []
        self.arrivals = 0
        """How many items have come since the first fetch."""

    @property
    def is_loaded(self) -> bool:
        return False in self._items

    def is_of_setup(self, item: InboxItem) -> bool:
        return item in self._items.get(True, ())

    def log_line(self, item: InboxItem) -> str | None:
        """None if the item has no log."""
        return self._log_lines.get((name_of(item), item.get("run_id", 0)))

    def receive(self, event: Event) -> None:
        self._stale[False].set()
        if event["type"] == "snapshot":  # a new daemon, or a new config
            self.check_setup()

    def check_setup(self) -> None:
        self._stale[True].set()

    def forget(self, key: str) -> None:
        """Take an item off at once, so that a key cannot reach it before the next fetch."""
        for of_setup, items in self._items.items():
            self._update(of_setup, [other for other in items if other["key"] != key])

    async def follow(self, *, of_setup: bool) -> None:
        stale = self._stale[of_setup]
        while await stale.wait():
            await asyncio.sleep(BATCH_DELAY)
            stale.clear()
            began = time.monotonic()
            with suppress(HarnessError):  # the daemon has gone; its next snapshot fetches again
                items = await self._connection.ops.inbox(setup=of_setup)
                if not of_setup:
                    await self._read_logs(items)
                self._count_arrivals(of_setup, items)
                self._update(of_setup, items)
            await asyncio.sleep(min(MAX_REST, REST_RATIO * (time.monotonic() - began)))

    def _count_arrivals(self, of_setup: bool, items: list[InboxItem]) -> None:
        keys = {item["key"] for item in items}
        self.arrivals += len(keys - self._fetched_keys.get(of_setup, keys))
        self._fetched_keys[of_setup] = keys

    def _update(self, of_setup: bool, items: list[InboxItem]) -> None:
        self._items[of_setup] = items
        self.items = sorted([*self._items.get(False, ()), *self._items.get(True, ())], key=_rank)
        self._on_change()

    async def _read_logs(self, items: list[InboxItem]) -> None:
        lines = {}
        for item in items:
            if "run_id" in item:
                run = name_of(item), item["run_id"]
                is_settled = run in self._log_lines and item["check"] != "unpublished"
                lines[run] = self._log_lines[run] if is_settled else await self._read_log(*run)
        self._log_lines = lines

    async def _read_log(self, name: str, run_id: int) -> str | None:
        try:
            location = await self._connection.ops.logs(name=name, run_id=run_id)
        except HarnessError:  # a skip has no log
            return None
        return line_from_log(location) or location["record"].get("error", "")


def name_of(item: InboxItem) -> str:
    """A harness's bare name, or whatever else the item is about."""
    return item["subject"].removeprefix("harness.")


def _rank(item: InboxItem) -> tuple[int, bool]:
    check = item["check"]
    return _ORDER.index(check) if check in _ORDER else len(_ORDER), item["severity"] != "error"
