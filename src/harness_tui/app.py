"""The application: it follows the daemon, redraws once for each batch of events, and navigates."""

import asyncio
import traceback
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType

from harness.clock import Clock
from harness.config.keymap import ACTIONS, keymap
from harness.protocol.events import CockpitSettings, Event
from harness_tui import theme
from harness_tui.actions.base import Actions
from harness_tui.alerts import Alerts
from harness_tui.background import spawn, spawn_action
from harness_tui.connection import Connection
from harness_tui.dialogs.questions import Confirm
from harness_tui.navigation import OpenEditor, OpenRun, ShowPane
from harness_tui.screens.base import CockpitScreen
from harness_tui.screens.dashboard import Dashboard
from harness_tui.screens.run import load_log_screen
from harness_tui.session import Session
from harness_tui.type_ahead import TypeAheadApp
from harness_tui.views.quitting import quit_effects

BATCH_DELAY = 0.005
MIN_REDRAW_INTERVAL = 0.03


class Cockpit(TypeAheadApp, inherit_bindings=False):
    TITLE = "harness"
    CSS_PATH = "cockpit.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c,ctrl+q", "quit", priority=True)]

    def __init__(self, connection: Connection, clock: Clock | None = None) -> None:
        super().__init__()
        self.session = session = Session(connection, clock or Clock())
        self._dashboard = Dashboard(session)
        self._configured_theme = "dark"
        self._alerts = Alerts(self.bell, self._write)
        for colours in theme.own_themes(only_256=self.console.color_system == "256"):
            self.register_theme(colours)
        self.theme, self.animation_level = "dark", "none"

    def get_default_screen(self) -> Dashboard:
        return self._dashboard

    def get_css_variables(self) -> dict[str, str]:
        return theme.with_our_variables(super().get_css_variables())

    def watch_theme(self) -> None:
        colours = theme.terminal_colours(self.get_css_variables())
        self.ansi_theme_dark = self.ansi_theme_light = colours

    def on_mount(self) -> None:
        spawn(self, self._follow_daemon)
        spawn(self, self._redraw_loop)
        for of_setup in (False, True):
            spawn(self, partial(self.session.inbox.follow, of_setup=of_setup))
        self.set_interval(1, self.session.changed)  # keeps times such as "5s ago" current

    def on_unmount(self) -> None:
        self._alerts.set_title(None)

    async def run_action(
        self, action: Any, default_namespace: Any = None, *rest: Any, **more: Any
    ) -> bool:
        handled = await super().run_action(action, default_namespace, *rest, **more)
        if not handled and isinstance(default_namespace, Actions) and action in ACTIONS:
            handled = default_namespace.explain_refusal(action)
        self.session.changed()  # so that no action has to ask for its own redraw
        return handled

    def on_show_pane(self, message: ShowPane) -> None:
        while isinstance(self.screen, CockpitScreen) and self.screen is not self._dashboard:
            self.pop_screen()
        self._dashboard.show_pane(message.pane, message.scope, message.select, message.words)

    def on_open_run(self, message: OpenRun) -> None:
        load = partial(load_log_screen, self.session, message.name, message.run_id)
        spawn_action(self, partial(self._open, load, replace=message.replace))

    def on_open_editor(self, message: OpenEditor) -> None:
        from harness_tui.editor.screen import Editor  # slow to import

        async def load() -> Editor:
            opened = await self.session.connection.ops.open_harness(name=message.name)
            return Editor(self.session, message.name, opened)

        spawn_action(self, partial(self._open, load, replace=False))

    async def action_quit(self) -> None:
        screens = (screen for screen in self.screen_stack if isinstance(screen, CockpitScreen))
        losses = [screen.unsaved for screen in screens if screen.unsaved]
        effects = quit_effects(self.session.state) if self.session.connection.embedded else []
        if not (losses or effects):
            self.exit()
        elif not self.screen.has_class("-quitting"):
            question = Confirm("Quit?", *losses, *effects, yes="Quit").add_class("-quitting")
            self.push_screen(question, lambda confirmed: self.exit() if confirmed else None)

    def _fatal_error(self) -> None:
        """Print a plain traceback. Textual's shows local variables, which may hold a token."""
        self.panic(Text(traceback.format_exc()))

    def _write(self, sequence: str) -> None:
        """Textual has no way to set the terminal's title."""
        if self._driver:
            self._driver.write(sequence)

    async def _open(self, load: Callable[[], Awaitable[CockpitScreen]], *, replace: bool) -> None:
        current = self.screen
        screen = await load()
        if self.screen is current:  # otherwise the operator has moved on meanwhile
            show = self.switch_screen if replace else self.push_screen
            show(screen)

    async def _follow_daemon(self) -> None:
        await self.session.connection.follow(self._receive, self.session.changed)
        self.exit("the daemon has stopped", return_code=1)

    def _receive(self, event: Event) -> None:
        session, first = self.session, not self.session.has_state
        session.receive(event)
        if event["type"] == "snapshot":
            self._apply_settings(event["tui"])
        if first and not session.state.has_config and session.is_enabled("add"):
            self._dashboard.action_add()

    def _apply_settings(self, settings: CockpitSettings) -> None:
        # Keep a theme that was picked by hand, unless the reload changed the configured one.
        if settings["theme"] != self._configured_theme:
            self.theme = self._configured_theme = settings["theme"]
        self._alerts.is_on = settings["bell"]
        keys = self.session.keys = keymap(settings["keys"])
        # Textual reads an empty key as no change, so it gets a name that no key has.
        self.set_keymap({name: key or f"no_key_for_{name}" for name, key in keys.items()})

    async def _redraw_loop(self) -> None:
        stale = self.session.stale
        while await stale.wait():
            await asyncio.sleep(BATCH_DELAY)  # one change comes as several events
            stale.clear()
            self._alerts.update(self.session.inbox)
            for screen in reversed(self.screen_stack):
                if isinstance(screen, CockpitScreen):
                    screen.redraw()
                    break
            await asyncio.sleep(MIN_REDRAW_INTERVAL)
