"""An action is a line in `harness.config.keymap`, a binding, and an `action_NAME` method.

If it does not always apply, a `can_NAME` method says when it does.
"""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.dom import DOMNode

from harness.config.keymap import ACTIONS
from harness.model.errors import HarnessError
from harness.model.text import one_line, plural
from harness.model.units import KIB
from harness.protocol.operations import Operations
from harness_tui.background import spawn_action
from harness_tui.dialogs.questions import Choice, Confirm, Picker, T
from harness_tui.session import Session
from harness_tui.state import State
from harness_tui.text import MAX_TEXT, text
from harness_tui.theme import MUTED
from harness_tui.views.column_layout import Row

MAX_COPY = 64 * KIB
MAX_NAMED = 8


def bindings(*names: str) -> list[BindingType]:
    """Name the most useful first: the key bar and the palette keep this order."""
    # With priority, an action takes effect before the next key is routed, however fast that comes.
    return [Binding(ACTIONS[name].key, name, id=name, priority=True) for name in names]


class Actions(DOMNode):
    """A pane or screen that has actions."""

    session: Session

    @property
    def ops(self) -> Operations:
        return self.session.connection.ops

    @property
    def state(self) -> State:
        return self.session.state

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action not in ACTIONS:  # one of Textual's own, such as scrolling
            return True
        return self.session.is_enabled(action) and self.applies(action)

    def explain_refusal(self, action: str) -> bool:
        """Say why an action that applies here was not taken. Returns whether there is a reason."""
        if not (
            self.is_running and (reason := self.session.refusal(action)) and self.applies(action)
        ):
            return False
        title = f"Cannot {self.labels().get(action, ACTIONS[action].label)}"
        self.app.notify(reason, title=title, severity="warning", markup=False, timeout=4)
        return True

    def applies(self, action: str) -> bool:
        condition = getattr(self, f"can_{action}", None)
        return condition is None or condition()

    def labels(self) -> dict[str, str]:
        """The key bar's labels that depend on the state, such as "resume" for `pause`."""
        return {}

    async def confirm(self, question: str, *details: Content | str, yes: str) -> bool:
        return bool(await self.app.push_screen_wait(Confirm(question, *details, yes=yes)))

    async def choose(self, title: str, choices: Sequence[Choice[T]], about: str = "") -> T | None:
        return await self.app.push_screen_wait(Picker(title, choices, about))

    def toast(self, message: str) -> None:
        self.app.notify(one_line(message, MAX_TEXT), markup=False, timeout=4)

    def copy_text(self, whole: str, what: str = "") -> None:
        copied = whole[:MAX_COPY].encode(errors="replace").decode()
        self.app.copy_to_clipboard(copied)
        of_how_many = f" of {len(whole):,}" if len(whole) > MAX_COPY else ""
        self.toast(f"Copied {what or plural(len(copied), 'character')}{of_how_many}.")


class RowActions(Generic[Row], Actions):  # Generic first, as in Screen, or the two cannot be mixed
    """A pane or screen that has a selected row for its actions to work on."""

    @property
    def selected(self) -> Row | None:
        raise NotImplementedError

    @property
    def marked(self) -> list[Row]:
        return []

    def clear_marks(self) -> None:
        """Only a pane has marks."""

    def rows_for(self, action: str) -> list[Row]:
        """The rows that a row action would work on."""
        takes_marked = getattr(self, f"action_{action}").takes_marked
        rows = (takes_marked and self.marked) or filter(None, [self.selected])
        condition = getattr(self, f"can_{action}", None)
        return [row for row in rows if condition is None or condition(row)]

    def applies(self, action: str) -> bool:
        if hasattr(getattr(self, f"action_{action}"), "takes_marked"):
            return bool(self.rows_for(action))
        return super().applies(action)


Owner = TypeVar("Owner", bound=Actions)
RowOwner = TypeVar("RowOwner", bound=RowActions[Any])


def async_action(method: Callable[[Owner], Awaitable[None]]) -> Callable[[Owner], None]:
    """Run the action in the background, so that it can wait for the daemon or for a dialog."""

    def start(owner: Owner) -> None:
        spawn_action(owner.app, partial(method, owner))

    return start


def row_action(method: Callable[[RowOwner, Row], Awaitable[None]]) -> Callable[[RowOwner], None]:
    """Like `async_action`, for the row that was selected when the key was pressed.

    The action applies only while a row is selected, and its `can_` method gets that row too.
    """

    def start(owner: RowOwner) -> None:
        if (row := owner.selected) is not None:
            spawn_action(owner.app, partial(method, owner, row))

    vars(start)["takes_marked"] = False
    return start


def rows_action(
    method: Callable[[RowOwner, list[Row]], Awaitable[None]],
) -> Callable[[RowOwner], None]:
    """Like `row_action`, for the marked rows that it applies to, if any rows are marked."""

    def start(owner: RowOwner) -> None:
        if rows := owner.rows_for(method.__name__.removeprefix("action_")):
            spawn_action(owner.app, partial(method, owner, rows))

    vars(start)["takes_marked"] = True
    return start


async def for_each(
    owner: RowActions[Any], rows: Sequence[Row], work: Callable[[Row], Awaitable[object]]
) -> None:
    """Clear the marks, and work on each row. One that fails does not stop the others."""
    owner.clear_marks()
    errors = []
    for row in rows:
        try:
            await work(row)
        except HarnessError as error:
            errors.append(str(error))
    if errors:
        tally = [f"{len(errors):,} of {len(rows):,} failed:"] if len(rows) > 1 else []
        raise HarnessError("\n".join([*tally, *dict.fromkeys(errors)]))


def first_few(rows: Sequence[Content]) -> list[Content]:
    more = len(rows) - MAX_NAMED
    return [*rows[:MAX_NAMED], text(f"and {more:,} more", MUTED)] if more > 1 else list(rows)
