"""What quitting does to runs in flight and to held firings."""

from collections.abc import Sequence

from textual.content import Content

from harness.model.text import plural
from harness.protocol.messages import Harness
from harness_tui.state import State
from harness_tui.text import joined, text
from harness_tui.theme import MUTED
from harness_tui.views import describe

MAX_NAMED = 4


def quit_effects(state: State) -> list[Content | str]:
    """For an embedded daemon, which stops with the cockpit."""
    views = state.harnesses.values()
    durable = [view for view in views if view.get("durable")]
    others = [view for view in views if not view.get("durable")]
    effects = []
    if kept := sum(view.get("held_count", 0) for view in durable):
        effects.append(f"{plural(kept, 'held firing')} will wait for the next daemon.")
    if dropped := sum(view.get("held_count", 0) for view in others):
        effects.append(f"{plural(dropped, 'held firing')} will be dropped, and can be replayed.")
    if armed := sum(view["triggered"] for view in views):
        effects.append(f"{plural(armed, 'harness')} will no longer be fired.")
    return [
        "The daemon runs inside this cockpit, and stops with it.",
        "",
        *_listed("These will be interrupted:", _processes(others)),
        *_listed("These are left running, for the next daemon to pick up:", _processes(durable)),
        *effects,
        text("`harness daemon --detach` starts one that stays.", MUTED),
    ]


def left_running(state: State, *, embedded: bool) -> str | None:
    """A line to print on exit, if anything is still running."""
    views = [view for view in state.harnesses.values() if view.get("durable") or not embedded]
    if not (names := [process.plain for process in _processes(views)]):
        return None
    more = f", and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else ""
    return f"Left running: {'; '.join(names[:MAX_NAMED])}{more}"


def _processes(views: Sequence[Harness]) -> list[Content]:
    runs = [describe.run_title(v["name"], run) for v in views for run in v.get("running", [])]
    return runs + [text(view["name"]) for view in views if "pid" in view and not view["triggered"]]


def _listed(title: str, processes: Sequence[Content]) -> list[Content | str]:
    named = [joined(" ", process, by=" ") for process in processes[:MAX_NAMED]]
    if (more := len(processes) - MAX_NAMED) > 0:
        named.append(text(f"  and {more:,} more", MUTED))
    return [title, *named, ""] if named else []
