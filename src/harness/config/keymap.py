"""Every cockpit action, with its default key. The key bar, the palette and help all read this.

It is here, and not in the cockpit, so that `[tui.keys]` is checked with the rest of a config.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from harness.model.errors import suggestion

THEMES = (
    *("dark", "light", "atom-one-dark", "atom-one-light", "catppuccin-frappe", "catppuccin-latte"),
    *("catppuccin-macchiato", "catppuccin-mocha", "dracula", "flexoki", "gruvbox", "monokai"),
    *("nord", "rose-pine", "rose-pine-dawn", "rose-pine-moon", "solarized-dark"),
    *("solarized-light", "textual-dark", "textual-light", "tokyo-night"),
)
"""What `[tui] theme` may name: our own two, and Textual's."""


class Action(NamedTuple):
    key: str
    label: str
    help: str
    changes: bool = False
    """It changes something, so a read-only login cannot use it."""
    local: bool = False
    """It handles secrets or starts a program, so a login over SSH cannot use it."""


GROUPS = {
    "Look": {
        "inbox": Action("0", "inbox", "Show what needs you"),
        "harnesses": Action("1", "harnesses", "Show the harnesses"),
        "sources": Action("2", "sources", "Show the sources"),
        "runs": Action("3", "runs", "Show the runs"),
        "deliveries": Action("4", "deliveries", "Show the deliveries"),
        "queue": Action("5", "queue", "Show the held firings"),
        "workers": Action("6", "workers", "Show the workers"),
        "stats": Action("7", "stats", "Show the stats"),
        "next_pane": Action("tab", "next", "Go to the next pane or field"),
        "open": Action("enter", "open", "Open a row, or expand a step"),
        "back": Action("escape", "back", "Close a search, or go back"),
        "details": Action("d", "details", "Show all about the row"),
        "log": Action("l", "log", "Open the latest log"),
        "browse": Action("b", "open link", "Open the pull request or issue"),
        "search": Action("/", "search", "Filter rows, or search a log"),
        "narrow": Action("F", "time, cause", "Filter runs by time or cause"),
        "mark": Action("space", "mark", "Mark a row, for an action"),
        "mark_all": Action("*", "mark all", "Mark every row, or none"),
        "sort": Action("o", "sort", "Sort by the next column"),
        "reverse": Action("O", "reverse", "Reverse the order"),
    },
    "Act": {
        "run": Action("r", "run", "Run now, start, or poll", changes=True),
        "replay": Action("p", "replay", "Fire a run's event again", changes=True),
        "retry": Action("r", "retry", "Retry or publish what failed", changes=True),
        "set_aside": Action("X", "set aside", "Take a failure off the Inbox", changes=True),
        "stop": Action("s", "stop", "Stop a run or a harness", changes=True),
        "restart": Action("R", "restart", "Stop, then start afresh", changes=True),
        "attach": Action("a", "attach", "Join the terminal, or watch the agent"),
        "approve": Action("A", "approve", "Read a firing, and approve it", changes=True),
        "cancel": Action("x", "cancel", "Cancel a held firing", changes=True),
        "pause": Action("z", "pause", "Pause or resume the harness", changes=True),
        "pause_all": Action("Z", "pause all", "Pause or resume all of them", changes=True),
        "profile": Action("P", "profile", "Switch profile", changes=True),
        "embed": Action("E", "start a daemon", "Start a daemon in here", local=True),
    },
    "Config": {
        "add": Action("+", "add", "Add a recipe or a webhook", changes=True, local=True),
        "send_test": Action("T", "test", "Send a test delivery", changes=True, local=True),
        "copy_secret": Action("Y", "copy secret", "Copy a webhook's secret", local=True),
        "new": Action("c", "new", "Create a harness", changes=True),
        "edit": Action("e", "edit", "Edit the harness", changes=True),
        "delete": Action("D", "delete", "Delete the harness", changes=True),
        "reload": Action("ctrl+r", "reload", "Read the config again", changes=True),
        "problems": Action("!", "problems", "List the config's problems"),
        "init": Action("i", "starter config", "Write a starter config", changes=True),
    },
    "In a form": {
        "save": Action("ctrl+s", "save", "Save what the form holds", changes=True),
        "next_tab": Action("ctrl+t", "next tab", "Go to the next group of keys"),
        "try": Action("ctrl+r", "try", "Try the changes on past events", changes=True),
        "compose": Action("ctrl+g", "$EDITOR", "Write the prompt in $EDITOR", local=True),
    },
    "In a run": {
        "next_match": Action("n", "next match", "Go to the next match"),
        "previous_match": Action("N", "previous", "Go to the previous match"),
        "next_error": Action("f", "error", "Go to the next error"),
        "next_turn": Action("]", "turn", "Go to the next turn or file"),
        "previous_turn": Action("[", "turn before", "Go to the turn or file before"),
        "next_run": Action(">", "next run", "Open the next run"),
        "previous_run": Action("<", "run before", "Open the previous run"),
        "fold": Action("-", "fold", "Fold or unfold every step"),
        "raw": Action("v", "raw", "Show raw log or transcript"),
        "copy": Action("y", "copy", "Copy the text, or a URL"),
    },
    "Cockpit": {
        "palette": Action(":", "find", "Find a command, harness or run"),
        "theme": Action("t", "theme", "Choose a theme"),
        "help": Action("?", "help", "List the keys and marks"),
        "quit": Action("q", "quit", "Leave the cockpit"),
    },
}
ACTIONS = {name: action for group in GROUPS.values() for name, action in group.items()}

_FIXED = ("next_pane", "open", "back")
"""Text fields and lists use these actions' keys too, so they cannot be remapped."""

# These move the cursor, separate keys in Textual's lists, quit, or are what a terminal sends for
# backspace, tab and enter.
_RESERVED = ("j", "k", "g", "G", ",", "ctrl+c", "ctrl+q", "ctrl+h", "ctrl+i", "ctrl+j", "ctrl+m")
_KEY = re.compile(r"[!-~]|ctrl\+[a-z]|f[1-9]|f1[0-2]")


def keymap(remapped: Mapping[str, str]) -> dict[str, str]:
    """Each action's key, given `[tui.keys]`. It is empty if the user gave that key to another."""
    taken = set(remapped.values())
    defaults = {name: "" if action.key in taken else action.key for name, action in ACTIONS.items()}
    return defaults | dict(remapped)


def keymap_faults(remapped: Mapping[str, str]) -> Iterator[str]:
    for name, key in remapped.items():
        rivals = [other for other in remapped if remapped[other] == key and other != name]
        if name not in ACTIONS:
            yield f'no action is named "{name}"{suggestion(name, ACTIONS)}'
        elif name in _FIXED:
            yield f"{name} cannot be moved from {ACTIONS[name].key}"
        elif key in _RESERVED:
            yield f'{name} cannot have "{key}", which is reserved'
        elif not _KEY.fullmatch(key):
            yield f'{name} needs one character, or a key such as "ctrl+x" or "f5"'
        elif rivals:
            yield f'{name} and {rivals[0]} would both have "{key}"; move one of them'
        elif name in GROUPS["In a form"] and len(key) == 1:
            yield f'{name} is pressed while typing, so it needs a key such as "ctrl+x" or "f5"'
