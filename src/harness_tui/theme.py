"""The colours: our dark and light themes, and the variables that Textual's themes lack."""

from collections.abc import Mapping
from typing import Any

from rich.terminal_theme import TerminalTheme
from textual.color import Color
from textual.theme import Theme

GOOD, BAD, WARN = "$text-success", "$text-error", "$text-warning"
LIVE, ACCENT, MUTED, FAINT = "$text-primary", "$text-accent", "$quiet", "$edge"
KEY = f"bold {ACCENT}"
CURRENT = "bold on $selected"
MATCH = f"bold reverse {WARN}"

# The columns are dark, light, dark in 256 colours, and light in 256 colours. Rounding the first two
# to 256 colours would turn every tint into the same grey.
_PALETTES = {
    "primary": ("#7ab8ff", "#1f6fd0", "#5fafff", "#005fd7"),
    "secondary": ("#6fd6e0", "#0b7f8c", "#5fd7d7", "#008787"),
    "accent": ("#c9a4ff", "#8347c9", "#af87ff", "#8700d7"),
    "success": ("#74d99f", "#18804a", "#5fd787", "#008700"),
    "warning": ("#f0c36c", "#a36500", "#ffd75f", "#af5f00"),
    "error": ("#ff7d8f", "#cf2c47", "#ff8787", "#d70000"),
    "foreground": ("#d7dce5", "#232936", "#dadada", "#262626"),
    "background": ("#11141b", "#fbfbfd", "#121212", "#ffffff"),
    "surface": ("#1a1f2b", "#eceef4", "#262626", "#eeeeee"),
    "panel": ("#272e3f", "#dde1eb", "#3a3a3a", "#dadada"),
    "quiet": ("#8590a6", "#626c80", "#87afaf", "#5f5f87"),
    "edge": ("#363f55", "#b9c0d0", "#5f5f87", "#afafd7"),
    "selected": ("#243550", "#d6e4f8", "#00005f", "#d7d7ff"),
    "added": ("#15301f", "#dcf4e3", "#005f00", "#d7ffd7"),
    "removed": ("#351a22", "#fce4e7", "#5f0000", "#ffd7d7"),
}
_ROLES = ("primary", "secondary", "accent", "success", "warning", "error")
_OUR_ROLES = ("quiet", "edge", "selected", "added", "removed")


def own_themes(*, only_256: bool) -> list[Theme]:
    dark, light = (2, 3) if only_256 else (0, 1)
    return [_theme("dark", dark), _theme("light", light)]


def _theme(name: str, column: int) -> Theme:
    colours: dict[str, Any] = {role: shades[column] for role, shades in _PALETTES.items()}
    variables = {role: colours.pop(role) for role in _OUR_ROLES}
    variables |= {f"text-{role}": colours[role] for role in _ROLES}
    return Theme(name, **colours, dark=name == "dark", variables=variables)


def with_our_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Add the variables that only our themes define, by blending the theme's own colours."""

    def mixed(role: str, strength: float) -> str:
        background = Color.parse(variables["background"])
        return background.blend(Color.parse(variables[role]), strength).hex

    ours = {
        "quiet": mixed("foreground", 0.62),
        "edge": mixed("foreground", 0.24),
        "selected": mixed("primary", 0.25),
        "added": mixed("success", 0.16),
        "removed": mixed("error", 0.16),
    }
    return ours | dict(variables)


def terminal_colours(variables: Mapping[str, str]) -> TerminalTheme:
    """The sixteen ANSI colours in the theme's own shades, for output and Markdown."""

    def rgb(name: str) -> tuple[int, int, int]:
        return Color.parse(variables[name]).rgb

    hues = ("error", "success", "warning", "primary", "accent", "secondary")
    eight = [rgb("quiet"), *(rgb(f"text-{hue}") for hue in hues), rgb("foreground")]
    return TerminalTheme(rgb("background"), rgb("foreground"), eight, eight)
