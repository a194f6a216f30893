"""The text beside the form: what saving would do, and the table as TOML."""

from datetime import datetime

from textual.content import Content

from harness.protocol.messages import Preview, TomlTable
from harness_tui.forms.field import as_toml
from harness_tui.text import clock_time, diff, joined, lines, short_paths, text
from harness_tui.theme import ACCENT, BAD, LIVE, MUTED, WARN

_REBASED_NOTICE = (
    "▲ The file changed on disk, so nothing was written. "
    "Here are your changes against it as it is now; save again to apply them."
)


def preview_text(
    preview: Preview | None, errors: list[str], now: datetime, *, rebased: bool
) -> Content:
    shown = [text(_REBASED_NOTICE, WARN)] if rebased else []
    shown += [text(f"✗ {short_paths(error)}", BAD) for error in errors]
    if not preview:
        return lines(*shown)
    shown += [text(f"▲ {warning.split(': ', 2)[-1]}", WARN) for warning in preview["warnings"]]
    if windows := preview["next_windows"]:
        shown.append(text("next windows  ", MUTED) + joined(*(clock_time(w, now) for w in windows)))
    if preview["diff"]:
        shown.append(diff(preview["diff"]))
    elif not errors:
        shown.append(text("Nothing has changed.", MUTED))
    return lines(*shown)


def table_text(name: str, table: TomlTable, inherited: TomlTable) -> Content:
    pairs = (text(as_toml({k: v})).stylize(LIVE, 0, len(k)) for k, v in table.items())
    shown = [text(f"[harness.{name}]", f"bold {ACCENT}"), *pairs]
    if inherited:
        shown.append(text("# From its recipe:", MUTED))
        shown += [text(as_toml({key: value}), MUTED) for key, value in inherited.items()]
    return lines(*shown)
