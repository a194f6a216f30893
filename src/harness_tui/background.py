"""Background work, which ends with the widget that owns it."""

from collections.abc import Awaitable, Callable
from typing import Any

from textual.dom import DOMNode

from harness.model.errors import HarnessError
from harness.model.text import one_line
from harness_tui.text import short_paths

MAX_ERROR_LINES = 6
ACTION_GROUP = "actions"


def spawn(
    owner: DOMNode, work: Callable[[], Any], *, replacing: str = "", group: str = "default"
) -> None:
    """Takes a function, because a coroutine that is cancelled before it starts gives a warning."""
    owner.run_worker(work, group=replacing or group, exclusive=bool(replacing))


def spawn_action(owner: DOMNode, work: Callable[[], Awaitable[None]]) -> None:
    """For work that the operator asked for: a HarnessError is shown as a toast."""

    async def run() -> None:
        try:
            await work()
        except HarnessError as error:
            lines = short_paths(str(error)).split("\n")[:MAX_ERROR_LINES]
            message = "\n".join(one_line(line, 300) for line in lines)
            owner.app.notify(message, title="Not done", severity="error", markup=False, timeout=8)

    spawn(owner, run, group=ACTION_GROUP)
