"""Building text to draw. Untrusted text must go through `text`, which escapes it."""

from datetime import datetime
from pathlib import Path

from textual.content import Content

from harness.display import phrases
from harness.model.text import one_line
from harness.model.units import brief_duration
from harness_tui.theme import BAD, GOOD, KEY, MUTED

MAX_TEXT = 2000
MAX_DIFF_LINES = 200


def text(value: object, style: str = "") -> Content:
    """`value` on one line, shown literally: never markup, never a control sequence."""
    plain = "" if value is None else one_line(str(value), MAX_TEXT)
    return Content.styled(plain, style) if style else Content(plain)


def joined(*parts: Content | str | None, by: str = " · ") -> Content:
    """Join the parts that are not empty."""
    contents = (part if isinstance(part, Content) else text(part) for part in parts if part)
    return Content.styled(by, MUTED).join(contents)


def lines(*parts: Content | str) -> Content:
    return Content("\n").join(part if isinstance(part, Content) else text(part) for part in parts)


def short_paths(message: str) -> str:
    """Shorten paths in the home folder to `~/`."""
    return message.replace(f"{Path.home()}/", "~/") if Path.home().name else message


def key_name(key: str) -> str:
    return "esc" if key == "escape" else key


def key_hint(key: str, label: str) -> Content:
    return joined(text(key_name(key), KEY), label, by=" ")


def clock_time(moment: str | None, now: datetime) -> str:
    """In the zone of `now`, with the date unless it is today's."""
    if moment is None:
        return ""
    local = datetime.fromisoformat(moment).astimezone(now.tzinfo)
    return local.strftime("%H:%M:%S" if local.date() == now.date() else "%b %d %H:%M")


def time_and_age(when: str | None, now: datetime) -> str:
    return f"{clock_time(when, now)} ({phrases.relative(when, now)})" if when else ""


def since(moment: str, now: datetime) -> str:
    return brief_duration(max(1, (now - datetime.fromisoformat(moment)).total_seconds()))


def diff(unified: str) -> Content:
    """The changed lines of a unified diff, without its file names and positions."""
    changed = [line for line in unified.split("\n")[2:] if line.startswith(("+", "-"))]
    shown = [text(line, GOOD if line[0] == "+" else BAD) for line in changed[:MAX_DIFF_LINES]]
    more = len(changed) - len(shown)
    if more:
        shown.append(text(f"and {more:,} more lines", MUTED))
    return lines(*shown)
