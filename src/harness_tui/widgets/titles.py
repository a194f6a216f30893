"""Textual repaints a whole widget when its border is given a title, even the same one."""

from textual.content import Content
from textual.widget import Widget


def retitle(widget: Widget, title: Content | None = None, subtitle: Content | None = None) -> None:
    if title is not None and title.markup != (widget.border_title or ""):
        widget.border_title = title
    if subtitle is not None and subtitle.markup != (widget.border_subtitle or ""):
        widget.border_subtitle = subtitle
