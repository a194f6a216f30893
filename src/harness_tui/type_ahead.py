"""Keys that are typed in a burst go where they would have gone if typed slowly.

Textual routes a key at once. One that follows `c` would reach the table behind the editor.
"""

import asyncio

from textual import events
from textual.app import App
from textual.worker import Worker

from harness_tui.background import ACTION_GROUP, spawn

CHECK_INTERVAL = 0.002
MAX_CHECKS = 2000
"""After this many, an action is taken to be slow, and keys no longer wait for it."""


class TypeAheadApp(App[str], inherit_bindings=False):
    def __init__(self) -> None:
        super().__init__()
        self.typed = asyncio.Queue[events.Key | events.Paste]()
        self._slow_actions: set[Worker[object]] = set()

    def on_mount(self) -> None:
        spawn(self, self._route_typed)

    async def on_event(self, event: events.Event) -> None:
        is_typed = isinstance(event, events.Key | events.Paste) and not event.is_forwarded
        if is_typed and getattr(event, "key", None) != "ctrl+c":
            assert isinstance(event, events.Key | events.Paste)
            self.typed.put_nowait(event)
        else:
            await super().on_event(event)

    def discard_typed(self) -> None:
        while not self.typed.empty():
            self.typed.get_nowait()
            self.typed.task_done()

    async def _route_typed(self) -> None:
        while event := await self.typed.get():
            await super().on_event(event)
            await self._settle()
            self.typed.task_done()

    async def _settle(self) -> None:
        """Wait until the key has been handled, and any screen that it opens has the focus."""
        for _ in range(MAX_CHECKS):
            await asyncio.sleep(0)
            route = (self.focused or self.screen).ancestors_with_self
            has_messages = any(node.message_queue_size for node in route)
            # Under a dialog, an action waits for the very keys that are held here.
            is_acting = self._running_actions() - self._slow_actions and not self.screen.is_modal
            if not (has_messages or is_acting):
                return
            await asyncio.sleep(CHECK_INTERVAL)
        self._slow_actions = self._running_actions()

    def _running_actions(self) -> set[Worker[object]]:
        return {w for w in self.workers if w.group == ACTION_GROUP and not w.is_finished}
