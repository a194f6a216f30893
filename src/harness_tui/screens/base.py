"""What every full screen has: a header, a banner for problems, and a key bar."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.events import ScreenResume
from textual.screen import Screen

from harness.config.keymap import ACTIONS
from harness.model.text import plural
from harness_tui.actions.base import Actions
from harness_tui.dialogs.notices import Help, problems
from harness_tui.dialogs.palette import Command, Palette, Themes
from harness_tui.session import Session
from harness_tui.text import joined, key_hint, text
from harness_tui.theme import BAD, GOOD, LIVE, MUTED, WARN
from harness_tui.widgets.bar import Bar, BarItem

MAX_HOST = 24

PANE_ACTIONS = ("inbox", "harnesses", "sources", "runs", "deliveries", "queue", "workers", "stats")
GENERAL_ACTIONS = ("embed", "problems", "palette", "theme", "help", "quit")

_FIRST_IN_THE_KEY_BAR = ("embed", "save", "back")
_ALWAYS_IN_THE_KEY_BAR = ("help", "quit")
_NOT_IN_THE_KEY_BAR = (
    *PANE_ACTIONS,
    *("problems", "theme", "mark_all", "reverse"),
    *("previous_turn", "previous_run", "previous_match"),
)


class CockpitScreen(Screen[None], Actions):
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (100, "-medium"), (140, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (32, "-tall")]  # noqa: RUF012

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self._header, self._banner, self._key_bar = Bar("header"), Bar("banner"), Bar("keys")

    @property
    def unsaved(self) -> str | None:
        """What would be lost by leaving."""
        return None

    def subheader(self) -> ComposeResult:
        yield from ()

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def heading(self) -> list[BarItem]:
        raise NotImplementedError

    def action_owners(self) -> list[Actions]:
        """The widgets whose bindings are in force, innermost first."""
        return [self]

    def redraw_body(self) -> None:
        """Update the body from the session's state."""

    def compose(self) -> ComposeResult:
        # Textual sets these only after the first frame, and would style and draw it all again.
        width, height = self.app.size
        self.add_class(_class_at(self.HORIZONTAL_BREAKPOINTS, width))
        self.add_class(_class_at(self.VERTICAL_BREAKPOINTS, height))
        yield self._header
        yield from self.subheader()
        yield self._banner
        yield from self.body()
        yield self._key_bar

    def available_actions(self) -> dict[str, Actions]:
        """Each action that can be taken now, with its owner. The most useful come first."""
        owners = {
            binding.action: owner
            for owner in self.action_owners()
            for binding in owner.BINDINGS
            if isinstance(binding, Binding) and owner.check_action(binding.action, ())
        }
        first = {name: owners[name] for name in _FIRST_IN_THE_KEY_BAR if name in owners}
        return first | owners

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ACTIONS and not self.is_mounted:
            return False
        return super().check_action(action, parameters)

    async def action_perform(self, name: str) -> None:
        """Take an action that was clicked or picked from the palette, and so came with no key."""
        if owner := self.available_actions().get(name):
            await self.app.run_action(name, owner)

    def can_embed(self) -> bool:
        return self.session.connection.status == "lost"

    def action_embed(self) -> None:
        self.session.connection.embed()

    def can_problems(self) -> bool:
        if not self.session.has_state:
            return False
        return bool(self.state.daemon["config_errors"] or self.state.daemon["config_warnings"])

    def action_problems(self) -> None:
        self.app.push_screen(problems(self.state.daemon))

    def action_palette(self) -> None:
        self.app.push_screen(Palette(self.session, self.available_actions()), self._run_command)

    def action_theme(self) -> None:
        self.app.push_screen(Themes(self.app.theme))

    def action_help(self) -> None:
        self.app.push_screen(Help(self.session))

    async def action_quit(self) -> None:
        await self.app.action_quit()

    def on_screen_resume(self, event: ScreenResume) -> None:
        event.refresh_styles = False  # each widget got its styles when it was mounted
        self.redraw()

    def on_resize(self) -> None:
        self.session.changed()

    def on_descendant_focus(self) -> None:
        self.session.changed()

    def redraw(self) -> None:
        if not (self.is_mounted and self.app.is_running and self in self.app.screen_stack):
            return
        self.redraw_body()
        name = [] if self.has_class("-narrow") else [BarItem(text("harness", f"bold {LIVE}"))]
        heading = [*name, *self.heading()]
        room = self.size.width - sum(item.width for item in heading)
        self._header.show(heading, [self._connection_status(room)])
        self._redraw_banner()
        self._redraw_key_bar()

    async def _run_command(self, command: Command | None) -> None:
        if isinstance(command, str):
            await self.action_perform(command)
        elif command:
            self.post_message(command)

    def _redraw_key_bar(self) -> None:
        keys, available = self.session.keys, self.available_actions()
        has_palette = "palette" in available and keys["palette"]
        labels = {owner: owner.labels() for owner in self.action_owners()}
        left: list[BarItem] = []
        right: list[BarItem] = []
        for name, owner in available.items():
            # An action with no key is listed only if clicking is the only way to reach it.
            if name in _NOT_IN_THE_KEY_BAR or (has_palette and not keys[name]):
                continue
            label = labels[owner].get(name, ACTIONS[name].label)
            side = right if name in _ALWAYS_IN_THE_KEY_BAR else left
            side.append(BarItem(key_hint(keys[name], label), name))
        self._key_bar.show(left, right)

    def _connection_status(self, room: int) -> BarItem:
        connection = self.session.connection
        if connection.status == "connecting":
            return BarItem(text("◐ connecting", MUTED))
        if connection.status != "live":
            return BarItem(text("✗ no daemon", BAD))
        local = "embedded" if connection.embedded else "attached"
        mode = "ssh" if connection.remote else local
        status = text("● read-only", WARN) if connection.read_only else text(f"● {mode}", GOOD)
        room = min(MAX_HOST, room - status.cell_length - 3)
        host = text(self.session.state.daemon["host"]).truncate(max(1, room), ellipsis=True)
        return BarItem(joined(host if room > 3 else None, status, by=" "))

    def _redraw_banner(self) -> None:
        banner = _banner(self.session)
        self._banner.display = banner is not None
        if banner:
            message, action = banner
            hint = [BarItem(key_hint(self.session.keys[action], action), action)] if action else []
            self._banner.show([BarItem(message, action)], hint)


def _banner(session: Session) -> tuple[Content, str | None] | None:
    """The most pressing problem, and the action that tells more about it."""
    if session.connection.status == "lost":
        return text("✗ The daemon has gone, so this view is stale. Reconnecting…", BAD), None
    if session.connection.status != "live":
        return None
    daemon, overview = session.state.daemon, session.state.overview
    if errors := daemon["config_errors"]:
        count = plural(len(errors), "error")
        return text(f"✗ Config rejected ({count}); the last good one stands.", BAD), "problems"
    if overview["draining"]:
        return text("◐ Draining: the daemon exits when its runs have ended.", WARN), None
    if overview["paused"]:
        message = "‖ Every harness is paused. Events are accepted, and nothing new starts."
        return text(message, WARN), None
    if keys := daemon["restart_needed"]:
        return text(f"▲ Restart the daemon to apply [server] {', '.join(keys)}.", WARN), None
    if warnings := daemon["config_warnings"]:
        return text(f"▲ The config has {plural(len(warnings), 'warning')}.", WARN), "problems"
    if session.demo_guide:
        return text(
            "The demo's history is made up. Help shows how to use it in a shell.", LIVE
        ), "help"
    return None


def _class_at(breakpoints: list[tuple[int, str]], cells: int) -> str:
    return next(name for least, name in reversed(breakpoints) if cells >= least)
