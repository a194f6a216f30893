"""Drives a real cockpit on the rig's daemon with keys, and reads its screen as text."""

import asyncio
import socket
from contextlib import asynccontextmanager
from datetime import UTC

from textual import events
from textual._context import visible_screen_stack
from textual.keys import _character_to_key

from harness.daemon.embedded import EmbeddedDaemon
from harness.daemon.settings import Settings
from harness_tui.app import Cockpit
from harness_tui.connection import Connection
from harness_tui.editor.form import TAB_OF
from tests.support.home import until

SSH = '[server]\nwebhook_listen = "127.0.0.1:0"\nenabled = true\nlisten = "127.0.0.1:0"\n'


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def rows(self):
        """The topmost screen's lines."""
        # Textual sets this before it draws. Without it, a dialog's backdrop could stay blank.
        visible_screen_stack.set(self.app._background_screens)
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join(self.rows)

    @property
    def selected(self):
        return next(row for row in self.rows if row.startswith("│▌"))

    @property
    def focused_key(self):
        rows = (row for row in self.app.screen.query("FieldRow") if row.has_focus_within)
        return next((row.field.key for row in rows), None)

    async def press(self, *keys):
        """Send the keys in one burst, as a fast typist would."""
        for key in keys:
            character = key if len(key) == 1 else None
            self.app.post_message(
                events.Key(_character_to_key(key) if character else key, character)
            )
        await self._routed()

    async def _routed(self):
        await self.pilot.pause(0)
        await self._until(lambda: self.app.typed.empty() or not self.app.is_running, "keys wait")
        await self.pilot.pause(0)

    async def field(self, key):
        """Open the tab that has this field, and return the field's control."""

        def form_is_open():
            screen = self.app.screen
            return screen.is_mounted and screen.focused and screen.query("FieldRow")

        await self._until(form_is_open, "no form is open")
        if tabs := self.app.screen.query("Tabs"):
            tabs.first().active = tab = TAB_OF.get(key, "Basics")
            await self._until(lambda: TAB_OF.get(self.focused_key, "Basics") == tab, "no focus")

        def shown():
            rows = self.app.screen.query(f"#field-{key}")
            return [row.control for row in rows if row.display and row.control.is_mounted]

        return (await self._until(shown, f"no field is named {key}"))[0]

    async def focus(self, key):
        field = await self.field(key)
        self.app.screen.set_focus(field)
        return field

    async def choose(self, key, words):
        """Press `key`, and pick `words` from the list that it opens."""
        await self.press(key)
        await self.wait_for("type to narrow")
        await self.press(*words, "enter")

    async def click(self, phrase):
        row = await self.wait_for(phrase)
        await self.pilot.click(offset=(row.index(phrase), self.rows.index(row)))

    async def fill(self, key, text):
        """Replace what one of a form's fields holds."""
        field = await self.focus(key)
        field.clear()
        self.app.post_message(events.Paste(text))
        await self._routed()

    async def wait_for(self, *phrases):
        """Wait for a row that has every phrase, and return it."""
        return await self._until(
            lambda: next((row for row in self.rows if all(p in row for p in phrases)), None),
            f"no row shows {phrases}",
        )

    async def wait_until_gone(self, phrase):
        await self._until(lambda: phrase not in self.text, f"{phrase!r} stays")

    async def wait_for_toast(self, phrase):
        def told():
            return any(phrase in toast.message for toast in self.app._notifications)

        await self._until(told, f"no toast says {phrase!r}")

    async def _until(self, condition, failure):
        async def looked():
            await asyncio.sleep(0.03)
            return condition()

        try:
            return await until(looked, timeout=30)
        except AssertionError:
            raise AssertionError(f"{failure}:\n{self.text}") from None


@asynccontextmanager
async def open_cockpit(rig, size=(120, 40), *, role=None):
    """Attached if the rig's daemon runs, else embedded. With a `role`, as an SSH login is."""
    home, ssh_socket = rig.home, None
    if role:
        ours, ssh_socket = socket.socketpair()
        rig.daemon.listeners.ssh.cockpits.serve(ours, role)

    def embed():
        settings = Settings(home.paths, environ=home.environ, zone=UTC)
        return EmbeddedDaemon._from_settings(settings)

    connection = Connection(home.paths.socket, embed, ssh_socket)
    try:
        async with Cockpit(connection, rig.clock).run_test(size=size) as pilot:
            try:
                await until(lambda: connection.status != "connecting")
                yield Driver(pilot)
            finally:
                # A real exit ends the workers before the screens; `run_test` does it after.
                pilot.app.workers.cancel_all()
                await until(lambda: not pilot.app.workers)
    finally:
        connection.stop_embedded()
